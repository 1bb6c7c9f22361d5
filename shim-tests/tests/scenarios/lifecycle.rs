//! How processes end and multiply.

use shim_tests::{Scenario, Stack, core_on_each_stack, on_each_stack, scaled};

on_each_stack!(
    leaving_main_with_kernels_in_flight_flags_them,
    forked_children_leave_the_parents_trace_alone,
    each_worker_of_a_launcher_gets_a_trace,
);

core_on_each_stack!(
    the_exit_status_is_the_programs,
    hip_may_exit_with_kernels_in_flight
);

fn the_exit_status_is_the_programs(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "exit_with").arg(7);
    for scenario in [scenario.clone(), scenario.through_tool(&[])] {
        let run = scenario.run_to_any_end();
        assert_eq!(run.output.status.code(), Some(7), "{}", run.output);
        run.assert_complete();
    }
}

fn leaving_main_with_kernels_in_flight_flags_them(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "exit_in_flight").software_gpu();
    scenario.run_both();
    for _ in 0..scaled(15, 1000) {
        let run = scenario.run();
        let report = run.report();
        let kernels = report.kernels;
        assert_eq!(
            (kernels.submitted, kernels.timed + kernels.unfinished),
            (207, 207),
            "{kernels:?}"
        );
        assert!(kernels.timed >= 4 && kernels.unfinished >= 3, "{kernels:?}");
        assert_eq!(report.processes[0].state, "exited");
    }
}

fn hip_may_exit_with_kernels_in_flight(stack: Stack) {
    let scenario = Scenario::new(stack, "hip", "exit_in_flight");
    scenario.run_both();
    for _ in 0..scaled(2, 200) {
        let run = scenario.run();
        let kernels = run.report().kernels;
        assert!(kernels.submitted >= 200, "{kernels:?}");
        assert_eq!(
            kernels.timed + kernels.unfinished,
            kernels.submitted,
            "{kernels:?}"
        );
    }
}

fn forked_children_leave_the_parents_trace_alone(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "forks").check();
    assert_eq!(run.trace_files().len(), 1);
    assert_eq!(run.report().kernels.timed, 80);
}

fn each_worker_of_a_launcher_gets_a_trace(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "launcher").check();
    let report = run.report();
    assert_eq!((report.processes.len(), report.kernels.timed), (2, 16));
    assert!(
        report
            .processes
            .iter()
            .all(|process| process.pid != run.pid)
    );
}
