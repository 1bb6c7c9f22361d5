//! The fast path does what the general one would.

use super::fake::{EXCLUDED, Paths, Queue, SLOTS, kernel};
use crate::steering::Plan;
use fastrand::Rng;
use hsa_abi::Packet;
use hsatap_protocol::ring::Source;
use hsatap_settings::Serialize;

/// Two queues that get the same, of which only one has a fast path.
struct Pair {
    queues: [Queue; 2],
    submitted: Vec<Packet>,
}

impl Pair {
    fn new(plan: &Plan) -> Self {
        Self {
            queues: [Paths::GeneralOnly, Paths::FastFirst]
                .map(|paths| Queue::new(plan.clone(), paths)),
            submitted: Vec::new(),
        }
    }

    fn each(&mut self, step: impl Fn(&mut Queue)) {
        self.queues.iter_mut().for_each(step);
    }

    fn submit(&mut self, packets: &[Packet], context: u32) {
        self.submitted.extend(packets);
        self.each(|queue| queue.submit(packets, context));
    }

    /// Returns how many packets took the fast path.
    fn assert_equal(mut self, what: &str) -> usize {
        let [general, fast] = &mut self.queues;
        let records = [general.records(), fast.records()].map(|all| format!("{all:?}"));
        assert!(records[0] == records[1], "records, {what}");
        assert!(general.sent() == fast.sent(), "packets, {what}");
        assert_eq!(general.counters(), fast.counters(), "{what}");
        assert_eq!(general.fake.told, fast.fake.told, "{what}");

        let sent = fast.sent().into_iter();
        let own = Vec::from_iter(sent.filter(|(_, source)| *source == Source::Program));
        assert_eq!(own.len(), self.submitted.len(), "{what}");
        for ((sent, _), submitted) in own.into_iter().zip(self.submitted) {
            let may_get_signal = submitted.signal() == 0 && submitted.0[0] as u8 != 0xFF;
            let signal = if may_get_signal { 0 } else { sent.signal() };
            assert_eq!(sent.with_signal(signal), submitted, "{what}");
        }
        fast.passed_fast
    }
}

fn random_packet(rng: &mut Rng, oddity: u32) -> Packet {
    let mut packet = kernel(rng.u64(1..4));
    match rng.u32(..oddity) {
        0 => packet = packet.with_signal(0x5000),
        1 => packet = Packet::barrier(rng.bool(), 0x6000 * rng.u64(..2)),
        2 => packet = kernel(EXCLUDED),
        3 => packet.0[0] &= !(1 << 8),
        // An extended dispatch with a dependency.
        4 => (packet.0[0], packet.0[6]) = (3 << 16, 0x7000),
        5 => packet.0[0] = 0xFF,
        6..10 => packet.0[1] = rng.u64(1..5000) << 32,
        _ => {}
    }
    packet
}

#[test]
fn any_history_gives_the_same_packets_records_and_calls() {
    let (mut all, mut passed_fast) = (0, 0);
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let mut plan = Plan {
            recording: true,
            light: seed % 4 == 1,
            shuffle: (seed % 16 == 2).then_some(seed),
            ..Plan::default()
        };
        plan.markers.every_kernels = (seed % 16 == 3).then(|| 3.try_into().unwrap());
        let (mut pair, oddity) = (Pair::new(&plan), [12, 100, 2000][rng.usize(..3)]);
        for step in 1..150 {
            let passes_ns = [1, 1000, 20_000, 2_000_000][rng.usize(..4)];
            pair.each(|queue| queue.fake.now_ns.update(|now| now + passes_ns));
            match rng.u8(..24) {
                0 => {
                    (plan.recording, plan.follows_all) = (rng.u8(..3) > 0, rng.u8(..4) == 0);
                    let serializes = plan.recording && plan.follows_all;
                    plan.serialize = if serializes {
                        Serialize::All
                    } else {
                        Serialize::None
                    };
                    plan.code_generation += rng.u64(..2);
                    let is_draining = rng.bool();
                    pair.each(|queue| queue.fake.is_draining.set(is_draining));
                    pair.each(|queue| queue.follow(&plan, step % 3 * 5));
                }
                1 => pair.each(|queue| queue.tag(step)),
                2 => pair.each(|queue| queue.fake.has_signals.set(step % 5 != 0)),
                3..8 => pair.each(Queue::run),
                _ => {
                    let count = if rng.bool() {
                        1
                    } else {
                        rng.u64(1..=SLOTS / 2)
                    };
                    let packets = Vec::from_iter((0..count).map(|_| random_packet(rng, oddity)));
                    pair.submit(&packets, rng.u32(..3));
                }
            }
        }
        all += pair.submitted.len();
        passed_fast += pair.assert_equal(&format!("seed {seed}"));
    }
    assert!(
        passed_fast > all / 3,
        "only {passed_fast} of {all} went fast"
    );
}

/// A record holds only the low 16 bits of its index.
#[test]
fn a_kernel_keeps_its_index_after_a_long_stretch_without_records() {
    let mut pair = Pair::new(&Plan {
        recording: true,
        ..Plan::default()
    });
    pair.submit(&[kernel(1); 2], 0);
    for _ in 0..300 {
        pair.submit(&[kernel(EXCLUDED); SLOTS as usize], 0);
    }
    pair.submit(&[kernel(1); 2], 0);
    let last = pair.queues[1].records().pop().unwrap();
    assert_eq!(last.index, 3 + 300 * SLOTS);
    assert_eq!(pair.assert_equal("with a gap"), 2);
}
