//! The repeating step.

use hsatap_analysis::Filter;
use hsatap_analysis::report::{Options, build};
use hsatap_trace::Run;
use hsatap_trace::synthetic::Work;

use crate::{report, run};

/// A graph that uses `gemm` twice, between a warm-up and a tear-down. The seventh launch is slow.
fn graph() -> Run {
    run(|job, [queue, _]| {
        let [init, gemm, relu, norm] =
            ["init", "gemm", "relu", "norm"].map(|name| job.kernel(name));
        let step = |n| {
            [
                (gemm, 100),
                (relu, if n == 7 { 5_010 } else { 10 }),
                (gemm, 700),
                (norm, 30),
            ]
        };
        let mut now = 100;
        for (launch, ns) in [(init, 9_000)]
            .into_iter()
            .chain((1..=20).flat_map(step))
            .chain([(init, 9_000)])
        {
            job.submit(queue, Work::kernel(launch).ran(now, now + ns));
            now += ns;
        }
    })
}

#[test]
fn a_kernel_used_twice_in_a_step_shows_twice() {
    let steps = report(&graph()).steps.unwrap();
    let positions: Vec<_> = steps
        .positions
        .iter()
        .map(|p| (&*p.kernel, p.times.p50_ns, p.calls))
        .collect();
    assert_eq!(
        positions,
        [
            ("gemm", 100, 20),
            ("relu", 10, 20),
            ("gemm", 700, 20),
            ("norm", 30, 20)
        ]
    );
}

#[test]
fn the_slowest_step_is_named_and_warm_up_and_tear_down_are_in_none() {
    let steps = report(&graph()).steps.unwrap();
    assert_eq!(
        (steps.count, steps.times.p50_ns, steps.times.total_ns),
        (20, 840, 19 * 840 + 5_000)
    );
    assert_eq!(
        (steps.slowest[0].number, steps.slowest[0].duration_ns),
        (7, 5_840)
    );
}

#[test]
fn the_user_can_name_the_kernel_that_begins_a_step() {
    let options = Options {
        step: "relu".parse().ok(),
    };
    let steps = build(&graph(), &Filter::default(), &options).steps.unwrap();
    assert_eq!((steps.count, &*steps.positions[0].kernel), (20, "relu"));
}

#[test]
fn a_queue_that_runs_ahead_does_not_scramble_the_steps() {
    let steps = report(&run(|job, [main, loader]| {
        let [load, forward, backward] =
            ["load", "forward", "backward"].map(|name| Work::kernel(job.kernel(name)));
        for n in 1..=4 {
            let begin = n * 1_000;
            job.submit(loader, load.at(n * 10).ran(n * 100, n * 100 + 50));
            job.submit(main, forward.at(n * 10 + 1).ran(begin, begin + 400));
            job.submit(
                main,
                backward.at(n * 10 + 2).ran(begin + 400, begin + 1_000),
            );
        }
    }))
    .steps
    .unwrap();
    let kernels: Vec<_> = steps
        .positions
        .iter()
        .map(|position| &position.kernel)
        .collect();
    assert_eq!(kernels, ["load", "forward", "backward"]);
    assert_eq!((steps.count, steps.times.p50_ns), (4, 1_000));
}

#[test]
fn steps_are_found_across_thousands_of_queues() {
    let report = report(&run(|job, _| {
        let kernels = ["a", "b", "c"].map(|name| Work::kernel(job.kernel(name)));
        let queues: Vec<u32> = (0..3_000).map(|_| job.queue(0)).collect();
        for number in 0..30_000 {
            let start = 100 + 10 * number as u64;
            let kernel = kernels[number % 3].at(start - 1).ran(start, start + 7);
            job.submit(queues[number / 10], kernel);
        }
    }));
    let steps = report.steps.unwrap();
    assert_eq!((steps.count, steps.times.max_ns), (10_000, 30));
    assert_eq!(report.queues.len(), 3_000);
}

#[test]
fn a_pause_is_no_slow_step() {
    let steps = report(&run(|job, [queue, _]| {
        let kernels = ["a", "b", "c"].map(|name| Work::kernel(job.kernel(name)));
        for (ns, mask) in [(0, 1), (10_050, 0), (50_050, 1)] {
            job.recording(ns, mask, false);
        }
        for ns in (1..=100).chain(501..=600).map(|n| n * 100) {
            job.submit(queue, kernels[ns as usize / 100 % 3].ran(ns, ns + 10));
        }
    }))
    .steps;
    assert_eq!(steps.unwrap().times.max_ns, 300);
}
