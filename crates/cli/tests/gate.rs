//! `diff --fail-above` on kernel traces in CSV, with changes that a look at medians gets wrong.

use std::fmt::Write;

use hsatap_cli::capture;

/// A name, the gap before the kernel and its duration, in microseconds.
type Kernel = (&'static str, f64, f64);

fn status(before: &[Kernel], after: &[Kernel]) -> u8 {
    let folder = tempfile::tempdir().unwrap();
    let [a, b] = [(before, 3), (after, 5)].map(|(kernels, stride)| {
        let mut text = String::from(
            "Agent_Id,Queue_Id,Dispatch_Id,Kernel_Name,Start_Timestamp,End_Timestamp\n",
        );
        let mut end = 1e9;
        for (nth, (name, gap_us, us)) in (1..).zip(kernels) {
            let start: f64 = end + gap_us * 1e3;
            end = start + us * f64::from(995 + nth * stride % 11);
            writeln!(text, "1,1,{nth},{name},{start:.0},{end:.0}").unwrap();
        }
        let path = folder.path().join(format!("{stride}.csv"));
        std::fs::write(&path, text).unwrap();
        path.to_str().unwrap().to_owned()
    });
    capture(["diff", &a, &b, "--fail-above", "5%"]).status
}

fn steps(count: usize, fill_us: f64, gemm_us: f64) -> Vec<Kernel> {
    [
        ("fill", 5.0, fill_us),
        ("gemm", 5.0, gemm_us),
        ("norm", 5.0, 30.0),
    ]
    .repeat(count)
}

fn usual(count: usize) -> Vec<Kernel> {
    steps(count, 20.0, 200.0)
}

fn irregular(gap_us: f64) -> Vec<Kernel> {
    let mut state = 1u32;
    let mut next = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (
            ["a", "b", "c", "d", "e"][(state >> 16) as usize % 5],
            gap_us,
            100.0,
        )
    };
    (0..500).map(|_| next()).collect()
}

#[test]
fn the_same_steps_pass_however_many_there_are() {
    assert_eq!(
        [50, 100, 200].map(|count| status(&usual(100), &usual(count))),
        [0; 3]
    );
}

#[test]
fn a_tiny_slower_kernel_in_a_faster_run_passes() {
    assert_eq!(
        status(&steps(100, 2.0, 20_000.0), &steps(100, 2.6, 10_000.0)),
        0
    );
}

#[test]
fn a_kernel_that_is_slower_in_most_calls_fails() {
    assert_eq!(
        status(&usual(100), &[usual(15), steps(85, 20.0, 2_000.0)].concat()),
        1
    );
}

#[test]
fn a_kernel_that_runs_once_fails_if_it_is_new_or_slower() {
    let with = |us| [vec![("solve", 5.0, us)], usual(10)].concat();
    assert_eq!(status(&with(1e6), &with(5e6)), 1);
    assert_eq!(
        status(
            &usual(100),
            &[usual(100), vec![("extra", 5.0, 5e5)]].concat()
        ),
        1
    );
}

#[test]
fn without_steps_longer_gaps_fail_and_half_a_run_cannot_be_judged() {
    assert_eq!(status(&irregular(5.0), &irregular(500.0)), 1);
    assert_eq!(status(&irregular(5.0), &irregular(5.0)[..250]), 2);
}
