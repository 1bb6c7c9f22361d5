//! How often `--fail-above 5%` is right on runs with noise and outliers.

use std::fs::File;
use std::path::Path;

use hsatap_analysis::report::Options;
use hsatap_analysis::{Filter, diff};
use hsatap_trace::synthetic::{Synthetic, Work};
use hsatap_trace::{Context, Run};

use crate::random;

const STEPS: usize = 60;
const RUNS: u64 = 100;
const NAMES: [&str; 8] = [
    "init", "embed", "norm", "gemm", "attend", "head", "score", "new",
];
const INIT: usize = 0;
const GEMM: usize = 3;
const HEAD: usize = 5;
const SCORE: usize = 6;
const NEW: usize = 7;

/// A kernel as it would run without noise.
#[derive(Clone, Copy)]
struct Planned {
    name: usize,
    step: usize,
    gap_ns: f64,
    ns: f64,
}

/// Start-up, then steps of three layers, with a range of its own after every tenth.
fn training() -> Vec<Planned> {
    let kernel = |step, (name, gap_us, us): (usize, f64, f64)| Planned {
        name,
        step,
        gap_ns: gap_us * 1e3,
        ns: us * 1e3,
    };
    let layer = [(2, 4.0, 15.0), (GEMM, 4.0, 300.0), (4, 4.0, 120.0)];
    let usual = [
        &[(1, 80.0, 30.0)][..],
        &layer.repeat(3),
        &[(HEAD, 4.0, 200.0)],
    ]
    .concat();
    let mut plan = vec![kernel(0, (INIT, 0.0, 4_000.0))];
    for step in 0..STEPS {
        plan.extend(usual.iter().map(|&it| kernel(step, it)));
        plan.extend((step % 10 == 9).then(|| kernel(step, (SCORE, 20.0, 500.0))));
    }
    plan
}

/// The same kernels in an order that never repeats.
fn irregular() -> Vec<Planned> {
    let (mut plan, mut seed) = (training(), 7);
    for at in 1..plan.len() {
        plan.swap(at, random(&mut seed, at as u64 + 1) as usize);
    }
    plan
}

fn tenth_ns(plan: &[Planned]) -> f64 {
    plan.iter().map(|it| it.gap_ns + it.ns).sum::<f64>() / 10.0
}

/// Shares a tenth of the run's time among the times that `chosen` gives.
fn lengthen(
    mut plan: Vec<Planned>,
    chosen: fn(usize, &mut Planned) -> Option<&mut f64>,
) -> Vec<Planned> {
    let extra_ns = tenth_ns(&plan);
    let times = Vec::from_iter(
        plan.iter_mut()
            .enumerate()
            .filter_map(|(at, it)| chosen(at, it)),
    );
    let factor = 1.0 + extra_ns / times.iter().map(|it| **it).sum::<f64>();
    times.into_iter().for_each(|it| *it *= factor);
    plan
}

/// Shares a tenth of the run's time among further launches of `name`, one after each of `after`.
fn insert(plan: Vec<Planned>, after: usize, name: usize) -> Vec<Planned> {
    let ns = tenth_ns(&plan) / plan.iter().filter(|it| it.name == after).count() as f64;
    let with_new = |it: Planned| {
        [
            Some(it),
            (it.name == after).then_some(Planned {
                name,
                gap_ns: 0.0,
                ns,
                ..it
            }),
        ]
    };
    plan.into_iter().flat_map(with_new).flatten().collect()
}

/// The whole run is up to 1% off, each step 3%, each kernel 5% and each gap 50%. One kernel in 100
/// takes up to six times as long, and one gap in 300 up to three steps.
fn record(path: &Path, plan: &[Planned], mut seed: u64) -> Run {
    let mut job = Synthetic::create(path, &[]).unwrap();
    let (gpu, thread) = (job.gpu(), job.thread(1, "main"));
    let (queue, kernels) = (
        job.queue(gpu),
        NAMES.map(|name| Work::kernel(job.kernel(name))),
    );
    let context = job.context(Context {
        thread,
        range: job.range("evaluate", 0),
        ..Context::default()
    });
    let mut unit = || random(&mut seed, 1 << 20) as f64 / f64::from(1 << 20);
    let mut around = |part: f64| 1.0 + part * (2.0 * unit() - 1.0);
    let (speed, steps) = (around(0.01), [(); STEPS].map(|()| around(0.03)));
    let mut now = 1_000;
    for it in plan {
        let mut outlier = |chance: f64, most: f64| {
            if around(1.0) < 2.0 * chance {
                most * around(1.0) / 2.0
            } else {
                0.0
            }
        };
        // Nothing can tell a stall of a kernel that runs once from a change.
        let (stall_ns, held_up) = (
            outlier(1.0 / 300.0, 5e6),
            outlier(if it.name == INIT { 0.0 } else { 0.01 }, 5.0),
        );
        let start = now + (it.gap_ns * around(0.5) + stall_ns) as u64;
        now = start + (it.ns * speed * steps[it.step] * (around(0.05) + held_up)) as u64;
        let kernel = kernels[it.name].context(if it.name == SCORE { context } else { 0 });
        job.submit(queue, kernel.at(start - 1).ran(start, now));
    }
    job.exit(0);
    Run::open(path).unwrap()
}

fn failures(before: &[Planned], after: &[Planned]) -> usize {
    let folder = tempfile::tempdir().unwrap();
    let fails = |&seed: &u64| {
        let paths = ["a", "b"].map(|it| folder.path().join(format!("{it}{seed}.hsatap")));
        let mixed = |run: u64| (2 * seed + run).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let (a, b) = (
            record(&paths[0], before, mixed(1)),
            record(&paths[1], after, mixed(2)),
        );
        let fails =
            diff::compare([&a, &b], &Filter::default(), &Options::default()).is_slower_than(5.0);
        // A written trace stays mapped, so removing it would not give its room back.
        paths.iter().for_each(|it| drop(File::create(it).unwrap()));
        fails
    };
    let failures = (0..RUNS).filter(fails).count();
    println!("{failures} of {RUNS} fail");
    failures
}

#[test]
fn equal_runs_pass() {
    assert!(failures(&training(), &training()) <= 1);
    assert!(failures(&irregular(), &irregular()) <= 1);
    let half = Vec::from_iter(training().into_iter().filter(|it| it.step < STEPS / 2));
    assert!(failures(&half, &training()) <= 1);
}

macro_rules! slower_runs_fail {
    ($($name:ident: $base:ident, $change:expr;)*) => {$(
        #[test]
        fn $name() {
            assert!(failures(&$base(), &$change($base())) >= 99);
        }
    )*};
}

slower_runs_fail! {
    every_kernel: training, |plan| lengthen(plan, |_, it| Some(&mut it.ns));
    one_kernel: training, |plan| lengthen(plan, |_, it| (it.name == GEMM).then_some(&mut it.ns));
    every_gap: training, |plan| lengthen(plan, |_, it| Some(&mut it.gap_ns));
    start_up: training, |plan| lengthen(plan, |_, it| (it.name == INIT).then_some(&mut it.ns));
    a_rare_range: training, |plan| lengthen(plan, |_, it| (it.name == SCORE).then_some(&mut it.ns));
    the_last_third: training, |plan| lengthen(plan, |_, it| (it.step >= STEPS / 3 * 2).then_some(&mut it.ns));
    every_tenth_step: training, |plan| lengthen(plan, |_, it| (it.step % 10 == 4).then_some(&mut it.ns));
    a_wait_in_every_tenth_step: training, |plan| lengthen(plan, |_, it| (it.step % 10 == 4 && it.name == HEAD).then_some(&mut it.gap_ns));
    some_calls: training, |plan| lengthen(plan, |at, it| (at * at % 31 < 5 && it.name == GEMM).then_some(&mut it.ns));
    a_new_kernel_in_each_step: training, |plan| insert(plan, HEAD, NEW);
    a_new_kernel_in_every_tenth_step: training, |plan| insert(plan, SCORE, NEW);
    more_calls: training, |plan| insert(plan, HEAD, GEMM);
    irregular_kernels: irregular, |plan| lengthen(plan, |_, it| Some(&mut it.ns));
    irregular_gaps: irregular, |plan| lengthen(plan, |_, it| Some(&mut it.gap_ns));
}
