//! What the host did: its calls, its own lines, and the ranges of the threads that wait.

use serde_json::Value;
use shim_tests::{Scenario, Stack, on_each_stack};

use super::{assert_finding, number, on_hip_stacks, rows};

on_hip_stacks!(
    planted_delays_go_to_their_activity,
    with_stacks_a_call_has_its_native_line
);
on_each_stack!(a_helper_thread_counts_for_the_range_that_waits);

fn planted_delays_go_to_their_activity(stack: Stack) {
    for planted in [
        "synchronizing",
        "polling",
        "copying",
        "allocating",
        "loading-code",
        "launching",
        "program",
    ] {
        let run = Scenario::new(stack, "hip", "host_delay")
            .arg(planted)
            .without_log()
            .run();
        let (report, activity) = (
            run.full_report(),
            planted.replace("polling", "synchronizing"),
        );
        let late = rows(&report["host_late"]);
        let total = |row: &Value| number(&row["total_ns"]);
        let (found_ns, planted_ns) = (total(&late[0]), run.measurements("planted_ns")[0]);
        println!(
            "{planted}: {:.1}%",
            100.0 * found_ns as f64 / planted_ns as f64
        );
        assert!(
            late[0]["activity"] == activity && found_ns * 100 >= planted_ns * 95,
            "{planted}, {planted_ns} ns: {late:#?}"
        );
        let all = rows(&report["gaps"])
            .iter()
            .find(|row| row["cause"] == "host-late");
        assert_eq!(late.iter().map(total).sum::<u64>(), total(all.unwrap()));
    }
}

fn with_stacks_a_call_has_its_native_line(stack: Stack) {
    let run = Scenario::new(stack, "hip", "host_delay")
        .arg("copying")
        .env("HSATAP_STACKS", "1")
        .run();
    let source = include_str!("../../../programs/hip/host_delays.cpp");
    let line = source
        .lines()
        .position(|it| it.contains("hipMemcpy("))
        .unwrap()
        + 1;
    assert_finding(
        &run.full_report(),
        &[&format!(
            "of the idle time is spent in hipMemcpy at host_delays.cpp:{line}."
        )],
    );

    let kernel = &run.full_order(&["--stack", "--name", "stage_b"])[0];
    let module = |frame: &Value| frame["module"].as_str().unwrap().to_owned();
    let modules = Vec::from_iter(rows(&kernel["stack"]).iter().map(module));
    assert!(
        module(&kernel["site"]).ends_with("/hip") && modules.last().unwrap().ends_with("/hip"),
        "{kernel}"
    );
    assert!(
        modules.iter().any(|it| it.contains("libc.so")),
        "{modules:?}"
    );
}

fn a_helper_thread_counts_for_the_range_that_waits(stack: Stack) {
    let run = Scenario::new(stack, "hip", "helper_thread").run();
    let kernels = run.full_order(&["--hide-runtime"]);
    let time_of = |name: &str| -> u64 {
        let named = kernels.iter().filter(|it| it["short_name"] == name);
        named
            .map(|it| number(&it["end_ns"]) - number(&it["start_ns"]))
            .sum()
    };
    for kernel in kernels.iter().filter(|it| it["short_name"] == "stage_c") {
        assert!(
            kernel["range"] == "backward" && kernel["range_inferred"] == true,
            "{kernel}"
        );
    }
    let report =
        shim_tests::tool::parse::<Value>(&run.tool("report", &["--json", "--hide-runtime"]).stdout);
    let row = |last: &str| {
        let row = rows(&report["ranges"])
            .iter()
            .find(|it| rows(&it["path"]).last().unwrap() == last);
        ["calls", "instance_count", "inferred_ns"].map(|key| number(&row.unwrap()[key]))
    };
    let inferred_ns = time_of("stage_c");
    assert_eq!(
        ["step", "forward", "backward"].map(row),
        [[65, 5, inferred_ns], [20, 5, 0], [45, 5, inferred_ns]]
    );
    assert_eq!(report["no_range_ns"], time_of("stage_d"));
    assert_eq!(
        run.full_order(&["--range", "backward", "--hide-runtime"])
            .len(),
        45
    );
}
