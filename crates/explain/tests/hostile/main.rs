//! No file makes the reader or the explanation panic or hang.

mod exercise;

use fastrand::Rng;
use hsatap_trace::synthetic::{Synthetic, Work};
use hsatap_trace::{Comparison, Condition, Trace};
use std::path::Path;

#[test]
fn the_fuzzers_seeds_and_findings_are_harmless() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/hostile/inputs");
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        println!("{}", path.display());
        exercise::input(&std::fs::read(path).unwrap());
    }
}

#[test]
fn random_recipes_are_harmless() {
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let byte = |_| {
            if random.bool() {
                random.u8(..50)
            } else {
                random.u8(..)
            }
        };
        exercise::input(&(0..600).map(byte).collect::<Vec<u8>>());
    }
}

/// A well-formed job whose packets, signals and times are chosen to contradict each other.
fn tangle(random: &mut Rng, path: &Path, rank: u32) {
    let mut job = Synthetic::create_with(
        path,
        &[("rank", &rank.to_string())],
        2 << 20,
        Default::default(),
    )
    .unwrap();
    let gpus = [job.gpu(), job.gpu()];
    let queues = [0, 0, 1].map(|gpu| job.queue(gpus[gpu]));
    let (kernels, thread) = (
        [job.kernel("plain"), job.kernel("nccl")],
        job.thread(1, "main"),
    );
    let time = |random: &mut Rng| [1, 20, 50, 1000, 1 << 55, u64::MAX][random.usize(..6)];
    for _ in 0..random.usize(..24) {
        let [a, b, signal] = [(); 3].map(|()| random.u64(..5));
        let until = Comparison::new(Condition::Less, random.i64(-1..3));
        let work = match random.u8(..8) {
            0 => Work::barrier_and(&[a, b]),
            1 => Work::barrier_or(&[a, b]),
            2 => Work::barrier_value(a, until),
            3 => {
                job.copy(
                    Work::copy(None, Some(0), u64::MAX, &[a, b])
                        .at(1)
                        .signal(signal),
                );
                continue;
            }
            4 => {
                job.signal(a, random.i64(-1..3), time(random), thread);
                job.wait(thread, b, until, time(random));
                continue;
            }
            _ => Work::kernel(kernels[random.usize(..2)]),
        };
        let work = match random.u8(..6) {
            0 => work.ran(time(random), time(random)),
            1 | 2 => work.outcome(random.u64(..7)),
            _ => work,
        };
        let work = if random.bool() {
            work
        } else {
            work.unordered()
        };
        job.submit(
            queues[random.usize(..3)],
            work.at(random.u64(1..100)).signal(signal),
        );
    }
    job.kill(time(random));
}

#[test]
fn tangled_jobs_are_explained() {
    let folder = tempfile::tempdir().unwrap();
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let traces = [0, 1].map(|rank| {
            let path = folder.path().join(format!("{seed}-{rank}.hsatap"));
            tangle(&mut random, &path, rank);
            Trace::open(path).unwrap()
        });
        exercise::everything(&traces);
    }
}
