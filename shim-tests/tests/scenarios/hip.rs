//! HIP programs: streams, events, callbacks and graphs.

use std::collections::HashSet;

use shim_tests::{Scenario, Stack, all_packets, core_on_each_stack, on_each_stack, scaled};

on_each_stack!(
    callbacks_see_the_kernels_before_them,
    the_runtimes_own_kernels_are_labelled,
    threads_that_share_queues_lose_nothing,
    the_tool_runs_a_program_and_sums_it_up,
    cooperative_launches_are_traced,
    kernels_on_pooled_memory_are_traced,
);

core_on_each_stack!(
    streams_complete_in_the_order_their_events_allow,
    every_node_of_every_graph_replay_is_recorded,
    every_branch_of_a_graph_is_recorded
);

fn streams_complete_in_the_order_their_events_allow(stack: Stack) {
    let run = Scenario::new(stack, "hip", "streams").check();
    assert_eq!(
        run.names(),
        ["stage_b", "wait_for", "stage_a", "stage_c", "stage_d"]
    );
    let queues: HashSet<_> = run.order().iter().map(|row| row.queue).collect();
    assert!(queues.len() >= 3, "{queues:?}");
}

fn callbacks_see_the_kernels_before_them(stack: Stack) {
    let report = Scenario::new(stack, "hip", "callbacks").check().report();
    assert_eq!((report.calls("post"), report.calls("stage_a")), (20, 1));
}

fn every_node_of_every_graph_replay_is_recorded(stack: Stack) {
    let (nodes, replays) = (scaled(300, 2000), scaled(20, 200));
    let run = Scenario::new(stack, "hip", "graph_chain")
        .arg(nodes)
        .arg(replays)
        .check();
    assert_eq!(run.report().calls("post"), nodes * replays);
}

fn every_branch_of_a_graph_is_recorded(stack: Stack) {
    let run = Scenario::new(stack, "hip", "graph_diamond").check();
    assert_eq!(
        run.names(),
        [
            "stage_a", "stage_b", "stage_b", "stage_b", "stage_b", "stage_c"
        ]
    );
}

fn the_runtimes_own_kernels_are_labelled(stack: Stack) {
    let run = Scenario::new(stack, "hip", "fills_and_copies").check();
    assert_eq!(run.names(), ["vector_add"]);
    let shown = run.tool("order", &["--json", "--hide-runtime"]).stdout;
    assert!(
        shown.lines().count() == 1 && shown.contains("vector_add"),
        "{shown}"
    );

    let trace = run.read_trace();
    let launched = all_packets(&trace)
        .into_iter()
        .filter(|packet| packet.is_kernel());
    let (internal, own): (Vec<_>, Vec<_>) = launched
        .map(|packet| trace.kernel_of(packet.argument).unwrap())
        .partition(|kernel| kernel.is_runtime);
    assert_eq!(own.len(), 1);
    assert!(
        internal
            .iter()
            .any(|kernel| kernel.name.contains("fillBuffer")),
        "{internal:?}"
    );
}

fn threads_that_share_queues_lose_nothing(stack: Stack) {
    let launches = scaled(1000, 20_000);
    let run = Scenario::new(stack, "hip", "many_threads")
        .arg(launches)
        .check();
    assert_eq!(run.report().calls("post"), 6 * launches);
}

fn the_tool_runs_a_program_and_sums_it_up(stack: Stack) {
    let run = Scenario::new(stack, "hip", "streams")
        .through_tool(&[])
        .check();
    let summary = format!("{} timed", run.order().len());
    assert!(run.output.stderr.contains(&summary), "{}", run.output);
}

fn cooperative_launches_are_traced(stack: Stack) {
    let run = Scenario::new(stack, "hip", "cooperative").arg(3).check();
    assert_eq!(run.names(), ["store", "pass_round", "post"].repeat(3));
}

fn kernels_on_pooled_memory_are_traced(stack: Stack) {
    let run = Scenario::new(stack, "hip", "memory_pool").arg(4).check();
    assert_eq!(run.names(), ["store", "post"].repeat(4));
}
