//! What the host did while the GPU waited for it.

use hsatap_analysis::report::Report;
use hsatap_trace::format::event::ShortCalls;
use hsatap_trace::synthetic::{Synthetic, Work};
use hsatap_trace::{Activity, Context};

use crate::{report, run};

fn call(job: &Synthetic, thread: u32, name: &str, activity: Activity, line: u32) -> u32 {
    job.context(Context {
        thread,
        function: job.text(name),
        activity: Some(activity),
        frame: job.frames(&[("main", "/job/train.py", line)]),
        ..Context::default()
    })
}

fn late(report: &Report) -> Vec<(Activity, String, u64)> {
    let rows = report.host_late.iter();
    let places = rows.flat_map(|row| {
        row.places
            .iter()
            .map(|it| (row.activity.unwrap(), it.describe(), it.total_ns))
    });
    places.collect()
}

/// There are more steps than one batch of gaps holds.
#[test]
fn late_time_is_split_by_the_calls_of_the_thread_that_submits() {
    const STEPS: u64 = 140_000;
    let report = report(&run(|job, [queue, _]| {
        let (kernel, main, other) = (job.kernel("k"), job.thread(1, ""), job.thread(2, ""));
        let launch = call(job, main, "hipLaunchKernel", Activity::Launching, 80);
        let copy = call(job, main, "hipMemcpy", Activity::Copying, 88);
        let malloc = call(job, main, "hipMalloc", Activity::Allocating, 90);
        let elsewhere = call(job, other, "hipModuleLoad", Activity::LoadingCode, 5);
        for at in (1..=STEPS).map(|step| step * 1_000) {
            job.submit(
                queue,
                Work::kernel(kernel).context(launch).ran(at, at + 400),
            );
            job.host_call(copy, at + 10, at + 500);
            job.host_call(malloc, at + 600, at + 650);
            job.host_call(elsewhere, at + 400, at + 1_000);
            job.call_event(&ShortCalls {
                host_tick: at + 1_000,
                thread: main,
                begin_tick: at + 900,
                ticks: 20,
            });
        }
    }));
    let expected = [
        (Activity::Program, "after hipMemcpy at train.py:88", 430),
        (Activity::Copying, "in hipMemcpy at train.py:88", 100),
        (Activity::Allocating, "in hipMalloc at train.py:90", 50),
        (Activity::Launching, "after hipMemcpy at train.py:88", 20),
    ];
    assert_eq!(
        late(&report),
        expected.map(|(activity, place, ns)| (activity, place.into(), ns * (STEPS - 1)))
    );
    let finding = "91.7% of the idle time follows hipMemcpy at train.py:88.";
    assert!(
        report.findings.iter().any(|it| it.contains(finding)),
        "{:?}",
        report.findings
    );
}

#[test]
fn a_wait_that_found_the_gpu_idle_is_not_blamed_for_what_follows() {
    let report = report(&run(|job, [queue, _]| {
        let (kernel, main) = (job.kernel("k"), job.thread(1, ""));
        let launch = call(job, main, "hipLaunchKernel", Activity::Launching, 80);
        let wait = call(
            job,
            main,
            "hipDeviceSynchronize",
            Activity::Synchronizing,
            88,
        );
        job.submit(queue, Work::kernel(kernel).context(launch).ran(100, 200));
        job.host_call(wait, 300, 310);
        job.submit(
            queue,
            Work::kernel(kernel).context(launch).ran(1_200, 1_300),
        );
    }));
    let expected = [
        (
            Activity::Program,
            "before hipLaunchKernel at train.py:80".into(),
            990,
        ),
        (
            Activity::Synchronizing,
            "in hipDeviceSynchronize at train.py:88".into(),
            10,
        ),
    ];
    assert_eq!(late(&report), expected);
}
