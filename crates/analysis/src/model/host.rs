//! The parts of a report that are in the program's own terms: streams, graphs and calls.

use hsatap_trace::Activity;
use serde::Serialize;

use crate::sites::Location;
use hsatap_trace::distribution::Times;

/// The timed work of one stream on one GPU.
#[derive(Clone, Debug, Default, Serialize)]
pub struct StreamRow {
    pub process: usize,
    pub pid: u32,
    pub gpu: u32,
    /// 0 is the GPU's default stream.
    pub stream: u32,
    /// The hardware queues that its kernels went through.
    pub queues: Vec<u32>,
    pub calls: u64,
    pub total_ns: u64,
    /// The copies that an engine ran for it.
    pub copies: u64,
    pub copy_ns: u64,
}

/// An executable graph, or all of those that were built anew for the same kernels.
#[derive(Clone, Debug, Serialize)]
pub struct GraphRow {
    pub process: usize,
    pub pid: u32,
    /// Of the first, if there are several.
    pub id: u32,
    /// How often it was instantiated, and updated from a new graph.
    pub builds: u64,
    pub updates: u64,
    /// Whether it is built or updated for most launches, instead of being replayed.
    pub rebuilt: bool,
    pub launches: u64,
    /// Its timed kernels, and the sum of their durations.
    pub calls: u64,
    pub kernel_ns: u64,
    /// Of its launches, from first start to last end.
    #[serde(flatten)]
    pub times: Times,
    /// The first of them.
    pub each: Vec<GraphLaunch>,
    pub nodes: Vec<NodeRow>,
}

/// One launch of a graph.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct GraphLaunch {
    pub id: u32,
    pub launch: u64,
    pub start_ns: u64,
    pub duration_ns: u64,
    pub kernel_ns: u64,
}

/// One kernel of a graph, over all launches.
#[derive(Clone, Debug, Serialize)]
pub struct NodeRow {
    pub node: u32,
    pub kernel: String,
    pub calls: u64,
    #[serde(flatten)]
    pub times: Times,
}

/// The recorded calls of one HIP function: all of one that may block, and the long ones of others.
#[derive(Clone, Debug, Serialize)]
pub struct HostCallRow {
    pub name: String,
    pub activity: Activity,
    pub calls: u64,
    /// Those that have not returned, which count up to the process's last sign of life.
    pub unfinished: u64,
    #[serde(flatten)]
    pub times: Times,
    /// By falling total.
    pub sites: Vec<CallSite>,
}

/// A function's calls from one place in the program.
#[derive(Clone, Debug, Serialize)]
pub struct CallSite {
    pub site: Location,
    pub calls: u64,
    pub total_ns: u64,
}

/// The idle time in which the thread that came to submit was doing one thing.
#[derive(Clone, Debug, Serialize)]
pub struct HostLateRow {
    /// Unknown for a thread whose calls are not recorded.
    pub activity: Option<Activity>,
    pub total_ns: u64,
    /// By falling total.
    pub places: Vec<LatePlace>,
}

/// The part of that at one call in the program.
#[derive(Clone, Debug, Serialize)]
pub struct LatePlace {
    pub relation: Relation,
    pub call: String,
    pub site: Option<Location>,
    pub total_ns: u64,
}

/// Where idle time lies, seen from a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Relation {
    In,
    /// The GPU ran out of work while the thread was waiting in the call.
    After,
    /// The call submitted the kernel that ended the gap.
    Before,
}

impl LatePlace {
    /// Such as `after hipMemcpy at train.py:88`.
    pub fn describe(&self) -> String {
        let relation = match self.relation {
            Relation::In => "in",
            Relation::After => "after",
            Relation::Before => "before",
        };
        let site = self.site.iter().map(|site| format!(" at {}", site.place()));
        format!("{relation} {}{}", self.call, String::from_iter(site))
    }
}
