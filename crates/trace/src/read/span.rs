//! From when on a wrapped trace lacks nothing.
//!
//! Each stream loses its oldest chunks at its own pace, so a quiet queue may go back hours in a
//! file that holds a busy one's last minute.

use super::Trace;
use super::index::Resumption;
use crate::format::event::{CallPart, HostCall, Mark, MemoryCopy, RangeEdge, ShortCalls};
use crate::format::operation::Operation;
use crate::{Packet, State, Waits};

impl Trace {
    /// The time by which all overwritten work had ended; 0 if there is none.
    pub(super) fn end_of_overwritten(&self) -> u64 {
        let (mut work_ns, mut ranges_ns) = (0, 0);
        for resumption in &self.index.resumptions {
            match *resumption {
                Resumption::Packets(queue, first) => {
                    let packets = self.packets(queue).only(move |at, _| at == first);
                    work_ns = work_ns.max(end_of_earlier(packets));
                }
                Resumption::Events(stream, first) => {
                    let chunk = || self.index.events[stream][first..=first].iter();
                    let copy = self.events::<MemoryCopy>(chunk()).next();
                    let copy = copy.map(|copy| self.copy(copy));
                    work_ns = work_ns.max(copy.map_or(0, |it| it.submit_ns.max(it.start_ns)));
                    // A beginning may be written long after its time.
                    let end = self.events(chunk()).find_map(|it: RangeEdge| it.end_tick);
                    let mark = self.events(chunk()).next().map(|it: Mark| it.host_tick);
                    let call = self.events(chunk()).next().map(|it: HostCall| it.host_tick);
                    let short = self
                        .events(chunk())
                        .next()
                        .map(|it: ShortCalls| it.host_tick);
                    let part = self.events(chunk()).next().map(|it: CallPart| it.host_tick);
                    let operation = self
                        .events(chunk())
                        .next()
                        .map(|it: Operation| it.host_tick);
                    let first_ns = [end, mark, call, short, part, operation]
                        .into_iter()
                        .flatten()
                        .map(|it| self.host_clock.ns(it));
                    ranges_ns = ranges_ns.max(first_ns.min().unwrap_or(0));
                }
            }
        }
        self.past_work_submitted_by(ranges_ns, work_ns.max(ranges_ns))
    }

    /// The time from which on every submitted packet has its record.
    pub(super) fn recorded_from_ns(&self) -> u64 {
        let first = |resumption: &Resumption| match *resumption {
            Resumption::Packets(queue, first) => {
                self.packets(queue).only(move |at, _| at == first).next()
            }
            Resumption::Events(..) => None,
        };
        let firsts = self.index.resumptions.iter().filter_map(first);
        firsts.map(|packet| packet.submit_ns).max().unwrap_or(0)
    }

    /// A kernel runs later than the range that it was submitted in, which may be gone by then. This
    /// moves `from_ns` past such kernels, but not for one that was held up for half of the trace.
    fn past_work_submitted_by(&self, ranges_ns: u64, from_ns: u64) -> u64 {
        if ranges_ns == 0 {
            return from_ns;
        }
        let halfway_ns = from_ns.midpoint(self.end_ns());
        let queues = self.queues.ids().iter();
        let early =
            queues.flat_map(|&it| self.packets(it).take_while(|it| it.submit_ns <= ranges_ns));
        let starts = early
            .filter(|it| it.is_kernel() && it.context != 0)
            .map(|it| it.start_ns + 1);
        starts
            .filter(|&ns| ns <= halfway_ns)
            .fold(from_ns, u64::max)
    }
}

/// When the packets before these had ended. One with the barrier bit starts only then, unless it
/// is held up by more than those, in which case its start would say too little.
fn end_of_earlier(packets: impl Iterator<Item = Packet>) -> u64 {
    let (mut submit_ns, mut start_ns) = (None, None);
    for packet in packets {
        submit_ns.get_or_insert(packet.submit_ns);
        if packet.waits != Waits::Nothing && packet.is_barrier() || packet.state.is_unfinished() {
            break;
        }
        if packet.state == State::Timed && (packet.barrier_bit || start_ns.is_none()) {
            start_ns = Some(packet.start_ns);
            if packet.barrier_bit {
                break;
            }
        }
    }
    start_ns.or(submit_ns).unwrap_or(0)
}
