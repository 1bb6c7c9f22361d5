//! The forwarder between stalling producers and each kind of command processor, under seeded
//! random histories.
#![cfg(not(loom))]

#[path = "common/rings.rs"]
mod rings;
#[path = "common/seeds.rs"]
mod seeds;

use fastrand::Rng;
use hsatap_protocol::ring::{Forwarder, Rings, Status, Stop};
use rings::{Injecting, Memory, Processor, Ran};
use seeds::for_each_seed;
use std::ops::Range;

type Around = fn(u64) -> (u64, u64);

const NOTHING: Around = |_| (0, 0);
const PLANS: [Around; 4] = [
    NOTHING,
    |_| (0, 1),
    |index| (u64::from(index.is_multiple_of(7)) * 2, 0),
    |index| (index % 6, index % 2),
];
const FIRST_TAG: u64 = 1 << 24;

struct Queue {
    memory: &'static Memory,
    status: Status,
    forwarder: Forwarder<u64>,
    rewrite: Injecting<Around>,
    processor: Processor,
    start: u64,
    ran: Vec<Ran>,
    /// How many of those the GPU's read index has passed.
    freed: usize,
    /// The index before which each tag belongs.
    tags: Vec<u64>,
}

impl Queue {
    fn new(size: u64, start: u64, around: Around, processor: Processor) -> Self {
        let status = Status::default();
        Self {
            memory: Memory::new(size, start),
            forwarder: Forwarder::new(start, &status),
            status,
            rewrite: Injecting(around),
            processor,
            start,
            ran: Vec::new(),
            freed: 0,
            tags: Vec::new(),
        }
    }

    fn forward(&mut self) -> Stop {
        let (memory, status) = (self.memory, &self.status);
        self.forwarder.forward(memory, status, &mut self.rewrite)
    }

    fn ring(&mut self) {
        if !self.forwarder.ring_for_one(self.memory, &mut self.rewrite) {
            self.forwarder.note_doorbell(self.memory);
            self.forward();
        }
    }

    fn submit(&mut self) {
        assert!(self.memory.try_write(self.memory.reserve(1)));
        self.ring();
    }

    fn tag(&mut self) {
        let tag = FIRST_TAG + self.tags.len() as u64;
        if self.forwarder.ask(self.memory, tag).is_ok() {
            self.tags.push(self.memory.write_index());
        }
        self.forward();
    }

    /// What the hook does. The result counts exactly the program's packets that the GPU has freed.
    fn ask_read_index(&mut self) {
        let shown = self.status.read_index(self.memory).unwrap_or_else(|| {
            self.forward();
            self.memory.read_index()
        });
        let is_kernel = |ran: &&Ran| matches!(ran, Ran::Kernel(_));
        let kernels = self.ran[..self.freed].iter().filter(is_kernel).count();
        assert_eq!(shown, self.start + kernels as u64);
        assert_eq!(shown, self.memory.read_index());
    }

    fn collect(&mut self) {
        if self.status.has_backlog() {
            self.forward();
        }
    }

    fn run(&mut self, most: usize) {
        for _ in 0..most {
            let position = self.start + self.ran.len() as u64;
            let Some(ran) = self.memory.fetch(position, self.processor) else {
                break;
            };
            self.ran.push(ran);
        }
    }

    /// The read index may lag behind what has run.
    fn free(&mut self, count: usize) {
        self.freed = count;
        self.memory.free_until(self.start + count as u64);
    }

    /// Only the GPU and the collector go on.
    fn drain(&mut self) {
        loop {
            let before = self.ran.len();
            self.free(before);
            self.collect();
            self.run(usize::MAX);
            if self.ran.len() == before {
                return;
            }
        }
    }

    fn expected(&self) -> Vec<Ran> {
        let (end, mut all) = (self.memory.write_index(), Vec::new());
        for index in self.start..=end {
            let tags = (FIRST_TAG..)
                .zip(&self.tags)
                .filter(|(_, at)| **at == index);
            all.extend(tags.map(|(tag, _)| Ran::Barrier(tag)));
            if index < end {
                let (before, after) = (self.rewrite.0)(index);
                all.extend((0..before).map(|_| Ran::Barrier(index)));
                all.push(Ran::Kernel(index));
                all.extend((0..after).map(|_| Ran::Barrier(index)));
            }
        }
        all
    }
}

/// A thread between reserving, writing and ringing.
#[derive(Default)]
struct Producer {
    unwritten: Range<u64>,
    owes_a_ring: bool,
}

impl Producer {
    /// Takes one step of the submission that it has begun.
    fn step(&mut self, queue: &mut Queue, rng: &mut Rng) {
        if self.owes_a_ring && (self.unwritten.is_empty() || rng.u8(..4) == 0) {
            queue.ring();
            self.owes_a_ring = false;
        } else if !self.unwritten.is_empty() {
            for _ in 0..rng
                .u64(1..=200)
                .min(self.unwritten.end - self.unwritten.start)
            {
                if !queue.memory.try_write(self.unwritten.start) {
                    return queue.ask_read_index();
                }
                self.unwritten.start += 1;
                self.owes_a_ring = true;
            }
        }
    }

    fn is_done(&self) -> bool {
        self.unwritten.is_empty() && !self.owes_a_ring
    }
}

#[test]
fn every_packet_runs_once_and_in_order_whoever_stalls() {
    for_each_seed(400, |rng| {
        use Processor::*;
        let size = [2, 4, 16, 64, 512][rng.usize(..5)];
        let processor = [UpToDoorbell, UpToWriteIndex, AnyValidHeader][rng.usize(..3)];
        let mut queue = Queue::new(size, rng.u64(..1000), PLANS[rng.usize(..4)], processor);
        let mut producers = Vec::from_iter((0..rng.u8(1..5)).map(|_| Producer::default()));
        let (has_tags, largest) = (rng.bool(), [1, 1, 5, 2 * size + 3][rng.usize(..4)]);
        for step in 0..100_000 {
            let is_ending = step >= 400;
            if is_ending && producers.iter().all(Producer::is_done) {
                break;
            }
            let producer = rng.choice(&mut producers).unwrap();
            match rng.u8(..12) {
                0 | 1 => queue.run(rng.usize(..2 * size as usize)),
                2 => queue.free(rng.usize(queue.freed..=queue.ran.len())),
                3 => queue.collect(),
                4 => queue.ask_read_index(),
                5 if has_tags && !is_ending => queue.tag(),
                _ if producer.is_done() && !is_ending => {
                    let count = rng.u64(1..=largest);
                    let first = queue.memory.reserve(count);
                    producer.unwritten = first..first + count;
                }
                _ => producer.step(&mut queue, rng),
            }
        }
        assert!(
            producers.iter().all(Producer::is_done),
            "a producer starves"
        );
        queue.drain();
        assert_eq!(queue.ran, queue.expected());
        queue.ask_read_index();
        assert_eq!(queue.memory.read_index(), queue.memory.write_index());
    });
}

#[test]
fn only_the_program_fills_the_gpus_ring_to_the_brim() {
    for (around, held) in [(NOTHING, 8), (PLANS[1], 7)] {
        let mut queue = Queue::new(8, 0, around, Processor::UpToDoorbell);
        (0..8).for_each(|_| queue.submit());
        queue.run(usize::MAX);
        assert_eq!(queue.ran.len(), held);
        assert_eq!(queue.status.has_backlog(), held < 8);
    }
}

#[test]
fn a_packet_waits_for_its_doorbell_and_a_doorbell_for_its_packet() {
    let mut queue = Queue::new(8, 0, NOTHING, Processor::AnyValidHeader);
    queue.memory.try_write(queue.memory.reserve(1));
    assert_eq!(queue.forward(), Stop::CaughtUp);
    queue.drain();
    assert_eq!(queue.ran, []);

    let late = queue.memory.reserve(1);
    queue.ring();
    queue.drain();
    assert_eq!(queue.ran, [Ran::Kernel(0)]);
    queue.memory.try_write(late);
    queue.drain();
    assert_eq!(queue.ran, [Ran::Kernel(0), Ran::Kernel(1)]);
}

#[test]
fn a_tag_waits_behind_a_reserved_slot_and_does_not_ring_for_it() {
    let mut queue = Queue::new(8, 0, NOTHING, Processor::AnyValidHeader);
    queue.memory.try_write(queue.memory.reserve(1));
    queue.tag();
    queue.drain();
    assert_eq!(queue.ran, []);
    queue.ring();
    queue.drain();
    assert_eq!(queue.ran, [Ran::Kernel(0), Ran::Barrier(FIRST_TAG)]);
}
