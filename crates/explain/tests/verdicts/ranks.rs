//! Stuck collectives of which only the kernels' names are known.

use super::*;

/// Eight ranks that have been through one collective. `then` plays each rank's next step.
fn job(then: impl Fn(u32, &mut Synthetic, Work)) -> (TempDir, Vec<Synthetic>) {
    let folder = tempfile::tempdir().unwrap();
    let rank = |rank: u32| {
        let (path, number) = (
            folder.path().join(format!("{rank}.hsatap")),
            rank.to_string(),
        );
        let mut trace = Synthetic::create(path, &[("rank", &number), ("world_size", "8")]).unwrap();
        let gpu = trace.gpu();
        let (queue, collective) = (
            trace.queue(gpu),
            Work::kernel(trace.kernel("ncclDevKernel_AllReduce")),
        );
        trace.submit(queue, collective.ran(MS, 2 * MS));
        then(rank, &mut trace, collective);
        trace.heartbeat(MINUTE);
        trace
    };
    let ranks = (0..8).map(rank).collect();
    (folder, ranks)
}

/// Explains a job whose ranks all enter a second collective, but for rank 5, which does `instead`.
fn rank_five(instead: impl Fn(&mut Synthetic)) -> Explanation {
    let (folder, _alive) = job(|rank, trace, collective| match rank {
        5 => instead(trace),
        _ => _ = trace.submit(1, collective),
    });
    explain_folder(&folder, &Options::default())
}

#[test]
fn the_rank_that_never_came_is_named() {
    let explanation = rank_five(|trace| {
        _ = trace.submit(1, Work::kernel(trace.kernel("load")).ran(3 * MS, 4 * MS))
    });
    assert_eq!(
        (explanation.verdict, explanation.findings.len()),
        (Verdict::StuckKernel, 1)
    );
    assert_eq!(
        explanation.headline,
        "Rank 5 never reached the collective ncclDevKernel_AllReduce, in which ranks 0-4 and 6-7 have waited for 60.0 s."
    );
    assert_says(
        &explanation,
        &[
            "Rank 5 (pid 1005 on node0) has nothing pending",
            "Its last launch was load",
        ],
    );
}

#[test]
fn the_absent_ranks_own_trouble_gives_the_verdict() {
    let explanation = rank_five(|trace| _ = trace.submit(1, Work::barrier_and(&[0xA0])));
    assert_eq!(explanation.verdict, Verdict::WaitsForHost);
    assert!(explanation.headline.starts_with("Rank 5 never reached"));
    assert!(explanation.findings[1].summary.contains("rank 5"));
    let verdicts: Vec<Verdict> = explanation.processes[4..6]
        .iter()
        .map(|process| process.verdict)
        .collect();
    assert_eq!(verdicts, [Verdict::StuckKernel, Verdict::WaitsForHost]);
}

#[test]
fn a_rank_that_died_is_said_to_have() {
    assert_says(
        &rank_five(|trace| trace.file().abandon()),
        &["Rank 5 never reached", "died with nothing pending"],
    );
}

#[test]
fn a_rank_in_another_collective_is_shown_and_not_blamed() {
    let explanation =
        rank_five(|trace| _ = trace.submit(1, Work::kernel(trace.kernel("all_gather"))));
    assert_says(
        &explanation,
        &["does not tell who is missing", "Rank 5 is in all_gather"],
    );
    assert_eq!(explanation.findings[0].suspects, []);
}

#[test]
fn a_rank_that_is_already_through_is_not_blamed() {
    let (folder, _alive) = job(|rank, trace, collective| match rank {
        5 => {}
        2 => _ = trace.submit(1, collective.ran(3 * MS, 4 * MS)),
        _ => _ = trace.submit(1, collective),
    });
    assert_says(
        &explain_folder(&folder, &Options::default()),
        &["Rank 5 never reached"],
    );
}

#[test]
fn with_all_ranks_present_none_is_blamed_and_a_missing_trace_is_pointed_out() {
    let (folder, _alive) = job(|_, trace, collective| _ = trace.submit(1, collective));
    assert_says(
        &explain_folder(&folder, &Options::default()),
        &["does not tell who is missing"],
    );
    std::fs::remove_file(folder.path().join("3.hsatap")).unwrap();
    assert_says(
        &explain_folder(&folder, &Options::default()),
        &[
            "Rank 3 may never have reached",
            "No trace was read for rank 3",
        ],
    );
}

#[test]
fn untimed_collectives_hide_no_absent_rank_and_clear_no_present_one() {
    let (folder, mut ranks) = job(|rank, trace, collective| {
        if rank == 5 {
            trace.submit(1, collective.ran(3 * MS, 4 * MS));
        } else {
            trace.submit(1, collective.untracked());
            trace.submit(1, collective);
        }
    });
    assert_says(
        &explain_folder(&folder, &Options::default()),
        &["Rank 5 never reached"],
    );
    let [spin, collective] =
        ["spin", "ncclDevKernel_AllReduce"].map(|name| Work::kernel(ranks[5].kernel(name)));
    ranks[5].submit(1, spin.untracked());
    ranks[5].submit(1, collective);
    assert_says(
        &explain_folder(&folder, &Options::default()),
        &["may be stuck in an untimed kernel"],
    );
}
