//! A trace of each format version, as that version's shim wrote it, opens whole in every release.
//!
//! The samples and what is expected of them are never regenerated.

use hsatap_trace::format::VERSION;
use serde_json::{Value, json};

fn sample(version: u64, ending: &str) -> String {
    format!(
        "{}/tests/samples/version-{version}.{ending}",
        env!("CARGO_MANIFEST_DIR")
    )
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn ask(command: &str, version: u64) -> String {
    let output = hsatap_cli::capture([command, "--json", &sample(version, "hsatap")]);
    assert_eq!((output.status, output.stderr.as_str()), (0, ""));
    output.stdout
}

#[test]
fn every_version_has_a_sample_whose_kernels_read_as_before() {
    for version in 1..=VERSION {
        let expected =
            json_lines(&std::fs::read_to_string(sample(version, "order.jsonl")).unwrap());
        let found = json_lines(&ask("order", version));
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(&expected) {
            for (key, value) in expected.as_object().unwrap() {
                assert_eq!(&found[key], value, "{key} of {expected}");
            }
        }
    }
}

/// The demo program with `HSATAP_MARKERS=4`, on ROCm 5.2 and the software GPU.
#[test]
fn version_1_keeps_its_markers_copies_and_state() {
    let report: Value = serde_json::from_str(&ask("report", 1)).unwrap();
    assert_eq!(report["kernels"]["submitted"], 18);
    assert_eq!(report["kernels"]["timed"], 18);
    assert_eq!(report["injected"], json!({"markers": 3, "barriers": 0}));
    assert_eq!(report["copies"].as_array().unwrap().len(), 2);
    assert_eq!(report["processes"][0]["state"], "exited");
    let explanation: Value = serde_json::from_str(&ask("explain", 1)).unwrap();
    assert_eq!(explanation["verdict"], "finished");
}

/// The HIP scenario `late_ranges` with `HSATAP_MARKERS=4`, on ROCm 5.2 and the software GPU.
#[test]
fn version_2_keeps_its_ranges() {
    let report: Value = serde_json::from_str(&ask("report", 2)).unwrap();
    let rows = report["ranges"].as_array().unwrap().iter();
    let rows = rows.map(|row| json!([row["path"], row["instance_count"], row["calls"]]));
    let expected = json!([
        [["job"], 1, 5],
        [["job", "step"], 2, 4],
        [["job", "step", "inner"], 2, 2]
    ]);
    assert_eq!(Value::from_iter(rows), expected);
    assert_eq!(report["injected"]["markers"], 1);
}
