//! Stuck collectives that RCCL has identified. `planted` has the faults in all their forms.

use super::*;
use hsatap_explain::NodeKind;
use hsatap_trace::format::operation::Tie;
use hsatap_trace::synthetic::job::{Call, Job, Recording, Step};
use hsatap_trace::{Context, Function};

const WORLD: Step = all_reduce(0);

const fn all_reduce(communicator: usize) -> Step {
    Step::Call(Call {
        communicator,
        function: Function::AllReduce,
        peer: 0,
        count: 256,
    })
}

/// Four ranks in a world and two pairs, each running `program(rank, its pair's collective)`.
fn write(program: impl Fn(usize, Step) -> Vec<Step>) -> TempDir {
    let job = Job {
        communicators: vec![vec![0, 1, 2, 3], vec![0, 1], vec![2, 3]],
        programs: (0..4)
            .map(|rank| [program(rank, all_reduce(1 + rank / 2)), vec![Step::Sync]].concat())
            .collect(),
    };
    let (folder, recording) = (
        tempfile::tempdir().unwrap(),
        Recording {
            has_identity: true,
            until_ns: MINUTE,
            ..Recording::default()
        },
    );
    job.write(folder.path(), recording).unwrap();
    folder
}

fn four(program: impl Fn(usize, Step) -> Vec<Step>) -> Explanation {
    explain_folder(&write(program), &Options::default())
}

fn suspects(explanation: &Explanation) -> Vec<u32> {
    explanation.findings[0]
        .suspects
        .iter()
        .map(|it| it.rank.unwrap())
        .collect()
}

fn asleep_before_its_pair(rank: usize, pair: Step) -> Vec<Step> {
    vec![
        Step::Compute(MS),
        Step::Host(if rank == 2 { u64::MAX } else { 0 }),
        pair,
        WORLD,
    ]
}

#[test]
fn the_graph_leads_from_every_waiter_to_the_suspect() {
    let explanation = four(asleep_before_its_pair);
    assert_eq!(
        explanation.headline,
        "Rank 2 never reached AllReduce 1 of communicator 0xc002 (ranks 2-3), in which rank 3 has waited for 60.0 s."
    );
    let suspect = &explanation.findings[0].suspects[0];
    assert_eq!(
        (
            suspect.rank,
            suspect.pid,
            suspect.host.as_deref(),
            suspect.gpu
        ),
        (Some(2), Some(1002), Some("node0"), Some(2))
    );
    let graph = &explanation.graph;
    let causes = Vec::from_iter((0..graph.nodes.len()).filter(|&it| graph.nodes[it].is_cause));
    assert_eq!(
        Vec::from_iter(
            causes
                .iter()
                .map(|&it| (graph.nodes[it].kind, graph.nodes[it].process))
        ),
        [(NodeKind::Rank, 2)]
    );
    let mut behind = causes;
    for _ in 0..graph.nodes.len() {
        let new = graph
            .edges
            .iter()
            .filter(|it| behind.contains(&it.to) && !behind.contains(&it.from));
        behind.extend(new.map(|it| it.from).next());
    }
    assert_eq!(behind.len(), graph.nodes.len());
}

#[test]
fn opposite_orders_without_a_norm_blame_both_sides() {
    let explanation = four(|rank, pair| {
        if rank == 2 {
            vec![WORLD, pair]
        } else {
            vec![pair, WORLD]
        }
    });
    assert_eq!(explanation.verdict, Verdict::Deadlock);
    assert_says(
        &explanation,
        &[
            "Deadlock: ranks 2-3 entered communicators in opposite orders",
            "where the cycle began",
            "Nothing on record says",
        ],
    );
}

#[test]
fn a_first_collective_that_is_left_out_is_told_by_what_was_submitted() {
    let explanation = four(|rank, pair| {
        if rank == 2 {
            vec![WORLD]
        } else {
            vec![pair, WORLD]
        }
    });
    assert_eq!(suspects(&explanation), [2]);
}

#[test]
fn a_rank_that_goes_on_with_its_steps_while_all_others_end_theirs_is_the_odd_one() {
    let steps = |rank, pair| {
        [
            [pair, WORLD, Step::Sync].repeat(if rank == 2 { 7 } else { 6 }),
            vec![WORLD],
        ]
        .concat()
    };
    let explanation = four(steps);
    assert_eq!(suspects(&explanation), [2], "{explanation}");
}

#[test]
fn a_member_without_a_trace_is_no_suspect_while_another_rank_explains_the_wait() {
    let folder = write(asleep_before_its_pair);
    std::fs::remove_file(folder.path().join("0.hsatap")).unwrap();
    assert_eq!(suspects(&explain_folder(&folder, &Options::default())), [2]);
}

#[test]
fn one_trace_alone_names_its_operation_and_no_suspect() {
    let run = Run::open(write(asleep_before_its_pair).path().join("3.hsatap")).unwrap();
    let explanation = explain(
        &run.traces,
        &Options {
            whole_run: false,
            ..Options::default()
        },
    );
    assert_says(
        &explanation,
        &["Operation: AllReduce of 256 × Float32 (1.00 KiB), number 1 in communicator 0xc002"],
    );
    assert_eq!(suspects(&explanation), [0; 0]);
}

/// Three ranks whose second collective never ends. Each gives its count for the first, and its end.
fn all_inside(size: u32, each: [(u64, u64); 3]) -> Explanation {
    let folder = tempfile::tempdir().unwrap();
    for (rank, (count, end_ns)) in (0..).zip(each) {
        let path = folder.path().join(format!("{rank}.hsatap"));
        let mut trace =
            Synthetic::create(path, &[("rank", &rank.to_string()), ("world_size", "3")]).unwrap();
        let gpu = (0..=rank).map(|_| trace.gpu()).last().unwrap();
        let (queue, thread) = (trace.queue(gpu), trace.thread(1, "main"));
        let context = trace.context(Context {
            thread,
            ..Context::default()
        });
        let kernel = Work::kernel(trace.kernel("ncclDevKernel_Generic")).context(context);
        let mut member = trace.communicator(0xAB, rank, size, gpu);
        for (work, count, ns) in [(kernel.ran(MS, 2 * MS), count, MS), (kernel, 8, 3 * MS)] {
            trace.submit(queue, work.at(ns));
            trace.operation(
                &mut member,
                (Function::AllReduce, 0, count),
                (thread, Tie::Last, ns + 1),
            );
        }
        trace.kill(end_ns);
    }
    explain_folder(&folder, &Options::default())
}

#[test]
fn the_network_is_blamed_only_when_all_are_alive_in_the_same_operation() {
    let well = (4, MINUTE);
    for size in [3, 0] {
        let explanation = all_inside(size, [well; 3]);
        assert!(
            explanation.headline.ends_with("look at the network."),
            "{explanation}"
        );
        assert_eq!(suspects(&explanation), [0; 0]);
    }
    // A rank that gives up after long waiting is not the cause.
    assert_says(
        &all_inside(3, [well, (4, 50 * SECOND), well]),
        &["look at the network"],
    );

    let died = all_inside(3, [well, (4, SECOND), well]);
    assert_says(
        &died,
        &[
            "Rank 1 died inside AllReduce 2",
            "ranks 0 and 2 have waited",
        ],
    );
    let earlier_mismatch = all_inside(3, [well, well, (5, MINUTE)]);
    assert_says(
        &earlier_mismatch,
        &[
            "Mismatch in AllReduce 1",
            "The job went on until AllReduce 2",
        ],
    );
    assert_eq!([suspects(&died), suspects(&earlier_mismatch)], [[1], [2]]);
}
