//! Picking the root causes out of the graphs.

mod fault;
mod kernel;
mod ranks;
mod stall;
mod streams;

use crate::history::History;
use crate::waits::{Process, Subject};
use crate::{Finding, Options, Suspect, Verdict, calls};
use hsatap_trace::Trace;

use std::cell::OnceCell;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// The most causes of one kind that are spelt out for a process.
const MAX_CAUSES: usize = 32;
/// The most lines on what waits behind a cause.
const MAX_BEHIND: usize = 12;

/// A finding whose nodes are still positions within their processes.
pub struct Cause {
    pub identity: u64,
    pub verdict: Verdict,
    pub summary: String,
    pub details: Vec<String>,
    /// Pairs of process and node.
    pub nodes: Vec<(usize, usize)>,
    /// The process that it is about, unless it is about several.
    pub process: Option<usize>,
    pub suspects: Vec<Suspect>,
}

/// An operation that kernels of several ranks meet in. Pairs are of process and node.
#[derive(Default)]
pub struct Crossing {
    /// That of the first to wait in it.
    pub process: usize,
    pub label: String,
    pub age_ns: u64,
    pub is_cause: bool,
    pub waiters: Vec<(usize, usize)>,
    /// What keeps other ranks away.
    pub awaited: Vec<(usize, usize)>,
    /// Ranks that nothing on the GPU keeps away: process, GPU, label, and whether it is a suspect.
    pub absent: Vec<(usize, Option<u32>, String, bool)>,
}

impl Cause {
    /// The finding, given where each process's nodes begin in the whole graph.
    pub fn finding(self, first_nodes: &[usize]) -> Finding {
        let nodes = self
            .nodes
            .iter()
            .map(|&(process, node)| first_nodes[process] + node)
            .collect();
        Finding {
            identity: self.identity,
            verdict: self.verdict,
            summary: self.summary,
            details: self.details,
            suspects: self.suspects,
            nodes,
        }
    }
}

/// One process under examination.
struct Case<'a> {
    position: usize,
    process: &'a Process<'a>,
    options: &'a Options<'a>,
    /// From earlier looks, or else read when it is first needed.
    known_history: Option<&'a History>,
    own_history: OnceCell<History>,
}

/// The root causes of a whole job, the one to read first at the front.
pub fn find<'a>(
    processes: &[Process],
    options: &Options,
    known_history: impl Fn(&Trace) -> Option<&'a History>,
) -> (Vec<Cause>, Vec<Crossing>) {
    let cases: Vec<Case> = processes
        .iter()
        .enumerate()
        .map(|(position, process)| Case {
            position,
            process,
            options,
            known_history: known_history(process.trace),
            own_history: OnceCell::new(),
        })
        .collect();
    let mut causes: Vec<Cause> = cases.iter().flat_map(Case::causes).collect();
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.verdict));
    ranks::follow(&cases, causes)
}

impl Case<'_> {
    fn causes(&self) -> Vec<Cause> {
        let mut causes = Vec::new();
        let cycles = self.process.cycles();
        let deadlocks = cycles.iter().filter_map(|cycle| self.deadlock(cycle));
        causes.extend(deadlocks.take(MAX_CAUSES));
        for judge in [
            Self::stuck_kernel,
            Self::wait_for_host,
            Self::unexplained_stall,
        ] {
            causes.extend(self.roots(judge));
        }
        causes.retain(|cause| self.concerns_chosen_work(cause) && !self.follows_a_fault(cause));
        let faults = self.process.trace.faults.iter().take(MAX_CAUSES);
        faults.map(|it| self.fault(it)).chain(causes).collect()
    }

    /// The causes that `judge` finds among the nodes that wait for nothing, the oldest first.
    fn roots(&self, judge: fn(&Self, usize) -> Option<Cause>) -> Vec<Cause> {
        let nodes = &self.process.nodes;
        let mut roots: Vec<usize> = (0..nodes.len())
            .filter(|&node| nodes[node].on.is_empty())
            .collect();
        roots.sort_by_key(|&node| nodes[node].since_ns);
        roots
            .into_iter()
            .filter_map(|node| judge(self, node))
            .take(MAX_CAUSES)
            .collect()
    }

    fn history(&self) -> &History {
        let read = || {
            let mut history = History::default();
            history.catch_up(self.process.trace);
            history
        };
        let known = self.known_history;
        known.unwrap_or_else(|| self.own_history.get_or_init(read))
    }

    fn is_overdue(&self, age_ns: u64) -> bool {
        age_ns >= self.options.stuck_after_ns()
    }

    fn concerns_chosen_work(&self, cause: &Cause) -> bool {
        let own: Vec<usize> = cause.nodes.iter().map(|&(_, node)| node).collect();
        let behind = self.process.behind(&own);
        let mut chosen = own
            .iter()
            .chain(&behind)
            .filter_map(|&node| self.options.chooses(self.process, node))
            .peekable();
        chosen.peek().is_none() || chosen.any(|is_chosen| is_chosen)
    }

    /// Completes a cause with what waits behind it. `summary` is a sentence without its full stop.
    fn cause(
        &self,
        verdict: Verdict,
        summary: String,
        mut details: Vec<String>,
        nodes: &[usize],
    ) -> Cause {
        details.extend(self.behind(nodes));
        let mut names = Vec::from_iter(nodes.iter().map(|&it| self.process.lasting_name(it)));
        names.sort_unstable();
        Cause {
            identity: identity(&names),
            verdict,
            summary: format!("{}{}.", capitalized(&summary), self.process.suffix()),
            details,
            nodes: nodes.iter().map(|&node| (self.position, node)).collect(),
            process: Some(self.position),
            suspects: vec![self.suspect(nodes.iter().find_map(|&it| self.process.gpu_of(it)))],
        }
    }

    fn suspect(&self, gpu: Option<u32>) -> Suspect {
        let process = &self.process.trace.process;
        Suspect {
            rank: process.rank,
            pid: Some(process.pid),
            host: Some(process.host.clone()),
            gpu,
        }
    }

    fn behind(&self, nodes: &[usize]) -> Vec<String> {
        let process = self.process;
        let mut behind = process.behind(nodes);
        behind.retain(|&node| !matches!(process.nodes[node].subject, Subject::Signal(_)));
        let lines = |&node: &usize| {
            let (line, stack) = match process.nodes[node].subject {
                Subject::Thread(id) => {
                    calls::blocked_thread(process, id, process.age_ns(node), self.options)
                }
                _ => (process.node_label(node), Vec::new()),
            };
            let stack = stack.into_iter().map(|frame| format!("    {frame}"));
            [format!("  {line}")].into_iter().chain(stack)
        };
        let heading = (!behind.is_empty()).then(|| "Waiting behind it:".to_owned());
        let more = (behind.len() > MAX_BEHIND)
            .then(|| format!("  and {} more", behind.len() - MAX_BEHIND));
        heading
            .into_iter()
            .chain(behind.iter().take(MAX_BEHIND).flat_map(lines))
            .chain(more)
            .collect()
    }
}

fn identity(value: &impl std::hash::Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

/// A phrase that begins with a word of ours, as the start of a sentence.
pub fn capitalized(phrase: &str) -> String {
    let mut phrase = phrase.to_owned();
    if let Some(first) = phrase.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    phrase
}
