//! The findings on how a run is made up.

use hsatap_trace::text::count;
use hsatap_trace::units::duration;

use super::ranked::{Saving, matters};
use crate::model::{Evidence, Phase, PhaseKind, Report, Subject};

/// A step this many times as long as the median is worth a mention.
const SLOW_STEP: f64 = 1.5;
const MOST_PHASES: usize = 3;

fn steady(report: &Report) -> impl Iterator<Item = &Phase> {
    report
        .phases
        .iter()
        .filter(|it| it.kind == PhaseKind::Steady)
}

/// Where names are the only evidence, this says no more than that a sequence repeats.
fn describe(phase: &Phase) -> String {
    let kernels = count(phase.kernels_per_step.unwrap_or(0), "kernel");
    let time = duration(phase.step_ns.unwrap_or(0));
    let time = if phase.steps > 1 {
        format!("typically {time} each")
    } else {
        time
    };
    match (phase.evidence.unwrap_or(Evidence::Names), phase.layers) {
        (Evidence::Names, None) => format!(
            "a sequence of {kernels} that repeats {} ({time})",
            count(phase.steps, "time")
        ),
        (Evidence::Names, Some(inner)) => format!(
            "a sequence of {kernels} that repeats {} ({time}), with a shorter one {inner} times in it",
            count(phase.steps, "time")
        ),
        (evidence, Some(layers)) => format!(
            "{} of {layers} layers ({kernels}, {time}), marked by {}",
            count(phase.steps, "step"),
            evidence.describe()
        ),
        (evidence, None) => format!(
            "{} of {kernels} ({time}), marked by {}",
            count(phase.steps, "step"),
            evidence.describe()
        ),
    }
}

pub fn structure(report: &Report) -> Option<String> {
    let (phases, steps) = (Vec::from_iter(steady(report)), report.steps.as_ref()?);
    Some(match phases.len() {
        ..=MOST_PHASES => format!(
            "The run has {}.",
            Vec::from_iter(phases.into_iter().map(describe)).join("; then ")
        ),
        many => format!(
            "The run has {many} steady phases. The longest is {}.",
            describe(phases.iter().find(|it| it.steps == steps.count)?)
        ),
    })
}

/// The steps that take much longer than most, after any warm-up.
pub fn slow_steps(report: &Report, span_ns: u64) -> Option<Saving> {
    let steps = report.steps.as_ref()?;
    let phase = steady(report).find(|it| it.steps == steps.count)?;
    let (usual_ns, warm_ns) = (steps.times.p50_ns, phase.start_ns + phase.warm_up_ns);
    let slow = steps
        .each
        .iter()
        .filter(|it| it.start_ns >= warm_ns && it.duration_ns as f64 > SLOW_STEP * usual_ns as f64);
    let worst = slow.clone().max_by_key(|it| it.duration_ns)?;
    let (number, ns) = (
        slow.clone().count() as u64,
        slow.map(|it| it.duration_ns - usual_ns).sum(),
    );
    let noun = if steps.evidence == Evidence::Names {
        "repeat"
    } else {
        "step"
    };
    let text = format!(
        "{} over {SLOW_STEP} times as long as usual cost {} extra; the slowest is number {}, with {}.",
        count(number, noun),
        duration(ns),
        worst.number,
        duration(worst.duration_ns)
    );
    matters(ns, span_ns).then_some(Saving {
        ns,
        text,
        subject: Subject::Step(worst.number),
    })
}

/// One line on all that the other findings leave out.
pub fn start_up(report: &Report) -> Option<(String, Subject)> {
    let of_kind = |kind| {
        report
            .phases
            .iter()
            .filter(|it| it.kind == kind)
            .map(|it| it.end_ns - it.start_ns)
            .sum::<u64>()
    };
    let parts = [
        ("start-up", of_kind(PhaseKind::StartUp)),
        ("warm-up", steady(report).map(|it| it.warm_up_ns).sum()),
        ("interludes", of_kind(PhaseKind::Interlude)),
        ("shut-down", of_kind(PhaseKind::ShutDown)),
    ];
    let all_ns = report.phases.last()?.end_ns - report.phases[0].start_ns;
    let parts = Vec::from_iter(
        parts
            .iter()
            .filter(|it| it.1 > all_ns / 100)
            .map(|(name, ns)| format!("{name} ({})", duration(*ns))),
    );
    let (last, others) = parts.split_last()?;
    let list = if others.is_empty() {
        last.clone()
    } else {
        format!("{} and {last}", others.join(", "))
    };
    let kinds = [
        PhaseKind::StartUp,
        PhaseKind::Interlude,
        PhaseKind::ShutDown,
    ];
    let longest = kinds
        .into_iter()
        .filter(|&it| of_kind(it) > 0)
        .max_by_key(|&it| of_kind(it));
    let text = format!("These findings leave out {list}; the tables cover the whole run.");
    Some((text, longest.map_or(Subject::Step(1), Subject::Phase)))
}
