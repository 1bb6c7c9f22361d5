//! `hsatap ctl`, against traces whose jobs this test plays.

use std::thread;
use std::time::Duration;

use hsatap_cli::{Captured, capture};
use hsatap_trace::synthetic::Synthetic;

use crate::Place;

fn rank(place: &Place, rank: &str) -> Synthetic {
    Synthetic::create(place.path(&format!("{rank}.hsatap")), &[("rank", rank)]).unwrap()
}

/// Runs the command while `jobs` give `answer`. Also returns what they were told.
fn ctl(
    place: &Place,
    words: &[&str],
    jobs: &[&Synthetic],
    answer: Result<(), &str>,
) -> (Captured, Vec<String>) {
    let folder = place.path("");
    let arguments = [&["ctl", folder.to_str().unwrap()], words].concat();
    let mut told = Vec::new();
    thread::scope(|scope| {
        let tool = scope.spawn(|| capture(arguments));
        while !tool.is_finished() {
            for job in jobs {
                job.file().serve_control(|command| {
                    told.push(command.to_owned());
                    answer.map_err(String::from)
                });
            }
            thread::sleep(Duration::from_millis(1));
        }
        (tool.join().unwrap(), told)
    })
}

#[test]
fn every_running_process_gets_the_command() {
    let place = Place::new();
    let jobs = [&rank(&place, "0"), &rank(&place, "1")];
    rank(&place, "2").exit(1);
    for (words, command) in [
        (&["Pause"][..], "pause"),
        (&["resume"], "resume"),
        (&["serialize", "ALL"], "serialize all"),
        (&["serialise", "gemm|conv"], "serialize gemm|conv"),
        (&["start", "--devices", "0,2"], "start 5"),
        (&["stop"], "stop 18446744073709551615"),
    ] {
        let (output, told) = ctl(&place, words, &jobs, Ok(()));
        assert_eq!(
            (output.status, told),
            (0, vec![command.to_owned(); 2]),
            "{output:?}"
        );
        assert!(
            output.stdout.contains("process 1001 on node0 (rank 1): "),
            "{output:?}"
        );
    }
}

#[test]
fn workers_that_inherit_a_rank_are_not_called_by_it() {
    let place = Place::new();
    let [first, second] = ["7", "8"].map(|pid| {
        let path = place.path(&format!("{pid}.hsatap"));
        Synthetic::create(path, &[("rank", "0"), ("pid", pid)]).unwrap()
    });
    let (output, _) = ctl(&place, &["pause"], &[&first, &second], Ok(()));
    assert_eq!(
        output.stdout,
        "process 7 on node0: paused\nprocess 8 on node0: paused\n"
    );
}

#[test]
fn a_wrong_command_reaches_nobody() {
    let place = Place::new();
    let job = rank(&place, "0");
    for (words, reason) in [
        (&["serialize"][..], "needs a value"),
        (&["serialize", "gemm("], "not a valid pattern"),
        (&["pause", "--devices", "0"], "only with start and stop"),
        (&["start", "0"], "chosen with --devices"),
        (&["start", "--devices", "64"], "0 to 63"),
        (&["halt"], "possible values"),
    ] {
        let (output, told) = ctl(&place, words, &[&job], Ok(()));
        assert!(
            output.status == 2 && output.stderr.contains(reason) && told.is_empty(),
            "{output:?}"
        );
    }
}

#[test]
fn refusal_silence_and_the_end_of_the_job_are_told_apart() {
    let place = Place::new();
    let assert_fails = |(output, _): (Captured, _), reason| {
        assert!(
            output.status == 2 && output.stderr.contains(reason) && output.stdout.is_empty(),
            "{output:?}"
        );
    };
    let job = rank(&place, "0");
    assert_fails(
        ctl(&place, &["stop"], &[&job], Err("GPU 0 is not claimed")),
        "refused: GPU 0 is not claimed",
    );
    assert_fails(
        ctl(&place, &["pause", "--timeout", "20ms"], &[], Ok(())),
        "did not answer",
    );
    job.kill(1);
    assert_fails(ctl(&place, &["pause"], &[], Ok(())), "has ended");
}
