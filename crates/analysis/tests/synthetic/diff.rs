//! Comparing runs.

use std::collections::HashSet;

use hsatap_analysis::Filter;
use hsatap_analysis::diff::{self, Basis, Diff, Verdict};
use hsatap_analysis::order::Reason;
use hsatap_analysis::report::Options;
use hsatap_trace::synthetic::job::{Job, Recording, Step};
use hsatap_trace::synthetic::{Synthetic, Work};
use hsatap_trace::{Context, Run};

use crate::{random, run, run_of};

fn compare(a: &Run, b: &Run) -> Diff {
    diff::compare([a, b], &Filter::default(), &Options::default())
}

/// The kernels, shapes and positions that are over 5% slower beyond noise, each kernel once.
fn slower(a: &Run, b: &Run) -> Vec<String> {
    let diff = compare(a, b);
    let kernels = diff
        .kernels
        .iter()
        .map(|it| (&it.name.short_name, it.change, it.name.short_name.clone()));
    let shapes = diff.shapes.iter().map(|it| {
        (
            &it.kernel,
            it.change,
            format!("{} with grid {:?}", it.kernel, it.grid),
        )
    });
    let positions = diff
        .positions
        .iter()
        .map(|it| (&it.kernel, it.change, it.describe()));
    let mut seen = HashSet::new();
    let all = kernels.chain(shapes).chain(positions);
    all.filter(|it| it.1.certain_percent > 5.0 && seen.insert(it.0))
        .map(|it| it.2)
        .collect()
}

/// The causes of at least a microsecond, in microseconds. Requires that all add up.
fn causes(diff: &Diff) -> Vec<(String, i64)> {
    let overall = diff.overall.as_ref().unwrap();
    for parts in [&diff.causes, &diff.ranges]
        .into_iter()
        .filter(|it| !it.is_empty())
    {
        assert_eq!(
            parts.iter().map(|it| it.change_ns).sum::<i64>(),
            overall.after_ns as i64 - overall.before_ns as i64
        );
    }
    let rows = diff
        .causes
        .iter()
        .map(|it| (it.what.describe(), it.change_ns / 1_000));
    rows.filter(|it| it.1 != 0).collect()
}

/// Kernels with their grids, gaps and durations in microseconds, in the range of the last text.
type Line<'a> = (&'a str, u32, u64, u64, &'a str);

fn write(job: &mut Synthetic, queue: u32, lines: &[Line]) {
    let (thread, mut now) = (job.thread(1, "main"), 1_000);
    for &(name, grid, gap_us, us, label) in lines {
        let launch = job.launch(job.symbol(name), [grid, 1, 1], [64, 1, 1]);
        let range = if label.is_empty() {
            0
        } else {
            job.range(label, 0)
        };
        let context = job.context(Context {
            thread,
            range,
            ..Context::default()
        });
        let start = now + gap_us * 1_000;
        now = start + us * 1_000;
        job.submit(
            queue,
            Work::kernel(launch)
                .context(context)
                .at(start)
                .ran(start, now),
        );
    }
}

fn listed(lines: &[Line]) -> Run {
    run(|job, [queue, _]| write(job, queue, lines))
}

const STEP: [Line; 4] = [
    ("fill", 1, 50, 20, ""),
    ("gemm", 1, 5, 200, ""),
    ("gemm", 2, 5, 900, ""),
    ("norm", 1, 5, 30, ""),
];

#[test]
fn the_change_is_divided_among_its_causes() {
    let changed = [
        ("fill", 1, 90, 20, ""),
        ("gemm", 1, 5, 300, ""),
        ("gemm", 2, 5, 900, ""),
        ("fused", 1, 5, 10, ""),
    ];
    let diff = compare(&listed(&STEP.repeat(50)), &listed(&changed.repeat(80)));
    let expected = [
        ("the time of gemm", 5_000),
        ("idle time (the host submitted late)", 2_000),
        ("the lost kernel norm", -1_500),
        ("the new kernel fused", 500),
    ];
    assert_eq!(causes(&diff), expected.map(|it| (it.0.to_owned(), it.1)));
    let overall = diff.overall.unwrap();
    assert_eq!(
        (overall.basis, overall.steps, overall.before_ns),
        (Basis::Steps, 50, 50 * 1_215_000)
    );
}

#[test]
fn another_mix_of_shapes_blames_no_kernel() {
    let with = |narrow: usize| {
        listed(
            &[&STEP[..], &[STEP[1]].repeat(narrow), &[STEP[2]]]
                .concat()
                .repeat(30),
        )
    };
    let diff = compare(&with(3), &with(0));
    assert_eq!(
        causes(&diff)[0],
        ("other numbers or shapes of calls of gemm".into(), -18_000)
    );
    assert!(
        diff.kernels.iter().all(|it| !it.change.is_clear()),
        "{:?}",
        diff.kernels
    );
    assert!(!diff.is_slower_than(0.0));
}

#[test]
fn a_slow_range_in_every_tenth_step_is_named_and_a_filter_narrows_the_gate() {
    let with = |us| {
        let ten = [&STEP.repeat(10)[..], &[("gemm", 1, 5, us, "evaluate")]].concat();
        listed(&[ten.repeat(10), STEP.repeat(7)].concat())
    };
    let (before, after) = (with(200), with(2_200));
    let diff = compare(&before, &after);
    assert_eq!(causes(&diff), [("the time of gemm".into(), 20_000)]);
    assert_eq!(
        (diff.ranges[0].what.describe(), diff.ranges[0].change_ns),
        ("evaluate".into(), 20_000_000)
    );
    assert!(
        diff.is_slower_than(14.0) && !diff.is_slower_than(16.0),
        "{:?}",
        diff.overall
    );
    let percent = |filter| {
        diff::compare([&before, &after], &filter, &Options::default())
            .overall
            .unwrap()
            .percent
            .round()
    };
    assert_eq!(
        percent(Filter {
            range: "evaluate".parse().ok(),
            ..Filter::default()
        }),
        1_000.0
    );
    assert_eq!(
        percent(Filter {
            name: "norm".parse().ok(),
            ..Filter::default()
        }),
        0.0
    );
}

#[test]
fn steps_that_names_take_ten_at_a_time_are_still_the_same_work() {
    let ten = [&STEP.repeat(10)[..], &[("log", 1, 0, 1, "")]].concat();
    let plain = listed(&STEP.repeat(100));
    for rest in [0, 3, 7] {
        let logging = listed(&[ten.repeat(6), STEP.repeat(rest)].concat());
        for (a, b) in [(&plain, &logging), (&logging, &plain)] {
            let overall = compare(a, b).overall.unwrap();
            assert_eq!(overall.verdict, Verdict::WithinNoise, "{rest} {overall:?}");
        }
    }
}

#[test]
fn kernels_that_no_longer_overlap_are_not_slower_themselves() {
    let with = |delay: u64| {
        run(|job, [first, second]| {
            let [a, b] = ["a", "b"].map(|name| Work::kernel(job.kernel(name)));
            for begin in (1..=20).map(|step| step * (100_000 + delay)) {
                job.submit(first, a.ran(begin, begin + 100_000));
                job.submit(second, b.ran(begin + delay, begin + delay + 100_000));
            }
        })
    };
    assert_eq!(
        causes(&compare(&with(10_000), &with(100_000))),
        [("the overlap of kernels".into(), 1_800)]
    );
}

fn four_ranks(has_identity: bool, slow_rank: Option<usize>) -> Run {
    let (folder, mut job) = (
        tempfile::tempdir().unwrap(),
        Job::grid([1, 4, 1], 20, 2, false),
    );
    for step in slow_rank
        .map(|it| &mut job.programs[it])
        .into_iter()
        .flatten()
    {
        if let Step::Compute(ns) = step {
            *ns += *ns / 5;
        }
    }
    assert!(
        job.write(
            folder.path(),
            Recording {
                has_identity,
                until_ns: u64::MAX / 2,
                ..Recording::default()
            }
        )
        .unwrap()
    );
    Run::open(folder.path()).unwrap()
}

#[test]
fn one_slow_rank_of_four_fails_and_its_kernel_is_the_cause() {
    for has_identity in [true, false] {
        let before = four_ranks(has_identity, None);
        assert!(!compare(&before, &four_ranks(has_identity, None)).is_slower_than(0.0));
        let diff = compare(&before, &four_ranks(has_identity, Some(2)));
        assert!(diff.is_slower_than(15.0));
        assert!(
            matches!(&causes(&diff)[..], [(cause, 8_000)] if !cause.contains("nccl")),
            "{:?}",
            diff.causes
        );
        assert_eq!(diff.overall.unwrap().rank, Some(2));
    }
}

#[test]
fn of_ranks_that_never_meet_the_slowest_counts() {
    let with = |us: [u64; 2]| {
        run_of(&[&[("rank", "0")], &[("rank", "1")]], |job, rank| {
            let gpu = job.gpu_on_bus(rank as u32 + 1);
            let queue = job.queue(gpu);
            write(
                job,
                queue,
                &[("a", 1, 0, us[rank], ""), ("b", 1, 0, 100, "")].repeat(10),
            );
        })
    };
    assert!(!compare(&with([900, 100]), &with([900, 500])).is_slower_than(0.0));
    let diff = compare(&with([900, 100]), &with([900, 1_100]));
    assert_eq!(
        causes(&diff),
        [
            ("the time of a".into(), 10_000),
            ("another process being the slowest in A".into(), -8_000)
        ]
    );
}

#[test]
fn light_mode_compares_the_kernels_of_the_same_work() {
    let with = |steps: u64, gemm_ns| {
        run_of(&[&[("mode", "light")]], |job, _| {
            let gpu = job.gpu();
            let (queue, kernels) = (
                job.queue(gpu),
                ["gemm", "norm"].map(|name| Work::kernel(job.kernel(name))),
            );
            for launch in 0..2 * steps {
                let (kernel, start) = (kernels[launch as usize % 2], (launch + 1) * 500_000);
                let ns = [gemm_ns, 50_000][launch as usize % 2];
                job.submit(
                    queue,
                    if launch % 7 == 0 {
                        kernel.ran(start, start + ns)
                    } else {
                        kernel.at(start).untracked()
                    },
                );
            }
        })
    };
    let percent = |after| {
        let overall = compare(&with(100, 50_000), &after).overall.unwrap();
        (overall.basis, overall.percent.round())
    };
    assert_eq!(percent(with(300, 50_000)), (Basis::Kernels, 0.0));
    assert_eq!(percent(with(300, 60_000)), (Basis::Kernels, 10.0));
}

#[test]
fn runs_that_cannot_be_compared_get_no_verdict() {
    let reason = |a: &Run, b: &Run| {
        let overall = compare(a, b).overall.unwrap();
        assert_eq!(overall.verdict, Verdict::Incomparable);
        overall.reason.unwrap()
    };
    let folder = tempfile::tempdir().unwrap();
    let mut job = Synthetic::create(folder.path().join("killed.hsatap"), &[]).unwrap();
    let gpu = job.gpu();
    let queue = job.queue(gpu);
    write(&mut job, queue, &STEP.repeat(20));
    job.kill(100_000_000);
    let (whole, killed) = (listed(&STEP.repeat(50)), Run::open(folder.path()).unwrap());
    assert!(reason(&whole, &killed).starts_with("B was cut short"));
    assert!(reason(&killed, &whole).starts_with("A was cut short"));
    assert!(reason(&whole, &listed(&STEP[..3])).contains("only the first"));
    assert!(reason(&whole, &listed(&[("other", 1, 0, 1, "")])).contains("no kernel in common"));
    assert!(reason(&four_ranks(true, None), &whole).contains("4 processes"));
}

/// 200 steps with 2% of jitter, in which up to a quarter of the kernels are held up for long.
fn noisy(mut seed: u64, gemm_ns: u64, wide_norm_ns: u64) -> Run {
    let outliers = random(&mut seed, 25);
    run(|job, [queue, _]| {
        let (gemm, big, norm) = (job.kernel("gemm"), job.kernel("big"), job.symbol("norm"));
        let [narrow, wide] = [64, 4_096].map(|grid| job.launch(norm, [grid, 1, 1], [64, 1, 1]));
        let step = [
            (gemm, gemm_ns),
            (big, 900_000),
            (narrow, 9_000),
            (narrow, 9_000),
            (wide, wide_norm_ns),
        ];
        let mut now = 100;
        for (launch, ns) in step.repeat(200) {
            let held_up = if random(&mut seed, 100) < outliers {
                random(&mut seed, 4_000_000)
            } else {
                0
            };
            let end = now + ns + random(&mut seed, ns / 50) + held_up;
            job.submit(queue, Work::kernel(launch).ran(now, end));
            now = end;
        }
    })
}

#[test]
fn only_a_kernel_that_is_slower_is_named_despite_outliers() {
    for seed in 0..20 {
        let before = noisy(seed, 100_000, 50_000);
        assert_eq!(
            slower(&before, &noisy(seed + 100, 100_000, 50_000)),
            [""; 0],
            "seed {seed}"
        );
        assert_eq!(
            slower(&before, &noisy(seed + 200, 110_000, 50_000)),
            ["gemm"],
            "seed {seed}"
        );
        assert_eq!(
            slower(&before, &noisy(seed + 300, 80_000, 50_000)),
            [""; 0],
            "seed {seed}"
        );
    }
}

#[test]
fn a_slower_shape_is_found_where_the_kernels_median_hides_it() {
    let found = slower(&noisy(1, 100_000, 50_000), &noisy(2, 100_000, 60_000));
    assert_eq!(found, ["norm with grid [4096, 1, 1]"]);
}

/// 200 replays of a graph. `length` gives each node's time from its usual one and its place.
fn replays(mut length: impl FnMut(u64, usize) -> u64) -> Run {
    run(|job, [queue, _]| {
        let [embed, gemm] = ["embed", "gemm"].map(|name| Work::kernel(job.kernel(name)));
        let mut now = 100;
        for place in (0..200).flat_map(|_| 0..6) {
            let (kernel, ns) = if place == 0 {
                (embed, 900_000)
            } else {
                (gemm, 100_000)
            };
            let end = now + length(ns, place);
            job.submit(queue, kernel.ran(now, end));
            now = end;
        }
    })
}

#[test]
fn one_slower_node_of_a_graph_is_found_where_its_kernels_median_hides_it() {
    let before = replays(|ns, _| ns);
    let one_node = replays(|ns, place| if place == 4 { ns * 11 / 10 } else { ns });
    assert_eq!(
        slower(&before, &one_node),
        ["gemm at position 5 of the step"]
    );
    let every_node = replays(|ns, place| if place > 0 { ns * 11 / 10 } else { ns });
    assert_eq!(slower(&before, &every_node), ["gemm"]);
}

#[test]
fn uneven_delays_of_every_call_are_not_blamed_on_the_kernel() {
    let quiet = replays(|ns, _| ns);
    for mut seed in 0..20 {
        let loaded = replays(|ns, place| ns + place.min(1) as u64 * random(&mut seed, ns));
        assert_eq!(slower(&quiet, &loaded), [""; 0]);
        // The sum of many delays is even, so the step really does take longer.
        assert!(compare(&quiet, &loaded).is_slower_than(5.0));
    }
}

#[test]
fn a_slowdown_of_every_call_is_found_however_uneven_it_is() {
    let mut seed = 1;
    let after =
        replays(|ns, place| ns + u64::from(place > 0) * (ns / 10 + random(&mut seed, 5 * ns)));
    assert_eq!(slower(&replays(|ns, _| ns), &after), ["gemm"]);
}

fn racing(names: [&str; 3], second_ends: u64) -> Run {
    run(|job, [first, second]| {
        let [a, b, c] = names.map(|name| Work::kernel(job.kernel(name)).at(1));
        job.submit(first, a.ran(100, 200));
        job.submit(first, b.ran(200, 400));
        job.submit(second, c.ran(100, second_ends));
    })
}

#[test]
fn the_first_difference_in_order_is_found() {
    let before = racing(["a", "b", "c"], 500);
    assert!(
        compare(&before, &racing(["a", "b", "c"], 600))
            .first_order_difference
            .is_none()
    );
    let difference = compare(&before, &racing(["a", "b", "c"], 300))
        .first_order_difference
        .unwrap();
    let (a, b) = (difference.a.unwrap(), difference.b.unwrap());
    assert_eq!(
        (difference.position, &*a.name.name, &*b.name.name),
        (2, "b", "c")
    );
    assert_eq!(a.next_order, Some(Reason::Chance));
}

#[test]
fn added_and_lost_kernels_are_listed() {
    let diff = compare(
        &racing(["a", "old", "c"], 500),
        &racing(["a", "new", "c"], 500),
    );
    assert_eq!(
        (&*diff.lost[0].name.name, &*diff.added[0].name.name),
        ("old", "new")
    );
    assert_eq!(
        (diff.lost.len(), diff.added.len(), diff.kernels.len()),
        (1, 1, 2)
    );
}
