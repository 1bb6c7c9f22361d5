//! What the shim made of a runtime, as its trace tells.

use std::path::Path;

use hsa_abi::table::Layout;
use hsatap_trace::format::names::property;
use hsatap_trace::{NoteKind, State, Trace};

use crate::environment::variable;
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

/// Judges the probe's trace. If the probe `finished`, all its markers should be timed there.
pub(crate) fn check(folder: &Path, finished: bool, findings: &mut Vec<Finding>) {
    let Some(trace) = settled_trace(folder) else {
        return findings.push(never_attached());
    };
    findings.extend(notes(&trace));
    if !is_attached(&trace) {
        return;
    }
    if let Some(table) = trace.process.properties.get(property::API_TABLE) {
        findings.push(Finding::good("API table", table));
        findings.extend(
            Layout::amd_bytes_in(table)
                .into_iter()
                .flat_map(release_notes),
        );
    }
    if finished {
        findings.push(check_markers(&trace));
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

fn release_notes(amd_bytes: u32) -> Vec<Finding> {
    let mut findings = Vec::new();
    if (Layout {
        amd_bytes,
        ..Layout::default()
    })
    .batches_packets()
    {
        let text = "this runtime is newer than 7.0, and may have ROCm 7.2's fault with batches of over 256 packets. \
                    hsatap keeps the program's batches clear of it, but not those that another tool or the GPU submits";
        let fix = "on 7.2, trace without another profiler; releases made after March 2026 are free of the fault";
        findings.push(Finding::warning("API table", text, fix));
    }
    if amd_bytes > LARGEST_READ_TABLE {
        let text = "it is larger than any that hsatap knows: queues made by its new functions would go unseen";
        findings.push(Finding::note("API table", text));
    }
    findings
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
