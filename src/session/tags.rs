//! Profiling tags, as `hsatap.h` offers them.

use super::parts::Session;
use crate::failure::Inside;
use crate::queue::TagTime;
use crate::queue::producer::{self, Target};
use crate::record::thread::with_local;

/// Submits a tag to the queue at `address`, or to this thread's last one, and returns its id.
pub fn submit(
    session: &Session,
    address: Option<u64>,
    label: &[u8],
    inside: &Inside,
) -> Result<u64, &'static str> {
    let target = match address {
        Some(address) => named_target(session, address)?,
        None => own_target(session)?,
    };
    target.tag(label, inside)
}

fn named_target(session: &Session, address: u64) -> Result<Target, &'static str> {
    let target = session.queues.of_handle(address).map(Target::of);
    target.ok_or("that queue is not traced: it is counted, destroyed, or not a GPU's")
}

fn own_target(session: &Session) -> Result<Target, &'static str> {
    let is_worker = with_local(|local| local.thread(session.recorder).is_worker());
    producer::last_target().filter(|_| !is_worker).ok_or(
        "this thread has not submitted to a queue; launch a kernel first. Under OpenCL or AMD_DIRECT_DISPATCH=0 a runtime thread submits, so a queue must be named",
    )
}

/// The time of a tag in `CLOCK_BOOTTIME` ns, or nothing if the GPU has not come to it yet.
pub fn time(session: &Session, id: u64) -> Result<Option<u64>, &'static str> {
    let look = || {
        let found = session.tag_times.get(id);
        found.ok_or("no such tag: only the latest 65536 of the running runtime are kept")
    };
    let gpu = &session.gpus.0[look()?.0 as usize];
    // The program may know that the tag has ended, so an outcome in another thread's hands counts.
    let sweep = || {
        let mut queues = session.queues.all();
        queues.all(|queue| queue.services.gpu.number != gpu.number || queue.sweep())
    };
    while look()?.1 == TagTime::Pending && !sweep() {
        std::thread::yield_now();
    }
    match look()?.1 {
        TagTime::Pending => Ok(None),
        TagTime::Never => {
            Err("the tag got no time: its queue was destroyed first, or no signal could be had")
        }
        TagTime::Tick(tick) => {
            let ns = session.runtime.tick_to_ns(gpu.agent, tick);
            ns.map(Some)
                .ok_or("the runtime could not translate the time")
        }
    }
}
