//! Eight ranks under Open MPI, on this machine only.

use serde_json::Value;
use shim_tests::{Scenario, Stack, on_each_stack, shim_path, tool_path, wait_until};

on_each_stack!(
    the_late_rank_is_named_with_what_it_ran_before,
    the_rank_that_skips_a_collective_is_named,
    preloaded_ranks_form_one_run_and_can_be_selected
);

const RANKS: usize = 8;
const STEPS: u64 = 4;
const NO_RANK: usize = RANKS;

/// Starts every rank through `wrapper`; `mpirun` itself is not traced.
fn job(stack: Stack, wrapper: &[&str], slow_rank: usize, skipping_rank: usize) -> Scenario {
    let launch = format!(
        "--allow-run-as-root --oversubscribe --bind-to none -n {RANKS} \
         --mca plm isolated --mca oob_tcp_if_include lo"
    );
    let mpirun = Scenario::command(stack, "mpirun").software_gpu().untraced();
    let words = launch.split_whitespace().chain(wrapper.iter().copied());
    words
        .fold(mpirun, Scenario::arg)
        .arg(stack.program("hsa").display())
        .arg("training_rank")
        .arg(STEPS)
        .arg(slow_rank)
        .arg(skipping_rank)
}

fn through_tool(stack: Stack, flags: &[&str], slow_rank: usize, skipping_rank: usize) -> Scenario {
    let tool = tool_path().display().to_string();
    job(
        stack,
        &[&[tool.as_str(), "run"], flags, &["--"]].concat(),
        slow_rank,
        skipping_rank,
    )
}

fn ranks_of(report: &Value) -> Vec<u64> {
    let processes = report["processes"].as_array().expect("a list");
    let mut ranks: Vec<_> = processes
        .iter()
        .filter_map(|process| process["rank"].as_u64())
        .collect();
    ranks.sort_unstable();
    ranks
}

fn the_late_rank_is_named_with_what_it_ran_before(stack: Stack) {
    let run = through_tool(stack, &[], 5, NO_RANK).run();
    let report = run.full_report();
    assert_eq!(ranks_of(&report), Vec::from_iter(0..RANKS as u64));
    assert_eq!(report["collectives"]["matched"], STEPS);
    let latest = &report["collectives"]["stragglers"][0];
    assert_eq!(latest["rank"], 5);
    assert_eq!(latest["ran_before"], "stage_b");
    assert!(
        run.tool("report", &[])
            .stdout
            .to_lowercase()
            .contains("rank 5")
    );
}

fn the_rank_that_skips_a_collective_is_named(stack: Stack) {
    let job = through_tool(stack, &[], NO_RANK, 3).spawn();
    wait_until("rank 3 is named", || {
        let explanation = job.tool("explain", &["--stuck-after", "2s"]).stdout;
        explanation
            .to_lowercase()
            .contains("rank 3 never reached the collective all_reduce")
            && explanation.contains("ranks 0-2 and 4-7")
    });
    job.process.signal(shim_tests::Signal::TERM);
    job.wait();
}

fn preloaded_ranks_form_one_run_and_can_be_selected(stack: Stack) {
    let preload = format!(
        "LD_PRELOAD={}:$LD_PRELOAD exec \"$@\"",
        shim_path().display()
    );
    let job = job(stack, &["sh", "-c", &preload, "sh"], NO_RANK, NO_RANK);
    let run = job.env("HSATAP_RANKS", "0, 2-3").run();
    assert_eq!(run.trace_files().len(), 3);
    assert_eq!(ranks_of(&run.full_report()), [0, 2, 3]);
}
