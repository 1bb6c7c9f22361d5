//! The report on graphs.

use serde_json::{Value, json};
use shim_tests::{Scenario, Stack};

use super::{assert_finding, number, on_hip_stacks, rows};

on_hip_stacks!(
    a_graph_is_told_to_be_replayed_or_rebuilt,
    nodes_are_unknown_when_kernels_are_left_out
);

fn a_graph_is_told_to_be_replayed_or_rebuilt(stack: Stack) {
    for (how, builds, updates) in [("replay", 1, 0), ("instantiate", 10, 0), ("update", 1, 9)] {
        let run = Scenario::new(stack, "hip", "graph_use").arg(how).run();
        let report = run.full_report();
        let [graph] = rows(&report["graphs"]) else {
            panic!("{how}: {}", report["graphs"])
        };
        let told = ["launches", "builds", "updates", "rebuilt"].map(|key| graph[key].clone());
        assert_eq!(json!(told), json!([10, builds, updates, how != "replay"]));
        assert_finding(
            &report,
            &[if how == "replay" {
                "is replayed"
            } else {
                "rebuilt instead of replayed"
            }],
        );

        let kernels = run.full_order(&["--hide-runtime"]);
        let took = |kernel: &Value| number(&kernel["end_ns"]) - number(&kernel["start_ns"]);
        for (at, name) in ["stage_a", "stage_b", "stage_a"].into_iter().enumerate() {
            let total_ns: u64 = kernels.iter().skip(at).step_by(3).map(took).sum();
            let node =
                ["node", "kernel", "calls", "total_ns"].map(|key| graph["nodes"][at][key].clone());
            assert_eq!(json!(node), json!([at + 1, name, 10, total_ns]));
        }
        let spans = kernels
            .chunks(3)
            .map(|it| number(&it[2]["end_ns"]) - number(&it[0]["start_ns"]));
        assert!(
            rows(&graph["each"])
                .iter()
                .map(|it| number(&it["duration_ns"]))
                .eq(spans)
        );
    }
}

fn nodes_are_unknown_when_kernels_are_left_out(stack: Stack) {
    let run = Scenario::new(stack, "hip", "graph_use")
        .arg("replay")
        .env("HSATAP_INCLUDE", "stage_b")
        .run();
    let places = run
        .full_order(&[])
        .into_iter()
        .map(|it| it["graph"].clone());
    assert!(places.eq((1..=10).map(|launch| json!({"id": 1, "launch": launch, "node": null}))));
}
