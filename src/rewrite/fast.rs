//! The rewrite of a kernel that we have seen before, with no signal of its own and nothing to put
//! around it. It takes no lock, makes no call and cannot panic.

use super::services::Origin;
use super::state::{Entry, FastAction, State};
use hsa_abi::{Packet, SignalHandle};
use hsatap_protocol::Signal;
use hsatap_protocol::tracker::Work;
use hsatap_trace::format::names::queue;
use hsatap_trace::format::record::{Kind, outcome};

/// Does what the general path would, and returns the completion signal that the packet goes on
/// with. Or else it changes nothing.
#[inline(always)]
pub fn rewrite(
    state: &mut State,
    packet: &Packet,
    index: u64,
    origin: impl FnOnce() -> Option<Origin>,
) -> Option<SignalHandle> {
    if packet.signal() != 0 {
        return None;
    }
    if state.fast == FastAction::Count {
        return packet.is_dispatch().then(|| {
            state.count(queue::FILTERED);
            0
        });
    }
    let entry = Entry::new(Kind::Kernel, state.launches.peek_plain(packet)?);
    let origin = origin()?;
    let mut append = |outcome| {
        let record = entry.record(packet, index, origin, outcome);
        state.stream.append_next(record)
    };
    if state.fast == FastAction::Time {
        let work = || append(outcome::PENDING).map(|record| Work::Timed { record: record.0 });
        let ticket = state.tracker.track_with(packet.is_ordered(), work)?;
        Some(ticket.signal().handle())
    } else if state.fast == FastAction::RecordUntimed && origin.host_tick < state.untimed_until {
        append(outcome::NO_SIGNAL).map(|_| 0)
    } else {
        None
    }
}
