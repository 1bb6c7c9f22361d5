use super::*;
use hsatap_trace::format::names::signal::DESTROYED;
use hsatap_trace::{Comparison, Condition};
use std::sync::atomic::Ordering::Relaxed;

#[test]
fn a_blocked_callback_is_a_wait_for_the_host_with_the_signals_creator() {
    let mut job = Job::new();
    let (thread, held) = (job.thread(42, "main"), job.work("held"));
    // A callback's signal starts at 2: the GPU takes one off, and the host the other.
    job.push(Work::barrier_and(&[]).ran(MS, 2 * MS).signal(0xA0));
    job.push(Work::barrier_and(&[0xA0, 0xC0]).at(MS));
    job.push(held.signal(0xB0));
    job.signal(0xA0, 1, 3 * MS, thread);
    job.signal(0xC0, 0, 3 * MS, thread);
    job.wait(thread, 0xB0, Comparison::ZERO, 4 * MS);
    let explanation = job.stuck_at(MINUTE, Verdict::WaitsForHost);
    assert_eq!(explanation.findings.len(), 1);
    assert_says(
        &explanation,
        &[
            "The host must set signal 0xa0",
            "Created by: thread 42 (main), which is itself blocked",
            "1 queued kernel (held)",
        ],
    );
}

#[test]
fn a_value_barrier_waits_only_while_the_value_stands_still() {
    let mut job = Job::new();
    job.push(Work::barrier_value(0xA0, Comparison::new(Condition::AtLeast, 7)).at(MS));
    job.signal(0xA0, 3, MINUTE - SECOND, 0);
    assert_eq!(job.explain_at(MINUTE).verdict, Verdict::Progressing);
    assert_says(
        &job.stuck_at(2 * MINUTE, Verdict::WaitsForHost),
        &["a value >= 7", "Its value: 3"],
    );
}

#[test]
fn a_destroyed_signal_is_said_to_be() {
    let mut job = Job::new();
    job.copy(Work::copy(None, Some(0), 64, &[0xA0]).at(MS));
    job.signal(0xA0, 1, MS, 0)[DESTROYED].store(1, Relaxed);
    assert_says(
        &job.stuck_at(MINUTE, Verdict::WaitsForHost),
        &["has destroyed this signal"],
    );
}

#[test]
fn a_thread_that_waits_alone_leaves_the_job_idle() {
    let mut job = Job::new();
    let thread = job.thread(42, "main");
    job.wait(thread, 0xA0, Comparison::ZERO, MS);
    let explanation = job.explain_at(MINUTE);
    assert_eq!(explanation.verdict, Verdict::Idle);
    assert_says(
        &explanation,
        &["Blocked on a signal that no recorded work will set: thread 42"],
    );
}

#[test]
fn a_wait_of_milliseconds_is_not_mentioned() {
    let mut job = Job::new();
    let thread = job.thread(42, "main");
    job.wait(thread, 0xA0, Comparison::ZERO, MINUTE - 12 * MS);
    let notes = job.explain_at(MINUTE).notes;
    assert!(!notes.concat().contains("Blocked"), "{notes:?}");
}

#[test]
fn work_that_has_stood_for_less_than_the_limit_names_the_option() {
    let mut job = Job::new();
    job.copy(Work::copy(None, Some(0), 64, &[0xA0]).at(MS));
    assert_says(&job.explain_at(6_500 * MS), &["`--stuck-after 6s`"]);
}

#[test]
fn a_kernel_with_a_dependency_waits_only_while_that_is_outstanding() {
    let with_value = |value| {
        let mut job = Job::new();
        let kernel = job.work("gemm");
        job.push(kernel.after(0xA0).at(MS));
        job.signal(0xA0, value, MS, 0);
        job
    };
    let held = with_value(1).stuck_at(MINUTE, Verdict::WaitsForHost);
    assert_says(&held, &["must set signal 0xa0", "the launch of gemm"]);
    assert_eq!(held.queues[0].unfinished, 1);
    with_value(0).stuck_at(MINUTE, Verdict::StuckKernel);
}
