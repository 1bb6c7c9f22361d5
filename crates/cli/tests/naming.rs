//! How a trace is named on the command line, and the advice after a slip.

use std::fs;
use std::path::Path;

use hsatap_cli::{Captured, capture};
use hsatap_trace::synthetic::{Synthetic, Work};
use hsatap_trace::write::Origin;
use tempfile::TempDir;

const CSV: &str =
    "Kernel_Name,Agent_Id,Queue_Id,Start_Timestamp,End_Timestamp\nscale,1,1,100,250\n";

/// A process of the run `id` that has run one kernel of that name.
fn process(folder: &Path, id: &str, rank: &str, second: u64) -> Synthetic {
    let origin = Origin {
        unix_ns: second * 1_000_000_000,
        ..Origin::default()
    };
    let path = folder.join(format!("{id}-{rank}.hsatap"));
    let mut job = Synthetic::create_with(
        path,
        &[("run", id), ("rank", rank), ("command", "./train")],
        1 << 30,
        origin,
    )
    .unwrap();
    let gpu = job.gpu();
    let queue = job.queue(gpu);
    job.submit(queue, Work::kernel(job.kernel(id)).ran(100, 200));
    job
}

/// Their ids sort the other way round than their starts.
fn three_runs() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    process(folder.path(), "zebra", "0", 10).exit(1000);
    process(folder.path(), "zebra", "1", 11).kill(1000);
    process(folder.path(), "mouse", "0", 20).exit(1000);
    process(folder.path(), "adder", "0", 30).exit(1000);
    folder
}

fn ask(command: &str, folder: &TempDir, suffix: &str, more: &[&str]) -> Captured {
    let trace = format!("{}{suffix}", folder.path().display());
    capture([&[command, &trace], more].concat())
}

#[track_caller]
fn assert_refused(output: Captured, reason: &str) {
    assert!(
        output.status == 2 && output.stderr.contains(reason),
        "{output:?}"
    );
}

#[test]
fn runs_are_listed_oldest_first() {
    let listed = ask("runs", &three_runs(), "", &[]).stdout;
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(
        listed.lines().skip(1).map(words).collect::<Vec<_>>(),
        [
            "@1 1970-01-01T00:00:10Z 2 1 cut-short zebra ./train",
            "@2 1970-01-01T00:00:20Z 1 1 exited mouse ./train",
            "@3 1970-01-01T00:00:30Z 1 1 exited adder ./train",
        ]
    );
    let empty = tempfile::tempdir().unwrap();
    assert_refused(ask("runs", &empty, "", &[]), "holds no .hsatap file");
}

#[test]
fn runs_are_listed_as_json() {
    let listed = ask("runs", &three_runs(), "", &["--json"]).stdout;
    let parse = |line| serde_json::from_str::<serde_json::Value>(line).unwrap();
    let runs: Vec<_> = listed.lines().map(parse).collect();
    assert_eq!(runs.len(), 3);
    assert_eq!(
        runs[0],
        serde_json::json!({
            "number": 1, "start_unix_ns": 10_000_000_000_u64, "processes": 2, "hosts": 1,
            "state": "cut-short", "id": "zebra", "command": ["./train"],
        })
    );
}

#[test]
fn a_number_chooses_a_run_with_all_of_its_processes() {
    let folder = three_runs();
    for (suffix, name, processes) in [
        ("@1", "zebra", 2),
        ("/@2", "mouse", 1),
        ("@-1", "adder", 1),
        ("@-3", "zebra", 2),
    ] {
        let order = ask("order", &folder, suffix, &["--json"]);
        let kernels = order.stdout.lines().filter(|line| line.contains(name));
        assert_eq!(
            (kernels.count(), &*order.stderr),
            (processes, ""),
            "{suffix}"
        );
    }
    for suffix in ["@0", "@4", "@-4"] {
        assert_refused(ask("order", &folder, suffix, &[]), "lists 3 runs");
    }
    assert_refused(ask("ctl", &folder, "@1", &["pause"]), "has ended");
    assert_eq!(ask("explain", &folder, "@2", &["--watch"]).status, 0);
}

#[test]
fn the_newest_run_comes_with_the_way_to_the_others() {
    let order = ask("order", &three_runs(), "", &[]);
    assert!(order.stdout.contains("adder"), "{order:?}");
    assert_eq!(order.stderr.lines().count(), 1, "{order:?}");
    assert!(
        order.stderr.contains("2 other runs; `hsatap runs "),
        "{order:?}"
    );
}

#[test]
fn a_path_that_exists_is_not_read_as_a_number() {
    let folder = three_runs();
    fs::create_dir(folder.path().join("@1")).unwrap();
    process(&folder.path().join("@1"), "inner", "0", 40).exit(1000);
    assert!(ask("order", &folder, "/@1", &[]).stdout.contains("inner"));
}

#[test]
fn a_folder_stands_for_all_its_kernel_traces() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("node0")).unwrap();
    fs::write(folder.path().join("node0/7_kernel_trace.csv"), CSV).unwrap();
    assert!(ask("order", &folder, "", &[]).stdout.contains("scale"));
    assert_refused(ask("explain", &folder, "", &[]), "cannot show a hang");
    fs::write(folder.path().join("8_kernel_trace.csv"), CSV).unwrap();
    let both = ask("order", &folder, "", &["--json"]).stdout;
    assert_eq!(both.lines().count(), 2, "{both}");
}

#[test]
fn common_slips_get_a_tip() {
    assert_refused(capture(["./program"]), "hsatap run -- PROGRAM");
    assert!(!capture(["reprot"]).stderr.contains("PROGRAM"));
    assert_refused(
        capture(["report", "a.hsatap", "b.hsatap"]),
        "give their folder",
    );
    assert_refused(
        capture(["report", "--top", "ten"]),
        "a number of rows, or all",
    );
    assert_eq!(
        ask("report", &three_runs(), "", &["--top", "All"]).status,
        0
    );
}
