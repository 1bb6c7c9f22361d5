//! Kernels' arguments, and `hsatap races`.

mod arguments;
mod command;
mod suite;

use serde_json::Value;
use shim_tests::{Scenario, Stack, in_checkout};

fn program(stack: Stack, name: &str) -> Scenario {
    let scenario = Scenario::new(stack, "races", name).without_log();
    match name {
        "shared_queue" => scenario.env("GPU_MAX_HW_QUEUES", "1"),
        _ if name.starts_with("two_gpus") => scenario.gpus(2),
        _ => scenario,
    }
}

/// The report, with the pairs that are only possible.
fn races(scenario: Scenario, flags: &[&str]) -> Value {
    let output = scenario
        .through("races", &[&["--json", "--possible"], flags].concat())
        .run_to_any_end()
        .output;
    let report: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output}"));
    assert_eq!(
        output.status.code(),
        Some(grades(&report).contains(&"confirmed").into()),
        "{output}"
    );
    report
}

fn grades(report: &Value) -> Vec<&str> {
    let races = report["races"].as_array().unwrap().iter();
    races.map(|it| it["grade"].as_str().unwrap()).collect()
}

/// The number of the line in a scenario that ends with this comment.
fn line_of(file: &str, scenario: &str, comment: &str) -> Option<usize> {
    let text =
        std::fs::read_to_string(in_checkout("shim-tests/programs/races").join(file)).unwrap();
    let lines = (1..)
        .zip(text.lines())
        .skip_while(|it| it.1 != format!("SCENARIO({scenario}) {{"));
    Some(
        lines
            .take_while(|it| it.1 != "}")
            .find(|it| it.1.ends_with(&format!("// {comment}")))?
            .0,
    )
}
