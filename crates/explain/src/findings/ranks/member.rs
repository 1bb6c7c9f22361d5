//! One GPU of one process, as a member of a job, and the words for it.

use crate::findings::case::Case;
use crate::findings::cause::capitalized;
use crate::waits::{list, recent_packets};
use crate::{Suspect, Verdict, calls};
use hsatap_trace::units::duration;
use hsatap_trace::{Packet, ProcessState};

/// The most ranks that are described one by one.
pub const MAX_RANKS: usize = 8;
/// The most lines on the HIP calls of one of them.
const MAX_CALLS: usize = 4;

pub struct Member<'a> {
    pub case: &'a Case<'a>,
    pub gpu: Option<u32>,
    pub rank: Option<u32>,
    /// Whether its process has other members.
    pub has_siblings: bool,
    /// The nodes of its process's causes, other than stuck collectives.
    pub trouble: Vec<usize>,
    pub has_trouble: bool,
}

/// An answer to who is at fault.
pub struct Blame {
    pub verdict: Verdict,
    /// A sentence without its full stop.
    pub summary: String,
    pub details: Vec<String>,
    /// Places among the job's members.
    pub members: Vec<usize>,
    /// Suspects that have no trace.
    pub unread: Vec<Suspect>,
    /// The process and node of one that waits.
    pub example: Option<(usize, usize)>,
    /// The places of the meetings that are themselves at fault.
    pub meetings: Vec<usize>,
}

impl Blame {
    pub fn new(summary: String, members: Vec<usize>) -> Self {
        Self {
            verdict: Verdict::StuckKernel,
            summary,
            details: Vec::new(),
            members,
            unread: Vec::new(),
            example: None,
            meetings: Vec::new(),
        }
    }
}

impl Member<'_> {
    pub fn suspect(&self) -> Suspect {
        Suspect {
            rank: self.rank,
            ..self.case.suspect(self.gpu)
        }
    }

    /// Such as `rank 3 (pid 812 on node7)`.
    pub fn label(&self) -> String {
        let gpu = self.gpu.filter(|_| self.has_siblings);
        self.case.process.label_as(self.rank, gpu)
    }

    /// The nodes of what its GPU is running.
    pub fn running(&self) -> impl Iterator<Item = usize> {
        let process = self.case.process;
        let is_own = move |&node: &usize| self.gpu.is_none() || process.gpu_of(node) == self.gpu;
        (0..process.nodes.len())
            .filter(|&node| process.running(node).is_some())
            .filter(is_own)
    }

    /// Those that may be collectives.
    pub fn in_collectives(&self) -> impl Iterator<Item = usize> {
        self.running()
            .filter(|&node| self.case.collective_at(node).is_some())
    }

    /// The longest that it has been in one of those.
    pub fn waited_ns(&self) -> Option<u64> {
        let ages = self
            .in_collectives()
            .map(|node| self.case.process.age_ns(node));
        ages.max()
    }

    /// Whether its GPU may be running a kernel that was submitted while recording was off.
    pub fn is_unrecorded(&self) -> bool {
        let trace = self.case.process.trace;
        let own_mask = self.gpu.map_or(u64::MAX, |gpu| 1u64.unbounded_shl(gpu));
        let changes = &trace.recording_changes;
        let Some(off) = changes.iter().rposition(|it| it.gpu_mask & own_mask == 0) else {
            return false;
        };
        changes.get(off + 1).is_none_or(|resumed| {
            trace.accounting.filtered > 0
                && self
                    .last_launch()
                    .is_none_or(|it| it.submit_ns < resumed.ns)
        })
    }

    pub fn has_collective_kernels(&self) -> bool {
        let kernels = self.case.process.trace.kernels.values();
        kernels.iter().any(|it| it.is_collective)
    }

    pub fn has_faulted(&self) -> bool {
        let mut faults = self.case.process.trace.faults.iter();
        faults.any(|fault| !self.has_siblings || fault.gpu.is_none() || fault.gpu == self.gpu)
    }

    pub fn state(&self) -> ProcessState {
        self.case.process.trace.process.state
    }

    /// Its last sign of life, on the clock that hosts share.
    pub fn end_unix_ns(&self) -> u64 {
        let trace = self.case.process.trace;
        trace.process.unix_ns(trace.end_ns())
    }

    /// Lines on what it is doing. `silent_ns` is how long the others have gone on without it.
    pub fn whereabouts(&self, silent_ns: Option<u64>) -> Vec<String> {
        let process = self.case.process;
        let mut queues = process
            .queues
            .iter()
            .filter(|it| self.gpu.is_none_or(|gpu| gpu == it.gpu));
        let work = match self.running().next() {
            Some(node) => format!("{} unfinished", process.node_label(node)),
            None if queues.any(|queue| queue.has_work()) => "a barrier waiting".into(),
            None if self.is_unrecorded() => {
                "unknown work on the GPU, since recording was off".into()
            }
            None => "nothing pending on the GPU".into(),
        };
        let doing = match (self.state(), silent_ns) {
            _ if self.has_trouble => "is stuck itself, as shown below".into(),
            (ProcessState::Exited, _) => "has exited".into(),
            (ProcessState::Running, Some(ns)) => format!(
                "has given no sign of life for {}, so it may be stopped; it has {work}",
                duration(ns)
            ),
            (_, Some(ns)) => format!(
                "died with {work}; the others have outlived it by {}",
                duration(ns)
            ),
            (ProcessState::CutShort, _) => format!("was cut short with {work}"),
            (ProcessState::Running, _) => format!("has {work}"),
        };
        let mut lines = vec![format!("{} {doing}.", capitalized(&self.label()))];
        if !self.has_trouble {
            lines.extend(
                self.host_lines()
                    .into_iter()
                    .map(|line| format!("  {line}")),
            );
        }
        lines
    }

    fn host_lines(&self) -> Vec<String> {
        let (process, mut lines) = (self.case.process, Vec::new());
        let trace = process.trace;
        for &(id, call) in trace.open_calls.iter().take(MAX_CALLS) {
            let age_ns = trace.running_ns(call.begin_ns, call.end_ns);
            let (line, stack) = calls::blocked_thread(process, id, age_ns, self.case.options);
            lines.push(capitalized(&line));
            lines.extend(stack.iter().map(|frame| format!("  {frame}")));
        }
        if let Some(last) = self.last_launch() {
            let (name, age) = (
                process.kernel_name(last.argument),
                trace.running_ns(last.submit_ns, trace.end_ns()),
            );
            let recorded = if self.is_unrecorded() {
                "recorded "
            } else {
                ""
            };
            let before = if self.state() == ProcessState::Running {
                "ago"
            } else {
                "before its end"
            };
            lines.push(format!(
                "Its last {recorded}launch was {name}, {} {before}.",
                duration(age)
            ));
            lines.extend(
                self.case
                    .origin(last.context)
                    .iter()
                    .map(|line| format!("  {line}")),
            );
        }
        lines
    }

    fn last_launch(&self) -> Option<Packet> {
        let process = self.case.process;
        let queues = process
            .queues
            .iter()
            .filter(|it| self.gpu.is_none_or(|gpu| gpu == it.gpu));
        let packets = queues.flat_map(|queue| recent_packets(process.trace, queue.id));
        let kernels = packets.map(|(_, packet)| packet).filter(Packet::is_kernel);
        kernels.max_by_key(|kernel| kernel.submit_ns)
    }
}

/// Such as `ranks 0-2 and 5`, or pids where ranks do not tell them apart.
pub fn who<'a>(members: impl IntoIterator<Item = &'a Member<'a>>) -> String {
    let members = Vec::from_iter(members);
    let rank = |it: &&Member| {
        let has_own_rank = !it.has_siblings || !it.case.process.trace.communicators.is_empty();
        it.rank.filter(|_| has_own_rank)
    };
    match members.iter().map(rank).collect() {
        Some(ranks) => numbered("rank", ranks),
        None => list(members.iter().map(|it| it.label()), MAX_RANKS / 2),
    }
}

pub fn numbered(noun: &str, mut numbers: Vec<u32>) -> String {
    numbers.sort_unstable();
    numbers.dedup();
    let runs = Vec::from_iter(numbers.chunk_by(|a, b| a.checked_add(1) == Some(*b)));
    let runs = runs.iter().map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!(
        "{noun}{} {}",
        for_one(numbers.len(), "", "s"),
        list(runs, MAX_RANKS)
    )
}

/// The form of a word that goes with a number of things.
pub fn for_one<'a>(number: usize, one: &'a str, several: &'a str) -> &'a str {
    if number == 1 { one } else { several }
}
