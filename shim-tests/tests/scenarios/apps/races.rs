//! `hsatap races` on real applications.

use serde_json::{Value, json};
use shim_tests::{Scenario, Stack, in_checkout, prepared, tool};

use super::{CUPY_SCRIPT, llama};

fn races(scenario: Scenario) -> Value {
    let output = scenario
        .through("races", &["--json", "--possible"])
        .run_to_any_end()
        .output;
    tool::parse(&output.stdout)
}

fn python(script: &str) -> Scenario {
    let launcher = prepared("cupy", &[]).join("run");
    Scenario::command(Stack::Rocm72, launcher)
        .without_log()
        .arg("python")
        .arg(in_checkout(script).display())
}

#[test]
#[ignore = "runs with scripts/test-apps"]
fn programs_without_a_race_have_no_suspect() {
    for scenario in [
        llama::bench(),
        llama::without_graphs(),
        llama::bench().gpus(2),
        python(CUPY_SCRIPT).env("SOFTGPU_MODEL", "1"),
    ] {
        let report = races(scenario);
        assert!(report["operations"].as_u64().unwrap() > 100, "{report:#}");
        assert_eq!(json!([report["runs"], report["races"]]), json!([1, []]));
    }
}

#[test]
#[ignore = "runs with scripts/test-apps"]
fn a_missing_wait_in_cupy_is_confirmed_at_its_lines() {
    let script = python("shim-tests/programs/apps/cupy_prefetch.py");
    let report = races(script.clone());
    let summary = |it: &Value| {
        json!([
            it["grade"],
            it["first"]["site"]["line"],
            it["second"]["site"]["line"],
            it["buffer"]["site"]["line"]
        ])
    };
    assert_eq!(
        Value::from_iter(report["races"].as_array().unwrap().iter().map(summary)),
        json!([["confirmed", 14, 17, 8]])
    );
    assert_eq!(races(script.arg("wait"))["races"], json!([]));
}
