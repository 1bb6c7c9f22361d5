//! The rewrite of kernels that we have seen before, with no signal of their own and nothing to put
//! around them. It takes no lock, makes no call and cannot panic.

use super::reservations::Reservations;
use super::state::{Entry, FastAction, State};
use hsatap_protocol::Signal;
use hsatap_protocol::ring::Run;
use hsatap_protocol::tracker::Work;
use hsatap_trace::format::names::queue;
use hsatap_trace::format::record::{Kind, outcome};
use hsatap_trace::write::RecordRef;

/// Does what the general path would for the leading packets of a run, from `first` on, and returns
/// how many those were. For the others it changes nothing.
#[inline(always)]
pub fn rewrite(state: &mut State, reservations: &Reservations, first: u64, run: impl Run) -> usize {
    // A `match` would become a jump table, which is slower.
    if state.fast == FastAction::Count {
        count(state, run)
    } else if state.fast == FastAction::Time {
        time(state, reservations, first, run).unwrap_or(0)
    } else {
        record_untimed(state, reservations, first, run).unwrap_or(0)
    }
}

#[inline(always)]
fn time(
    state: &mut State,
    reservations: &Reservations,
    first: u64,
    run: impl Run,
) -> Option<usize> {
    let ((origin, alike), room) = (reservations.noted(first)?, state.tracker.room()?);
    let passed = run.pass(
        alike,
        #[inline(always)]
        |packet, nth| {
            let entry = Entry::new(Kind::Kernel, state.launches.peek_plain(packet)?);
            let (free, slot) = (state.stream.free_record(nth)?, room.get(nth)?);
            let record = entry.record(packet, first + nth as u64, origin, outcome::PENDING);
            let RecordRef(record) = free.write_packet(record);
            Some(
                slot.fill(Work::Timed { record }, packet.is_ordered())
                    .handle(),
            )
        },
    );
    (passed != 0).then(|| {
        state.stream.take_kernel_records(passed);
        state.tracker.take_slots(room, passed);
        passed
    })
}

#[inline(always)]
fn count(state: &State, run: impl Run) -> usize {
    let passed = run.pass(
        usize::MAX,
        #[inline(always)]
        |packet, _| (packet.is_dispatch() && packet.signal() == 0).then_some(0),
    );
    if passed != 0 {
        state.count_many(queue::FILTERED, passed as u64);
    }
    passed
}

#[inline(always)]
fn record_untimed(
    state: &mut State,
    reservations: &Reservations,
    first: u64,
    run: impl Run,
) -> Option<usize> {
    let (origin, alike) = reservations.noted(first)?;
    if state.fast != FastAction::RecordUntimed || origin.host_tick >= state.untimed_until {
        return None;
    }
    let passed = run.pass(
        alike,
        #[inline(always)]
        |packet, nth| {
            let entry = Entry::new(Kind::Kernel, state.launches.peek_plain(packet)?);
            let record = entry.record(packet, first + nth as u64, origin, outcome::NO_SIGNAL);
            state.stream.free_record(nth)?.write_packet(record);
            Some(0)
        },
    );
    state.stream.take_kernel_records(passed);
    Some(passed)
}
