//! Collectives across ranks.

use hsatap_analysis::report::Report;
use hsatap_trace::format::names::queue::FILTERED;
use hsatap_trace::synthetic::Work;

use crate::{report, run_of};

/// Rank 2 of 4 spends 5 µs too long in `shuffle`. `skew` is added to each rank's clock.
fn job(extra: impl Fn(usize) -> Vec<(&'static str, &'static str)>, skew: [u64; 4]) -> Report {
    let properties =
        (0..4).map(|rank| [vec![("rank", ["0", "1", "2", "3"][rank])], extra(rank)].concat());
    let properties: Vec<_> = properties.collect();
    report(&run_of(
        &properties.iter().map(Vec::as_slice).collect::<Vec<_>>(),
        |job, rank| {
            let gpu = (0..=rank).map(|_| job.gpu()).max().unwrap();
            let queue = job.queue(gpu);
            let [shuffle, pack, reduce] = ["shuffle", "pack", "ncclDevKernel_Generic"]
                .map(|name| Work::kernel(job.kernel(name)));
            for begin in (1..=10).map(|step| step * 10_000 + skew[rank]) {
                let shuffled = begin + if rank == 2 { 6_000 } else { 1_000 };
                job.submit(queue, shuffle.ran(begin, shuffled));
                job.submit(queue, pack.ran(shuffled, shuffled + 100));
                job.submit(queue, reduce.ran(shuffled + 100, begin + 8_000));
            }
        },
    ))
}

fn assert_rank_2_is_named(report: &Report, method: &str) {
    let collectives = report.collectives.as_ref().unwrap();
    assert_eq!(
        (collectives.matched, collectives.ranks, collectives.method),
        (10, 4, method)
    );
    let [last] = &collectives.stragglers[..] else {
        panic!("{collectives:?}")
    };
    assert_eq!(
        (last.rank, last.times_last, last.late_ns),
        (Some(2), 10, 50_000)
    );
    assert_eq!(
        (last.ran_before.as_deref(), last.longest_before.as_deref()),
        (Some("pack"), Some("shuffle"))
    );
    assert!(
        report
            .findings
            .iter()
            .any(|finding| finding.starts_with("Rank 2 arrives last at 10 of 10"))
    );
}

#[test]
fn the_late_rank_is_named_with_what_it_ran_before() {
    let report = job(|_| Vec::new(), [0; 4]);
    assert_rank_2_is_named(&report, "start");
    assert_eq!(report.disturbance.host_clock_error_ns, Some(0));
}

#[test]
fn across_hosts_a_clock_error_greater_than_the_delay_does_not_mislead() {
    let host = |rank: usize| ("boot_id", ["a", "b", "c", "d"][rank]);
    let error = |rank: usize| ("clock_error_ns", ["1000", "900000", "3000", "2000"][rank]);
    let synchronised = job(|rank| vec![host(rank), error(rank)], [0, 800_000, 0, 0]);
    assert_rank_2_is_named(&synchronised, "duration");
    assert_eq!(synchronised.disturbance.host_clock_error_ns, Some(903_000));
    assert_eq!(
        job(|rank| vec![host(rank)], [0; 4])
            .disturbance
            .host_clock_error_ns,
        None
    );
}

#[test]
fn ranks_that_began_recording_at_different_steps_are_matched_by_time() {
    let run = run_of(&[&[("rank", "0")], &[("rank", "1")]], |job, rank| {
        let gpu = (0..=rank).map(|_| job.gpu()).max().unwrap();
        let queue = job.queue(gpu);
        let reduce = Work::kernel(job.kernel("ncclDevKernel_Generic"));
        // By number, rank 0 would always seem a step late.
        let first_step = [3, 2][rank];
        job.recording(1, 0, false);
        job.count(queue, FILTERED, first_step);
        job.recording(first_step * 10_000, u64::MAX, false);
        for begin in (first_step..first_step + 10).map(|step| step * 10_000) {
            job.submit(queue, reduce.ran(begin + [100, 700][rank], begin + 8_000));
        }
    });
    let collectives = report(&run).collectives.unwrap();
    let last: Vec<_> = collectives
        .stragglers
        .iter()
        .map(|row| (row.rank, row.times_last, row.late_ns))
        .collect();
    assert_eq!(last, [(Some(1), 9, 9 * 600)]);
}
