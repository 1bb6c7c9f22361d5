//! What the shim made of a runtime, as its trace tells.

use std::collections::HashSet;
use std::path::Path;

use hsatap_trace::format::names::property;
use hsatap_trace::format::record::Kind;
use hsatap_trace::{NoteKind, State, Trace};

use crate::environment::variable;
use crate::probe::{Outcome, Submitted};
use crate::{Finding, Level, files_in};

/// The size of the AMD table in the newest source that was read.
const LARGEST_READ_TABLE: u32 = 760;

/// A trace in the folder that already says whether the shim is attached.
pub(crate) fn settled_trace(folder: &Path) -> Option<Trace> {
    let mut traces = files_in(folder).filter_map(|path| Trace::open(path).ok());
    traces.find(|trace| !trace.gpus.is_empty() || !is_attached(trace))
}

fn is_attached(trace: &Trace) -> bool {
    trace
        .notes
        .iter()
        .all(|note| note.kind != NoteKind::NotAttached)
}

/// What the shim had to say.
pub(crate) fn notes(trace: &Trace) -> impl Iterator<Item = Finding> {
    trace.notes.iter().map(|note| match note.kind {
        NoteKind::NotAttached => Finding::from_message(Level::Problem, "API table", &note.text),
        _ => Finding::from_message(Level::Warning, "tracing", &note.text),
    })
}

/// Judges the probe's trace. If the probe finished, all its packets should be timed there.
pub(crate) fn check(folder: &Path, probe: &Outcome, findings: &mut Vec<Finding>) {
    let Some(trace) = settled_trace(folder) else {
        return findings.push(never_attached());
    };
    findings.extend(notes(&trace));
    if !is_attached(&trace) {
        return;
    }
    if let Some(table) = trace.process.properties.get(property::API_TABLE) {
        findings.push(Finding::good("API table", table));
        if amd_table_bytes(table).is_some_and(|bytes| bytes > LARGEST_READ_TABLE) {
            let text = "it is larger than any that hsatap knows: queues made by its new functions would go unseen";
            findings.push(Finding::note("API table", text));
        }
    }
    if probe.finished {
        findings.push(check_markers(&trace));
        let judge = |submitted| check_packets(&trace, submitted);
        findings.extend(probe.submitted.iter().map(judge));
    }
}

fn never_attached() -> Finding {
    const V1_TOOLS: &str = "HSA_TOOLS_ROCPROFILER_V1_TOOLS";
    let fix = match variable(V1_TOOLS) {
        Some(value) => format!("unset {V1_TOOLS}, which is {value}: if off, AMD's profiler SDK keeps other tools out"),
        None => "check that the temporary folder has room, and that no other tool overwrites HSA_TOOLS_LIB".into(),
    };
    Finding::problem(
        "API table",
        "the runtime did not load hsatap, so nothing would be traced",
        fix,
    )
}

/// The last figure in a trace's description of the API table.
fn amd_table_bytes(description: &str) -> Option<u32> {
    let (_, bytes) = description.strip_suffix(" bytes")?.rsplit_once(' ')?;
    bytes.parse().ok()
}

fn check_markers(trace: &Trace) -> Finding {
    let has_timed_marker =
        |&(id, _): &(u32, _)| trace.packets(id).any(|packet| packet.state == State::Timed);
    let timed: Vec<_> = trace
        .queues
        .iter()
        .filter(has_timed_marker)
        .map(|(_, queue)| queue.gpu)
        .collect();
    match trace.gpus.iter().find(|gpu| !timed.contains(&gpu.number)) {
        None => Finding::good("trace", "it holds every GPU's marker, with its time"),
        Some(gpu) => Finding::assumption(
            false,
            "trace",
            format!("it lacks the time of GPU {}'s marker", gpu.number),
        ),
    }
}

/// One queue must hold all that a check submitted: once each, in order, and with its time.
fn check_packets(trace: &Trace, submitted: &Submitted) -> Finding {
    let wanted: HashSet<_> = submitted.signals.iter().collect();
    let holds_some = |&id: &u32| (trace.packets(id)).any(|packet| wanted.contains(&packet.signal));
    let queue = trace.queues.iter().map(|(id, _)| id).find(holds_some);
    let packets = queue.into_iter().flat_map(|id| trace.packets(id));
    let (mut signals, mut tags) = (Vec::new(), 0);
    for packet in packets.filter(|packet| packet.state == State::Timed) {
        if packet.kind == Kind::Tag {
            tags += 1;
        } else if wanted.contains(&packet.signal) {
            signals.push(packet.signal);
        }
    }
    let (check, timed, all) = (&submitted.check, signals.len(), wanted.len());
    let mut text = format!("{check}: it has the times of {timed} of {all} packets");
    if submitted.tags > 0 {
        text += &format!(" and {tags} of {} tags", submitted.tags);
    }
    let is_exact = signals == submitted.signals;
    if timed == all && !is_exact {
        text += ", but out of order";
    }
    Finding::assumption(is_exact && tags == submitted.tags, "trace", text)
}
