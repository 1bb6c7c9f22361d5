//! Which threads count for another's range, and cases that only look as if they did.

use hsatap_trace::synthetic::{Synthetic, Work};
use hsatap_trace::{Activity, Context};

use crate::{report, run};

const STEP_NS: u64 = 100_000;

/// The kernels that count for a range by inference, if in each of ten steps the main thread is
/// inside "step" and launches at the times `own`, and another thread launches at the times `other`.
fn inferred(own: &[u64], other: &[u64], more: impl Fn(&mut Synthetic, u32, u64)) -> u64 {
    let report = report(&run(|job, [first, second]| {
        let (kernel, step) = (job.kernel("k"), job.range("step", 0));
        let [main, helper] = [1, 2].map(|tid| job.thread(tid, ""));
        let contexts = [(main, step), (helper, 0)].map(|(thread, range)| {
            job.context(Context {
                thread,
                range,
                ..Context::default()
            })
        });
        for begin in (1..=10).map(|step| step * STEP_NS) {
            job.range_edge(step, main, begin, None);
            more(job, main, begin);
            job.range_edge(step, main, begin, Some(begin + STEP_NS - 10));
            for (queue, context, times) in [(first, contexts[0], own), (second, contexts[1], other)]
            {
                for at in times.iter().map(|offset| begin + offset) {
                    job.submit(queue, Work::kernel(kernel).context(context).ran(at, at + 1));
                }
            }
        }
    }));
    assert_eq!(
        report.ranges[0].inferred_ns + report.no_range_ns,
        10 * other.len() as u64
    );
    report.ranges[0].inferred_ns
}

fn every(period: u64, times: std::ops::Range<u64>) -> Vec<u64> {
    times.step_by(period as usize).collect()
}

#[test]
fn a_thread_that_works_in_the_others_pause_counts() {
    let forward_and_optimiser = [every(1_000, 100..30_000), every(1_000, 90_000..99_000)].concat();
    assert_eq!(
        inferred(
            &forward_and_optimiser,
            &every(1_000, 31_000..81_000),
            |_, _, _| ()
        ),
        500
    );
}

#[test]
fn a_thread_with_a_pace_of_its_own_does_not() {
    assert_eq!(
        inferred(
            &every(1_000, 100..30_000),
            &every(2_000, 50..STEP_NS),
            |_, _, _| ()
        ),
        0
    );
}

#[test]
fn a_burst_between_two_launches_does_not() {
    assert_eq!(
        inferred(
            &every(1_000, 100..99_000),
            &[50_200, 50_300, 50_400],
            |_, _, _| ()
        ),
        0
    );
}

#[test]
fn a_thread_that_works_while_the_other_waits_for_the_gpu_does_not() {
    let synchronize = |job: &mut Synthetic, thread, begin| {
        let (function, activity) = (
            job.text("hipDeviceSynchronize"),
            Some(Activity::Synchronizing),
        );
        let context = job.context(Context {
            thread,
            function,
            activity,
            ..Context::default()
        });
        job.host_call(context, begin + 30_000, begin + 90_000);
    };
    assert_eq!(
        inferred(
            &every(1_000, 100..30_000),
            &every(1_000, 31_000..81_000),
            synchronize
        ),
        0
    );
}

#[test]
fn of_two_threads_with_ranges_neither_is_chosen() {
    let third = |job: &mut Synthetic, _, begin| {
        let (thread, range) = (job.thread(3, ""), job.range("load", 0));
        job.range_instance(range, thread, begin, Some(begin + 95_000));
    };
    assert_eq!(
        inferred(
            &every(1_000, 100..30_000),
            &every(1_000, 31_000..81_000),
            third
        ),
        0
    );
}
