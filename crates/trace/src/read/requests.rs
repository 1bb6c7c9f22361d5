//! Joins the program's requests to the kernels that were submitted during them.

use super::Trace;
use crate::format::request;
use crate::{Ask, Launched, Packet, Request};
use rustc_hash::FxHashMap;

impl Trace {
    /// The requests in the order in which they returned. It holds 16 bytes for each kernel.
    pub fn requests(&self) -> impl Iterator<Item = Request> {
        let mut by_context = FxHashMap::<u32, Vec<(u64, Launched)>>::default();
        for &queue in self.index.queues.keys() {
            for it in self
                .packets(queue)
                .without_inference()
                .filter(Packet::is_kernel)
            {
                let kernel = Launched {
                    launch: it.argument,
                    arguments: it.kernel_arguments,
                };
                by_context
                    .entry(it.context)
                    .or_default()
                    .push((it.submit_ns, kernel));
            }
        }
        by_context
            .values_mut()
            .for_each(|all| all.sort_by_key(|it| it.0));
        let requests = self.events(self.index.events.iter().flatten());
        requests.map(move |it: request::Request| {
            // A context is one thread's, so no other call has it at that time.
            let all = by_context
                .get(&it.context)
                .filter(|_| it.context != 0)
                .map_or(&[][..], Vec::as_slice);
            let [begin_ns, end_ns] = [it.begin_tick, it.host_tick].map(|it| self.host_clock.ns(it));
            let later = all[all.partition_point(|it| it.0 < begin_ns)..].iter();
            // One call may make further requests, which have no kernels of their own.
            let may_launch = it.ask.is_work() || matches!(it.ask, Ask::Wait | Ask::WriteValue);
            let own = later.take_while(|kernel| kernel.0 <= end_ns && may_launch);
            Request {
                ask: it.ask,
                begin_ns,
                end_ns,
                context: it.context,
                arguments: it.arguments,
                is_blocking: it.is_blocking,
                device: it.device,
                handle: it.handle,
                ordinal: it.ordinal,
                kernels: own.map(|it| it.1).collect(),
            }
        })
    }
}
