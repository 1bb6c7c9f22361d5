use super::*;
use hsatap_trace::format::names::queue::DESTROYED_NS;
use hsatap_trace::format::record::outcome::ABANDONED;
use std::time::Duration;

/// A job that has run one kernel a millisecond for two seconds.
fn busy() -> Job {
    let mut job = Job::new();
    let kernel = job.work("kernel");
    (1..2000).for_each(|ms| job.push(kernel.ran(ms * MS, (ms + 1) * MS)));
    job
}

#[test]
fn a_job_progresses_then_idles_then_finishes() {
    let job = busy();
    let progressing = job.explain_at(2 * SECOND);
    assert_eq!(
        (
            progressing.verdict,
            progressing.queues[0].kernels_per_second
        ),
        (Verdict::Progressing, 1000)
    );
    let idle = job.explain_at(MINUTE);
    assert_eq!(
        (idle.verdict, idle.queues[0].kernels_per_second),
        (Verdict::Idle, 0)
    );
    assert_says(
        &idle,
        &["nothing is pending on the GPU; the host may be holding work back"],
    );
    job.trace.exit(MINUTE);
    let finished = explain_folder(&job.folder, &Options::default());
    assert_eq!(
        (finished.verdict, finished.is_stuck()),
        (Verdict::Finished, false)
    );
}

#[test]
fn a_job_killed_in_a_young_kernel_was_cut_short() {
    let mut job = busy();
    let last = job.work("last");
    job.push(last);
    job.trace.kill(11 * SECOND);
    let explanation = explain_folder(&job.folder, &Options::default());
    assert_eq!(explanation.verdict, Verdict::CutShort);
    assert_says(&explanation, &["kernel last on GPU 0 queue 1, for 9.00 s"]);
    let impatient = Options {
        stuck_after: Duration::from_secs(9),
        ..Options::default()
    };
    assert_eq!(
        explain_folder(&job.folder, &impatient).verdict,
        Verdict::StuckKernel
    );
}

#[test]
fn a_deep_queue_of_old_submissions_is_progress_with_or_without_barrier_bits() {
    for order in [|work| work, Work::unordered] {
        let mut job = Job::new();
        let kernel = order(job.work("kernel").at(MS));
        (1..59).for_each(|second| job.push(kernel.ran(second * SECOND, (second + 1) * SECOND)));
        (0..100).for_each(|_| job.push(kernel));
        assert_eq!(job.explain_at(MINUTE).verdict, Verdict::Progressing);
    }
}

#[test]
fn work_on_a_queue_that_a_live_job_destroyed_is_not_stuck() {
    let mut job = Job::new();
    let spin = job.work("spin");
    job.push(spin.at(MS).outcome(ABANDONED));
    job.count(job.queue, DESTROYED_NS, 30 * SECOND);
    assert_eq!(job.explain_at(MINUTE).verdict, Verdict::Idle);
}
