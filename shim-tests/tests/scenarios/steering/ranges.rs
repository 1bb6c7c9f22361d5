//! Ranges and launch sites.

use super::{number, rows};
use serde_json::{Value, json};
use shim_tests::{Run, Scenario, Stack, on_each_stack};

on_each_stack!(
    kernels_belong_to_the_ranges_of_their_launch,
    process_wide_ranges_may_overlap,
    threads_on_one_queue_keep_their_own_ranges,
    a_workers_kernels_get_no_range,
    each_edge_gets_a_tag,
    launch_sites_have_a_function_and_a_line,
);

/// Each of the program's kernels with its innermost range, in completion order.
fn attribution(run: &Run) -> Vec<String> {
    let own = run.order().into_iter().filter(|row| !row.is_internal());
    own.map(|row| {
        format!(
            "{} in {}",
            row.bare_name(),
            row.range.as_deref().unwrap_or("none")
        )
    })
    .collect()
}

#[track_caller]
fn range<'a>(report: &'a Value, path: &[&str]) -> &'a Value {
    let found = rows(&report["ranges"])
        .iter()
        .find(|row| row["path"] == json!(path));
    found.unwrap_or_else(|| panic!("no {path:?} in {}", report["ranges"]))
}

fn kernels_belong_to_the_ranges_of_their_launch(stack: Stack) {
    let run = Scenario::new(stack, "hip", "late_ranges").run();
    run.assert_complete();
    let step = ["stage_a in step", "stage_b in inner"];
    assert_eq!(
        attribution(&run),
        [&["wait_for in job"][..], &step, &step, &["stage_c in none"]].concat()
    );

    let (report, order) = (run.full_report(), run.order());
    assert_eq!(range(&report, &["job", "step", "inner"])["calls"], 2);
    let instances = rows(&range(&report, &["job", "step"])["instances"]);
    assert_eq!(instances.len(), 2);
    for (instance, kernels) in instances.iter().zip(order[order.len() - 5..].chunks(2)) {
        assert_eq!(instance["start_ns"], kernels[0].start_ns);
        assert_eq!(instance["end_ns"], kernels[1].end_ns);
        assert_eq!(
            instance["busy_ns"],
            kernels[0].duration_ns() + kernels[1].duration_ns()
        );
    }
    let trace = run.read_trace();
    let last_closed = trace
        .range_instances()
        .map(|instance| instance.end_ns.expect("an end"))
        .max();
    assert!(last_closed < Some(number(&instances[0]["start_ns"])));
}

fn process_wide_ranges_may_overlap(stack: Stack) {
    let run = Scenario::new(stack, "hip", "overlapping_ranges").run();
    let expected = [
        "stage_a in first",
        "stage_b in second",
        "stage_c in second",
        "stage_d in none",
    ];
    assert_eq!(attribution(&run), expected);
    let report = run.full_report();
    for path in [&["first", "second"][..], &["second"]] {
        let row = range(&report, path);
        assert_eq!([&row["calls"], &row["instance_count"]], [1, 1], "{row}");
    }
}

fn threads_on_one_queue_keep_their_own_ranges(stack: Stack) {
    let run = Scenario::new(stack, "hip", "ranges_of_threads")
        .env("GPU_MAX_HW_QUEUES", "1")
        .run();
    let own = Vec::from_iter(run.order().into_iter().filter(|row| !row.is_internal()));
    assert_eq!(own.len(), 1000);
    for row in &own {
        assert_eq!(
            (row.range.as_deref(), row.queue),
            (Some(row.bare_name()), own[0].queue)
        );
    }
}

fn a_workers_kernels_get_no_range(stack: Stack) {
    let run = Scenario::new(stack, "hip", "overlapping_ranges")
        .env("AMD_DIRECT_DISPATCH", "0")
        .run();
    assert_eq!(
        attribution(&run),
        ["a", "b", "c", "d"].map(|stage| format!("stage_{stage} in none"))
    );
}

fn each_edge_gets_a_tag(stack: Stack) {
    let run = Scenario::new(stack, "hip", "late_ranges")
        .env("HSATAP_MARKERS", "ranges")
        .run();
    let report = run.full_report();
    let tag = |row: &Value| {
        (
            number(&row["time_ns"]),
            row["label"].as_str().expect("a label").to_owned(),
        )
    };
    let kernels = run.order().into_iter().filter(|row| !row.is_internal());
    let mut events = Vec::from_iter(kernels.map(|row| (row.end_ns, row.bare_name().to_owned())));
    events.extend(rows(&report["tags"]).iter().map(tag));
    events.sort();
    let step = "step stage_a inner stage_b inner step";
    assert_eq!(
        Vec::from_iter(events.into_iter().map(|(_, name)| name)).join(" "),
        format!("job wait_for {step} {step} job stage_c")
    );
}

fn launch_sites_have_a_function_and_a_line(stack: Stack) {
    let scenario = Scenario::new(stack, "hip", "launch_sites");
    assert!(rows(&scenario.run().full_report()["sites"]).is_empty());
    let run = scenario.env("HSATAP_STACKS", "1").run();
    let (report, text) = (run.full_report(), run.tool("report", &[]).stdout);
    let expected = [
        ("stage_a", "forward_pass"),
        ("stage_a", "forward_pass"),
        ("stage_b", "backward_pass"),
    ];
    for ((kernel, function), line) in expected.into_iter().zip(run.measurements("line")) {
        let is_it = |row: &&Value| row["line"] == line && row["kernel"] == kernel;
        let found = rows(&report["sites"]).iter().find(is_it);
        let site = found.unwrap_or_else(|| panic!("no line {line} in {}", report["sites"]));
        assert_eq!(site["calls"], 3);
        assert!(
            site["function"]
                .as_str()
                .is_some_and(|name| name.starts_with(function)),
            "{site}"
        );
        assert!(text.contains(&format!("ranges.cpp:{line}")), "{text}");
    }
}
