//! The real RCCL on four software GPUs. `rccl_job.cpp` describes the jobs.

use std::fs;

use hsatap_trace::{ProcessState, Trace};
use serde_json::{Value, json};
use shim_tests::{Folder, Run, Scenario, Stack, wait_until};

use super::{OUTPUT, application, kept};
use crate::context::{assert_finding, number, rows};
use crate::ranks::{FOUR_RANKS, explained};

const MS: f64 = 1e6;

macro_rules! jobs {
    ($($name:ident: $job:expr, $check:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            #[ignore = "runs with scripts/test-apps"]
            fn recorded_now() {
                for mode in ["full", "light"] {
                    let run = record($job.env("HSATAP_MODE", mode), &$check);
                    $check(&run);
                    kept::store_if_asked(&format!("rccl_{}_{mode}", stringify!($name)), &run);
                }
            }

            #[test]
            fn kept() {
                for mode in ["full", "light"] {
                    $check(&kept::load(&format!("rccl_{}_{mode}", stringify!($name))));
                }
            }
        }
    )*};
}

jobs! {
    asleep: job("asleep"), |run| check_hang(run, "Rank 2 never reached AllReduce 7", &["(ranks 2-3)", "Its last launch was forward_pass", "ranks 0-1, for ranks 2-3"]);
    skipped: job("skipped"), |run| check_hang(run, "Deadlock: rank 2 left out AllReduce 7", &["The cycle:"]);
    mismatch: job("mismatch"), |run| check_hang(run, "Mismatch in AllReduce 7", &["rank 2 called AllReduce of 131,072", "of 262,144"]);
    opposite: job("opposite"), |run| check_hang(run, "Deadlock by opposite orders: rank 2", &["where the cycle began"]);
    pipeline: job("pipeline"), |run| check_hang(run, "Rank 2 never reached transfer 7 from rank 2 to rank 3", &[]);
    killed: job("killed"), |run| check_hang(run, "Rank 2 died before it reached AllReduce 7", &[]);
    unlaunched_graph: job("unlaunched-graph"), |run| check_hang(run, "Rank 2 never reached AllReduce 7", &["of launch 7 of graph 1"]);
    graph: job("graph"), check_kernel_stuck_in_graph;
    one_process: lone("one-process"), |run| check_hang(run, "Rank 2 never reached AllReduce 7", &["Rank 2 (GPU 2 of pid"]);
    healthy: balanced(job("healthy")), check_healthy;
    slow: job("slow"), check_slow;
    kinds: job("kinds"), check_kinds;
}

fn rccl() -> Scenario {
    application(Stack::Rocm72, "rccl").gpus(4)
}

fn lone(name: &str) -> Scenario {
    rccl().arg("rccl_job").arg(name).arg(".")
}

fn job(name: &str) -> Scenario {
    let hang =
        r#"[ $RANK$1 != 2graph ] || export SOFTGPU_HANG=backward_pass:7; exec rccl_job $1 ."#;
    ["sh", "-c", FOUR_RANKS, "sh", "sh", "-c", hang, "sh", name]
        .into_iter()
        .fold(rccl(), Scenario::arg)
}

/// Ranks that share a core wake in turn, often in the same order. In steps with no real work, the
/// last to wake is a true straggler.
fn balanced(job: Scenario) -> Scenario {
    job.env(
        "SOFTGPU_KERNEL_TIMES",
        "forward_pass=40ms,backward_pass=60ms",
    )
}

/// Runs a job to its end. If it hangs, it is checked while it lives, and then killed.
fn record(job: Scenario, check: &dyn Fn(&Folder)) -> Run {
    let running = job.spawn();
    let traces = || hsatap_trace::Run::open(running.trace()).map_or(Vec::new(), |run| run.traces);
    let is_hung = || {
        running
            .process
            .stdout()
            .lines()
            .filter(|&it| it == "hung")
            .count()
            >= traces().len().max(1)
    };
    wait_until("the job hangs or ends", || {
        running.process.has_ended() || is_hung()
    });
    let run = if running.process.has_ended() {
        running.wait()
    } else {
        let since_ns = traces().iter().map(|it| it.end_ns()).max().unwrap();
        let is_living = |it: &Trace| it.process.state == ProcessState::Running;
        wait_until("all have waited", || {
            traces()
                .iter()
                .all(|it| !is_living(it) || it.end_ns() > since_ns + 3_000_000_000)
        });
        check(&running);
        let run = running.kill();
        wait_until("all are dead", || {
            !hsatap_trace::Run::open(run.trace())
                .unwrap()
                .traces
                .iter()
                .any(is_living)
        });
        run
    };
    fs::write(run.path().join(OUTPUT), &run.output.stdout).unwrap();
    run
}

fn check_hang(run: &Folder, headline: &str, phrases: &[&str]) {
    let told = run.tool("explain", &["--stuck-after=2s"]);
    assert!(
        told.stdout.starts_with(headline) && !told.stdout.contains("network"),
        "{told}"
    );
    assert!(phrases.iter().all(|it| told.stdout.contains(it)), "{told}");
    assert_eq!(explained(run).unwrap().1, [2], "{told}");
}

/// Light mode cannot tell that kernel from the collective behind it, and must not guess.
fn check_kernel_stuck_in_graph(run: &Folder) {
    if run.full_report()["disturbance"]["sampled"] == true {
        let (summary, suspects) = explained(run).unwrap();
        assert!(
            summary.contains("may be stuck in an untimed kernel") && suspects.is_empty(),
            "{summary}"
        );
        let told = run.tool("explain", &["--stuck-after=2s"]);
        assert!(told.stdout.contains("of launch 7 of graph 1"), "{told}");
    } else {
        check_hang(
            run,
            "Rank 2 never reached AllReduce 7",
            &["Kernel backward_pass", "launch 7 of graph 1"],
        );
    }
}

fn healthy_report(run: &Folder) -> Value {
    let told = run.tool("explain", &[]);
    assert!(told.stdout.starts_with("The job finished"), "{told}");
    run.full_report()
}

fn check_healthy(run: &Folder) {
    let collectives = &healthy_report(run)["collectives"];
    assert_eq!(
        (&collectives["matched"], &collectives["stragglers"]),
        (&json!(60), &json!([]))
    );
    let mut sizes = Vec::from_iter(
        rows(&collectives["operations"])
            .iter()
            .map(|it| ["ranks", "calls", "bytes"].map(|key| number(&it[key]))),
    );
    sizes.sort_unstable();
    assert_eq!(
        sizes,
        [[2, 20, 20 << 18], [2, 20, 20 << 18], [4, 20, 20 << 20]]
    );
    for row in rows(&collectives["operations"]) {
        // The software GPU takes 20 µs, and a nanosecond for ten bytes.
        let modelled_ns = 20.0 * 20_000.0 + number(&row["bytes"]) as f64 / 10.0;
        let ratio = number(&row["transfer_ns"]) as f64 / modelled_ns;
        println!("transfer, to the model's: {ratio:.3}");
        assert!((0.95..1.5).contains(&ratio), "{row}");
    }
}

fn check_slow(run: &Folder) {
    let report = healthy_report(run);
    let [slow] = rows(&report["collectives"]["stragglers"]) else {
        panic!("{:#}", report["collectives"])
    };
    let [times, late_ns] = ["times_last", "late_ns"].map(|key| number(&slow[key]) as f64);
    println!("late by {:.2} ms, {times} times", late_ns / times / MS);
    assert!(
        (late_ns / times / (30.0 * MS) - 1.0).abs() <= 0.1 && times >= 19.0,
        "{slow}"
    );
    assert_eq!(slow["ran_before"], "extra_work");
    // However long the GPU idles, the host gets no blame. Light mode names no cause at all.
    let ending = if report["disturbance"]["sampled"] == true {
        "late on average."
    } else {
        "is extra_work."
    };
    assert_finding(&report, &["Rank 1 arrives last", ending]);
}

/// Only on kept traces, since in a new recording this depends on the host's speed.
#[test]
fn the_kept_slow_rank_is_hardly_idle() {
    for mode in ["full", "light"] {
        let report = kept::load(&format!("rccl_slow_{mode}")).full_report();
        let slow = &report["collectives"]["stragglers"][0];
        let late_ns = number(&slow["late_ns"]) as f64;
        let idle_ns = slow["idle_before_ns"].as_f64();
        assert!(idle_ns.is_none_or(|ns| ns < late_ns / 10.0), "{slow}");
    }
}

fn check_kinds(run: &Folder) {
    let mut kernels = run.full_order(&["--rank", "2", "--name", "nccl"]);
    // RCCL chooses the order of a group over two communicators.
    kernels[8..10].sort_by_key(|it| it["collective"]["ranks"] != 4);
    let brief = |it: &Value| {
        json!([
            it["ranks"],
            it["operation"],
            it["sequence"],
            it["bytes"],
            rows(&it["operations"]).len()
        ])
    };
    let expected = json!([
        [4, "AllReduce", 1, 4000, 1],
        [4, "AllGather", 2, 4000, 1],
        [4, "ReduceScatter", 3, 6000, 1],
        [4, "Broadcast", 4, 32_000, 1],
        [4, "Reduce", 5, 40_000, 1],
        [4, "Group", 1, 8 * 24_000, 8],
        [4, "Group", 2, 2 << 16, 2],
        [4, "Group", 6, 45_000, 3],
        [4, "AllReduce", 9, 44_000, 1],
        [2, "AllReduce", 1, 40_000, 1],
        [4, "AllReduce", 10, 48_000, 1],
        [4, "AllReduce", 11, 48_000, 1],
        [4, "AllReduce", 12, 48_000, 1],
        [4, "AllReduce", 13, 52_000, 1],
    ]);
    assert_eq!(
        Value::from_iter(kernels.iter().map(|it| brief(&it["collective"]))),
        expected
    );
    let report = healthy_report(run);
    assert!(
        rows(&report["collectives"]["operations"])
            .iter()
            .all(|it| it["matched"] == it["calls"]),
        "{:#}",
        report["collectives"]
    );
}
