//! Random jobs, each from a seed, against a plain record of what they did.

use super::*;
use fastrand::Rng;
use hsatap_trace::format::record::{self, outcome};
use hsatap_trace::write::{PacketStream, RecordRef};
use hsatap_trace::{Kind, State};
use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// What one queue was given, by index.
type Submitted = BTreeMap<u64, Expected>;

#[derive(Debug, PartialEq)]
struct Expected {
    argument: u32,
    submit_ns: u64,
    signal: u64,
    times: Option<(u64, u64)>,
}

/// Plays a job of unordered kernels that finish in any order, some of them never.
fn play(seed: u64, job: &mut Synthetic, kernels: u64) -> BTreeMap<u32, Submitted> {
    let (mut random, file, gpu) = (Rng::with_seed(seed), job.file(), job.gpu());
    let mut queues = BTreeMap::<u32, Submitted>::new();
    let mut lanes: Vec<_> = (0..random.usize(1..4))
        .map(|_| (PacketStream::new(file), 0, 0u64))
        .collect();
    let mut pending: Vec<(RecordRef, u32, u64)> = Vec::new();
    let mut launch = 0;
    for ns in 100..100 + kernels {
        let lane = random.usize(..lanes.len());
        let (stream, queue, index) = &mut lanes[lane];
        if *queue == 0 || random.u32(..5000) == 0 {
            (*queue, *index) = (job.queue(gpu), random.u64(..1 << 40));
            stream.begin_queue(*queue, 0, 0);
            launch = job.kernel(format!("kernel{queue}"));
        }
        let gap = [1, 1, 1, 1, 1, 1, 3, 0xFFFF, 0x1_0000][random.usize(..9)];
        *index += gap;
        let signal = if random.u32(..8) == 0 {
            random.u64(1..)
        } else {
            0
        };
        let packet = record::Packet {
            kind: Kind::Kernel,
            flags: 0,
            host_tick: ns,
            argument: launch,
            context: record::MAX_ID,
            index: *index,
            outcome: outcome::PENDING,
        };
        let at = stream
            .append(packet, &[signal])
            .expect("there is finished work to overwrite");
        queues.entry(*queue).or_default().insert(
            *index,
            Expected {
                argument: launch,
                submit_ns: ns,
                signal,
                times: None,
            },
        );
        if random.u64(..kernels) > 2 {
            pending.push((at, *queue, *index));
        }
        while pending.len() > random.usize(..64) {
            let (at, queue, index) = pending.swap_remove(random.usize(..pending.len()));
            let times = (ns, ns + random.u64(..1000));
            file.complete(at, times.0, times.1);
            queues
                .get_mut(&queue)
                .unwrap()
                .get_mut(&index)
                .unwrap()
                .times = Some(times);
        }
        if random.u32(..3000) == 0 {
            file.maintain();
        }
    }
    queues
}

/// Checks that what the file holds is true, and that it holds all names and unfinished work.
fn check(trace: &Trace, queues: &BTreeMap<u32, Submitted>, seed: u64) {
    let (mut timed, mut unfinished) = (0, 0);
    for (&queue, submitted) in queues {
        let mut last = None;
        for packet in trace.packets(queue) {
            let times = (packet.state == State::Timed).then_some((packet.start_ns, packet.end_ns));
            let found = Expected {
                argument: packet.argument,
                submit_ns: packet.submit_ns,
                signal: packet.signal,
                times,
            };
            assert_eq!(Some(&found), submitted.get(&packet.index), "seed {seed}");
            assert!(
                last.replace(packet.index) < Some(packet.index) && packet.context == record::MAX_ID
            );
            assert!(trace.kernel_name(packet.argument).starts_with("kernel"));
            timed += u64::from(times.is_some());
        }
        let open = submitted
            .iter()
            .filter(|(_, kernel)| kernel.times.is_none())
            .map(|(&index, _)| index);
        assert!(
            trace
                .tail(queue)
                .map(|packet| packet.index)
                .eq(open.clone()),
            "seed {seed}"
        );
        unfinished += open.count() as u64;
    }
    let (kernels, all) = (
        trace.accounting,
        queues.values().map(|queue| queue.len() as u64).sum(),
    );
    assert_eq!(
        (kernels.submitted, kernels.timed, kernels.unfinished),
        (all, timed, unfinished),
        "seed {seed}"
    );
    assert_eq!(
        (kernels.overwritten, &*trace.damage),
        (all - timed - unfinished, &[][..]),
        "seed {seed}"
    );
}

fn play_and_check(seed: u64, max_bytes: u64, kernels: u64) -> Trace {
    let (_folder, mut job) = create_by(WRITERS[seed as usize / 2 % 2], max_bytes);
    let (queues, path) = (play(seed, &mut job, kernels), job.file().path());
    check(&open(&job), &queues, seed);
    if seed.is_multiple_of(2) {
        job.exit(0)
    } else {
        job.kill(0)
    }
    let trace = Trace::open(path).unwrap();
    check(&trace, &queues, seed);
    assert!(path.metadata().unwrap().len() <= max_bytes);
    trace
}

#[test]
fn what_was_written_is_read() {
    for seed in 0..24 {
        assert_eq!(
            play_and_check(seed, 64 << 20, 1 + seed * seed * 20)
                .accounting
                .overwritten,
            0
        );
    }
}

#[test]
fn the_size_limit_costs_only_finished_work_and_all_of_it_is_counted() {
    for seed in 100..106 {
        assert!(
            play_and_check(seed, 2 << 20, 100_000)
                .accounting
                .overwritten
                > 40_000
        );
    }
}

#[test]
fn a_file_full_of_unfinished_work_counts_what_finds_no_room() {
    let (_folder, mut job) = create(1 << 20, Origin::default());
    let gpu = job.gpu();
    job.queue(gpu);
    (0..50_000).for_each(|_| _ = job.submit(1, Work::kernel(0)));
    let (kernels, packets) = (open(&job).accounting, packets(&job));
    assert_eq!(
        (kernels.submitted, kernels.unfinished, packets[0].index),
        (50_000, packets.len() as u64, 0)
    );
    assert!(kernels.overwritten > 0);
}

#[test]
fn a_reader_beside_a_writer_that_wraps_sees_only_whole_records() {
    WRITERS.into_iter().for_each(read_beside);
}

fn read_beside(writer: Writer) {
    let (_folder, mut job) = create_by(writer, 1 << 20);
    let gpu = job.gpu();
    job.queue(gpu);
    let (path, done) = (job.file().path(), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            while !done.load(Relaxed) {
                let trace = Trace::open(path).unwrap();
                assert_eq!(trace.damage, []);
                for packet in trace.packets(1) {
                    assert_eq!(packet.submit_ns, packet.index + 100);
                    assert!(
                        packet.state != State::InvalidTimes
                            && [0, packet.index + 102].contains(&packet.end_ns)
                    );
                }
            }
        });
        for ns in 100..1_000_000 {
            job.submit(1, Work::kernel(0).at(ns).ran(ns + 1, ns + 2));
            if ns % 5000 == 0 {
                job.file().maintain();
            }
        }
        done.store(true, Relaxed);
        reader.join().unwrap();
    });
}
