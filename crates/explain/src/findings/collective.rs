//! Ranks that are stuck in a collective, and the rank that they wait for.

use super::{Case, Cause, capitalized};
use crate::Verdict;
use crate::waits::list;
use hsatap_trace::ProcessState;
use hsatap_trace::text::count;
use hsatap_trace::units::duration;
use std::collections::{BTreeMap, BTreeSet};

/// The most ranks that are described one by one.
const MAX_RANKS: usize = 8;

/// A process that is running a collective kernel.
struct Arrival<'a> {
    case: &'a Case<'a>,
    node: usize,
    launch: u32,
}

impl Arrival<'_> {
    /// How many other kernels it could be running instead, which were not timed.
    fn doubt(&self) -> u64 {
        let running = self.case.process.running(self.node);
        running.map_or(0, |running| running.suspects.kernels - 1)
    }
}

/// Replaces the causes that are stuck collectives with one that names who is missing from them.
/// Those ranks' own causes follow it, and the gravest gives the verdict.
pub(super) fn lead_with_absent_ranks(cases: &[Case], causes: Vec<Cause>) -> Vec<Cause> {
    let is_stuck_collective = |cause: &Cause| {
        cause.verdict == Verdict::StuckKernel
            && cause
                .nodes
                .iter()
                .any(|&(process, node)| cases[process].collective_at(node).is_some())
    };
    if cases.len() < 2 || !causes.iter().any(is_stuck_collective) {
        return causes;
    }
    let (stuck, mut others): (Vec<Cause>, Vec<Cause>) =
        causes.into_iter().partition(is_stuck_collective);
    let arrivals: Vec<Arrival> = cases.iter().filter_map(Case::arrival).collect();
    let absent = absent(cases, &arrivals);
    let is_of_absent = |cause: &Cause| {
        absent
            .iter()
            .any(|case| Some(case.position) == cause.process)
    };
    others.sort_by_key(|cause| (cause.verdict != Verdict::Fault, !is_of_absent(cause)));
    let mut details: Vec<String> = absent
        .iter()
        .take(MAX_RANKS)
        .map(|case| case.whereabouts(&others))
        .collect();
    let unread = unread_ranks(cases);
    let summary = summary(&absent, &unread, &arrivals);
    if !unread.is_empty() {
        details.push(format!(
            "No trace was read for {}.",
            numbered("rank", &unread)
        ));
    }
    details.push(format!("One of those that wait: {}", stuck[0].summary));
    details.extend(stuck[0].details.iter().map(|line| format!("  {line}")));
    let lead = Cause {
        identity: stuck[0].identity,
        verdict: others
            .first()
            .filter(|cause| cause.verdict == Verdict::Fault || is_of_absent(cause))
            .map_or(Verdict::StuckKernel, |cause| cause.verdict),
        summary: capitalized(&summary),
        details,
        nodes: stuck
            .iter()
            .flat_map(|cause| cause.nodes.iter().copied())
            .collect(),
        process: None,
    };
    [lead].into_iter().chain(others).collect()
}

/// The processes that take part in the job and are not in a collective.
fn absent<'a>(cases: &'a [Case<'a>], arrivals: &[Arrival]) -> Vec<&'a Case<'a>> {
    let present: BTreeSet<_> = arrivals
        .iter()
        .map(|arrival| arrival.case.member())
        .collect();
    let ranked = present.iter().any(Result::is_ok);
    // A rank may have helper processes; the one with the most kernels stands for it.
    let mut members = BTreeMap::<_, &Case>::new();
    for case in cases
        .iter()
        .filter(|case| !present.contains(&case.member()))
    {
        let kernels = |case: &Case| case.process.trace.accounting.submitted;
        if if ranked {
            case.member().is_ok()
        } else {
            kernels(case) > 0
        } {
            let chosen = members.entry(case.member()).or_insert(case);
            *chosen = std::cmp::max_by_key(*chosen, case, |case| kernels(case));
        }
    }
    // Some ranks can be through a collective while others still wait in it for a third.
    let most_finished =
        |arrival: &Arrival| Some(arrival.case.collectives_finished()? + arrival.doubt());
    let awaited = arrivals.iter().filter_map(most_finished).min();
    let is_behind = |case: &&Case| {
        case.collectives_finished()
            .zip(awaited)
            .is_none_or(|(own, awaited)| own <= awaited)
    };
    members.into_values().filter(is_behind).collect()
}

fn unread_ranks(cases: &[Case]) -> Vec<u32> {
    const MAX_WORLD: u32 = 1 << 20;
    let processes = || cases.iter().map(|case| &case.process.trace.process);
    let read: BTreeSet<u32> = processes().filter_map(|process| process.rank).collect();
    let world = processes()
        .filter_map(|process| process.world_size)
        .max()
        .unwrap_or(0);
    (0..world.min(MAX_WORLD))
        .filter(|rank| !read.contains(rank))
        .collect()
}

fn summary(absent: &[&Case], unread: &[u32], arrivals: &[Arrival]) -> String {
    let mut groups = BTreeMap::<String, Vec<&Arrival>>::new();
    for arrival in arrivals {
        groups
            .entry(arrival.case.process.kernel_name(arrival.launch))
            .or_default()
            .push(arrival);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, group)| std::cmp::Reverse(group.len()));
    let (kernel, most) = &groups[0];
    let age = duration(
        most.iter()
            .map(|arrival| arrival.case.process.age_ns(arrival.node))
            .max()
            .unwrap_or(0),
    );
    let waiters = who(most.iter().map(|arrival| arrival.case));
    let verb = if most.len() == 1 { "has" } else { "have" };
    let collective = format!("the collective {kernel}, in which {waiters} {verb} waited for {age}");
    if !absent.is_empty() {
        format!(
            "{} never reached {collective}.",
            who(absent.iter().copied())
        )
    } else if let Some((other, odd)) = groups.get(1) {
        format!(
            "{} never reached {collective}, and went into {other} instead.",
            who(odd.iter().map(|arrival| arrival.case))
        )
    } else if !unread.is_empty() {
        format!(
            "{} may never have reached {collective}.",
            numbered("rank", unread)
        )
    } else if arrivals.iter().any(|arrival| arrival.doubt() > 0) {
        format!(
            "every rank has submitted {collective}, but one may be stuck in an untimed kernel before it; HSATAP_MODE=full tells which."
        )
    } else {
        format!(
            "no rank is missing from {collective}: look at the network, or at arguments that differ between ranks."
        )
    }
}

/// Such as `ranks 0-2 and 5`, or pids where there are no ranks.
fn who<'a>(cases: impl Iterator<Item = &'a Case<'a>>) -> String {
    let processes: Vec<_> = cases.map(|case| &case.process.trace.process).collect();
    let ranks: Option<Vec<u32>> = processes.iter().map(|process| process.rank).collect();
    let (noun, mut numbers) = ranks.map_or_else(
        || ("pid", processes.iter().map(|process| process.pid).collect()),
        |ranks| ("rank", ranks),
    );
    numbers.sort_unstable();
    numbers.dedup();
    numbered(noun, &numbers)
}

fn numbered(noun: &str, numbers: &[u32]) -> String {
    let runs: Vec<&[u32]> = numbers
        .chunk_by(|a, b| a.checked_add(1) == Some(*b))
        .collect();
    let runs = runs.iter().map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!(
        "{noun}{} {}",
        if numbers.len() == 1 { "" } else { "s" },
        list(runs, MAX_RANKS)
    )
}

impl<'a> Case<'a> {
    /// Its rank, or failing that its position.
    fn member(&self) -> Result<u32, usize> {
        self.process.trace.process.rank.ok_or(self.position)
    }

    /// The launch of a collective that a node may be running.
    fn collective_at(&self, node: usize) -> Option<u32> {
        let mut launches = self
            .process
            .running(node)?
            .suspects
            .launches()
            .into_iter()
            .map(|(first, _)| first.argument);
        launches.find(|&launch| {
            self.process
                .trace
                .kernel_of(launch)
                .is_some_and(|kernel| kernel.is_collective)
        })
    }

    fn arrival(&'a self) -> Option<Arrival<'a>> {
        let faulted = !self.process.trace.faults.is_empty();
        let mut nodes = (0..self.process.nodes.len()).filter(|_| !faulted);
        nodes.find_map(|node| {
            Some(Arrival {
                case: self,
                node,
                launch: self.collective_at(node)?,
            })
        })
    }

    /// How many collectives it has finished, if the trace has them all.
    fn collectives_finished(&self) -> Option<u64> {
        let (trace, kernels) = (self.process.trace, self.process.trace.accounting);
        let complete = kernels.overwritten == 0 && kernels.filtered == 0 && trace.damage.is_empty();
        complete.then(|| self.history().collectives_finished)
    }

    fn collectives_on_record(&self) -> u64 {
        let trace = self.process.trace;
        let tails = trace.queues.ids().iter().flat_map(|&it| trace.tail(it));
        let kernels = tails.filter(|packet| packet.is_kernel());
        let kernels = kernels.filter_map(|packet| trace.kernel_of(packet.argument));
        let open = kernels.filter(|kernel| kernel.is_collective).count();
        self.history().collectives_finished + open as u64
    }

    /// A sentence on what an absent rank is doing.
    fn whereabouts(&self, causes: &[Cause]) -> String {
        let process = self.process;
        let running = (0..process.nodes.len()).find(|&node| process.running(node).is_some());
        let doing = match process.trace.process.state {
            _ if causes
                .iter()
                .any(|cause| cause.process == Some(self.position)) =>
            {
                "is stuck itself, as shown below".into()
            }
            ProcessState::Exited => "has exited".into(),
            state => {
                let (is, has) = if state == ProcessState::Running {
                    ("is", "has")
                } else {
                    ("was cut short while it was", "was cut short with")
                };
                match running {
                    Some(node) => format!("{is} running {}", process.node_label(node)),
                    None if process.queues.iter().any(|queue| queue.has_work()) => {
                        format!("{is} waiting at a barrier")
                    }
                    None => format!("{has} nothing pending on the GPU, so look at its host code"),
                }
            }
        };
        let latest = process
            .queues
            .iter()
            .filter(|queue| queue.last_finished.is_some())
            .max_by_key(|queue| queue.active_ns);
        let last = latest.and_then(|queue| queue.last_finished).map(|launch| {
            format!(
                "; its last finished kernel is {}",
                process.kernel_name(launch)
            )
        });
        let submitted = count(self.collectives_on_record(), "collective");
        format!(
            "{} {doing}. It has {submitted} on record{}.",
            capitalized(&process.label()),
            last.unwrap_or_default()
        )
    }
}
