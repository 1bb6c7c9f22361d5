//! `HSATAP_ARGUMENTS`.

use super::{line_of, program};
use serde_json::{Value, json};
use shim_tests::{Scenario, Stack, on_opencl_stacks, on_stacks};

on_stacks!([rocm_6_4, rocm_7_2], all adds [rocm_6_3]: pointers_are_shown_as_buffers);
on_stacks!([system, rocm_6_4, rocm_7_2], all adds [rocm_6_1, rocm_6_3]: an_overrun_names_its_argument, a_use_after_free_names_its_argument, arguments_outlive_wrapping);
on_opencl_stacks!(opencl_gives_names_and_types);

fn pointers_are_shown_as_buffers(stack: Stack) {
    let scenario = program(stack, "known_arguments");
    assert!(
        scenario
            .run()
            .full_order(&[])
            .iter()
            .all(|it| it["arguments"].is_null())
    );
    let run = scenario.through_tool(&["--arguments"]).run();
    let order = run.full_order(&["--name", "produce|consume"]);
    let pointer = |it: &Value| {
        json!([
            it["at"],
            it["buffer"]["site"]["line"],
            it["buffer"]["bytes"],
            it["offset"],
            it["access"]
        ])
    };
    let pointers = |kernel: &Value| {
        let arguments = kernel["arguments"].as_array().unwrap().iter();
        Value::from_iter(
            arguments
                .flat_map(|it| it["pointers"].as_array().unwrap())
                .map(pointer),
        )
    };
    let [whole, block] =
        ["whole", "block"].map(|it| line_of("arguments.cpp", "known_arguments", it).unwrap());
    let expected = json!([
        [[null, whole, 512, 256, "unknown"]],
        [
            [null, whole, 512, 256, "read"],
            [null, block, 256, 0, "unknown"]
        ],
        [
            [8, block, 256, 0, "unknown"],
            [16, whole, 512, 0, "unknown"]
        ],
    ]);
    assert_eq!(Value::from_iter(order.iter().map(pointers)), expected);
    let text = run.tool("order", &[]).stdout;
    assert!(text.contains("    2: int = -7\n"), "{text}");
    assert!(
        text.contains(&format!(
            "allocated at arguments.cpp:{whole}) + 256, read\n"
        )),
        "{text}"
    );
}

fn explained(stack: Stack, name: &str, subject: &str, comments: &[&str]) {
    let run = program(stack, name)
        .env("HSATAP_ARGUMENTS", "1")
        .run_to_any_end();
    let told = run.tool("explain", &[]);
    let lines = Vec::from_iter(told.stdout.lines().filter(|it| it.contains("Argument ")));
    assert!(lines.len() == 1 && lines[0].contains(subject), "{told}");
    for comment in comments {
        let place = format!(
            "arguments.cpp:{}",
            line_of("arguments.cpp", name, comment).unwrap()
        );
        assert!(lines[0].contains(&place), "{place} in {told}");
    }
}

fn an_overrun_names_its_argument(stack: Stack) {
    explained(
        stack,
        "overrun",
        "Argument 1 of produce_from points at a 4 MiB buffer",
        &["overrun"],
    );
}

fn a_use_after_free_names_its_argument(stack: Stack) {
    explained(
        stack,
        "use_after_free",
        "Argument 2 of consume points at a 4 MiB buffer",
        &["stale", "gone"],
    );
}

fn arguments_outlive_wrapping(stack: Stack) {
    let run = program(stack, "ever_new_arguments")
        .through_tool(&["--arguments", "--max-size=4MiB"])
        .run();
    let order = run.full_order(&["--name", "produce"]);
    assert!(run.read_trace().accounting.overwritten > 0 && !order.is_empty());
    let line = line_of("arguments.cpp", "ever_new_arguments", "kept").unwrap();
    for (kernel, value) in order.iter().rev().zip((0..60_000).rev()) {
        let arguments = &kernel["arguments"];
        assert_eq!(
            arguments[0]["pointers"][0]["buffer"]["site"]["line"], line,
            "{kernel}"
        );
        assert_eq!(arguments[1]["value"], value.to_string());
    }
}

fn opencl_gives_names_and_types(stack: Stack) {
    let run = Scenario::new(stack, "opencl", "two_queues")
        .env("HSATAP_ARGUMENTS", "1")
        .check();
    let order = run.full_order(&[]);
    let kernel = order
        .iter()
        .find(|it| !it["name"].as_str().unwrap().starts_with("__amd"))
        .unwrap();
    let first = &kernel["arguments"][0];
    assert!(
        first["name"].is_string() && first["type"].as_str().unwrap().ends_with('*'),
        "{kernel}"
    );
    assert!(first["pointers"][0]["buffer"]["bytes"].is_u64(), "{kernel}");
}
