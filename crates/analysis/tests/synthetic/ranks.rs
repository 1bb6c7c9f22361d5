//! Collectives across ranks.

use hsatap_analysis::report::Report;
use hsatap_trace::format::names::queue::FILTERED;
use hsatap_trace::format::operation::Tie;
use hsatap_trace::synthetic::Work;
use hsatap_trace::synthetic::job::{Job, LATENCY_NS, Recording, Step};
use hsatap_trace::{Context, Function, Run};

use crate::{random, report, run_of};

const MS: u64 = 1_000_000;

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

/// Twenty steps of two layers, whose kernels vary by a tenth. `delay` is added before a rank's second.
fn grid(shape: [usize; 3], recording: Recording, delay: impl Fn(usize, usize) -> Step) -> Report {
    let (mut job, mut state) = (Job::grid(shape, 20, 2, false), 7);
    for (rank, program) in job.programs.iter_mut().enumerate() {
        let mut layers = 0;
        let vary = |step: &Step| match *step {
            Step::Compute(ns) => {
                layers += 1;
                let before = if layers % 2 == 0 {
                    delay(rank, layers / 2)
                } else {
                    Step::Host(0)
                };
                vec![before, Step::Compute(ns + random(&mut state, ns / 10))]
            }
            other => vec![other],
        };
        *program = program.iter().flat_map(vary).collect();
    }
    let folder = tempfile::tempdir().unwrap();
    assert!(job.write(folder.path(), recording).unwrap());
    report(&Run::open(folder.path()).unwrap())
}

fn identified(host_skew_ns: Option<u64>) -> Recording {
    Recording {
        has_identity: true,
        host_skew_ns,
        ..Recording::default()
    }
}

/// Each straggler with its mean lateness, in whole milliseconds.
fn stragglers(report: &Report) -> Vec<(u32, u64)> {
    let rows = report.collectives.as_ref().unwrap().stragglers.iter();
    let mut all = Vec::from_iter(
        rows.map(|it| (it.rank.unwrap(), (it.late_ns / it.times_last + MS / 2) / MS)),
    );
    all.sort_unstable();
    all
}

const SHAPES: [[usize; 3]; 5] = [[2, 2, 1], [4, 4, 1], [1, 1, 4], [2, 2, 3], [1, 8, 2]];

#[test]
fn without_a_delay_no_straggler_is_named() {
    for shape in SHAPES {
        for recording in [
            identified(None),
            identified(Some(900 * MS)),
            Recording::default(),
        ] {
            let slow_start =
                |rank, step| Step::Host(if (rank, step) == (1, 1) { 500 * MS } else { 0 });
            assert_eq!(
                stragglers(&grid(shape, recording, slow_start)),
                [],
                "{shape:?} {recording:?}"
            );
        }
    }
}

#[test]
fn a_delay_counts_once_and_for_its_own_rank_only() {
    for shape in SHAPES {
        let delay = |rank, _| {
            if rank == 1 {
                Step::Compute(30 * MS)
            } else {
                Step::Host(0)
            }
        };
        for recording in [
            identified(None),
            identified(Some(900 * MS)),
            Recording {
                is_light: true,
                ..identified(None)
            },
        ] {
            let report = grid(shape, recording, delay);
            assert_eq!(stragglers(&report), [(1, 30)], "{shape:?} {recording:?}");
            let times = report.collectives.unwrap().stragglers[0].times_last;
            assert!(
                (19..=20).contains(&times),
                "{times} in {shape:?} {recording:?}"
            );
        }
        let unnamed = stragglers(&grid(shape, Recording::default(), delay));
        assert!(
            unnamed.iter().all(|it| it.0 == 1),
            "{unnamed:?} in {shape:?}"
        );
    }
}

#[test]
fn ranks_that_are_slow_together_are_named_by_those_that_wait_for_them() {
    let report = grid([2, 4, 1], identified(None), |rank, _| {
        if rank / 2 == 3 {
            Step::Compute(30 * MS)
        } else {
            Step::Host(0)
        }
    });
    assert_eq!(stragglers(&report), [(6, 30), (7, 30)]);
}

#[test]
fn a_delay_that_the_next_stages_wait_hides_counts_at_the_collective_after_it() {
    let delay = |rank, _| Step::Compute(if rank == 1 { 3 * MS / 2 } else { 1000 });
    let report = grid([1, 4, 2], identified(None), delay);
    assert_eq!(
        Vec::from_iter(stragglers(&report).iter().map(|it| it.0)),
        [1]
    );
}

#[test]
fn a_rank_that_is_late_at_every_fifth_step_is_named() {
    let delay = |rank, step| {
        Step::Host(if rank == 3 && step % 5 == 0 {
            31 * MS
        } else {
            0
        })
    };
    let report = grid([2, 2, 1], identified(None), delay);
    assert_eq!(stragglers(&report), [(3, 30)]);
    assert!(
        report
            .findings
            .iter()
            .any(|it| it.contains("Rank 3 arrives last at 4 of") && it.contains("host code")),
        "{:?}",
        report.findings
    );
}

#[test]
fn waiting_transfer_bandwidth_and_overlap_are_told_apart() {
    const FLOATS: u64 = 250_000;
    // One process drives both GPUs. The second comes 4 ms late, and the first computes meanwhile.
    let run = run_of(&[&[]], |job, _| {
        let thread = job.thread(1, "main");
        let context = job.context(Context {
            thread,
            ..Context::default()
        });
        let [collective, layer] = ["ncclDevKernel_Generic", "layer"]
            .map(|it| Work::kernel(job.kernel(it)).context(context));
        let mut members = [0, 1].map(|rank| {
            let gpu = job.gpu();
            (
                job.communicator(0xAB, rank, 2, gpu),
                job.queue(gpu),
                job.queue(gpu),
            )
        });
        for begin in (1..=5).map(|step| step * 10 * MS) {
            job.submit(
                members[0].2,
                layer.at(begin - MS).ran(begin - MS, begin + 3 * MS),
            );
            for (late, (member, queue, _)) in [0, 4 * MS].into_iter().zip(&mut members) {
                job.submit(*queue, collective.ran(begin + late, begin + 5 * MS));
                job.operation(
                    member,
                    (Function::AllGather, 0, FLOATS),
                    (thread, Tie::Last, begin + late + LATENCY_NS),
                );
            }
        }
    });
    let report = report(&run);
    assert_eq!(stragglers(&report), [(1, 4)]);
    let row = &report.collectives.unwrap().operations[0];
    assert_eq!(
        (row.operation, row.calls, row.bytes, row.total_ns),
        ("AllGather", 5, 5 * 4 * FLOATS, 15 * MS)
    );
    let expected = [10 * MS, 5 * MS, 1_000_000_000, 15 * MS / 2].map(Some);
    assert_eq!(
        [
            row.wait_ns,
            row.transfer_ns,
            row.bus_bytes_per_second,
            row.overlap_ns
        ],
        expected
    );
}

#[test]
fn idle_time_that_all_ranks_have_does_not_explain_a_slow_kernel() {
    for (start_up_ns, each_step_ns) in [(2000 * MS, 0), (0, 50 * MS)] {
        let mut job = Job::grid([4, 1, 1], 1, 1, false);
        for (rank, program) in job.programs.iter_mut().enumerate() {
            let extra_ns = if rank == 1 { 30 * MS } else { 1000 };
            let step = [
                &[Step::Host(each_step_ns), Step::Compute(extra_ns)],
                &program[..],
            ]
            .concat();
            *program = [
                vec![Step::Compute(MS), Step::Host(start_up_ns)],
                step.repeat(20),
            ]
            .concat();
        }
        let folder = tempfile::tempdir().unwrap();
        assert!(job.write(folder.path(), identified(None)).unwrap());
        let report = report(&Run::open(folder.path()).unwrap());
        assert_eq!(stragglers(&report), [(1, 30)]);
        let idle_ns = report.collectives.unwrap().stragglers[0].idle_before_ns;
        assert!(idle_ns.unwrap() < MS, "{idle_ns:?}");
    }
}

#[test]
fn ranks_that_number_a_graph_differently_are_matched_by_time() {
    let run = run_of(&[&[("rank", "0")], &[("rank", "1")]], |job, rank| {
        let (thread, gpu) = (job.thread(1, "main"), job.gpu());
        let context = job.context(Context {
            thread,
            ..Context::default()
        });
        let collective = Work::kernel(job.kernel("ncclDevKernel_Generic")).context(context);
        let (mut member, queue) = (job.communicator(0xAB, rank as u32, 2, gpu), job.queue(gpu));
        for step in 1..=6 {
            let (begin, late) = (step * 10 * MS, rank as u64 * 4 * MS);
            job.submit(queue, collective.ran(begin + late, begin + 5 * MS));
            // The first is a graph's, and only rank 0 needs the network for it.
            let tie = match (step, rank) {
                (1, 0) => Tie::Ahead,
                (1, _) => continue,
                _ => Tie::Last,
            };
            job.operation(
                &mut member,
                (Function::AllReduce, 0, 8),
                (thread, tie, begin + late + 1),
            );
        }
    });
    let report = report(&run);
    assert_eq!(stragglers(&report), [(1, 4)]);
    assert_eq!(report.collectives.unwrap().matched, 6);
}
