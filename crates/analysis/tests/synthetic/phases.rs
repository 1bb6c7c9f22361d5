//! Phases, nested cycles, and what the findings leave out.

use hsatap_analysis::Filter;
use hsatap_analysis::report::{Evidence, Options, PhaseKind, Report, build};
use hsatap_trace::synthetic::Work;
use hsatap_trace::{Context, Run};

use crate::{random, report, run, run_of};

/// Each letter is a kernel of 10 µs. A capital runs on the second GPU, and `_` is a pause of a second.
/// `=` is a copy by the runtime.
fn spelt(text: &str) -> Run {
    run_of(&[&[]], |job, _| {
        let gpus = [job.gpu(), job.gpu()];
        let (queues, mut now) = (gpus.map(|gpu| job.queue(gpu)), 1_000);
        for letter in text.chars() {
            if letter == '_' {
                now += 1_000_000_000;
                continue;
            }
            let kernel = Work::kernel(job.kernel(match letter {
                '=' => "__amd_rocclr_copyBuffer".to_string(),
                _ => letter.to_ascii_lowercase().to_string(),
            }));
            job.submit(
                queues[usize::from(letter.is_uppercase())],
                kernel.at(now).ran(now, now + 10_000),
            );
            now += 10_000;
        }
    })
}

/// The steps, kernels and layers of each steady phase.
fn steady(report: &Report) -> Vec<(u64, u64, Option<u64>)> {
    let phases = report
        .phases
        .iter()
        .filter(|it| it.kind == PhaseKind::Steady);
    phases
        .map(|it| (it.steps, it.kernels_per_step.unwrap(), it.layers))
        .collect()
}

fn pass(layer: &str) -> String {
    format!("e{}h", layer.repeat(8))
}

#[test]
fn prompts_and_tokens_are_phases_of_their_own_between_start_up_and_shut_down() {
    let report = report(&spelt(&format!(
        "xy_{}{}zw",
        pass("npqr").repeat(4),
        pass("nab").repeat(30)
    )));
    assert_eq!(steady(&report), [(4, 34, Some(8)), (30, 26, Some(8))]);
    let kinds = Vec::from_iter(report.phases.iter().map(|it| it.kind));
    assert_eq!(
        kinds,
        [
            PhaseKind::StartUp,
            PhaseKind::Steady,
            PhaseKind::Steady,
            PhaseKind::ShutDown
        ]
    );
    assert!(
        report
            .phases
            .windows(2)
            .all(|it| it[0].end_ns == it[1].start_ns)
    );
    let steps = report.steps.unwrap();
    assert_eq!((steps.count, steps.evidence), (30, Evidence::Names));
}

#[test]
fn steps_part_at_a_row_of_copies_although_no_single_pause_stands_out() {
    let step = |layer: &str| format!("___=__=__{}gh", layer.repeat(8));
    let text = format!("{}{}", step("npqr").repeat(3), step("nab").repeat(30));
    let report = report(&spelt(&text));
    assert_eq!(steady(&report), [(3, 36, Some(8)), (30, 28, Some(8))]);
}

#[test]
fn a_step_may_span_two_gpus() {
    let step = format!("e{}{}H", "nab".repeat(4), "NAB".repeat(4));
    let steps = report(&spelt(&step.repeat(12))).steps.unwrap();
    assert_eq!(
        (steps.count, steps.layers, steps.times.p50_ns),
        (12, Some(8), 260_000)
    );
}

#[test]
fn names_alone_show_only_a_sequence_and_start_up_gets_one_line() {
    let findings = report(&spelt(&format!("x_y_{}", pass("nab").repeat(30)))).findings;
    assert!(
        findings[0].contains("a sequence of 26 kernels that repeats 30 times"),
        "{findings:?}"
    );
    let with = |word| findings.iter().filter(|it| it.contains(word)).count();
    assert_eq!(
        ["step", "start-up", "no timed kernel"].map(with),
        [0, 1, 0],
        "{findings:?}"
    );
}

#[test]
fn kernels_in_no_order_have_no_steps() {
    for mut seed in 0..60 {
        let names = 2 + seed % 12;
        let letters = (0..2_000).map(|_| char::from(b'a' + random(&mut seed, names) as u8));
        assert_eq!(steady(&report(&spelt(&String::from_iter(letters)))), []);
    }
}

#[test]
fn the_named_kernel_may_run_twice_in_a_step() {
    let options = Options {
        step: "^g$".parse().ok(),
    };
    let steps = build(&spelt(&"gabgcde".repeat(10)), &Filter::default(), &options)
        .steps
        .unwrap();
    assert_eq!(
        (steps.count, steps.kernels_per_step, steps.evidence),
        (10, 7, Evidence::User)
    );
}

#[test]
fn a_range_that_is_called_a_step_outweighs_the_names() {
    let steps = report(&run(|job, [queue, _]| {
        let (kernels, thread) = (
            ["a", "b"].map(|name| Work::kernel(job.kernel(name))),
            job.thread(1, "main"),
        );
        for begin in (1..=6).map(|step| step * 1_000) {
            let range = job.range(format!("step {begin}"), 0);
            let context = job.context(Context {
                thread,
                range,
                ..Context::default()
            });
            job.range_instance(range, thread, begin, Some(begin + 900));
            for (nth, start) in (begin..begin + 1_000).step_by(100).enumerate() {
                job.submit(
                    queue,
                    kernels[nth % 2]
                        .context(context)
                        .at(start)
                        .ran(start, start + 90),
                );
            }
        }
    }))
    .steps
    .unwrap();
    assert_eq!(
        (steps.count, steps.layers, steps.evidence),
        (6, Some(5), Evidence::Range)
    );
}
