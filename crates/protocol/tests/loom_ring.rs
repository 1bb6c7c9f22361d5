//! Every interleaving of producers, the read-index hook and the GPU around one forwarder, up to a
//! few preemptions. `scripts/test` runs these with `--cfg loom`.
#![cfg(loom)]

#[path = "common/model.rs"]
mod model;
#[path = "common/rings.rs"]
mod rings;

use hsatap_protocol::ring::{Forwarder, Status};
use loom::sync::Mutex;
use loom::thread::spawn;
use model::model;
use rings::{Injecting, Memory, Processor, Ran};

struct Queue {
    memory: &'static Memory,
    status: Status,
    forwarder: Mutex<Forwarder<u64>>,
    /// Barriers before each kernel.
    injected: u64,
}

impl Queue {
    fn new(size: u64, injected: u64) -> &'static Self {
        let status = Status::default();
        Box::leak(Box::new(Self {
            memory: Memory::new(size, 0),
            forwarder: Mutex::new(Forwarder::new(0, &status)),
            status,
            injected,
        }))
    }

    fn rewrite(&self) -> Injecting<impl Fn(u64) -> (u64, u64)> {
        Injecting(|_| (self.injected, 0))
    }

    fn submit(&self) {
        assert!(self.memory.try_write(self.memory.reserve(1)));
        let mut forwarder = self.forwarder.lock().unwrap();
        if !forwarder.ring_for_one(self.memory, &mut self.rewrite()) {
            forwarder.note_doorbell(self.memory);
            forwarder.forward(self.memory, &self.status, &mut self.rewrite());
        }
    }

    fn read_index(&self) -> u64 {
        self.status.read_index(self.memory).unwrap_or_else(|| {
            if let Ok(mut forwarder) = self.forwarder.try_lock() {
                forwarder.forward(self.memory, &self.status, &mut self.rewrite());
            }
            self.memory.read_index()
        })
    }

    /// Runs what it finds after `ran`, up to `most` packets in all.
    fn run(&self, mut ran: Vec<Ran>, most: usize, processor: Processor) -> Vec<Ran> {
        while ran.len() < most
            && let Some(packet) = self.memory.fetch(ran.len() as u64, processor)
        {
            ran.push(packet);
            self.memory.free_until(ran.len() as u64);
        }
        ran
    }
}

/// Whichever producer rings last forwards for both, so no collector is needed.
fn two_producers_beside(processor: Processor) {
    let queue = Queue::new(2, 0);
    let other = spawn(|| queue.submit());
    let gpu = spawn(move || queue.run(Vec::new(), 2, processor));
    queue.submit();
    other.join().unwrap();
    let ran = queue.run(gpu.join().unwrap(), 2, processor);
    assert_eq!(ran, [Ran::Kernel(0), Ran::Kernel(1)]);
}

#[test]
fn no_packet_is_torn_for_a_gpu_that_takes_any_valid_header() {
    model(|| two_producers_beside(Processor::AnyValidHeader));
}

#[test]
fn no_packet_is_left_behind_by_a_gpu_that_trusts_the_doorbell() {
    model(|| two_producers_beside(Processor::UpToDoorbell));
}

#[test]
fn an_injected_packet_never_counts_as_one_of_the_programs() {
    model(|| {
        let queue = Queue::new(4, 1);
        let gpu = spawn(|| queue.run(Vec::new(), 1, Processor::UpToWriteIndex));
        let reader = spawn(|| queue.read_index());
        queue.submit();
        // The GPU has read the barrier at most, and never the kernel behind it.
        assert_eq!(reader.join().unwrap(), 0);
        let ran = queue.run(gpu.join().unwrap(), 2, Processor::UpToWriteIndex);
        assert_eq!(ran, [Ran::Barrier(0), Ran::Kernel(0)]);
        assert_eq!(queue.read_index(), 1);
    });
}

#[test]
fn a_slot_is_empty_by_the_time_that_the_read_index_frees_it() {
    model(|| {
        let queue = Queue::new(2, 0);
        queue.submit();
        let gpu = spawn(|| queue.run(Vec::new(), 2, Processor::AnyValidHeader));
        let next_lap = spawn(|| queue.read_index() == 2 && queue.memory.try_write(3));
        queue.submit();
        let ran = gpu.join().unwrap();
        assert!(!next_lap.join().unwrap() || ran.len() == 2);
    });
}
