//! Ranks on this machine whose collectives are known only by their kernels' names.

use serde_json::Value;
use shim_tests::{
    Folder, Scenario, Stack, on_each_stack, on_stacks, shim_path, tool, tool_path, wait_until,
};

on_each_stack!(
    the_late_rank_is_named_with_what_it_ran_before,
    the_rank_that_skips_a_collective_is_named,
    preloaded_ranks_form_one_run_and_can_be_selected
);

on_stacks!([rocm_7_2], all adds [system, rocm_6_4]:
    a_stalled_stage_of_a_pipeline_is_named,
    the_rank_that_left_out_its_pairs_collective_is_named,
    a_rank_that_died_inside_a_collective_is_named,
    no_rank_behind_a_slow_stage_is_called_a_straggler,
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

/// Starts a command for each of four ranks, on a GPU each, and waits for them.
pub const FOUR_RANKS: &str =
    r#"for rank in 0 1 2 3; do RANK=$rank WORLD_SIZE=4 MASTER_PORT=29500 "$@" & done; wait"#;

/// The first finding's summary and the ranks that any finding suspects, once ranks have waited a while.
pub fn explained(run: &Folder) -> Option<(String, Vec<u64>)> {
    let output = run.tool("explain", &["--json", "--stuck-after=2s"]);
    let explanation: Value = output
        .stdout
        .starts_with('{')
        .then(|| tool::parse(&output.stdout))?;
    let findings = explanation["findings"].as_array()?;
    let suspects = findings
        .iter()
        .flat_map(|it| it["suspects"].as_array().expect("a list"));
    let mut ranks = Vec::from_iter(suspects.map(|it| it["rank"].as_u64().expect("a rank")));
    ranks.dedup();
    Some((findings.first()?["summary"].as_str()?.to_owned(), ranks))
}

fn four_ranks(stack: Stack, case: &str) -> Scenario {
    let words = [
        "-c",
        FOUR_RANKS,
        "sh",
        &stack.program("hip").display().to_string(),
        "unreported_rank",
        case,
    ]
    .map(String::from);
    words.iter().fold(
        Scenario::command(stack, "sh").gpus(4).without_log(),
        Scenario::arg,
    )
}

fn assert_rank_2(stack: Stack, case: &str, words: &str) {
    let job = four_ranks(stack, case).spawn();
    wait_until(words, || {
        explained(&job).is_some_and(|it| it.0.starts_with(words))
    });
    assert_eq!(explained(&job).unwrap().1, [2]);
    assert!(
        !job.tool("explain", &["--stuck-after=2s"])
            .stdout
            .contains("network")
    );
}

fn a_stalled_stage_of_a_pipeline_is_named(stack: Stack) {
    assert_rank_2(stack, "pipeline", "Rank 2 never reached");
}

fn the_rank_that_left_out_its_pairs_collective_is_named(stack: Stack) {
    assert_rank_2(
        stack,
        "skipped",
        "Rank 2 seems to have left out a collective",
    );
}

fn a_rank_that_died_inside_a_collective_is_named(stack: Stack) {
    assert_rank_2(stack, "dies_inside", "Rank 2 died inside");
}

fn no_rank_behind_a_slow_stage_is_called_a_straggler(stack: Stack) {
    let run = four_ranks(stack, "slow_stage").run();
    let report = run.full_report();
    assert_eq!(report["collectives"]["stragglers"], serde_json::json!([]));
    assert!(
        report["notes"].to_string().contains("between 6 and 12"),
        "{}",
        report["notes"]
    );
}
