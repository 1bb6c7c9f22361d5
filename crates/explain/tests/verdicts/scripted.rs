//! Hangs of three ranks with groups, callbacks, aborts, stops and pauses, written kernel by kernel.

use super::*;
use hsatap_trace::Context;
use hsatap_trace::Function::{self, AllReduce, Recv, Send};
use hsatap_trace::format::names::queue::FILTERED;
use hsatap_trace::format::operation::Tie;
use hsatap_trace::synthetic::Member;

/// Places among a rank's communicators. Each has all three ranks.
const WORLD: usize = 0;
const OTHER: usize = 1;

/// A function, its peer and its count.
type Call = (Function, u32, u64);
const SMALL: Call = (AllReduce, 0, 8);

struct Rank {
    number: u32,
    trace: Synthetic,
    queue: u32,
    thread: u32,
    kernel: Work,
    communicators: [Member; 2],
    now_ns: u64,
}

impl Rank {
    fn new(folder: &TempDir, number: u32) -> Self {
        let path = folder.path().join(format!("{number}.hsatap"));
        let properties = [("rank", &*number.to_string()), ("world_size", "3")];
        let mut trace = Synthetic::create(path, &properties).unwrap();
        let gpu = (0..=number).map(|_| trace.gpu()).last().unwrap();
        let (queue, thread) = (trace.queue(gpu), trace.thread(1, "main"));
        let context = trace.context(Context {
            thread,
            ..Context::default()
        });
        Self {
            number,
            queue,
            thread,
            kernel: Work::kernel(trace.kernel("ncclDevKernel_Generic")).context(context),
            communicators: [0xA, 0xB].map(|id| trace.communicator(id, number, 3, gpu)),
            now_ns: MS,
            trace,
        }
    }

    /// Launches a kernel that takes `ns`, or never ends, and reports its calls.
    fn launch(&mut self, communicator: usize, calls: &[Call], tie: Tie, ns: Option<u64>) {
        let (now_ns, kernel) = (self.now_ns, self.kernel.at(self.now_ns));
        let work = ns.map_or(kernel, |ns| kernel.ran(now_ns, now_ns + ns));
        self.trace.submit(self.queue, work);
        for (nth, &call) in calls.iter().enumerate() {
            let tie = if nth == 0 { tie } else { Tie::Same };
            let member = &mut self.communicators[communicator];
            self.trace
                .operation(member, call, (self.thread, tie, now_ns + 1));
        }
        self.now_ns += ns.unwrap_or(0) + MS;
    }

    fn pass(&mut self, communicator: usize, calls: &[Call], ns: u64) {
        self.launch(communicator, calls, Tie::Last, Some(ns));
    }

    fn hang(&mut self, communicator: usize, calls: &[Call]) {
        self.launch(communicator, calls, Tie::Last, None);
    }
}

enum End {
    Killed(u64),
    /// With its last sign of life.
    Alive(u64),
}
use End::{Alive, Killed};

fn three(script: impl Fn(&mut Rank) -> End) -> Explanation {
    let folder = tempfile::tempdir().unwrap();
    for number in 0..3 {
        let mut rank = Rank::new(&folder, number);
        match script(&mut rank) {
            Killed(ns) => rank.trace.kill(ns),
            Alive(ns) => rank.trace.heartbeat(ns),
        }
    }
    explain_folder(&folder, &Options::default())
}

#[track_caller]
fn assert_blames(explanation: &Explanation, ranks: &[u32], phrases: &[&str]) {
    let suspects = explanation.findings.iter().flat_map(|it| &it.suspects);
    assert_eq!(
        Vec::from_iter(suspects.flat_map(|it| it.rank)),
        ranks,
        "{explanation}"
    );
    assert_says(explanation, phrases);
}

#[test]
fn a_mismatch_is_found_in_any_operation_of_a_group() {
    let collectives = three(|rank| {
        let count = if rank.number == 2 { 32 } else { 64 };
        rank.hang(WORLD, &[SMALL, (AllReduce, 0, count)]);
        Killed(MINUTE)
    });
    assert_blames(&collectives, &[2], &["Mismatch in AllReduce 2"]);
    let transfers = three(|rank| {
        match rank.number {
            0 => rank.hang(WORLD, &[(Send, 1, 8), (Send, 1, 64)]),
            1 => rank.hang(WORLD, &[(Recv, 0, 8), (Recv, 0, 128)]),
            _ => {}
        }
        Killed(MINUTE)
    });
    assert_says(
        &transfers,
        &["Mismatch in transfer 2 from rank 0 to rank 1"],
    );
}

#[test]
fn numbers_are_not_compared_if_callbacks_report_only_some_kernels() {
    const LARGE: Call = (AllReduce, 0, 64);
    // Rank 0 alone needs the network for the first kernel. The others report theirs, or do not.
    for is_reported in [true, false] {
        let explanation = three(|rank| {
            match (rank.number, is_reported) {
                (0, _) => rank.launch(WORLD, &[], Tie::Ahead, Some(MS)),
                (_, true) => rank.pass(WORLD, &[LARGE], MS),
                (_, false) => rank.pass(WORLD, &[], MS),
            }
            rank.pass(WORLD, &[SMALL], MS);
            if rank.number == 0 {
                let member = &mut rank.communicators[WORLD];
                rank.trace
                    .operation(member, LARGE, (rank.thread, Tie::Ahead, rank.now_ns - 1));
            }
            if rank.number != 2 {
                rank.hang(WORLD, &[SMALL]);
            }
            Killed(MINUTE)
        });
        assert_blames(&explanation, &[2], &["differently on each rank"]);
    }
}

#[test]
fn numbers_are_compared_if_callbacks_report_every_kernel() {
    let explanation = three(|rank| {
        rank.launch(WORLD, &[SMALL], Tie::Ahead, Some(MS));
        if rank.number != 2 {
            rank.launch(WORLD, &[SMALL], Tie::Ahead, None);
        }
        Killed(MINUTE)
    });
    assert_blames(&explanation, &[2], &["Rank 2 never reached AllReduce 2"]);
}

/// Each rank's second collective, if it has one, takes half a minute.
fn after_a_long_wait(calls: [&[Call]; 3], end_ns: u64) -> Explanation {
    three(|rank| {
        rank.pass(WORLD, &[SMALL], MS);
        if let calls @ [_, ..] = calls[rank.number as usize] {
            rank.pass(WORLD, calls, 30 * SECOND);
        }
        Killed(end_ns)
    })
}

#[test]
fn a_collective_that_a_timeout_ended_still_names_the_rank_at_fault() {
    let absent = after_a_long_wait([&[SMALL], &[SMALL], &[]], 31 * SECOND);
    let phrases = [
        "Rank 2 never reached AllReduce 2",
        "ranks 0-1 waited for 30.0 s and gave up",
    ];
    assert_blames(&absent, &[2], &phrases);
    let odd = after_a_long_wait([&[SMALL], &[(AllReduce, 0, 9)], &[SMALL]], 31 * SECOND);
    assert_blames(&odd, &[1], &["Mismatch in AllReduce 2"]);
}

#[test]
fn a_long_wait_is_no_hang_if_all_came_or_the_job_got_over_it() {
    let all_came = after_a_long_wait([&[SMALL]; 3], 31 * SECOND);
    let went_on = after_a_long_wait([&[SMALL], &[SMALL], &[]], 10 * MINUTE);
    assert_eq!([all_came.verdict, went_on.verdict], [Verdict::CutShort; 2]);
}

#[test]
fn a_rank_that_gave_up_waiting_is_not_blamed_for_dying_first() {
    let explanation = three(|rank| match rank.number {
        0 => {
            rank.hang(OTHER, &[(Recv, 1, 8)]);
            Alive(10 * MINUTE)
        }
        1 => {
            rank.pass(WORLD, &[(Recv, 2, 8)], 30 * SECOND);
            Killed(31 * SECOND)
        }
        _ => Alive(10 * MINUTE),
    });
    assert_blames(
        &explanation,
        &[2],
        &["Rank 2 never reached transfer 1", "rank 0, for rank 1"],
    );
}

#[test]
fn a_rank_that_is_stopped_inside_a_collective_is_named() {
    let stopped_at = |calls: &[Call], ns| {
        three(|rank| {
            rank.hang(WORLD, calls);
            Alive(if rank.number == 2 { ns } else { MINUTE })
        })
    };
    for calls in [&[SMALL][..], &[]] {
        let phrases = ["Rank 2 stopped inside", "no sign of life for 59.0 s"];
        assert_blames(&stopped_at(calls, SECOND), &[2], &phrases);
    }
    // The hang is older than this stop.
    assert_blames(&stopped_at(&[SMALL], 50 * SECOND), &[], &[]);
}

#[test]
fn a_rank_whose_recording_was_off_is_not_called_idle() {
    for (calls, is_resumed, sleeps) in [
        (&[SMALL][..], false, true),
        (&[SMALL], false, false),
        (&[SMALL], true, false),
        (&[], false, false),
    ] {
        let explanation = three(|rank| {
            rank.pass(WORLD, calls, MS);
            match rank.number {
                1 => {
                    rank.trace.recording(rank.now_ns, 0, false);
                    rank.trace.count(rank.queue, FILTERED, 1);
                    if is_resumed {
                        rank.trace.recording(SECOND, u64::MAX, false);
                    }
                }
                2 if sleeps => {}
                _ => rank.hang(WORLD, calls),
            }
            Killed(MINUTE)
        });
        let phrase = "Rank 1 (pid 1001 on node0) was cut short with unknown work on the GPU";
        assert_blames(&explanation, if sleeps { &[2] } else { &[] }, &[phrase]);
    }
}
