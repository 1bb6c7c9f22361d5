use super::*;
use hsatap_trace::{Comparison, Condition};

/// A light-mode job that has timed `known`, and then submitted `a` and `b` without signals.
fn with_untimed_tail() -> Job {
    let mut job = Job::in_mode("light");
    let [known, a, b] = ["known", "a", "b"].map(|name| job.work(name));
    job.push(known.ran(MS, 2 * MS));
    job.push(a.at(MS).untracked());
    job.push(b.at(MS).untracked());
    job
}

#[test]
fn an_untimed_tail_is_never_stuck() {
    let explanation = with_untimed_tail().explain_at(60 * MINUTE);
    assert_eq!(explanation.verdict, Verdict::Idle);
    assert_eq!(known_points(&explanation, 0), [Some("known"), None]);
    assert_says(&explanation, &["last 2 untimed kernels is unknown"]);
}

#[test]
fn a_hang_is_narrowed_to_the_kernels_between_two_known_points() {
    let mut job = with_untimed_tail();
    let [sampled, later] = ["sampled", "later"].map(|name| job.work(name));
    job.push(sampled);
    job.push(later.untracked());
    let explanation = job.stuck_at(MINUTE, Verdict::StuckKernel);
    assert_says(
        &explanation,
        &[
            "One of 3 kernels (a, b and sampled) is stuck",
            "1 queued kernel (later)",
            "HSATAP_MODE=full",
        ],
    );
    assert_eq!(
        known_points(&explanation, 0),
        [Some("known"), Some("sampled")]
    );
}

#[test]
fn the_programs_own_barrier_is_a_known_point() {
    let mut job = with_untimed_tail();
    job.push(Work::barrier_and(&[]).signal(0xA0));
    let explanation = job.stuck_at(MINUTE, Verdict::StuckKernel);
    assert_says(&explanation, &["One of 2 kernels (a and b)"]);
    assert_eq!(known_points(&explanation, 0), [Some("known"), Some("b")]);
}

#[test]
fn new_work_behind_an_old_untimed_tail_is_progress() {
    let mut job = with_untimed_tail();
    let next = job.work("next");
    job.push(next.at(MINUTE - MS));
    assert_eq!(job.explain_at(MINUTE).verdict, Verdict::Progressing);
}

#[test]
fn a_long_row_of_slow_untimed_kernels_is_given_its_usual_time() {
    let mut job = Job::in_mode("light");
    let slow = job.work("slow").at(MS);
    job.push(slow.ran(MS, SECOND));
    (0..100).for_each(|_| job.push(slow.untracked()));
    job.push(slow);
    // The row usually takes 100 s, and may be somewhat slow.
    assert_eq!(job.explain_at(2 * MINUTE).verdict, Verdict::Progressing);
    job.stuck_at(4 * MINUTE, Verdict::StuckKernel);
}

#[test]
fn an_untracked_barrier_whose_signal_was_never_set_waits_for_the_host() {
    let mut job = with_untimed_tail();
    let held = job.work("held");
    job.push(Work::barrier_and(&[0xA0]).untracked());
    job.push(held.untracked());
    job.signal(0xA0, 1, 3 * MS, 0);
    let explanation = job.stuck_at(MINUTE, Verdict::WaitsForHost);
    assert_says(&explanation, &["not known to have finished: a and b"]);
    assert_eq!(known_points(&explanation, 0), [Some("known"), Some("held")]);
}

#[test]
fn a_kernel_starts_when_the_untracked_barrier_before_it_is_released() {
    let mut job = Job::in_mode("light");
    let kernel = job.work("kernel");
    job.push(Work::barrier_and(&[0xA0]).at(MS).untracked());
    job.push(kernel);
    job.signal(0xA0, 0, MINUTE - SECOND, 0);
    assert_eq!(job.explain_at(MINUTE).verdict, Verdict::Progressing);
}

#[test]
fn an_untracked_barrier_is_not_blamed_for_a_signal_that_has_moved_on() {
    let mut job = Job::in_mode("light");
    let (kernel, [other, third]) = (job.work("kernel"), [(); 2].map(|()| job.queue(0)));
    job.submit(other, kernel.ran(MS, 5 * MS).signal(0xA0));
    job.push(Work::barrier_and(&[0xA0]).at(2 * MS).untracked());
    job.submit(other, kernel.ran(8 * MS, 9 * MS).signal(0xA0));
    job.signal(0xA0, 1, 10 * MS, 0);
    let until = Comparison::new(Condition::Equal, 1);
    job.submit(third, Work::barrier_value(0xB0, until).at(MS).untracked());
    job.signal(0xB0, 2, 5 * SECOND, 0);
    assert_eq!(job.explain_at(MINUTE).verdict, Verdict::Idle);
}
