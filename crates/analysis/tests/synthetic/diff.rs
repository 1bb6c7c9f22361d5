//! Comparing runs.

use hsatap_analysis::Filter;
use hsatap_analysis::diff::{self, Diff};
use hsatap_analysis::order::Reason;
use hsatap_analysis::report::Options;
use hsatap_trace::Run;
use hsatap_trace::synthetic::Work;

use crate::{random, run};

fn compare(a: &Run, b: &Run) -> Diff {
    diff::compare([a, b], &Filter::default(), &Options::default())
}

fn slower(a: &Run, b: &Run) -> Vec<String> {
    compare(a, b)
        .slower_than(5.0)
        .into_iter()
        .map(|(name, _)| name)
        .collect()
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
fn equal_runs_pass_and_one_kernel_that_is_a_tenth_slower_fails_despite_outliers() {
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
        let found = slower(&quiet, &loaded);
        // The sum of many delays is even, so the step really does take longer.
        assert_eq!(found, ["the step"]);
    }
}

#[test]
fn a_slowdown_of_every_call_fails_however_uneven_it_is() {
    let mut seed = 1;
    let after =
        replays(|ns, place| ns + u64::from(place > 0) * (ns / 10 + random(&mut seed, 5 * ns)));
    assert_eq!(slower(&replays(|ns, _| ns), &after), ["the step", "gemm"]);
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
