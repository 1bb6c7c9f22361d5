//! Real applications, with modelled kernels. `scripts/test-apps` records them, and the
//! same checks run by default on the traces that it has kept.

pub mod kept;
mod llama;
mod races;
mod rccl;

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};
use shim_tests::{Folder, Scenario, Stack, in_checkout, prepared};

use crate::context::{assert_finding, number, rows};

const CUPY_SCRIPT: &str = "shim-tests/programs/apps/cupy_loop.py";
/// What the application printed, in the folder of its run.
const OUTPUT: &str = "output";

macro_rules! applications {
    ($($name:ident: $record:expr, $check:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            #[ignore = "runs with scripts/test-apps"]
            fn recorded_now() {
                let run: shim_tests::Run = $record;
                fs::write(run.path().join(OUTPUT), &run.output.stdout).unwrap();
                $check(&run);
                kept::store_if_asked(stringify!($name), &run);
            }

            #[test]
            fn kept() {
                $check(&kept::load(stringify!($name)));
            }
        }
    )*};
}

applications! {
    llama_with_graphs: llama::bench().run(), |run| llama::check(run, true);
    llama_without_graphs: llama::without_graphs().run(), |run| llama::check(run, false);
    llama_on_two_gpus: llama::bench().gpus(2).run(), |run| llama::check_phases(run, 2);
    llama_on_two_gpus_without_graphs: llama::without_graphs().gpus(2).run(), |run| llama::check_phases(run, 2);
    cupy: cupy_loop().env("SOFTGPU_KERNEL_TIMES", "relax*=20ms").run(), check_cupy;
    cupy_hung: hung_cupy_loop(), check_hung_cupy;
    openmp: application(Stack::Rocm72, "openmp").arg("openmp_map").run(), check_openmp;
}

fn application(stack: Stack, name: &str) -> Scenario {
    let launcher = prepared(name, &[]).join("run");
    Scenario::command(stack, launcher)
        .without_log()
        .env("SOFTGPU_MODEL", "1")
        .through_tool(&[])
}

/// Without a cache on disk it compiles its kernels each time, so its first step is always a warm-up.
fn cupy_loop() -> Scenario {
    application(Stack::Rocm72, "cupy")
        .env("CUPY_CACHE_IN_MEMORY", "1")
        .arg("python")
        .arg(in_checkout(CUPY_SCRIPT).display())
}

fn hung_cupy_loop() -> shim_tests::Run {
    let running = cupy_loop().env("SOFTGPU_HANG", "relax*:5").spawn();
    running.wait_for_trace("the script waits for its fifth step", |trace| {
        let is_relax = |it: &&hsatap_trace::Packet| {
            it.is_kernel() && trace.kernel_name(it.argument).starts_with("relax")
        };
        shim_tests::all_packets(trace)
            .iter()
            .filter(is_relax)
            .count()
            == 5
            && !trace.open_calls.is_empty()
    });
    running.let_time_pass(Duration::from_millis(1200));
    let run = running.kill();
    run.wait_for_trace("the script is dead", |trace| {
        trace.process.state.as_str() == "cut-short"
    });
    run
}

/// The place of the line with this comment.
fn place_of(comment: &str) -> String {
    let script = fs::read_to_string(in_checkout(CUPY_SCRIPT)).unwrap();
    format!(
        "cupy_loop.py:{}",
        script.lines().position(|it| it.contains(comment)).unwrap() + 1
    )
}

fn check_cupy(run: &Folder) {
    let report = run.full_report();
    assert_finding(
        &report,
        &["costliest line", &place_of("# The slow"), "relax"],
    );
    assert_finding(
        &report,
        &[
            "The host waits longest",
            &place_of("# The hidden"),
            "19 calls",
        ],
    );
    assert_eq!(report["steps"]["count"], 20);
}

fn check_hung_cupy(run: &Folder) {
    let told = run.tool("explain", &["--stuck-after=1s"]);
    let has_line = |parts: [&str; 2]| {
        told.stdout
            .lines()
            .any(|line| parts.iter().all(|it| line.contains(it)))
    };
    assert!(told.stdout.starts_with("Kernel relax"), "{told}");
    assert!(
        has_line(["Launched from: step at", &place_of("# The slow")]),
        "{told}"
    );
    assert!(
        has_line(["called from main at", &place_of("# The hidden")]),
        "{told}"
    );
}

/// The `map` clauses of `openmp_map.c` give the copies. The runtime adds a few bytes of its own.
fn check_openmp(run: &Folder) {
    let report = run.full_report();
    let calls_of = |function: &str| {
        let row = rows(&report["top"])
            .iter()
            .find(|it| it["name"].as_str().unwrap().contains(function));
        number(&row.unwrap()["calls"])
    };
    assert_eq!(
        ["_scale_", "_increment_", "_resident_"].map(calls_of),
        [1, 5, 3]
    );
    let in_kib = |row: &Value| {
        json!([
            row["source"],
            row["destination"],
            number(&row["bytes"]) / 1024
        ])
    };
    let expected = json!([[null, 0, 256 + 5 * 64 + 512], [0, null, 128 + 5 * 64 + 512]]);
    assert_eq!(
        Value::from_iter(rows(&report["copies"]).iter().map(in_kib)),
        expected
    );
    assert_eq!(
        (&report["streams"], &report["notes"]),
        (&json!([]), &json!([]))
    );
}
