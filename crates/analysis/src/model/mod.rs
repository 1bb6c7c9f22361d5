//! What a report holds. Its serialised form is `hsatap report --json`.
//!
//! Times are nanoseconds; instants are on the `CLOCK_BOOTTIME` of the process's host. `None` means
//! that the trace cannot tell. Names and labels are the user's text and are not escaped. A row's
//! `process` is a place in [`Report::processes`]: processes on two hosts may have the same `pid`.

mod collectives;
mod host;
mod steps;

use std::collections::BTreeMap;

pub use hsatap_trace::Accounting;
use hsatap_trace::{Occupancy, Registers, Text, WhyUntimed};
use serde::Serialize;

use crate::sites::Location;
pub use collectives::*;
pub use host::*;
pub use hsatap_trace::distribution::Times;
pub use steps::*;

/// Where a run's GPU time went.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// The few things to know first, as sentences.
    pub findings: Vec<String>,
    /// What each of those is about.
    #[serde(skip)]
    pub subjects: Vec<Subject>,
    /// Why no kernel is listed, if none is.
    pub empty_reason: Option<String>,
    /// Every kernel of the chosen processes and GPUs, whatever the other filters say.
    pub kernels: Accounting,
    /// Why the chosen kernels that count as untimed do.
    pub untimed: Vec<UntimedRow>,
    /// If a trace has wrapped, the span in which every queue is complete. All times are of that span.
    pub complete_span: Option<Span>,
    pub injected: Injected,
    /// The union of the chosen kernels' time, summed over GPUs.
    pub busy_ns: u64,
    /// The sum of the chosen kernels' durations.
    pub kernel_ns: u64,
    /// From the first chosen kernel's start to the last one's end.
    pub span_ns: u64,
    /// Every kernel name, by falling total.
    pub top: Vec<KernelRow>,
    pub shapes: Vec<ShapeRow>,
    pub ranges: Vec<RangeRow>,
    /// The part of `kernel_ns` that is in no range.
    pub no_range_ns: u64,
    pub tags: Vec<TagRow>,
    pub sites: Vec<SiteRow>,
    pub copies: Vec<CopyRow>,
    pub streams: Vec<StreamRow>,
    pub graphs: Vec<GraphRow>,
    /// By falling total.
    pub host_calls: Vec<HostCallRow>,
    pub queues: Vec<QueueRow>,
    pub gpus: Vec<GpuRow>,
    /// The time without a kernel between each GPU's first and last, summed over GPUs.
    pub idle_ns: u64,
    /// The causes of `idle_ns`, which add up to it.
    pub gaps: Vec<GapRow>,
    /// What the host did while it was late, which adds up to that cause. Empty if nothing is known.
    pub host_late: Vec<HostLateRow>,
    pub longest_gaps: Vec<Gap>,
    pub critical_path: Option<CriticalPath>,
    /// Those of the process with the most kernels. Empty if nothing repeats.
    pub phases: Vec<Phase>,
    /// Those of the phase with the most steps.
    pub steps: Option<Steps>,
    pub collectives: Option<Collectives>,
    pub disturbance: Disturbance,
    pub processes: Vec<ProcessRow>,
    /// Whether they have more than one host's name among them.
    #[serde(skip)]
    pub has_several_hosts: bool,
    /// The variables of ours and of the runtime's that were set, with each value that they had.
    pub settings: BTreeMap<String, Vec<String>>,
    /// Warnings that the job recorded, and limits that this report ran into.
    pub notes: Vec<String>,
}

impl Report {
    /// A process's pid or one of its GPUs, such as `node7:812` if the number alone does not tell.
    pub fn on_host(&self, process: usize, number: u32) -> String {
        match self
            .processes
            .get(process)
            .filter(|_| self.has_several_hosts)
        {
            Some(process) => format!("{}:{number}", process.host),
            None => number.to_string(),
        }
    }

    /// How long after the run's start an instant of a process lies.
    pub fn since_start(&self, process: usize, ns: u64) -> u64 {
        let process = self.processes.get(process);
        ns.saturating_sub(process.map_or(0, |process| process.run_start_ns))
    }
}

/// What a finding is about, for a page to lead there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "kind", content = "which")]
pub enum Subject {
    Run,
    Unfinished,
    Phase(PhaseKind),
    Step(u64),
    /// By its short name.
    Kernel(String),
    Copies,
    Idle(Cause),
    HostCall(String),
    Graph(u32),
    Collectives,
    /// The first of them.
    Straggler,
}

/// A stretch of a run, in times since its start, as `--from` and `--to` count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Span {
    pub from_ns: u64,
    pub to_ns: u64,
}

/// The kernels that are untimed for one reason.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct UntimedRow {
    pub reason: WhyUntimed,
    pub kernels: u64,
}

/// The packets that hsatap added.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Injected {
    pub markers: u64,
    pub barriers: u64,
}

/// A kernel's name, whole and in a short form that no other kernel of the run has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Name {
    pub name: String,
    pub short_name: String,
}

/// All launches of one kernel.
#[derive(Clone, Debug, Serialize)]
pub struct KernelRow {
    #[serde(flatten)]
    pub name: Name,
    /// Whether HIP or OpenCL launched it for a fill or a copy.
    pub runtime: bool,
    /// Launches, timed or not.
    pub calls: u64,
    /// The launches that `times` covers.
    pub timed: u64,
    #[serde(flatten)]
    pub times: Times,
    /// If some finished launches were not timed: the total, with each of those at its shape's mean.
    pub estimated_total_ns: Option<u64>,
    /// Those of the launch shape with the most time.
    pub resources: Option<Resources>,
}

/// What a launch takes of the GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Resources {
    pub registers: Option<Registers>,
    /// For each workgroup, static and dynamic.
    pub lds_bytes: u32,
    /// For each work-item.
    pub scratch_bytes: u32,
    pub occupancy: Option<Occupancy>,
}

impl KernelRow {
    /// The total, estimated if need be.
    pub fn likely_total_ns(&self) -> u64 {
        self.estimated_total_ns.unwrap_or(self.times.total_ns)
    }
}

/// A kernel's timed launches with one grid and workgroup size.
#[derive(Clone, Debug, Serialize)]
pub struct ShapeRow {
    /// The `short_name` of its row in `top`, as wherever else a kernel is referred to.
    pub kernel: String,
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
    /// Those of its launch with the most LDS.
    pub resources: Option<Resources>,
    pub calls: u64,
    #[serde(flatten)]
    pub times: Times,
}

/// The kernels submitted inside a range, those of nested ranges included.
#[derive(Clone, Debug, Serialize)]
pub struct RangeRow {
    /// The labels from the outermost range to this one. `N` stands for a number that varies.
    pub path: Vec<String>,
    pub calls: u64,
    pub total_ns: u64,
    pub busy_ns: u64,
    /// The part of `total_ns` that other threads submitted while this range's thread waited.
    pub inferred_ns: u64,
    pub top_kernel: Option<String>,
    /// How many instances had a timed kernel.
    pub instance_count: u64,
    /// Their times from first start to last end.
    pub gpu_span: Times,
    /// The first of them.
    pub instances: Vec<RangeInstance>,
}

/// One time that a range was open.
#[derive(Clone, Debug, Serialize)]
pub struct RangeInstance {
    pub process: usize,
    pub label: Text,
    pub pid: u32,
    pub host_begin_ns: u64,
    pub calls: u64,
    pub start_ns: u64,
    pub end_ns: u64,
    pub busy_ns: u64,
}

/// A profiling tag's stamp.
#[derive(Clone, Debug, Serialize)]
pub struct TagRow {
    pub process: usize,
    pub label: String,
    pub pid: u32,
    pub gpu: u32,
    pub queue: u64,
    pub time_ns: u64,
    /// The time since the queue's previous tag.
    pub since_previous_ns: Option<u64>,
}

/// A kernel's launches from one place in the program.
#[derive(Clone, Debug, Serialize)]
pub struct SiteRow {
    pub kernel: String,
    #[serde(flatten)]
    pub site: Location,
    pub calls: u64,
    pub total_ns: u64,
}

/// The copies in one direction. Calls, bytes and times cover the timed ones.
#[derive(Clone, Debug, Serialize)]
pub struct CopyRow {
    /// A GPU's number, or `None` for the host.
    pub source: Option<u32>,
    pub destination: Option<u32>,
    pub calls: u64,
    /// Those of them that HIP ran as kernels, which are among the kernels too.
    pub as_kernels: u64,
    pub bytes: u64,
    pub bytes_per_second: Option<u64>,
    pub untimed: u64,
    pub unfinished: u64,
    #[serde(flatten)]
    pub times: Times,
}

/// A queue that ran chosen kernels.
#[derive(Clone, Debug, Serialize)]
pub struct QueueRow {
    pub process: usize,
    pub pid: u32,
    pub gpu: u32,
    pub queue: u64,
    pub calls: u64,
    pub total_ns: u64,
    /// From submission to start.
    pub latency: Option<Times>,
}

/// A GPU that has a queue. Processes that share it share the row.
#[derive(Clone, Debug, Default, Serialize)]
pub struct GpuRow {
    pub host: String,
    pub gpu: u32,
    pub name: String,
    pub pci: Option<String>,
    pub pids: Vec<u32>,
    pub calls: u64,
    pub busy_ns: u64,
    /// The time in which only kernels that the filters hide were running.
    pub hidden_ns: u64,
    pub idle_ns: u64,
    pub gaps: Vec<GapRow>,
}

/// Why a GPU was idle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    HostLate,
    OtherQueue,
    Copy,
    HostSignal,
    Hsatap,
    Dispatch,
    Unknown,
}

impl Cause {
    /// In the order of their numbers.
    pub(crate) const ALL: [Self; 7] = [
        Self::HostLate,
        Self::OtherQueue,
        Self::Copy,
        Self::HostSignal,
        Self::Hsatap,
        Self::Dispatch,
        Self::Unknown,
    ];

    /// The cause in words.
    pub fn describe(self) -> &'static str {
        match self {
            Cause::HostLate => "the host submitted late",
            Cause::OtherQueue => "waited for another queue",
            Cause::Copy => "waited for a copy",
            Cause::HostSignal => "waited for a signal from the host",
            Cause::Hsatap => "waited for packets that hsatap added",
            Cause::Dispatch => "ready, but not yet started by the GPU",
            Cause::Unknown => "unknown",
        }
    }

    /// The cause in words, naming the queue that was waited for.
    pub fn describe_with(self, waited_for: Option<QueueRef>) -> String {
        match waited_for {
            Some(QueueRef { gpu, queue, .. }) => format!("waited for queue {queue} of GPU {gpu}"),
            None => self.describe().into(),
        }
    }
}

/// A queue, as other commands name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct QueueRef {
    pub process: usize,
    pub pid: u32,
    pub gpu: u32,
    pub queue: u64,
}

/// The idle time that has one cause.
#[derive(Clone, Debug, Serialize)]
pub struct GapRow {
    pub cause: Cause,
    /// The queue that was waited for, if that is the cause.
    pub waited_for: Option<QueueRef>,
    pub count: u64,
    pub total_ns: u64,
}

/// One stretch of idle time, with the cause of its largest part.
#[derive(Clone, Debug, Serialize)]
pub struct Gap {
    pub start_ns: u64,
    pub duration_ns: u64,
    pub cause: Cause,
    pub waited_for: Option<QueueRef>,
    /// The kernel that ended the gap, and its queue.
    pub next_kernel: String,
    #[serde(flatten)]
    pub queue: QueueRef,
}

/// The chain of work that determined when a process's last kernel or copy ended.
#[derive(Clone, Debug, Serialize)]
pub struct CriticalPath {
    pub process: usize,
    pub pid: u32,
    pub total_ns: u64,
    /// False if the trace was so long that the path was joined from pieces.
    pub exact: bool,
    /// What the path consists of, by falling time. The parts add up to `total_ns`.
    pub parts: Vec<PathPart>,
    /// The last kernels and copies on the path, in order.
    pub ending: Vec<String>,
}

/// What a critical path's time is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PartKind {
    Kernel,
    Copy,
    Host,
    Hsatap,
    Dispatch,
}

/// A kernel's share of the critical path, or that of all the work of another kind.
#[derive(Clone, Debug, Serialize)]
pub struct PathPart {
    pub kind: PartKind,
    pub kernel: Option<String>,
    pub count: u64,
    pub total_ns: u64,
}

/// What tracing changed or could not see.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Disturbance {
    /// Which of `serialised`, `shuffled` and `marked` keep the order from being the natural one.
    pub unnatural_order: Vec<&'static str>,
    /// Whether light mode timed only a sample.
    pub sampled: bool,
    pub imported: bool,
    /// Idle time spent waiting for added packets.
    pub idle_ns: u64,
    pub serialized: u64,
    /// Serialised kernels that overlapped another kernel all the same.
    pub not_alone: Vec<NotAlone>,
    /// Kernels whose stamps were missing or reversed. They count as untimed.
    pub invalid_times: u64,
    pub markers_dropped: u64,
    pub unknown_packets: u64,
    pub missed_packets: u64,
    pub untraced_queues: u64,
    pub events_lost: u64,
    /// How far GPU times may be from the host's clock.
    pub clock_error_ns: Option<u64>,
    pub hosts: u64,
    /// How far two hosts' clocks may be apart: 0 for one host, `None` if they are not synchronised.
    pub host_clock_error_ns: Option<u64>,
}

/// A serialised kernel that did not run alone.
#[derive(Clone, Debug, Serialize)]
pub struct NotAlone {
    pub kernel: String,
    pub overlapped: String,
    pub times: u64,
}

/// A traced process.
#[derive(Clone, Debug, Serialize)]
pub struct ProcessRow {
    pub pid: u32,
    pub rank: Option<u32>,
    /// `running`, `exited` or `cut-short`.
    pub state: &'static str,
    pub host: String,
    pub command: Vec<String>,
    /// The run's start on its host's clock, from which `--from` and `--to` count.
    pub run_start_ns: u64,
    pub kernels: Accounting,
}
