//! llama.cpp's benchmark, on a model of eight layers.

use std::fs;

use serde_json::{Value, json};
use shim_tests::{Folder, Process, Scenario, Stack, prepared, tool};

use super::{OUTPUT, application, kept};
use crate::context::{assert_finding, number, rows};

pub fn bench() -> Scenario {
    let model = prepared("llama", &[]).join("model.gguf");
    let bench = application(Stack::Rocm64, "llama")
        .arg("llama-bench")
        .arg("-m")
        .arg(model.display());
    let flags = [
        "-ngl", "99", "-p", "128", "-n", "32", "-r", "2", "-o", "csv",
    ];
    flags.into_iter().fold(bench, Scenario::arg)
}

pub fn without_graphs() -> Scenario {
    bench().env("GGML_CUDA_DISABLE_GRAPHS", "1")
}

/// One token warms up, and llama-bench prints the mean time of each 32 after it.
fn check_token_time(run: &Folder, output: &str) {
    let report = run.full_report();
    let timed = &rows(&report["steps"]["each"])[1..];
    let [names, .., tokens] = &Vec::from_iter(output.lines())[..] else {
        panic!("{output}")
    };
    let mut columns = names.rsplit(',').zip(tokens.rsplit(','));
    let theirs: f64 = columns
        .find(|it| it.0 == "avg_ns")
        .unwrap()
        .1
        .trim_matches('"')
        .parse()
        .unwrap();
    let total_ns: u64 = timed.iter().map(|step| number(&step["duration_ns"])).sum();
    let ours = total_ns as f64 / timed.len() as f64 * 32.0;
    let typical = number(&report["steps"]["p50_ns"]) as f64 * 32.0;
    println!(
        "a token, to llama-bench's: mean {:.4}, median {:.4}",
        ours / theirs,
        typical / theirs
    );
    assert!((ours / theirs - 1.0).abs() <= 0.03, "{ours} {theirs}");
}

/// A step starts at its first kernel, and llama-bench's clock before the copies of its inputs.
/// With 64 tokens one stall of the machine there is 3% of the whole, so these runs have 960.
#[test]
#[ignore = "runs with scripts/test-apps"]
fn token_time_recorded_now() {
    for scenario in [bench(), without_graphs()] {
        let run = scenario.arg("-r").arg("30").run();
        assert_eq!(run.full_report()["steps"]["count"], 961);
        check_token_time(&run, &run.output.stdout);
    }
}

#[test]
fn token_time_kept() {
    for run in ["llama_with_graphs", "llama_without_graphs"].map(kept::load) {
        check_token_time(&run, &fs::read_to_string(run.path().join(OUTPUT)).unwrap());
    }
}

pub fn check(run: &Folder, has_graphs: bool) {
    check_phases(run, 1);
    let report = run.full_report();
    let graphs = Vec::from_iter(
        rows(&report["graphs"])
            .iter()
            .map(|it| (number(&it["launches"]), it["rebuilt"] == true)),
    );
    if has_graphs {
        assert_finding(&report, &["Graphs run", "is replayed"]);
        assert_eq!(graphs.iter().map(|it| it.0).sum::<u64>(), 66);
        assert!(graphs.contains(&(64, false)), "{graphs:?}");
    } else {
        assert_finding(&report, &["No graph is used"]);
        assert_eq!(graphs, []);
    }
    for row in rows(&report["top"]) {
        let chosen: Value = tool::parse(
            &run.tool(
                "report",
                &["--json", "--name", row["short_name"].as_str().unwrap()],
            )
            .stdout,
        );
        assert!(
            matches!(rows(&chosen["top"]), [only] if only["calls"] == row["calls"]),
            "{}",
            row["short_name"]
        );
    }
}

/// Three prompts and 65 tokens, in the trace and in its CSV export, which has only names to go by.
pub fn check_phases(run: &Folder, gpus: usize) {
    let csv = run.path().join("kernel_trace.csv");
    let csv = csv.to_str().unwrap();
    run.tool("export", &["--format=csv", "--output", csv])
        .assert_success();
    let imported =
        tool::parse(&Process::output(tool::command().args(["report", csv, "--json"])).stdout);
    for report in [run.full_report(), imported] {
        let steady = rows(&report["phases"])
            .iter()
            .filter(|it| it["kind"] == "steady");
        let found = Value::from_iter(steady.map(|it| json!([it["steps"], it["layers"]])));
        assert_eq!(found, json!([[3, 8], [65, 8]]), "{:#}", report["phases"]);
        assert_eq!(rows(&report["gpus"]).len(), gpus);
    }
    assert_finding(&run.full_report(), &["65 steps of 8 layers"]);
}

/// Every modelled kernel takes the same time in both runs, so more of them must take longer.
fn check_fusion(fused: &Folder, unfused: &Folder) {
    for (a, b, verdict, status) in [(fused, unfused, "slower", 1), (unfused, fused, "faster", 0)] {
        let output = a.tool(
            "diff",
            &[b.trace().to_str().unwrap(), "--json", "--fail-above=5%"],
        );
        let diff: Value = tool::parse(&output.stdout);
        let (overall, causes) = (&diff["overall"], rows(&diff["causes"]));
        assert!(
            overall["verdict"] == verdict && output.status.code() == Some(status),
            "{overall:#}"
        );
        let sum: i64 = causes
            .iter()
            .map(|it| it["change_ns"].as_i64().unwrap())
            .sum();
        assert_eq!(
            sum,
            number(&overall["after_ns"]) as i64 - number(&overall["before_ns"]) as i64
        );
        let blamed = causes
            .iter()
            .filter(|it| it["kind"] == "kernel")
            .map(|it| &it["kernel"]);
        let changed = rows(&diff["kernels"])
            .iter()
            .filter(|it| it["certain_percent"] != 0.0)
            .map(|it| &it["short_name"]);
        // The runtime's copies really run, so their times do vary with the machine's load.
        let mut modelled = blamed
            .chain(changed)
            .filter(|it| !it.as_str().unwrap().starts_with("__amd_rocclr"));
        assert_eq!(modelled.next(), None, "{causes:#?}");
    }
}

#[test]
#[ignore = "runs with scripts/test-apps"]
fn fusion_recorded_now() {
    // Long enough that the software GPU's own time between kernels matters little.
    let fused = || bench().env("SOFTGPU_KERNEL_TIMES", "*=500us");
    let (fused, unfused) = (
        fused().run(),
        fused().env("GGML_CUDA_DISABLE_FUSION", "1").run(),
    );
    check_fusion(&fused, &unfused);
    for (name, run) in [("llama_fused", fused), ("llama_unfused", unfused)] {
        fs::write(run.path().join(OUTPUT), &run.output.stdout).unwrap();
        kept::store_if_asked(name, &run);
    }
}

#[test]
fn fusion_kept() {
    check_fusion(&kept::load("llama_fused"), &kept::load("llama_unfused"));
}
