//! The result, as plain data. Its sentences and labels are safe for a terminal; names of type
//! [`Text`] are the user's, unchanged.

use hsatap_trace::{GraphNode, ProcessState, Text};

/// The answer in one word. Later ones outrank earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// Every process exited.
    Finished,
    /// A process was killed or crashed while its GPU work was healthy.
    CutShort,
    /// Nothing is pending on the GPU.
    Idle,
    Progressing,
    /// Work waits for a signal that no submitted work will set.
    WaitsForHost,
    /// A kernel, or seldom another packet or a copy, does not end.
    StuckKernel,
    /// Work waits in a cycle.
    Deadlock,
    Fault,
}

impl Verdict {
    pub const ALL: [Self; 8] = [
        Self::Finished,
        Self::CutShort,
        Self::Idle,
        Self::Progressing,
        Self::WaitsForHost,
        Self::StuckKernel,
        Self::Deadlock,
        Self::Fault,
    ];

    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::CutShort => "cut-short",
            Self::Idle => "idle",
            Self::Progressing => "progressing",
            Self::WaitsForHost => "waits-for-host",
            Self::StuckKernel => "stuck-kernel",
            Self::Deadlock => "deadlock",
            Self::Fault => "fault",
        }
    }

    /// Whether something is wrong.
    pub fn is_stuck(self) -> bool {
        self >= Self::WaitsForHost
    }
}

/// Why a job is stuck, or that it is not. It displays as text, root cause first.
#[derive(Clone, Debug)]
pub struct Explanation {
    pub verdict: Verdict,
    /// One sentence: the first finding's summary, or what the job is doing.
    pub headline: String,
    /// Root causes, the gravest first. Empty unless the job is stuck.
    pub findings: Vec<Finding>,
    /// Further sentences: limits of the evidence, and what a job that is not stuck waits for.
    pub notes: Vec<String>,
    /// One for each trace, in their order.
    pub processes: Vec<ProcessStatus>,
    pub queues: Vec<QueueStatus>,
    pub graph: Graph,
}

impl Explanation {
    /// Whether something is wrong.
    pub fn is_stuck(&self) -> bool {
        self.verdict.is_stuck()
    }
}

/// A root cause.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The same from one look at a live job to the next, for as long as this stall lasts.
    pub identity: u64,
    pub verdict: Verdict,
    /// One sentence.
    pub summary: String,
    /// Lines of evidence; those that begin with two spaces belong to the one above.
    pub details: Vec<String>,
    /// Positions in [`Graph::nodes`]; for a deadlock, in the order of the cycle.
    pub nodes: Vec<usize>,
    /// Who is at fault, and not who waits. Empty if the evidence does not tell.
    pub suspects: Vec<Suspect>,
}

/// A rank that a finding blames. Of one that left no trace, at most its number is known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Suspect {
    pub rank: Option<u32>,
    pub pid: Option<u32>,
    pub host: Option<Text>,
    pub gpu: Option<u32>,
}

/// A traced process.
#[derive(Clone, Debug)]
pub struct ProcessStatus {
    /// Such as `rank 3 (pid 812 on node7)`.
    pub label: String,
    pub pid: u32,
    pub host: Text,
    pub rank: Option<u32>,
    pub state: ProcessState,
    /// The verdict on it alone.
    pub verdict: Verdict,
    /// Its last sign of life, which all its ages count up to.
    pub now_ns: u64,
}

/// Where a queue stands.
#[derive(Clone, Debug)]
pub struct QueueStatus {
    /// A position in [`Explanation::processes`].
    pub process: usize,
    pub gpu: u32,
    pub queue: u32,
    /// The last kernel that is known to have finished.
    pub last_finished: Option<Text>,
    pub last_finished_short_name: Option<String>,
    /// The first kernel that is known not to have finished.
    pub first_unfinished: Option<Text>,
    /// How many kernels are known not to have finished.
    pub unfinished: u64,
    /// How many untimed kernels may or may not have finished.
    pub unknown: u64,
    /// Over the process's last second.
    pub kernels_per_second: u64,
    /// What it is doing, in a few words.
    pub activity: String,
    /// For how long it has been doing that, if it has work.
    pub age_ns: Option<u64>,
    /// Whether a finding holds it up.
    pub stuck: bool,
}

/// What waits for what.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
}

/// Something that waits or is waited for.
#[derive(Clone, Debug)]
pub struct Node {
    /// A position in [`Explanation::processes`].
    pub process: usize,
    pub kind: NodeKind,
    /// Such as `kernel gemm on GPU 0 queue 2`.
    pub label: String,
    pub gpu: Option<u32>,
    pub queue: Option<u32>,
    pub stream: Option<u32>,
    pub graph: Option<GraphNode>,
    /// The HIP function that submitted it, or that a thread is in.
    pub call: Option<Text>,
    /// For how long it has stood like this.
    pub age_ns: u64,
    /// One of the things that it waits for is enough.
    pub waits_for_any: bool,
    /// A finding names it as a root cause.
    pub is_cause: bool,
}

/// What a node stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    /// The kernels that a queue may be running.
    Kernel,
    Barrier,
    /// The packets that a queue holds back.
    Backlog,
    Copy,
    Signal,
    Thread,
    /// An operation of RCCL's, which the kernels of its members wait for.
    Collective,
    /// A rank that has not submitted its part of one.
    Rank,
}

impl NodeKind {
    /// Its name in JSON.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Barrier => "barrier",
            Self::Backlog => "backlog",
            Self::Copy => "copy",
            Self::Signal => "signal",
            Self::Thread => "thread",
            Self::Collective => "collective",
            Self::Rank => "rank",
        }
    }
}

/// `from` waits for `to`. Both are positions in [`Graph::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
}
