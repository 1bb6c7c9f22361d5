//! RCCL's kernels. Each rank is a bench of its own, and they share only the connections' buffers.

use std::time::{Duration, Instant};

use super::*;

const NAME: &str = "_Z23ncclDevKernel_Generic_224ncclDevKernelArgsStorageILm4096EE";
const RANKS: u64 = 3;

const ARGUMENTS: u64 = 0x10_0000;
const FIFO: u64 = 0x20_0000;
const FIFO_BYTES: u64 = 4096;
const COMMUNICATORS: u64 = 0x30_0000;
const BUFFERS: u64 = 0x40_0000;
const BUFFERS_BYTES: u64 = 0x1_0000;
// Offsets from a communicator's record.
const ABORT_FLAG: u64 = 120;
const CHANNELS: u64 = 128;
const PEER_LIST: u64 = 0x1000;
const PEERS: u64 = 0x2000;

const WORLD: u64 = COMMUNICATORS;
/// Has the same members as `WORLD`.
const OTHER: u64 = COMMUNICATORS + 0x8000;

#[derive(Clone, Copy)]
enum Work {
    Collective { function: u64, count: u64 },
    Send(u64),
    Receive(u64),
}

const ALL_REDUCE: Work = Work::Collective {
    function: 7,
    count: 250_000,
};

impl Work {
    /// The flags of its batch, and its record's words by offset. A collective has three channels.
    fn encode(self) -> (u64, Vec<(u64, u64)>) {
        match self {
            Self::Collective { function, count } => (
                1 << 15 | function << 17,
                vec![(0, 2 << 8), (72, 16), (80, count - 32), (88, 16)],
            ),
            Self::Send(peer) => (0, vec![(16, 64), (32, peer), (56, 1 << 16)]),
            Self::Receive(peer) => (0, vec![(24, 64), (32, peer << 32), (56, 1 << 24)]),
        }
    }
}

impl Bench {
    fn connect(&self, communicator: u64, rank: u64) {
        let (previous, next) = ((rank + RANKS - 1) % RANKS, (rank + 1) % RANKS);
        let buffer = |kind, from, to| {
            BUFFERS + (communicator - COMMUNICATORS) + 512 * ((kind * RANKS + from) * RANKS + to)
        };
        self.store(communicator, RANKS << 32 | rank);
        self.store(communicator + 48, communicator + ABORT_FLAG);
        self.store(communicator + 56, communicator + CHANNELS);
        self.store(communicator + CHANNELS, communicator + PEER_LIST);
        self.store(communicator + CHANNELS + 8, next << 32 | previous);
        for peer in 0..RANKS {
            let record = communicator + PEERS + 1024 * peer;
            self.store(communicator + PEER_LIST + 8 * peer, record);
            for kind in [0, 1] {
                self.store(record + 168 * kind, buffer(kind, rank, peer));
                self.store(record + 168 * (3 + kind), buffer(kind, peer, rank));
            }
        }
    }

    /// Launches one kernel, in stream order, with two channels that each list all the work.
    fn launch_from(&self, communicator: u64, group: &[Work], fifo_offset: Option<u64>) {
        let arguments = ARGUMENTS + 4096 * self.load(self.ring.write_pointer);
        self.store(arguments, communicator);
        self.store(arguments + 8, 0b101);
        if fifo_offset.is_some() {
            self.store(arguments + 24, (FIFO_BYTES - 1) << 32 | 1);
            self.store(arguments + 32, FIFO);
        }
        let base = fifo_offset.map_or(arguments, |_| FIFO);
        for (index, work) in (0..).zip(group) {
            let (flags, words) = work.encode();
            let offset = fifo_offset.unwrap_or(1024) + 128 * index;
            let jump = if index + 1 < group.len() as u64 { 2 } else { 0 };
            for channel in 0..2 {
                let batch = arguments + 48 + 16 * (2 * index + channel);
                self.store(batch, offset << 32 | flags | jump);
                self.store(batch + 8, 1);
            }
            for (at, word) in words {
                self.store(base + (offset + at) % FIFO_BYTES, word);
            }
        }
        let header = DISPATCH | BARRIER_BIT | 1 << 32 | 1 << 48;
        self.submit(&[header, 1 | 1 << 32, 1 | 1 << 32, 0, SLOW, arguments]);
    }

    fn launch(&self, communicator: u64, group: &[Work]) {
        self.launch_from(communicator, group, None);
    }
}

fn job() -> Vec<Bench> {
    let shared: &[_] = Vec::from_iter((0..BUFFERS_BYTES / 8).map(|_| AtomicU64::new(0))).leak();
    let rank = |rank| {
        let mut bench = Bench::with_kernel_named(NAME, &[("SOFTGPU_MODEL", "1")]);
        let memory = &mut bench.machine.hardware.memory;
        for start in [ARGUMENTS, FIFO, COMMUNICATORS] {
            memory.map_zeroed(start, 0x1_0000);
        }
        memory.map_shared(BUFFERS, shared);
        bench.connect(WORLD, rank);
        bench.connect(OTHER, rank);
        bench
    };
    (0..RANKS).map(rank).collect()
}

/// Runs until every kernel has ended or is stuck, and counts those that ended on each rank.
fn settle(ranks: &mut [Bench]) -> Vec<usize> {
    for _ in 0..10 {
        for _ in 0..2 * RANKS {
            ranks.iter_mut().for_each(|rank| drop(rank.round()));
        }
        std::thread::sleep(Duration::from_micros(500));
    }
    ranks.iter_mut().map(|rank| rank.round().len()).collect()
}

#[test]
fn a_collective_ends_everywhere_one_transfer_after_the_last_arrival() {
    let mut ranks = job();
    ranks[0].launch(WORLD, &[ALL_REDUCE]);
    ranks[2].launch(WORLD, &[ALL_REDUCE]);
    assert_eq!(settle(&mut ranks), [0, 0, 0]);
    ranks[1].launch(WORLD, &[ALL_REDUCE]);
    assert_eq!(settle(&mut ranks), [1, 1, 1]);
    let (last_arrival, _) = ranks[1].ticks(0);
    for rank in &ranks {
        assert_eq!(rank.ticks(0).1 - last_arrival, 12_000, "20 us and 1 MB");
    }
}

#[test]
fn collectives_match_by_position_however_they_are_grouped() {
    let mut ranks = job();
    ranks[0].launch(WORLD, &[ALL_REDUCE; 3]);
    ranks[1].launch(WORLD, &[ALL_REDUCE; 2]);
    (0..3).for_each(|_| ranks[2].launch(WORLD, &[ALL_REDUCE]));
    assert_eq!(settle(&mut ranks), [0, 1, 2]);
    ranks[1].launch(WORLD, &[ALL_REDUCE]);
    assert_eq!(settle(&mut ranks), [1, 2, 3]);
}

#[test]
fn another_function_or_size_never_ends() {
    for (function, count) in [(8, 250_000), (7, 250_001)] {
        let mut ranks = job();
        ranks[0].launch(WORLD, &[ALL_REDUCE]);
        ranks[1].launch(WORLD, &[ALL_REDUCE]);
        ranks[2].launch(WORLD, &[Work::Collective { function, count }]);
        assert_eq!(settle(&mut ranks), [0, 0, 0]);
    }
}

#[test]
fn communicators_in_opposite_orders_wait_for_each_other() {
    let mut ranks = job();
    for (rank, order) in ranks
        .iter()
        .zip([[WORLD, OTHER], [WORLD, OTHER], [OTHER, WORLD]])
    {
        for communicator in order {
            rank.launch(communicator, &[ALL_REDUCE]);
        }
    }
    assert_eq!(settle(&mut ranks), [0, 0, 0]);
}

#[test]
fn a_member_that_dies_after_arriving_holds_up_the_others() {
    for dead in 0..2 {
        let mut ranks = job();
        ranks[0].launch(WORLD, &[ALL_REDUCE]);
        ranks[1].launch(WORLD, &[ALL_REDUCE]);
        settle(&mut ranks);
        ranks.remove(dead);
        ranks[1].launch(WORLD, &[ALL_REDUCE]);
        assert_eq!(settle(&mut ranks), [0, 0]);
    }
}

#[test]
fn a_send_waits_only_for_its_peer_and_a_group_for_all_its_parts() {
    let mut ranks = job();
    ranks[0].launch(WORLD, &[Work::Send(1), Work::Send(0), Work::Receive(0)]);
    assert_eq!(settle(&mut ranks), [0, 0, 0]);
    ranks[1].launch(WORLD, &[Work::Send(2), Work::Receive(0)]);
    assert_eq!(settle(&mut ranks), [1, 0, 0]);
    ranks[2].launch(WORLD, &[Work::Receive(1)]);
    assert_eq!(settle(&mut ranks), [1, 1, 1]);
}

#[test]
fn work_in_the_fifo_may_wrap() {
    let mut ranks = job();
    for (rank, offset) in ranks.iter().zip([None, Some(0), Some(3 * FIFO_BYTES - 80)]) {
        rank.launch_from(WORLD, &[ALL_REDUCE; 2], offset);
    }
    assert_eq!(settle(&mut ranks), [1, 1, 1]);
}

#[test]
fn aborting_the_communicator_ends_its_kernels() {
    let mut ranks = job();
    ranks[0].launch(WORLD, &[ALL_REDUCE]);
    ranks[1].launch(WORLD, &[ALL_REDUCE]);
    assert_eq!(settle(&mut ranks), [0, 0, 0]);
    ranks[0].store(WORLD + ABORT_FLAG, 1);
    assert_eq!(settle(&mut ranks), [1, 0, 0]);
}

#[test]
fn a_waiting_kernel_lets_the_engine_sleep_until_its_peer_arrives() {
    let mut ranks = job();
    ranks[1].launch(WORLD, &[ALL_REDUCE]);
    ranks[1].dispatch(0, EMPTY);
    assert_eq!(ranks[1].round(), [1]);
    let waiter = &mut ranks[1];
    assert_eq!(waiter.machine.run_round(waiter.device), Progress::Idle);
    let watched = std::mem::take(&mut waiter.machine.hardware.watched);
    assert_eq!(watched.len(), 1);

    let limit = Duration::from_secs(10);
    let began = Instant::now();
    let sleeper = std::thread::spawn(move || os::sleep_watching(&watched, limit));
    std::thread::sleep(Duration::from_millis(20));
    assert!(!sleeper.is_finished());
    ranks[0].launch(WORLD, &[ALL_REDUCE]);
    ranks[0].round();
    sleeper.join().unwrap();
    assert!(began.elapsed() < limit || !has_futex_waitv());
}

fn has_futex_waitv() -> bool {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version = release
        .split('.')
        .map_while(|part| part.parse::<u32>().ok());
    version.ge([5, 16])
}
