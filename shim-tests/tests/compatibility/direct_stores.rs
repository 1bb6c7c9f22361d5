//! Producers that make no call, whose packets only the collector can forward.

use shim_tests::{Scenario, Stack, on_each_stack, on_stacks};

on_each_stack!(kernels_that_are_submitted_by_plain_stores_are_traced);
on_stacks!([rocm_7_2], all adds [rocm_6_3, rocm_6_4]: the_doorbell_id_works_as_a_doorbell);
on_stacks!([rocm_7_2], all adds []: kernels_that_opencl_enqueues_on_the_gpu_are_traced);

fn kernels_that_are_submitted_by_plain_stores_are_traced(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "stores_through_the_doorbell_signal").check();
    assert_eq!(run.report().calls("stage_a"), 6000);
}

fn the_doorbell_id_works_as_a_doorbell(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "stores_to_the_doorbell_id").check();
    assert_eq!(run.report().calls("stage_a"), 6000);
}

fn kernels_that_opencl_enqueues_on_the_gpu_are_traced(stack: Stack) {
    let run = Scenario::new(stack, "opencl", "device_enqueue").check();
    let order = run.order();
    let count = |part| order.iter().filter(|row| row.name.contains(part)).count();
    assert_eq!(run.report().calls("parent"), 3);
    assert_eq!(count("block_invoke"), 3, "{order:?}");
}
