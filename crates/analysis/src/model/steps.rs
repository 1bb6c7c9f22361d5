//! What a report says of phases and steps.

use serde::Serialize;

use hsatap_trace::distribution::Times;

/// A stretch of one process's run. Each begins where the one before it ends.
#[derive(Clone, Debug, Serialize)]
pub struct Phase {
    pub kind: PhaseKind,
    pub start_ns: u64,
    pub end_ns: u64,
    /// 0 unless it is steady, and only then are the other fields known.
    pub steps: u64,
    pub kernels_per_step: Option<u64>,
    pub layers: Option<u64>,
    pub evidence: Option<Evidence>,
    /// The median step.
    pub step_ns: Option<u64>,
    /// The time of its first steps, as long as they take over three times the median.
    pub warm_up_ns: u64,
    /// The numbers of the kernels in its usual step, rising, each with its launches there.
    #[serde(skip)]
    pub(crate) contents: Vec<(u32, u32)>,
    /// When its first steps begin.
    #[serde(skip)]
    pub(crate) step_starts: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PhaseKind {
    StartUp,
    Steady,
    /// Between two steady phases.
    Interlude,
    ShutDown,
}

/// What shows the edges of steps. Earlier ones are the stronger.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Evidence {
    /// The kernel that `--step` names.
    User,
    StepMark,
    Range,
    Graph,
    Synchronization,
    /// Only that a sequence of kernels repeats.
    Names,
}

impl PhaseKind {
    pub fn describe(self) -> &'static str {
        match self {
            Self::StartUp => "start-up",
            Self::Steady => "steady",
            Self::Interlude => "interlude",
            Self::ShutDown => "shut-down",
        }
    }
}

impl Evidence {
    /// In words, to follow "marked by".
    pub fn describe(self) -> &'static str {
        match self {
            Self::User => "the kernel of --step",
            Self::StepMark => "the profiler's step marks",
            Self::Range => "a range",
            Self::Graph => "a graph's launches",
            Self::Synchronization => "the host's synchronising",
            Self::Names => "repeating names alone",
        }
    }
}

/// The steps of one phase of one process. They may span several GPUs.
#[derive(Clone, Debug, Serialize)]
pub struct Steps {
    pub process: usize,
    pub count: u64,
    pub pid: u32,
    /// The one with the most kernels.
    pub gpu: u32,
    pub evidence: Evidence,
    /// How often a cycle repeats within a step, if one does.
    pub layers: Option<u64>,
    pub kernels_per_step: u64,
    /// The whole names of the consecutive kernels by which a step is recognised.
    pub anchor: Vec<String>,
    /// How many kernels of a step are submitted before the anchor's last.
    pub anchor_position: u64,
    /// From a step's first start to the next step's, which leaves the last step out.
    #[serde(flatten)]
    pub times: Times,
    /// The first steps, in order.
    pub each: Vec<Step>,
    pub slowest: Vec<Step>,
    /// The kernels of a step in their usual order.
    pub positions: Vec<Position>,
}

/// One step. They are numbered from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Step {
    pub number: u64,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// The part of that in which a kernel ran, which may be one of a neighbouring step.
    pub busy_ns: u64,
    pub kernels: u64,
}

/// The cost of a kernel's first, second or later launch within a step.
#[derive(Clone, Debug, Serialize)]
pub struct Position {
    pub position: u64,
    pub kernel: String,
    pub occurrence: u32,
    pub calls: u64,
    #[serde(flatten)]
    pub times: Times,
}
