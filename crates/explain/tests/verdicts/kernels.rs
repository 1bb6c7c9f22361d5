use super::*;
use hsatap_trace::format::names::queue::FILTERED;
use hsatap_trace::{Comparison, Context, Kind};

#[test]
fn a_stuck_kernel_is_shown_with_all_that_waits_for_it() {
    let mut job = Job::new();
    let (thread, step) = (job.thread(77, "trainer"), job.range("step", 0));
    let range = job.range("attention", step);
    let context = job.context(Context {
        thread,
        range,
        ..Context::default()
    });
    let spin = Work::kernel(job.launch(job.symbol("_Z4spinPi"), [4096, 2, 1], [64, 1, 1]));
    let (scale, other) = (job.work("scale"), job.queue(0));
    job.push(spin.ran(MS, 3 * MS));
    job.push(scale.at(MS).ran(3 * MS, 20 * SECOND));
    job.push(spin.at(MS).context(context));
    job.push(scale.at(MS));
    job.push(scale.at(MS).signal(0xA0));
    job.submit(other, Work::barrier_and(&[0xA0]).at(MS));
    job.copy(Work::copy(Some(0), None, 4096, &[0xA0]).at(MS).signal(0xB0));
    job.signal(0xA0, 1, 2 * MS, thread);
    job.wait(thread, 0xB0, Comparison::ZERO, 30 * SECOND);
    let explanation = job.stuck_at(MINUTE, Verdict::StuckKernel);
    let expected = "\
Kernel spin has been running for 40.0 s on GPU 0 queue 1.
  Name: spin(int*)
  Launch: grid 4096×2×1 work-items, workgroup 64×1×1, dispatch 2
  Usual duration: 2.00 ms (at most 2.00 ms in 1 timed call); this call has taken 20,000 times as long
  Range: step > attention
  Submitted by: thread 77 (trainer)
  Last finished on that queue: scale
  GPU 0: Synthetic GPU gfx90a at 0000:01:00.0
  Waiting behind it:
    2 queued kernels (scale ×2) on GPU 0 queue 1
    a barrier on GPU 0 queue 2
    a copy of 4.00 KiB from GPU 0 to the host
    thread 77 (trainer), blocked for 30.0 s

Queues:
  GPU 0 queue 1: running kernel spin for 40.0 s; 3 kernels unfinished; last finished scale
  GPU 0 queue 2: waiting at a barrier for 60.0 s
";
    assert_eq!(explanation.to_string(), expected);
    assert_eq!(
        known_points(&explanation, 0),
        [Some("scale"), Some("spin(int*)")]
    );
    let causes = explanation.graph.nodes.iter().filter(|node| node.is_cause);
    assert_eq!(
        causes.map(|node| &node.label).collect::<Vec<_>>(),
        ["kernel spin on GPU 0 queue 1"]
    );
}

#[test]
fn one_of_eight_gpus_is_named_and_a_filter_keeps_what_holds_the_chosen_up() {
    let mut job = Job::new();
    let (fine, spin) = (job.work("fine"), job.work("spin"));
    for _ in 1..8 {
        let gpu = job.gpu();
        let queue = job.queue(gpu);
        job.submit(queue, fine.ran(MS, 2 * MS));
        match gpu {
            5 => job.submit(queue, spin.at(MS).signal(0xA0)),
            6 => job.submit(queue, Work::barrier_and(&[0xA0])),
            _ => job.submit(queue, fine.at(MINUTE - MS)),
        };
    }
    let explanation = job.explain_at(MINUTE);
    assert_eq!(explanation.findings.len(), 1);
    assert!(
        explanation.headline.ends_with("on GPU 5 queue 6."),
        "{explanation}"
    );
    let on = |gpu| {
        explain_folder(
            &job.folder,
            &Options {
                gpus: &move |number| number == gpu,
                ..Options::default()
            },
        )
    };
    assert_eq!(
        [2, 5, 6].map(|gpu| on(gpu).verdict),
        [
            Verdict::Progressing,
            Verdict::StuckKernel,
            Verdict::StuckKernel
        ]
    );
    assert_eq!(on(6).queues.len(), 1);
}

#[test]
fn a_kernel_that_later_ones_overtook_long_ago_is_found() {
    let mut job = Job::new();
    let (spin, fine) = (job.work("spin").unordered(), job.work("fine").unordered());
    job.push(spin.at(MS));
    (2..50_000).for_each(|ms| job.push(fine.ran(ms * MS, ms * MS + 5)));
    assert_says(
        &job.stuck_at(MINUTE, Verdict::StuckKernel),
        &["Kernel spin has been running for 60.0 s"],
    );
}

#[test]
fn a_kernel_within_its_usual_time_is_not_stuck() {
    let mut job = Job::new();
    let (slow, thread) = (job.work("slow"), job.thread(1, "main"));
    job.push(slow.ran(MS, 40 * SECOND));
    job.push(slow.signal(0xA0));
    job.wait(thread, 0xA0, Comparison::ZERO, MS);
    assert_eq!(job.explain_at(95 * SECOND).verdict, Verdict::Progressing);
    job.stuck_at(105 * SECOND, Verdict::StuckKernel);
}

#[test]
fn one_earlier_stall_or_a_larger_shape_does_not_make_a_hang_usual() {
    let mut job = Job::new();
    let symbol = job.symbol("gemm");
    let [small, large] =
        [64, 1 << 20].map(|x| Work::kernel(job.launch(symbol, [x, 1, 1], [64, 1, 1])));
    job.push(small.ran(MS, 2 * MS));
    job.push(small.ran(2 * MS, MINUTE));
    (1..5).for_each(|n| job.push(large.ran(n * MINUTE, (n + 1) * MINUTE)));
    job.push(small);
    job.stuck_at(5 * MINUTE + 20 * SECOND, Verdict::StuckKernel);
}

#[test]
fn the_time_for_which_the_process_was_stopped_is_no_kernels_age() {
    let mut job = Job::new();
    let spin = job.work("spin");
    job.push(spin.at(MS));
    job.stop(SECOND, MINUTE);
    assert_eq!(
        job.explain_at(MINUTE + SECOND).verdict,
        Verdict::Progressing
    );
    assert_says(
        &job.stuck_at(MINUTE + 19 * SECOND, Verdict::StuckKernel),
        &["running for 20.0 s"],
    );
}

#[test]
fn a_call_during_a_stop_does_not_make_a_later_hang_usual() {
    let mut job = Job::new();
    let spin = job.work("spin");
    job.stop(SECOND, MINUTE);
    job.push(spin.ran(MS, MINUTE));
    job.push(spin);
    job.stuck_at(MINUTE + 20 * SECOND, Verdict::StuckKernel);
}

#[test]
fn an_idle_job_admits_its_unrecorded_kernels() {
    let mut job = Job::new();
    let fine = job.work("fine");
    job.push(fine.ran(MS, 2 * MS));
    job.count(job.queue, FILTERED, 3);
    assert_says(&job.explain_at(MINUTE), &["is idle", "left out 3 kernels"]);
}

#[test]
fn kernels_that_share_a_signal_are_suspected_together() {
    let mut job = Job::new();
    let thread = job.thread(5, "main");
    for name in ["first", "second"] {
        let work = job.work(name).at(MS).signal(0xA0);
        job.push(work.outcome(hsatap_trace::format::record::outcome::SHARED_SIGNAL));
    }
    assert_eq!(job.explain_at(MINUTE).verdict, Verdict::Idle);
    job.wait(thread, 0xA0, Comparison::ZERO, MS);
    assert_says(
        &job.stuck_at(MINUTE, Verdict::StuckKernel),
        &["One of 2 kernels (first and second)", "thread 5"],
    );
}

#[test]
fn a_free_barrier_that_does_not_finish_points_at_unrecorded_kernels() {
    let mut job = Job::new();
    job.count(job.queue, FILTERED, 3);
    job.push(Work::barrier_and(&[]).at(MS));
    assert_says(
        &job.stuck_at(MINUTE, Verdict::StuckKernel),
        &[
            "A barrier on GPU 0 queue 1 has not finished",
            "3 kernels on that queue went unrecorded",
        ],
    );
}

#[test]
fn a_copy_that_does_not_finish_is_blamed_and_the_next_is_not() {
    let mut job = Job::new();
    job.copy(Work::copy(None, Some(0), 1 << 20, &[]).at(MS));
    job.copy(Work::copy(None, Some(0), 64, &[]).at(2 * MS));
    let explanation = job.stuck_at(MINUTE, Verdict::StuckKernel);
    assert!(
        explanation
            .headline
            .starts_with("A copy of 1.00 MiB from the host to GPU 0")
    );
    assert_eq!(explanation.findings.len(), 1);
}

#[test]
fn a_gate_of_ours_is_not_blamed_for_the_kernel_that_it_waits_for() {
    let mut job = Job::new();
    let (spin, other) = (job.work("spin"), job.queue(0));
    job.submit(other, Work::new(Kind::Gate, 0).at(MS));
    assert_says(
        &job.explain_at(MINUTE),
        &["The gate of HSATAP_SERIALIZE", "HSATAP_SERIALIZE_TIMEOUT"],
    );
    job.push(spin.at(MS));
    assert_eq!(job.stuck_at(MINUTE, Verdict::StuckKernel).findings.len(), 1);
}

#[test]
fn names_cannot_steer_the_terminal() {
    let mut job = Job::new();
    let work = Work::kernel(job.kernel(b"\x1b[2J\nevil\xff"));
    job.push(work.at(MS));
    let explanation = job.stuck_at(MINUTE, Verdict::StuckKernel);
    assert_says(&explanation, &["\\u{1b}[2J\\nevil\u{FFFD}"]);
    assert!(!explanation.to_string().contains('\x1b'));
}
