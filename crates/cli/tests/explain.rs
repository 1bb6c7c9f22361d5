//! `hsatap explain` on made-up traces. The verdicts themselves are tested with their crate.

use std::path::Path;
use std::thread;

use hsatap_cli::{Captured, capture};
use hsatap_trace::synthetic::{Synthetic, Work};
use serde_json::{Value, json};

const MINUTE: u64 = 60_000_000_000;

/// A live rank that has finished `warm_up` and then run `next`, if any, for a minute.
fn rank(folder: &Path, rank: &str, next: Option<&str>) -> Synthetic {
    let mut job =
        Synthetic::create(folder.join(format!("{rank}.hsatap")), &[("rank", rank)]).unwrap();
    let gpu = job.gpu();
    let queue = job.queue(gpu);
    job.submit(queue, Work::kernel(job.kernel("warm_up")).ran(100, 200));
    if let Some(name) = next {
        job.submit(queue, Work::kernel(job.kernel(name)));
    }
    job.heartbeat(MINUTE);
    job
}

fn explain(folder: &Path, flags: &[&str]) -> Captured {
    capture([&["explain", folder.to_str().unwrap()], flags].concat())
}

#[test]
fn the_status_says_whether_the_job_is_stuck() {
    let folder = tempfile::tempdir().unwrap();
    let _job = rank(folder.path(), "0", Some("spin"));
    let stuck = explain(folder.path(), &[]);
    assert_eq!((stuck.status, &*stuck.stderr), (1, ""));
    assert!(
        stuck
            .stdout
            .starts_with("Kernel spin has been running for 60.0 s")
    );
    let patient = explain(folder.path(), &["--stuck-after", "2min"]);
    assert_eq!(patient.status, 0);
    assert!(patient.stdout.starts_with("The job is progressing"));
}

#[test]
fn json_has_the_verdict_and_each_queues_known_points_with_names_unchanged() {
    let folder = tempfile::tempdir().unwrap();
    let name = "a\"b\n\x1b</script>";
    rank(folder.path(), "0", Some(name)).kill(MINUTE);
    rank(folder.path(), "1", None).exit(MINUTE);
    let json: Value = serde_json::from_str(&explain(folder.path(), &["--json"]).stdout).unwrap();
    assert_eq!(json["verdict"], "stuck-kernel");
    let points = |queue: usize| {
        json!([
            json["queues"][queue]["last_finished"],
            json["queues"][queue]["first_unfinished"]
        ])
    };
    assert_eq!(
        [points(0), points(1)],
        [json!(["warm_up", name]), json!(["warm_up", null])]
    );
    assert_eq!(
        [
            &json["processes"][0]["state"],
            &json["processes"][1]["state"]
        ],
        ["cut-short", "exited"]
    );
    assert_eq!(json["graph"]["nodes"][0]["is_cause"], true);
}

#[test]
fn filters_choose_processes_and_refuse_to_choose_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let _jobs = [
        rank(folder.path(), "0", Some("spin")),
        rank(folder.path(), "1", None),
    ];
    let filters = [
        ["--rank", "0"],
        ["--rank", "1"],
        ["--pid", "1001"],
        ["--gpu", "0"],
        ["--rank", "7"],
        ["--gpu", "3"],
    ];
    assert_eq!(
        filters.map(|filter| explain(folder.path(), &filter).status),
        [1, 0, 0, 1, 2, 2]
    );
}

#[test]
fn a_name_filter_keeps_the_queues_in_which_that_kernel_is_unfinished() {
    let folder = tempfile::tempdir().unwrap();
    let _jobs = [("0", "spin"), ("1", "gemm")]
        .map(|(number, name)| rank(folder.path(), number, Some(name)));
    let chosen = explain(folder.path(), &["--name", "gemm"]);
    assert_eq!(chosen.status, 1);
    assert!(chosen.stdout.starts_with("Kernel gemm") && !chosen.stdout.contains("spin"));
    for finished_or_later in [["--name", "warm_up"], ["--from", "30s"]] {
        let nothing = explain(folder.path(), &finished_or_later);
        assert_eq!(nothing.status, 2);
        assert!(nothing.stderr.contains("no unfinished kernel matches"));
    }
}

#[test]
fn what_is_not_a_trace_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let empty = explain(folder.path(), &[]);
    assert_eq!((empty.status, &*empty.stdout), (2, ""));
    assert!(empty.stderr.contains("holds no .hsatap file"));
}

#[test]
fn watching_ends_with_the_job_and_its_status() {
    let folder = tempfile::tempdir().unwrap();
    let job = rank(folder.path(), "0", Some("spin"));
    let watched = thread::scope(|scope| {
        let watcher = scope.spawn(|| explain(folder.path(), &["--watch", "--interval", "5ms"]));
        thread::sleep(std::time::Duration::from_millis(200));
        assert!(!watcher.is_finished());
        job.kill(2 * MINUTE);
        watcher.join().unwrap()
    });
    assert_eq!(watched.status, 1);
    let last = watched.stdout.rsplit("Kernels/s").next().unwrap();
    assert!(
        last.contains("STUCK: running kernel spin") && last.contains("2 min 00 s"),
        "{last}"
    );
    assert!(!watched.stdout.contains('\x1b'));
}
