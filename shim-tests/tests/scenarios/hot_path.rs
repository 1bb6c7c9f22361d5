//! What the submit path must not do.

use shim_tests::tool::Accounting;
use shim_tests::{Scenario, Stack, on_each_stack};

on_each_stack!(steady_submission_neither_allocates_nor_calls_the_system);

fn steady_submission_neither_allocates_nor_calls_the_system(stack: Stack) {
    let run = Scenario::new(stack, "hot_path", "steady_state").run();
    for counted in ["allocations", "system_calls"] {
        assert_eq!(run.measurements(counted), [0], "{counted}");
        assert_eq!(run.measurements(&format!("planted_{counted}")), [1]);
    }
    assert_eq!(
        run.report().kernels,
        Accounting::all_timed(2001 + 100 * 500)
    );
}
