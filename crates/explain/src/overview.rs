//! The whole job at a glance: its verdict, its queues and its graph.

use crate::findings::{Cause, Crossing, capitalized};
use crate::waits::{Process, Standing, Subject, list, name};
use crate::{Explanation, Graph, Options, ProcessStatus, QueueStatus, Verdict, calls, graph};
use hsatap_trace::text::count;
use hsatap_trace::units::duration;
use hsatap_trace::{NoteKind, ProcessState};
use std::time::{Duration, SystemTime};

/// A job with nothing in flight is progressing if it did something this recently.
const LULL_NS: u64 = 1_000_000_000;
/// A live process whose heartbeat is this old is remarked on.
const SILENCE: Duration = Duration::from_secs(5);
const SECOND_NS: u64 = 1_000_000_000;
/// The most notes of one kind about one process.
const MAX_NOTES: usize = 4;
const MAX_THREADS: usize = 64;

pub fn assemble(
    processes: &[Process],
    causes: Vec<Cause>,
    crossings: &[Crossing],
    options: &Options,
) -> Explanation {
    let mut blamed: Vec<Vec<usize>> = vec![Vec::new(); processes.len()];
    let mut verdicts: Vec<Verdict> = processes
        .iter()
        .map(|process| healthy_verdict(process, options))
        .collect();
    for cause in &causes {
        for &(process, node) in &cause.nodes {
            blamed[process].push(node);
            verdicts[process] = verdicts[process].max(
                cause
                    .process
                    .map_or(Verdict::StuckKernel, |_| cause.verdict),
            );
        }
        if let Some(process) = cause.process {
            verdicts[process] = verdicts[process].max(cause.verdict);
        }
    }
    let verdict = causes
        .first()
        .map(|cause| cause.verdict)
        .or(verdicts.iter().copied().max())
        .unwrap_or(Verdict::Finished);
    let headline = causes.first().map_or_else(
        || healthy_headline(verdict, processes, options),
        |cause| cause.summary.clone(),
    );
    let (mut graph, mut first_nodes, mut queues) = (Graph::default(), Vec::new(), Vec::new());
    for (position, process) in processes.iter().enumerate() {
        first_nodes.push(graph.nodes.len());
        graph::add_process(&mut graph, position, process, &blamed[position]);
        queues.extend(queue_statuses(position, process, &blamed[position]));
    }
    graph::add_crossings(&mut graph, &first_nodes, crossings);
    queues.retain(|queue| {
        (options.gpus)(queue.gpu) && (options.queues)(processes[queue.process].trace, queue.queue)
    });
    Explanation {
        verdict,
        headline,
        findings: causes
            .into_iter()
            .map(|cause| cause.finding(&first_nodes))
            .collect(),
        notes: all_notes(processes, &blamed, verdict, options),
        processes: processes.iter().zip(verdicts).map(process_status).collect(),
        queues,
        graph,
    }
}

/// The nodes that are chosen work.
fn pending<'a>(process: &'a Process, options: &'a Options) -> impl Iterator<Item = usize> + 'a {
    (0..process.nodes.len()).filter(|&node| options.chooses(process, node) == Some(true))
}

fn healthy_verdict(process: &Process, options: &Options) -> Verdict {
    let queues = process
        .queues
        .iter()
        .filter(|queue| (options.gpus)(queue.gpu));
    let active_ns = queues
        .map(|queue| queue.active_ns)
        .fold(process.signals.last_copy_end_ns, u64::max);
    let lull_ns = process.trace.running_ns(active_ns, process.trace.end_ns());
    let lately = active_ns > 0 && lull_ns < LULL_NS.min(options.stuck_after_ns());
    match process.trace.process.state {
        ProcessState::Exited => Verdict::Finished,
        ProcessState::CutShort => Verdict::CutShort,
        ProcessState::Running if lately || pending(process, options).next().is_some() => {
            Verdict::Progressing
        }
        ProcessState::Running => Verdict::Idle,
    }
}

fn healthy_headline(verdict: Verdict, processes: &[Process], options: &Options) -> String {
    let limit = duration(options.stuck_after_ns());
    let any_pending = processes
        .iter()
        .any(|process| pending(process, options).next().is_some());
    let any_overdue = processes.iter().any(|process| {
        pending(process, options).any(|node| process.age_ns(node) >= options.stuck_after_ns())
    });
    match verdict {
        Verdict::Progressing if any_overdue => {
            "The job is progressing: nothing on the GPU has run for longer than it usually does."
                .into()
        }
        Verdict::Progressing => {
            format!("The job is progressing: nothing on the GPU has stood still for {limit}.")
        }
        Verdict::Idle => {
            "The job is idle: nothing is pending on the GPU; the host may be holding work back."
                .into()
        }
        Verdict::CutShort => {
            let dead: Vec<_> = processes
                .iter()
                .filter(|process| process.trace.process.state == ProcessState::CutShort)
                .collect();
            let who = if dead.len() == processes.len() {
                "the job".into()
            } else {
                list(dead.iter().map(|process| process.label()), 3)
            };
            let verb = if dead.len() == processes.len() || dead.len() == 1 {
                "was"
            } else {
                "were"
            };
            let state = if any_overdue {
                "nothing on the GPU had run for longer than it usually does".into()
            } else if any_pending {
                format!("nothing on the GPU had stood still for {limit}")
            } else {
                "nothing was pending on the GPU; the host may have been holding work back".into()
            };
            format!("{} {verb} cut short, and {state}.", capitalized(&who))
        }
        _ if any_pending => "The job exited without waiting for all of its GPU work.".into(),
        _ => "The job finished, and nothing is stuck.".into(),
    }
}

/// For work that has stood still for seconds, the option that would have it explained.
fn shorter_limit(age_ns: u64, options: &Options) -> Option<String> {
    let seconds = age_ns / SECOND_NS;
    (seconds > 0 && age_ns < options.stuck_after_ns())
        .then(|| format!("; `--stuck-after {seconds}s` treats it as stuck"))
}

fn all_notes(
    processes: &[Process],
    blamed: &[Vec<usize>],
    verdict: Verdict,
    options: &Options,
) -> Vec<String> {
    let is_dead = |it: &&Process| it.trace.process.state == ProcessState::CutShort;
    let dead = Vec::from_iter(processes.iter().filter(is_dead).map(Process::label));
    let cut_short = match (dead.len(), processes.len()) {
        _ if verdict == Verdict::CutShort => None,
        (0, _) => None,
        (1, 1) => Some("The process was cut short; this is how it stood then.".into()),
        (1, _) => Some(format!(
            "{} was cut short; this is how it stood then.",
            capitalized(&dead[0])
        )),
        (some, all) if some == all => {
            Some("All processes were cut short; this is how they stood then.".into())
        }
        _ => Some(format!(
            "{} were cut short; this is how they stood then.",
            capitalized(&list(dead.into_iter(), MAX_NOTES))
        )),
    };
    let each = processes
        .iter()
        .zip(blamed)
        .flat_map(|(process, blamed)| notes(process, blamed, verdict, options));
    cut_short.into_iter().chain(each).collect()
}

fn notes(process: &Process, blamed: &[usize], verdict: Verdict, options: &Options) -> Vec<String> {
    let (trace, mut notes) = (process.trace, Vec::new());
    let with_age = |node: usize| {
        format!(
            "{}, for {}",
            process.node_label(node),
            duration(process.age_ns(node))
        )
    };
    if !verdict.is_stuck() {
        let fronts = pending(process, options)
            .filter(|&node| !matches!(process.nodes[node].subject, Subject::Backlog(_)));
        notes.extend(fronts.max_by_key(|&node| process.age_ns(node)).map(|node| {
            let age_ns = process.age_ns(node);
            let hint = match process.running(node) {
                Some(_) if age_ns >= options.stuck_after_ns() => "; that is usual for it".into(),
                _ => shorter_limit(age_ns, options).unwrap_or_default(),
            };
            format!("The longest unfinished: {}{hint}", with_age(node))
        }));
        notes.extend(process.cycles().first().map(|cycle| {
            format!(
                "There is a cycle through {}; it counts as a deadlock once it has lasted {}",
                process.node_label(cycle[0]),
                duration(options.stuck_after_ns())
            )
        }));
        notes.extend(
            threads_waiting_for_host(process)
                // For a moment every wait looks so, between its work's end and the thread's waking.
                .filter(|&node| process.age_ns(node) >= options.stuck_after_ns().min(SECOND_NS))
                .take(MAX_NOTES)
                .map(|node| {
                    format!(
                        "Blocked on a signal that no recorded work will set: {}",
                        with_age(node)
                    )
                }),
        );
        let unknown: u64 = process
            .queues
            .iter()
            .filter(|queue| !queue.has_work())
            .map(|queue| queue.unknown.kernels)
            .sum();
        if unknown > 0 && verdict != Verdict::Finished {
            notes.push(format!(
                "The end of the last {} is unknown; HSATAP_MODE=full times every kernel",
                count(unknown, "untimed kernel")
            ));
        }
        let filtered = trace.accounting.filtered;
        if let Some(reason) = trace.why_empty() {
            notes.push(format!("No kernel is on record: {reason}"));
        } else if filtered > 0 && verdict != Verdict::Finished {
            notes.push(format!(
                "A pause or a filter left out {}, so a hang in one would not show",
                count(filtered, "kernel")
            ));
        }
    }
    notes.extend(other_blocked_threads(process, blamed, options).take(MAX_THREADS));
    if trace.process.state == ProcessState::Exited
        && verdict.is_stuck()
        && !process.nodes.is_empty()
    {
        notes.push("The process has exited; this is how it stood then".into());
    }
    let blind_spots = trace
        .notes
        .iter()
        .filter(|note| matches!(note.kind, NoteKind::UntracedQueue | NoteKind::GatesOpened));
    notes.extend(
        blind_spots
            .take(MAX_NOTES)
            .map(|note| format!("The shim noted: {}", name(&note.text))),
    );
    notes.extend(trace.losses());
    notes.extend(silence(process).map(|age| format!("The process lives but has given no sign of life for {}, so it may be stopped; ages end there", duration(age))));
    let prefix = if process.one_of_many {
        format!("{}: ", capitalized(&process.label()))
    } else {
        String::new()
    };
    notes
        .iter()
        .map(|note| format!("{prefix}{}.", note.trim_end_matches('.')))
        .collect()
}

/// The threads that have long been in a HIP call, and that no finding lists as waiting behind it.
fn other_blocked_threads(
    process: &Process,
    blamed: &[usize],
    options: &Options,
) -> impl Iterator<Item = String> {
    let behind = process.behind(blamed);
    let trace = process.trace;
    trace.open_calls.iter().filter_map(move |&(id, call)| {
        let age_ns = trace.running_ns(call.begin_ns, call.end_ns);
        let is_listed = behind
            .iter()
            .any(|&node| process.nodes[node].subject == Subject::Thread(id));
        (!is_listed && age_ns >= options.stuck_after_ns().min(SECOND_NS))
            .then(|| capitalized(&calls::blocked_thread(process, id, age_ns, options).0))
    })
}

fn threads_waiting_for_host(process: &Process) -> impl Iterator<Item = usize> {
    let is_hosts = |&signal: &usize| process.nodes[signal].on.is_empty();
    let waits = process
        .nodes
        .iter()
        .enumerate()
        .filter(|_| process.trace.process.state != ProcessState::Exited);
    waits
        .filter(move |(_, wait)| {
            matches!(wait.subject, Subject::Thread(_)) && wait.on.iter().all(is_hosts)
        })
        .map(|(node, _)| node)
}

/// For how long a live process has been silent, if that is unusual.
fn silence(process: &Process) -> Option<u64> {
    let (trace, now) = (process.trace, SystemTime::UNIX_EPOCH.elapsed().ok()?);
    let age = now.checked_sub(Duration::from_nanos(trace.process.unix_ns(trace.end_ns())))?;
    let known = trace.process.state == ProcessState::Running && trace.process.start_unix_ns != 0;
    (known && age >= SILENCE).then_some(age.as_nanos() as u64)
}

fn process_status((process, verdict): (&Process, Verdict)) -> ProcessStatus {
    let traced = &process.trace.process;
    ProcessStatus {
        label: process.label(),
        pid: traced.pid,
        host: traced.host.clone(),
        rank: traced.rank,
        state: traced.state,
        verdict,
        now_ns: process.trace.end_ns(),
    }
}

fn queue_statuses(position: usize, process: &Process, blamed: &[usize]) -> Vec<QueueStatus> {
    let kernel = |launch: u32| {
        process
            .trace
            .kernel_of(launch)
            .map_or(hsatap_trace::Trace::UNKNOWN_KERNEL.into(), |kernel| {
                kernel.name.clone()
            })
    };
    let status = |queue: &Standing| QueueStatus {
        process: position,
        gpu: queue.gpu,
        queue: queue.id,
        last_finished: queue.last_finished.map(kernel),
        last_finished_short_name: queue.last_finished.map(|it| process.kernel_name(it)),
        first_unfinished: queue.first_unfinished().map(kernel),
        unfinished: queue.open_kernels().0,
        unknown: queue.open_kernels().1,
        kernels_per_second: queue.kernels_per_second,
        activity: match (process.destroyed_ns(queue), queue.unknown.kernels) {
            (Some(_), _) => "destroyed".into(),
            (None, 0) => "idle".into(),
            (None, untimed) => format!(
                "idle, or running its last {}",
                count(untimed, "untimed kernel")
            ),
        },
        age_ns: None,
        stuck: false,
    };
    let mut statuses: Vec<QueueStatus> = process.queues.iter().map(status).collect();
    for (node, wait) in process.nodes.iter().enumerate().rev() {
        let (at, verb) = match wait.subject {
            Subject::Running(at) => (at, "running"),
            Subject::Barrier(at) => (at, "waiting at"),
            _ => continue,
        };
        statuses[at].activity = format!("{verb} {}", process.subject_label(node));
        statuses[at].age_ns = Some(process.age_ns(node));
    }
    for node in process
        .behind(blamed)
        .into_iter()
        .chain(blamed.iter().copied())
    {
        if let Subject::Running(at) | Subject::Barrier(at) = process.nodes[node].subject {
            statuses[at].stuck = true;
        }
    }
    statuses
}
