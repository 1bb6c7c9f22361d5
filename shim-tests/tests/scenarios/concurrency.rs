//! Many queues, threads, GPUs and code objects at once.

use std::collections::HashSet;

use shim_tests::{Scenario, Stack, on_each_stack, scaled};

on_each_stack!(
    kernels_that_wait_for_each_other_all_finish,
    a_collective_over_eight_gpus_finishes,
    threads_load_and_launch_on_separate_gpus,
    queues_come_and_go_while_others_submit,
    a_kernel_loaded_at_an_old_address_has_its_own_name,
);

fn kernels_that_wait_for_each_other_all_finish(stack: Stack) {
    let order = Scenario::new(stack, "hsa", "rendezvous").check().order();
    let queues: HashSet<_> = order.iter().map(|row| (row.gpu, row.queue)).collect();
    assert_eq!((order.len(), queues.len()), (8, 8));
}

fn a_collective_over_eight_gpus_finishes(stack: Stack) {
    let order = Scenario::new(stack, "hsa", "rendezvous")
        .gpus(8)
        .check()
        .order();
    let gpus: HashSet<_> = order.iter().map(|row| row.gpu).collect();
    assert_eq!((order.len(), gpus), (8, (0..8).collect()));
}

fn threads_load_and_launch_on_separate_gpus(stack: Stack) {
    let order = Scenario::new(stack, "hsa", "thread_per_gpu")
        .gpus(4)
        .check()
        .order();
    assert_eq!(order.len(), 4 * 50);
    for row in order {
        assert_eq!(
            row.bare_name(),
            ["stage_p", "stage_q", "stage_r", "stage_s"][row.gpu as usize]
        );
    }
}

fn queues_come_and_go_while_others_submit(stack: Stack) {
    let rounds = scaled(40, 1000);
    let order = Scenario::new(stack, "hsa", "queue_churn")
        .arg(rounds)
        .check()
        .order();
    assert_eq!(order.len() as u64, rounds * (1 + 2 * 50));
    let queues: HashSet<_> = order.iter().map(|row| row.queue).collect();
    assert_eq!(
        queues.len() as u64,
        rounds + 2,
        "each queue has an id of its own"
    );
}

fn a_kernel_loaded_at_an_old_address_has_its_own_name(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "reloaded_modules").check();
    let expected: Vec<_> = ('e'..='z')
        .map(|letter| format!("stage_{letter}"))
        .collect();
    assert_eq!(run.names(), expected);
}
