//! Unusual habits of programs, which ranges and tags must not turn into failures.

use shim_tests::{Scenario, Stack, on_each_stack};

on_each_stack!(
    a_child_may_pause_whatever_its_parent_was_doing,
    roctx_calls_leave_errno_alone,
);

fn a_child_may_pause_whatever_its_parent_was_doing(stack: Stack) {
    Scenario::new(stack, "hsa", "forks_while_pausing").run();
}

fn roctx_calls_leave_errno_alone(stack: Stack) {
    Scenario::new(stack, "hsa", "keeps_errno").run();
}
