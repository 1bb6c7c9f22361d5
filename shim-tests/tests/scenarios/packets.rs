//! Raw HSA: what is recorded of each kind of packet, and in which order.

use shim_tests::{Scenario, Stack, core_on_each_stack, on_each_stack};

on_each_stack!(
    the_report_sums_up_the_kernels,
    a_kernel_never_seen_loaded_is_recorded_by_address,
    a_drifting_gpu_clock_is_followed,
);

core_on_each_stack!(a_later_shorter_kernel_is_listed_first);

fn a_later_shorter_kernel_is_listed_first(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "overtaking").check();
    assert_eq!(run.names(), ["stage_a", "wait_for", "stage_b"]);
    let order = run.order();
    assert_eq!(order[0].queue, order[1].queue);
    assert!(order[0].dispatch > order[1].dispatch);
    // The overtaker ran wholly within the first kernel, so it adds no busy time.
    assert_eq!(
        run.report().busy_ns,
        order[1].duration_ns() + order[2].duration_ns()
    );
}

fn the_report_sums_up_the_kernels(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "stages")
        .arg(40)
        .arg(100)
        .check();
    let (report, order) = (run.report(), run.order());
    assert_eq!(report.top.len(), 4);
    for kernel in report.top {
        let calls = order.iter().filter(|row| row.name == kernel.name);
        assert_eq!(
            (kernel.calls, kernel.total_ns),
            (10, calls.map(|row| row.duration_ns()).sum())
        );
    }
    assert_eq!(report.processes[0].pid, run.pid);
    assert!(run.warnings().is_empty(), "{}", run.output);
}

fn a_kernel_never_seen_loaded_is_recorded_by_address(stack: Stack) {
    let (_, run) = Scenario::new(stack, "hsa", "unannounced_kernel")
        .software_gpu()
        .run_both();
    let (names, address) = (run.names(), format!("{:x}", run.measurements("address")[0]));
    assert!(
        matches!(&names[..], [first, second] if first.contains(&address) && second == "stage_a"),
        "{names:?}"
    );
}

/// Over a second, 500 ppm is ten times the error that the comparison with the log allows.
fn a_drifting_gpu_clock_is_followed(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "paced_stages").arg(10).arg(100);
    let run = scenario
        .software_gpu()
        .env("SOFTGPU_DRIFT_PPM", "500")
        .run();
    run.assert_complete();
}
