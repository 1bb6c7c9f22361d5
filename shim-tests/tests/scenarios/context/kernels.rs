//! Kernels that share a name, and what kernels take of the GPU.

use serde_json::{Value, json};
use shim_tests::{Run, Scenario, Stack, on_each_stack, tool};

use super::rows;

on_each_stack!(kernels_of_two_modules_are_two_kernels);

/// The modules' kernels take these many milliseconds.
fn scenario(stack: Stack, modules: [u32; 2]) -> Scenario {
    let [first, second] = modules.map(|it| stack.program(&format!("../generated-{it}.co")));
    Scenario::new(stack, "hip", "same_name")
        .arg(first.display())
        .arg(second.display())
        .software_gpu()
}

/// The short names of the kernel with 12 calls, and of that with 36.
fn short_names(run: &Run) -> [String; 2] {
    let report = run.full_report();
    [12, 36].map(|calls| {
        let row = rows(&report["top"])
            .iter()
            .find(|it| it["calls"] == calls)
            .unwrap();
        let occupancy = json!({"waves": 10, "max_waves": 10, "limited_by": null});
        assert!(
            row["name"] == "generated" && row["resources"]["occupancy"] == occupancy,
            "{row}"
        );
        row["short_name"].as_str().unwrap().to_owned()
    })
}

fn kernels_of_two_modules_are_two_kernels(stack: Stack) {
    // A busy host stretches a kernel by tens of milliseconds, and the change must stand out from that.
    let (before, after) = (
        scenario(stack, [1, 10]).run(),
        scenario(stack, [1, 200]).run(),
    );
    let [slow, fast] = short_names(&before);
    assert!(
        slow != fast && fast == short_names(&after)[1],
        "{slow} {fast}"
    );

    assert_eq!(before.full_order(&["--name", &slow]).len(), 12);
    let by_step: Value = tool::parse(&before.tool("report", &["--json", "--step", &slow]).stdout);
    assert_eq!(by_step["steps"]["kernels_per_step"], 4);
    assert_eq!(
        scenario(stack, [1, 10])
            .env("HSATAP_INCLUDE", &slow)
            .run()
            .order()
            .len(),
        12
    );

    // The changed kernel is matched by its place.
    let gate = before.tool(
        "diff",
        &[
            after.trace().to_str().unwrap(),
            "--json",
            "--fail-above",
            "20%",
        ],
    );
    let diff: Value = tool::parse(&gate.stdout);
    let changed = rows(&diff["kernels"])
        .iter()
        .find(|it| it["short_name"] == slow.as_str());
    assert!(
        changed.is_some_and(|it| it["verdict"] == "slower" && it["calls"] == json!([12, 12])),
        "{diff:#}"
    );
    assert_eq!(
        (gate.status.code(), &diff["added"], &diff["lost"]),
        (Some(1), &json!([]), &json!([]))
    );
}
