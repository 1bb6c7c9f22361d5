use super::*;
use hsatap_trace::format::record::outcome::{NO_SIGNAL, PENDING};

/// Three queues on two GPUs, each waiting for a kernel behind the next one's barrier.
fn ring(mode: &str, barriers: u64) -> Job {
    let mut job = Job::in_mode(mode);
    let second_gpu = job.gpu();
    let queues = [job.queue, job.queue(0), job.queue(second_gpu)];
    for (place, queue) in (0..).zip(queues) {
        let kernel = job.work(&format!("k{place}"));
        job.submit(
            queue,
            Work::barrier_and(&[0xA0 + (place + 1) % 3])
                .at(MS)
                .outcome(barriers),
        );
        job.submit(queue, kernel.signal(0xA0 + place));
        job.signal(0xA0 + place, 1, 2 * MS, 0);
    }
    job
}

#[test]
fn a_cycle_is_printed_as_a_cycle_in_both_modes() {
    let expected = "\
Deadlock: GPU 0 queue 1, GPU 0 queue 2 and GPU 1 queue 3 have waited for each other in a cycle for 60.0 s.
  The cycle:
    a barrier on GPU 0 queue 1
    → waits for signal 0xa1
    → is set by 1 queued kernel (k1) on GPU 0 queue 2
    → held back by a barrier on GPU 0 queue 2
    → waits for signal 0xa2
    → is set by 1 queued kernel (k2) on GPU 1 queue 3
    → held back by a barrier on GPU 1 queue 3
    → waits for signal 0xa0
    → is set by 1 queued kernel (k0) on GPU 0 queue 1
    → held back by a barrier on GPU 0 queue 1, where the cycle began
";
    for (mode, barriers) in [("full", PENDING), ("light", NO_SIGNAL)] {
        let explanation = ring(mode, barriers).stuck_at(MINUTE, Verdict::Deadlock);
        assert_eq!(format!("{explanation:#}"), expected);
        let cycle = &explanation.findings[0].nodes;
        for (&from, &to) in cycle.iter().zip(cycle.iter().cycle().skip(1)) {
            assert!(
                explanation
                    .graph
                    .edges
                    .contains(&hsatap_explain::Edge { from, to })
            );
        }
    }
}

#[test]
fn a_young_cycle_is_only_mentioned() {
    let explanation = ring("full", PENDING).explain_at(SECOND);
    assert_eq!(explanation.verdict, Verdict::Progressing);
    assert_says(&explanation, &["There is a cycle"]);
}

#[test]
fn a_cycle_can_pass_through_a_copy() {
    let mut job = Job::new();
    job.push(Work::barrier_and(&[0xA0]).at(MS).signal(0xB0));
    job.copy(Work::copy(None, Some(0), 64, &[0xB0]).signal(0xA0));
    assert_says(
        &job.stuck_at(MINUTE, Verdict::Deadlock),
        &["is set by a copy of 64 B"],
    );
}

#[test]
fn an_or_barrier_with_a_way_out_is_no_deadlock() {
    let mut job = Job::new();
    let (kernel, other) = (job.work("kernel"), job.queue(0));
    job.push(Work::barrier_or(&[0xA0, 0xB0]).at(MS));
    job.push(kernel.signal(0xA0));
    job.submit(other, kernel.at(MINUTE - MS).signal(0xB0));
    assert_eq!(job.explain_at(MINUTE).verdict, Verdict::Progressing);
}

#[test]
fn an_or_barrier_whose_only_way_out_is_the_host_waits_for_it() {
    let mut job = Job::new();
    let kernel = job.work("kernel");
    job.push(Work::barrier_or(&[0xA0, 0xB0]).at(MS));
    job.push(kernel.signal(0xA0));
    job.signal(0xB0, 1, MS, 0);
    assert_says(
        &job.stuck_at(MINUTE, Verdict::WaitsForHost),
        &["signal 0xb0"],
    );
}

#[test]
fn a_long_wait_for_a_busy_queue_is_no_deadlock() {
    let mut job = Job::new();
    let (kernel, other) = (job.work("kernel").at(MS), job.queue(0));
    (1..60).for_each(|second| job.push(kernel.ran(second * SECOND, (second + 1) * SECOND)));
    job.push(kernel.signal(0xA0));
    job.submit(other, Work::barrier_and(&[0xA0]).at(MS));
    job.signal(0xA0, 1, MS, 0);
    assert_eq!(job.explain_at(MINUTE).verdict, Verdict::Progressing);
}
