//! What each plan makes of a packet.

use super::fake::{EXCLUDED, Paths, Queue, kernel};
use crate::steering::Plan;
use hsa_abi::Packet;
use hsatap_protocol::ring::Source;
use hsatap_settings::Serialize;
use hsatap_trace::State;
use hsatap_trace::format::names::queue;
use hsatap_trace::format::record::Kind::{self, *};

fn queue_with(edit: impl FnOnce(&mut Plan)) -> Queue {
    let mut plan = Plan {
        recording: true,
        ..Plan::default()
    };
    edit(&mut plan);
    Queue::new(plan, Paths::FastFirst)
}

fn kinds(queue: &mut Queue) -> Vec<(Kind, u64)> {
    let records = queue.records().into_iter();
    records.map(|record| (record.kind, record.index)).collect()
}

fn signals(queue: &Queue) -> Vec<u64> {
    let sent = queue.sent().into_iter();
    sent.map(|(packet, _)| packet.signal()).collect()
}

#[test]
fn timing_adds_a_signal_where_there_is_none_and_no_packet() {
    let mut queue = queue_with(|_| ());
    let unknown = Packet([0xFF, 0, 0, 0, 0, 0, 0, 0]);
    let own = kernel(1).with_signal(0x5000);
    queue.submit(
        &[
            kernel(1),
            own,
            Packet::barrier(true, 0x5000),
            unknown,
            kernel(EXCLUDED),
        ],
        7,
    );
    assert_eq!(signals(&queue), [1, 0x5000, 3, 0, 0]);
    assert_eq!(
        *queue.fake.told.borrow(),
        ["watch 0x5000", "await 0x5000 UntilZero"]
    );
    assert_eq!(
        kinds(&mut queue),
        [(Kernel, 0), (Kernel, 1), (BarrierAnd, 2), (Opaque, 3)]
    );
    let first = queue.records()[0];
    assert_eq!(
        (first.context, first.start_tick, first.end_tick),
        (7, 100, 101)
    );
    let counters = queue.counters();
    assert_eq!(
        [queue::FILTERED, queue::UNKNOWN_PACKETS].map(|at| counters[at]),
        [1, 1]
    );
}

#[test]
fn a_paused_queue_only_counts() {
    let mut queue = queue_with(|plan| plan.recording = false);
    queue.submit(
        &[kernel(1), kernel(1), Packet::barrier(true, 0), kernel(2)],
        0,
    );
    assert_eq!(signals(&queue), [0; 4]);
    assert_eq!(
        (kinds(&mut queue), queue.counters()[queue::FILTERED]),
        (vec![], 3)
    );
}

#[test]
fn a_backlog_is_recorded_if_recording_was_on_when_it_was_submitted() {
    let mut queue = queue_with(|_| ());
    for (recording, backlog) in [(false, 3), (true, 6), (false, 8), (true, 8), (false, 8)] {
        let plan = Plan {
            recording,
            ..Plan::default()
        };
        queue.follow(&plan, backlog);
    }
    queue.submit(&[kernel(1); 12], 0);
    assert_eq!(
        kinds(&mut queue),
        [0, 1, 2, 6, 7].map(|index| (Kernel, index))
    );
    assert_eq!(queue.counters()[queue::FILTERED], 7);
}

#[test]
fn light_mode_times_one_kernel_a_millisecond() {
    let mut queue = queue_with(|plan| plan.light = true);
    for _ in 0..8 {
        queue.fake.now_ns.update(|now| now + 400_000);
        queue.submit(&[kernel(1)], 0);
    }
    assert_eq!(signals(&queue), [0, 0, 1, 0, 0, 2, 0, 0]);
    assert_eq!(kinds(&mut queue).len(), 8);
}

#[test]
fn a_serialised_kernel_gets_a_drain_once_a_gate_and_its_marker() {
    let mut queue = queue_with(|plan| {
        plan.serialize = Serialize::All;
        plan.markers.every_kernels = 2.try_into().ok();
    });
    queue.fake.is_draining.set(true);
    queue.submit(&[kernel(1), kernel(2)], 0);
    queue.tag(9);
    let first = [Drain, Arrival, Gate, Kernel].map(|kind| (kind, 0));
    let second = [Arrival, Gate, Kernel, Marker].map(|kind| (kind, 1));
    assert_eq!(
        kinds(&mut queue),
        [&first[..], &second, &[(Tag, 2)]].concat()
    );
    let told = ["admit 1 true", "admit 2 true", "tag 9 ended at 117"];
    assert_eq!(*queue.fake.told.borrow(), told);
    for (packet, source) in queue.sent() {
        // A barrier-AND without fences, which is all that WSL2 takes.
        assert_eq!(source == Source::Injected, packet.header() & !(1 << 8) == 3);
    }
}

#[test]
fn without_signals_kernels_go_on_untimed_and_nothing_is_injected() {
    let mut queue = queue_with(|plan| {
        plan.serialize = Serialize::All;
        plan.markers.every_kernels = 1.try_into().ok();
    });
    queue.fake.has_signals.set(false);
    queue.submit(&[kernel(1)], 0);
    queue.tag(9);
    assert_eq!(queue.sent(), [(kernel(1), Source::Program)]);
    assert_eq!(queue.records()[0].state, State::Unknown);
    assert_eq!(*queue.fake.told.borrow(), ["tag 9 lost"]);
    assert_eq!(queue.counters()[queue::MARKERS_DROPPED], 2);
}
