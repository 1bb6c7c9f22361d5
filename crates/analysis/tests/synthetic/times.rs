//! Overlaps, bad stamps, clocks, sampling and filters.

use std::time::Duration;

use hsatap_analysis::Filter;
use hsatap_trace::synthetic::Work;

use crate::{filtered, report, run, run_of};

#[test]
fn overlapping_kernels_keep_their_durations_and_busy_time_is_their_union() {
    let report = report(&run(|job, [queue, _]| {
        let kernel = Work::kernel(job.kernel("k")).at(50);
        for (start, end) in [
            (100, 1_000),
            (200, 300),
            (973, 2_000),
            (2_000, 2_000),
            (3_000, 3_500),
        ] {
            job.submit(queue, kernel.ran(start, end));
        }
    }));
    assert_eq!(
        (report.top[0].calls, report.kernel_ns),
        (5, 900 + 100 + 1_027 + 500)
    );
    assert_eq!(
        (report.busy_ns, report.idle_ns, report.span_ns),
        (2_400, 1_000, 3_400)
    );
}

#[test]
fn back_to_back_kernels_leave_no_idle_time() {
    let report = report(&run(|job, [queue, _]| {
        let kernel = Work::kernel(job.kernel("k")).at(50);
        (1..=5_000).for_each(|n| _ = job.submit(queue, kernel.ran(n * 1_000, (n + 1) * 1_000)));
    }));
    assert_eq!((report.busy_ns, report.idle_ns), (5_000_000, 0));
    assert!(report.gaps.is_empty());
}

#[test]
fn zero_and_reversed_stamps_are_counted_but_left_out_of_totals() {
    let report = report(&run(|job, [queue, _]| {
        let kernel = Work::kernel(job.kernel("k")).at(50);
        for (start, end) in [(100, 200), (0, 300), (900, 400), (1_000, 1_100)] {
            job.submit(queue, kernel.ran(start, end));
        }
    }));
    let row = &report.top[0];
    assert_eq!((row.calls, row.timed, row.times.total_ns), (4, 2, 200));
    assert_eq!(
        (report.kernels.untimed, report.disturbance.invalid_times),
        (2, 2)
    );
    assert_eq!(
        report.findings[0],
        "The times leave out 2 untimed kernels (with missing or reversed time stamps from the GPU)."
    );
}

/// Ten seconds of 1 ms kernels, each 20 µs after its submission, on a 100 MHz GPU clock.
fn clocked(
    tick_at: impl Fn(u64) -> u64,
    step_ns: impl Fn(u64) -> u64,
) -> hsatap_analysis::report::Report {
    report(&run_of(&[&[]], |job, _| {
        let gpu = job.gpu_with_clock(100_000_000);
        let (queue, kernel) = (job.queue(gpu), Work::kernel(job.kernel("k")));
        for ns in (1..=100).map(|n| n * 100_000_000) {
            job.gpu_clock(gpu, tick_at(ns), ns + step_ns(ns));
            job.submit(
                queue,
                kernel
                    .at(ns)
                    .ran(tick_at(ns + 20_000), tick_at(ns + 1_020_000)),
            );
        }
    }))
}

#[test]
fn a_gpu_clock_that_is_offset_and_drifts_is_followed() {
    let report = clocked(|ns| 7_000_000_000 + (ns + ns / 10_000) / 10, |_| 0);
    let latency = report.queues[0].latency.unwrap();
    let error = report.disturbance.clock_error_ns.unwrap() + 100;
    assert!(error < 5_000);
    assert!(
        latency.min_ns.abs_diff(20_000) <= error && latency.max_ns.abs_diff(20_000) <= error,
        "{latency:?}"
    );
}

#[test]
fn a_step_in_the_clock_changes_no_duration_and_shows_in_the_stated_error() {
    let report = clocked(
        |ns| ns / 10,
        |ns| if ns > 5_000_000_000 { 2_500_000 } else { 0 },
    );
    let times = report.top[0].times;
    assert_eq!((times.min_ns, times.max_ns), (1_000_000, 1_000_000));
    assert!(report.disturbance.clock_error_ns.unwrap() >= 1_250_000);
}

#[test]
fn light_mode_counts_every_call_and_calls_its_totals_estimates() {
    let report = report(&run_of(&[&[("mode", "light")]], |job, _| {
        let gpu = job.gpu();
        let (queue, kernel) = (job.queue(gpu), Work::kernel(job.kernel("k")));
        for n in 1..=100 {
            let sampled = kernel.ran(n * 1_000, n * 1_000 + 700);
            job.submit(
                queue,
                if n % 10 == 0 {
                    sampled
                } else {
                    kernel.at(n * 1_000).untracked()
                },
            );
        }
    }));
    let row = &report.top[0];
    assert_eq!(
        (row.calls, row.times.total_ns, row.estimated_total_ns),
        (100, 7_000, Some(70_000))
    );
    assert!(report.findings[0].starts_with("Light mode timed 10 of 100 kernels"));
    assert!(report.critical_path.is_none() && report.steps.is_none());
}

#[test]
fn a_few_large_launches_do_not_inflate_the_untimed_small_ones() {
    let report = report(&run_of(&[&[("mode", "light")]], |job, _| {
        let gpu = job.gpu();
        let (queue, fill) = (job.queue(gpu), job.symbol("fill"));
        let shape = |grid| Work::kernel(job.launch(fill, [grid, 1, 1], [64, 1, 1]));
        let [large, small, never_timed] = [4_096, 64, 128].map(shape);
        job.submit(queue, large.ran(1_000, 10_900));
        job.submit(queue, small.ran(11_000, 11_100));
        for n in 12..=110 {
            job.submit(queue, small.at(n * 1_000).untracked());
        }
        job.submit(queue, never_timed.at(111_000).untracked());
    }));
    // A shape without a sample counts with the mean of the others.
    assert_eq!(
        report.top[0].estimated_total_ns,
        Some(9_900 + 100 * 100 + 5_000)
    );
    let share = "fill takes about 100.0% of the kernel time, in 102 calls.";
    let findings = &report.findings;
    assert!(findings.iter().any(|it| it == share), "{findings:?}");
}

#[test]
fn each_filter_narrows_the_report() {
    let run = run_of(&[&[("rank", "0")], &[("rank", "1")]], |job, rank| {
        let gpus = [job.gpu(), job.gpu()];
        let queue = job.queue(gpus[rank]);
        for (name, start) in [
            ("gemm", 1_000),
            ("__amd_rocclr_fillBuffer", 2_000),
            ("relu", 3_000),
        ] {
            job.submit(
                queue,
                Work::kernel(job.kernel(name)).ran(start, start + 100 + rank as u64),
            );
        }
    });
    let all = Filter::default;
    let micros = |us| Some(Duration::from_micros(us));
    let cases = [
        (all(), 603),
        (
            Filter {
                hide_runtime: true,
                ..all()
            },
            402,
        ),
        (
            Filter {
                name: "ge".parse().ok(),
                ..all()
            },
            201,
        ),
        (
            Filter {
                exclude: "gemm|relu".parse().ok(),
                ..all()
            },
            201,
        ),
        (
            Filter {
                gpus: "1".parse().unwrap(),
                ..all()
            },
            303,
        ),
        (
            Filter {
                ranks: "0".parse().unwrap(),
                ..all()
            },
            300,
        ),
        (
            Filter {
                pids: "1001".parse().unwrap(),
                ..all()
            },
            303,
        ),
        (
            Filter {
                from: micros(2),
                to: micros(3),
                ..all()
            },
            201,
        ),
    ];
    for (filter, busy_ns) in cases {
        assert_eq!(
            filtered(&run, filter.clone()).busy_ns,
            busy_ns,
            "{filter:?}"
        );
    }
    let labelled: Vec<_> = report(&run)
        .top
        .into_iter()
        .filter(|row| row.runtime)
        .collect();
    assert_eq!(
        (labelled.len(), &*labelled[0].name.name),
        (1, "__amd_rocclr_fillBuffer")
    );

    let hidden = filtered(
        &run,
        Filter {
            hide_runtime: true,
            ..all()
        },
    );
    assert_eq!(
        (hidden.gpus[0].hidden_ns, hidden.idle_ns),
        (100, report(&run).idle_ns)
    );
    let none = filtered(
        &run,
        Filter {
            name: "absent".parse().ok(),
            ..all()
        },
    );
    assert!(
        none.empty_reason
            .unwrap()
            .contains("the filters match none of the 6")
    );
}

#[test]
fn two_long_names_that_differ_at_the_end_are_kept_whole_and_shown_apart() {
    let names =
        ["First", "Second"].map(|last| format!("void run<{}{last}>()", "Layer<int>, ".repeat(850)));
    let report = report(&run(|job, [queue, _]| {
        job.submit(queue, Work::kernel(job.kernel(&names[0])).ran(100, 300));
        job.submit(queue, Work::kernel(job.kernel(&names[1])).ran(300, 400));
    }));
    let found: Vec<_> = report
        .top
        .iter()
        .map(|row| (&row.name.name, &*row.name.short_name))
        .collect();
    assert!(found.iter().map(|it| it.0).eq(&names));
    assert!(
        found[0].1 != found[1].1
            && found
                .iter()
                .all(|it| it.1.starts_with("run") && it.1.len() < 20)
    );
}

#[test]
fn serialised_kernels_that_overlapped_are_named() {
    let report = report(&run(|job, [first, second]| {
        let [spin, post, alone] =
            ["spin", "post", "alone"].map(|name| Work::kernel(job.kernel(name)));
        job.submit(first, spin.serialized().ran(100, 900));
        job.submit(second, post.ran(500, 600));
        job.submit(second, alone.serialized().ran(900, 950));
    }));
    let rows = report.disturbance.not_alone.iter();
    assert_eq!(
        rows.map(|row| (&*row.kernel, &*row.overlapped))
            .collect::<Vec<_>>(),
        [("spin", "post")]
    );
    assert_eq!(report.disturbance.unnatural_order, ["serialised"]);
}

#[test]
fn an_unfinished_kernel_is_counted_but_not_estimated() {
    let report = report(&run(|job, [queue, _]| {
        let gemm = Work::kernel(job.kernel("gemm"));
        job.submit(queue, gemm.ran(100, 200));
        job.submit(queue, gemm.at(300));
    }));
    let row = &report.top[0];
    assert_eq!((row.calls, row.timed, row.estimated_total_ns), (2, 1, None));
}
