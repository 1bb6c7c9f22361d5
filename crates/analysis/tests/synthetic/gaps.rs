//! Causes of idle time, and the critical path.

use hsatap_analysis::report::{Cause, PartKind, Report};
use hsatap_trace::Kind;
use hsatap_trace::format::record::outcome;
use hsatap_trace::synthetic::{Synthetic, Work};

use crate::{random, report, run, run_of};

const MS: u64 = 1_000_000;

/// A queue whose GPU is idle from 2 to 12 ms, with what `plant` puts in between.
fn gap(submitted: u64, plant: impl Fn(&mut Synthetic, u32)) -> Report {
    report(&run(|job, [queue, _]| {
        let kernel = Work::kernel(job.kernel("k"));
        job.submit(queue, kernel.at(1).ran(MS, 2 * MS).signal(7));
        plant(job, queue);
        job.submit(queue, kernel.at(submitted).ran(12 * MS, 13 * MS));
    }))
}

fn causes(report: &Report) -> Vec<(Cause, u64)> {
    assert_eq!(
        report.gaps.iter().map(|row| row.total_ns).sum::<u64>(),
        report.idle_ns
    );
    report
        .gaps
        .iter()
        .map(|row| (row.cause, row.total_ns / MS))
        .collect()
}

fn wait(signals: &[u64]) -> Work {
    Work::barrier_and(signals).at(2).ran(2 * MS, 11 * MS)
}

#[test]
fn a_late_host() {
    assert_eq!(
        causes(&gap(11 * MS, |_, _| {})),
        [(Cause::HostLate, 9), (Cause::Dispatch, 1)]
    );
}

#[test]
fn a_copy_and_a_host_that_was_late_at_first() {
    let report = gap(4 * MS, |job, queue| {
        job.copy(
            Work::copy(None, Some(0), 8_000_000, &[])
                .ran(3 * MS, 11 * MS)
                .signal(9),
        );
        job.submit(queue, wait(&[9]));
    });
    assert_eq!(
        causes(&report),
        [(Cause::Copy, 7), (Cause::HostLate, 2), (Cause::Dispatch, 1)]
    );
    assert_eq!(report.copies[0].bytes_per_second, Some(1_000_000_000));
}

#[test]
fn a_copy_follows_the_last_of_its_nine_dependencies() {
    let report = report(&run(|job, [first, second]| {
        let signals = Vec::from_iter(1..=9);
        for (&signal, queue) in signals.iter().zip([first; 8].into_iter().chain([second])) {
            let kernel = Work::kernel(job.kernel(format!("k{signal}"))).signal(signal);
            job.submit(queue, kernel.at(1).ran(signal * MS, signal * MS + 10));
        }
        job.copy(
            Work::copy(Some(0), None, 1_000, &signals)
                .at(2)
                .ran(10 * MS, 11 * MS),
        );
    }));
    let ending = report.critical_path.unwrap().ending;
    assert_eq!(ending[ending.len() - 2], "k9", "{ending:?}");
}

#[test]
fn copies_without_times_are_counted_apart() {
    let report = gap(4 * MS, |job, _| {
        let copy = |source| Work::copy(source, Some(0), 1000, &[]).at(3 * MS);
        job.copy(copy(None).ran(3 * MS, 4 * MS));
        job.copy(copy(None).outcome(outcome::NO_STAMPS));
        job.copy(copy(None).outcome(outcome::SHARED_SIGNAL));
        job.copy(copy(Some(0)));
    });
    let rows = report.copies.iter();
    let counts = rows.map(|row| [row.calls, row.bytes, row.untimed, row.unfinished]);
    assert_eq!(Vec::from_iter(counts), [[1, 1000, 2, 0], [0, 0, 0, 1]]);
}

#[test]
fn a_queue_of_another_gpu_is_named() {
    let report = gap(3, |job, queue| {
        let gpu = job.gpu();
        let other = job.queue(gpu);
        job.submit(
            other,
            Work::kernel(job.kernel("producer"))
                .ran(MS, 11 * MS)
                .signal(9),
        );
        job.submit(queue, wait(&[9]));
    });
    assert_eq!(
        causes(&report),
        [(Cause::OtherQueue, 9), (Cause::Dispatch, 1)]
    );
    assert_eq!(
        report.gaps[0]
            .waited_for
            .map(|queue| (queue.gpu, queue.queue)),
        Some((1, 3))
    );
}

#[test]
fn a_host_signal_even_if_a_kernel_set_it_in_an_earlier_use() {
    let fresh = gap(3, |job, queue| _ = job.submit(queue, wait(&[9])));
    let reused = gap(3, |job, queue| {
        _ = job.submit(queue, wait(&[7]).at(2 * MS + 1))
    });
    for report in [fresh, reused] {
        assert_eq!(
            causes(&report),
            [(Cause::HostSignal, 9), (Cause::Dispatch, 1)]
        );
    }
}

#[test]
fn our_own_packets() {
    let report = gap(3, |job, queue| {
        _ = job.submit(queue, Work::new(Kind::Delay, 0).at(2).ran(2 * MS, 11 * MS))
    });
    assert_eq!(causes(&report), [(Cause::Hsatap, 9), (Cause::Dispatch, 1)]);
    assert_eq!(
        (
            report.disturbance.idle_ns,
            &report.disturbance.unnatural_order[..]
        ),
        (9 * MS, &["shuffled"][..])
    );
}

#[test]
fn time_in_which_an_untimed_kernel_may_have_run_is_unknown() {
    let report = gap(11 * MS, |job, queue| {
        _ = job.submit(queue, Work::kernel(job.kernel("u")).at(3 * MS).untracked())
    });
    assert_eq!(causes(&report), [(Cause::Unknown, 9), (Cause::HostLate, 1)]);
}

#[test]
fn processes_that_share_a_gpu_fill_each_others_gaps() {
    let report = report(&run_of(
        &[&[("rank", "0")], &[("rank", "1")]],
        |job, rank| {
            let gpu = job.gpu();
            let (queue, kernel) = (job.queue(gpu), Work::kernel(job.kernel("k")));
            for start in [100, 300].map(|ns| ns + 100 * rank as u64) {
                job.submit(queue, kernel.ran(start, start + 150));
            }
        },
    ));
    assert_eq!(
        (report.gpus.len(), report.busy_ns, report.idle_ns),
        (1, 450, 0)
    );
}

#[test]
fn the_critical_path_follows_what_was_waited_for_and_not_the_longest_kernel() {
    let report = report(&run(|job, [main, side]| {
        let [load, decoy, join] =
            ["load", "decoy", "join"].map(|name| Work::kernel(job.kernel(name)).at(1));
        job.copy(
            Work::copy(None, Some(0), 64, &[])
                .at(1)
                .ran(MS, 4 * MS)
                .signal(8),
        );
        job.submit(side, Work::barrier_and(&[8]).at(1).ran(MS, 4 * MS));
        job.submit(side, load.ran(4 * MS, 9 * MS).signal(9));
        job.submit(main, decoy.ran(MS, 8 * MS));
        job.submit(main, Work::barrier_and(&[9]).at(1).ran(8 * MS, 9 * MS));
        job.submit(main, join.ran(9 * MS, 10 * MS));
    }));
    let path = report.critical_path.unwrap();
    assert_eq!(path.ending, ["(copy)", "load", "join"]);
    let parts: Vec<_> = path
        .parts
        .iter()
        .map(|part| (part.kind, part.total_ns / MS))
        .collect();
    assert_eq!(
        parts,
        [
            (PartKind::Kernel, 5),
            (PartKind::Copy, 3),
            (PartKind::Kernel, 1)
        ]
    );
    assert!(
        report
            .findings
            .iter()
            .any(|finding| finding.starts_with("On the critical path, load"))
    );
}

#[test]
fn the_path_passes_through_a_host_that_waited() {
    let path = gap(11 * MS, |_, _| {}).critical_path.unwrap();
    let parts: Vec<_> = path
        .parts
        .iter()
        .map(|part| (part.kind, part.total_ns / MS))
        .collect();
    assert_eq!(
        parts,
        [
            (PartKind::Host, 9),
            (PartKind::Kernel, 2),
            (PartKind::Dispatch, 1)
        ]
    );
}

#[test]
fn a_trace_longer_than_the_windows_still_adds_up() {
    let report = report(&run(|job, queues| {
        let kernels = ["a", "b", "c"].map(|name| Work::kernel(job.kernel(name)));
        let (mut now, mut state) = (1_000, 1);
        for n in 0..1_200_000 {
            let (start, submit) = (
                now + random(&mut state, 50),
                now - 20 + random(&mut state, 20),
            );
            now = start + 100;
            job.submit(queues[n % 3 / 2], kernels[n % 3].at(submit).ran(start, now));
        }
    }));
    assert_eq!(causes(&report).len(), 1);
    assert_eq!(report.busy_ns + report.idle_ns, report.span_ns);
    assert_eq!(report.steps.unwrap().count, 400_000);
    let path = report.critical_path.unwrap();
    assert_eq!((path.exact, path.total_ns), (false, report.span_ns));
}
