//! The parts of a report that need no packet: processes, accounting, settings and notes.

use std::collections::BTreeMap;

use hsatap_trace::{Mode, NoteKind, Queue};

use crate::model::{Accounting, Disturbance, ProcessRow, Report, Span};
use crate::scope::{ProcessView, Scope, clock_of};

/// Clock pairs come from the runtime's own fit, so they can agree perfectly and still be this far off.
const LEAST_CLOCK_ERROR_NS: u64 = 2_000;
const LISTED_NOTES: usize = 100;

impl Disturbance {
    pub(super) fn note_order(&mut self, reason: &'static str) {
        if !self.unnatural_order.contains(&reason) {
            self.unnatural_order.push(reason);
        }
    }
}

pub(super) fn describe(scope: &Scope) -> Report {
    let kernels = scope.processes.iter().map(|view| accounting(scope, view));
    let mut report = Report {
        kernels: kernels.sum(),
        complete_span: scope.complete_span().map(|span| Span {
            from_ns: span.start,
            to_ns: span.end,
        }),
        notes: notes(scope),
        has_several_hosts: scope.has_several_hosts(),
        ..Report::default()
    };
    for view in &scope.processes {
        let process = &view.trace.process;
        report.processes.push(ProcessRow {
            pid: process.pid,
            rank: process.rank,
            state: process.state.as_str(),
            host: process.host.to_string(),
            command: process.command.clone(),
            run_start_ns: scope.start_ns.saturating_sub_signed(view.clock_offset),
            kernels: accounting(scope, view),
        });
        for (name, value) in process.environment() {
            let values = report.settings.entry(name.into()).or_default();
            if !values.iter().any(|known| known == value) {
                values.push(value.into());
            }
        }
        count_disturbance(scope, view, &mut report);
    }
    check_gpu_clocks(scope, &mut report);
    compare_clocks(scope, &mut report.disturbance);
    report
}

fn accounting(scope: &Scope, view: &ProcessView) -> Accounting {
    if scope.filter.gpus.is_all() {
        return view.trace.accounting;
    }
    let of_queue = |queue: &Queue| {
        let known = queue.accounting;
        let in_file = known.timed + known.untimed + known.unfinished;
        let gone = queue.recorded_kernels.saturating_sub(in_file);
        Accounting {
            submitted: known.submitted.saturating_add(gone),
            overwritten: known.overwritten.saturating_add(gone),
            ..known
        }
    };
    chosen_queues(scope, view).map(of_queue).sum()
}

/// Those that the trace has forgotten too.
fn chosen_queues<'a>(scope: &Scope, view: &ProcessView<'a>) -> impl Iterator<Item = &'a Queue> {
    let queues = view.trace.all_queues();
    queues.filter(|queue| scope.filter.gpus.contains(queue.gpu))
}

fn count_disturbance(scope: &Scope, view: &ProcessView, report: &mut Report) {
    let (trace, disturbance) = (view.trace, &mut report.disturbance);
    for queue in chosen_queues(scope, view) {
        let counters = [
            (&mut report.injected.markers, queue.markers),
            (&mut report.injected.barriers, queue.barriers),
            (&mut disturbance.markers_dropped, queue.markers_dropped),
            (&mut disturbance.unknown_packets, queue.unknown_packets),
            (&mut disturbance.missed_packets, queue.missed),
        ];
        for (sum, count) in counters {
            *sum = sum.saturating_add(count);
        }
    }
    let untraced = trace
        .notes
        .iter()
        .filter(|note| note.kind == NoteKind::UntracedQueue);
    disturbance.untraced_queues += untraced.count() as u64;
    disturbance.events_lost = disturbance
        .events_lost
        .saturating_add(trace.process.events_lost);
    disturbance.sampled |= trace.process.mode == Mode::Light;
    disturbance.imported |= view.imported;
}

/// The error is stated only if it is known for every GPU that has timed a kernel.
fn check_gpu_clocks(scope: &Scope, report: &mut Report) {
    let recorded = scope.processes.iter().filter(|view| !view.imported);
    let errors = recorded.flat_map(|view| {
        let timed = chosen_queues(scope, view).filter(|queue| queue.accounting.timed > 0);
        timed.map(|queue| view.trace.gpu(queue.gpu)?.clock_error_ns)
    });
    match errors.collect::<Option<Vec<u64>>>() {
        Some(errors) => {
            let greatest = errors.into_iter().max();
            report.disturbance.clock_error_ns = greatest.map(|ns| ns.max(LEAST_CLOCK_ERROR_NS));
        }
        None => report.notes.push(
            "A GPU's clock could not be matched with the host's. Durations hold, but waits after a submission and the causes of idle time may not.".into(),
        ),
    }
}

/// Two hosts' clocks are at most the sum of their errors apart.
fn compare_clocks(scope: &Scope, disturbance: &mut Disturbance) {
    let processes = scope.processes.iter().map(|view| &view.trace.process);
    let hosts: BTreeMap<_, _> = processes
        .map(|process| (clock_of(process), process.clock_error_ns))
        .collect();
    disturbance.hosts = hosts.len() as u64;
    let errors: Option<Vec<u64>> = hosts.into_values().collect();
    disturbance.host_clock_error_ns = match errors {
        _ if disturbance.hosts <= 1 => Some(0),
        None => None,
        Some(mut errors) => {
            errors.sort_unstable();
            Some(
                errors
                    .into_iter()
                    .rev()
                    .take(2)
                    .fold(0, u64::saturating_add),
            )
        }
    };
}

fn notes(scope: &Scope) -> Vec<String> {
    let mut notes: Vec<String> = Vec::new();
    for trace in scope.processes.iter().map(|view| view.trace) {
        let shared = trace
            .queues
            .values()
            .iter()
            .any(|queue| queue.shared_with_tool);
        let own = shared.then_some(
            "Another tool rewrote the same queues, so some times may be those of its barriers.",
        );
        let renumbered = (trace.gpus.iter().any(|gpu| gpu.number != gpu.own_number)).then_some(
            "The processes of a host saw different GPUs, so GPUs are numbered for the host and not as each process knew them.",
        );
        for note in own
            .into_iter()
            .chain(renumbered)
            .chain(trace.notes.iter().map(|it| &*it.text))
        {
            if notes.len() < LISTED_NOTES && !notes.iter().any(|known| known == note) {
                notes.push(note.into());
            }
        }
    }
    notes
}
