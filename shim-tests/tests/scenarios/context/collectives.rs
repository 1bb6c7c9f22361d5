//! The library as RCCL's profiler plugin, with a stand-in for each version of RCCL's side.

use std::fs;

use serde_json::{Value, json};
use shim_tests::{Folder, Run, Scenario, Stack, on_stacks, shim_path};

use super::{on_hip_stacks, rows};

on_stacks!([rocm_7_2], all adds []:
    each_version_of_the_interface_gives_the_same_operations,
    light_mode_times_every_collective,
    a_plugin_of_the_users_stays,
);
on_hip_stacks!(operations_that_a_callback_reports_find_their_kernels);

/// Those of RCCL's kernels, in the order of submission.
fn collectives(run: &Run) -> Vec<Value> {
    let mut kernels = run.full_order(&["--name", "nccl"]);
    kernels.sort_by_key(|it| (it["submit_ns"].as_u64(), it["graph"]["node"].as_u64()));
    kernels
        .into_iter()
        .map(|it| it["collective"].clone())
        .collect()
}

fn brief(it: &Value) -> Value {
    json!([
        it["communicator"],
        it["operation"],
        it["sequence"],
        it["bytes"]
    ])
}

fn each_version_of_the_interface_gives_the_same_operations(stack: Stack) {
    let (world, pair, unknown) = ("0xfedcba9876543210", "0xab", brief(&Value::Null));
    let expected = json!([
        [world, "AllReduce", 1, 400],
        [pair, "Group", 1, 16],
        [world, "Group", 1, 12],
        [world, "Send", 2, 8],
        [world, "AllReduce", 2, 400],
        [pair, "AllReduce", 3, 400],
        [world, "AllReduce", 3, 400],
        [pair, "AllReduce", 4, 400],
        // The branches take a number each, and the pause two more.
        unknown,
        unknown,
        [world, "AllReduce", 7, 400],
    ]);
    for version in 3..=8 {
        let found = collectives(
            &Scenario::new(stack, "hip", "reported_operations")
                .arg(version)
                .run(),
        );
        assert_eq!(
            Value::from_iter(found.iter().map(brief)),
            expected,
            "version {version}"
        );
        let size = if version == 3 { json!(null) } else { json!(8) };
        assert_eq!((&found[0]["rank"], &found[0]["ranks"]), (&json!(2), &size));
        let group = rows(&found[1]["operations"]).iter();
        let group = group.map(|it| {
            json!([
                it["operation"],
                it["sequence"],
                it["type"],
                it["count"],
                it["peer"]
            ])
        });
        assert_eq!(
            Value::from_iter(group),
            json!([
                ["Broadcast", 1, "Uint8", 7, 1],
                ["AllGather", 2, "Int8", 9, null]
            ])
        );
    }
}

fn light_mode_times_every_collective(stack: Stack) {
    let scenario = Scenario::new(stack, "hip", "reported_operations");
    let [full, light] =
        ["full", "light"].map(|mode| collectives(&scenario.clone().env("HSATAP_MODE", mode).run()));
    assert_eq!((full.len(), full), (11, light));
}

fn operations_that_a_callback_reports_find_their_kernels(stack: Stack) {
    let found = collectives(&Scenario::new(stack, "hip", "operations_by_callback").run());
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| it["sequence"].as_u64())),
        [1, 2, 3, 4, 5].map(Some)
    );
}

fn a_plugin_of_the_users_stays(stack: Stack) {
    let plugin_with = |name: &str, value: &str| {
        // The outer shell has the variable from us already, as a job's script would.
        let inner = format!("{name}={value} sh -c 'echo $NCCL_PROFILER_PLUGIN'");
        let run = Scenario::command(stack, "sh").arg("-c").arg(inner).run();
        run.output.stdout.trim().to_owned()
    };
    let folder = Folder::empty();
    let at = |name: &str| folder.path().join(name).display().to_string();
    assert_eq!(
        plugin_with("LD_LIBRARY_PATH", &at("")),
        shim_path().display().to_string()
    );
    assert_eq!(
        plugin_with("NCCL_PROFILER_PLUGIN", "inspector"),
        "inspector"
    );
    assert_eq!(plugin_with("HSATAP_CONTEXT", "hip,python"), "");
    fs::write(
        at(".rccl.conf"),
        "NCCL_DEBUG=WARN\nNCCL_PROFILER_PLUGIN=inspector\n",
    )
    .unwrap();
    assert_eq!(plugin_with("HOME", &at("")), "");
    assert_eq!(plugin_with("NCCL_CONF_FILE", &at(".rccl.conf")), "");
    fs::write(at("librccl-profiler.so"), "").unwrap();
    assert_eq!(plugin_with("LD_LIBRARY_PATH", &at("")), "");
}
