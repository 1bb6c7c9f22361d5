//! The state of a run as metrics, in the text form that node_exporter's textfile collector reads.

use hsatap_analysis::activity::{Activity, GpuActivity};
use hsatap_explain::{Explanation, NodeKind, Verdict};
use hsatap_settings::{Pattern, Selection};
use hsatap_trace::{ProcessState, Trace};
use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::path::PathBuf;

/// How every export begins, and so how an earlier one is known.
pub const FIRST_LINE: &str = "# Written by hsatap export.\n";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Metric {
    Verdict,
    Stuck,
    OldestUnfinished,
    Heartbeat,
    Kernels,
    Busy,
    Step,
}

impl Metric {
    /// Its name, type and help.
    #[rustfmt::skip]
    fn describe(self) -> [&'static str; 3] {
        match self {
            Self::Verdict => ["hsatap_verdict", "gauge", "1 for the verdict of hsatap explain on the process, and 0 for the others."],
            Self::Stuck => ["hsatap_stuck", "gauge", "1 if the verdict is a stall, a deadlock or a fault."],
            Self::OldestUnfinished => ["hsatap_oldest_unfinished_seconds", "gauge", "How long the oldest unfinished GPU work has been running or waiting; 0 if there is none."],
            Self::Heartbeat => ["hsatap_heartbeat_timestamp_seconds", "gauge", "When the process last gave a sign of life."],
            Self::Kernels => ["hsatap_kernels_total", "counter", "Kernels submitted to the GPU."],
            Self::Busy => ["hsatap_busy_seconds_total", "counter", "Time in which the GPU ran a kernel of the process."],
            Self::Step => ["hsatap_step_seconds", "gauge", "How long the latest whole step took."],
        }
    }
}

/// What has been read of a run's processes so far.
#[derive(Default)]
pub struct Metrics(HashMap<PathBuf, Activity>);

impl Metrics {
    /// The file for `traces` and their `explanation`. It reads only what is new since the last call.
    pub fn render(
        &mut self,
        (traces, explanation): (&[Trace], &Explanation),
        gpus: &Selection,
        step: Option<&Pattern>,
    ) -> String {
        let (mut samples, mut stems) = (Vec::new(), HashSet::new());
        for (position, trace) in traces.iter().enumerate() {
            let labels = process_labels(trace, &mut stems);
            let mut add = |metric, more: String, value| {
                samples.push((metric, format!("{{{labels}{more}}} {value}")))
            };
            let verdict = explanation.processes[position].verdict;
            for other in Verdict::ALL {
                add(
                    Metric::Verdict,
                    format!(",verdict=\"{}\"", other.as_str()),
                    flag(other == verdict),
                );
            }
            add(Metric::Stuck, String::new(), flag(verdict.is_stuck()));
            let nodes = explanation
                .graph
                .nodes
                .iter()
                .filter(|node| node.process == position);
            let work = nodes.filter(|node| node.gpu.is_some_and(|gpu| gpus.contains(gpu)));
            let oldest_ns = work.clone().map(|node| node.age_ns).max();
            add(
                Metric::OldestUnfinished,
                String::new(),
                seconds(oldest_ns.unwrap_or(0)),
            );
            add(
                Metric::Heartbeat,
                String::new(),
                seconds(trace.process.unix_ns(trace.end_ns())),
            );

            let is_live = trace.process.state == ProcessState::Running;
            let running = work.filter(|node| is_live && node.kind == NodeKind::Kernel);
            let running =
                running.filter_map(|it| Some((it.gpu?, trace.end_ns().saturating_sub(it.age_ns))));
            let activity = self.0.entry(trace.path.clone()).or_default();
            let figures = activity
                .look(trace, &Vec::from_iter(running), step)
                .into_iter();
            for GpuActivity {
                gpu,
                kernels,
                busy_ns,
                step_ns,
            } in figures.filter(|it| gpus.contains(it.gpu))
            {
                let values = [
                    (Metric::Kernels, Some(kernels.to_string())),
                    (Metric::Busy, busy_ns.map(seconds)),
                    (Metric::Step, step_ns.map(seconds)),
                ];
                for (metric, value) in values
                    .into_iter()
                    .filter_map(|(it, value)| Some((it, value?)))
                {
                    add(metric, format!(",gpu=\"{gpu}\""), value);
                }
            }
        }
        samples.sort_by_key(|&(metric, _)| metric);
        let mut text = FIRST_LINE.to_owned();
        for family in samples.chunk_by(|a, b| a.0 == b.0) {
            let [name, kind, help] = family[0].0.describe();
            let _ = writeln!(text, "# HELP {name} {help}\n# TYPE {name} {kind}");
            text.extend(family.iter().map(|(_, sample)| format!("{name}{sample}\n")));
        }
        text
    }
}

/// A process keeps its pid through `exec`, so only the file's name tells all series apart.
fn process_labels(trace: &Trace, stems: &mut HashSet<String>) -> String {
    let process = &trace.process;
    let mut stem = trace
        .path
        .file_stem()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    while !stems.insert(stem.clone()) {
        stem.push('+');
    }
    let labels = [
        ("run", Some(process.run.to_string())),
        ("host", Some(process.host.to_string())),
        ("pid", Some(process.pid.to_string())),
        ("rank", process.rank.map(|rank| rank.to_string())),
        ("trace", Some(stem)),
    ];
    let escaped = |text: String| {
        text.replace('\\', r"\\")
            .replace('"', "\\\"")
            .replace('\n', r"\n")
    };
    let label = |(name, value): (_, Option<_>)| Some(format!("{name}=\"{}\"", escaped(value?)));
    Vec::from_iter(labels.into_iter().filter_map(label)).join(",")
}

fn flag(is_set: bool) -> String {
    u8::from(is_set).to_string()
}

fn seconds(ns: u64) -> String {
    format!("{}.{:09}", ns / 1_000_000_000, ns % 1_000_000_000)
}
