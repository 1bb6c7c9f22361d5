//! What the program meant by its work: threads, streams, calls, graphs and lines.

use super::Text;
use crate::Activity;

/// Where in the program something was submitted or called. Ids are 0 where nothing is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Context {
    pub thread: u32,
    /// The thread's innermost range.
    pub range: u32,
    /// If the thread had no range, the thread that was waiting for it inside `range`.
    pub inferred_from: u32,
    /// The innermost process-wide range.
    pub process_range: u32,
    /// The native stack, for [`crate::Trace::site`].
    pub site: u32,
    /// The Python stack, for [`crate::Trace::frames`].
    pub frame: u32,
    /// The HIP function's name, for [`crate::Trace::text`].
    pub function: u32,
    pub activity: Option<Activity>,
    /// 0 is the default stream of each GPU.
    pub stream: Option<u32>,
    /// The number of the executable graph, or 0.
    pub graph: u32,
    /// The word that the stream is to wait for or to write, or 0.
    pub address: u64,
}

impl Context {
    /// The thread that opened `range`.
    pub fn range_thread(&self) -> u32 {
        match self.inferred_from {
            0 => self.thread,
            waiter => waiter,
        }
    }

    /// Whether a stack of either kind was recorded.
    pub fn has_stack(&self) -> bool {
        self.site != 0 || self.frame != 0
    }
}

/// A line in a Python stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub function: Text,
    pub file: Text,
    pub line: u32,
}

impl Frame {
    /// The innermost frame of the user's own code in a stack that begins with the innermost. Of an
    /// application that is itself installed, that is the innermost in its package.
    pub fn own(stack: &[Self]) -> Option<&Self> {
        let own = stack.iter().find(|it| it.is_own());
        own.or_else(|| {
            let application = stack.iter().rev().find_map(Self::package)?;
            stack.iter().find(|it| it.package() == Some(application))
        })
        .or(stack.first())
    }

    fn is_own(&self) -> bool {
        let file = &*self.file;
        let is_standard = file.starts_with("<frozen ")
            || ["/lib/python3.", "/lib64/python3."]
                .iter()
                .any(|it| file.contains(it));
        let (folder, name) = file.rsplit_once('/').unwrap_or_default();
        let is_entry_point = folder.ends_with("/bin") && !name.ends_with(".py");
        // PyTorch runs its compiled graphs from files that it writes.
        let is_generated = file.contains("/torchinductor_") || file.starts_with("<eval_with_key>");
        !is_standard && !is_entry_point && !is_generated && self.package().is_none()
    }

    fn package(&self) -> Option<&str> {
        let folders = ["/site-packages/", "/dist-packages/"];
        let (_, inside) = folders.iter().find_map(|it| self.file.rsplit_once(it))?;
        inside.split('/').next()
    }
}

/// A HIP call that may block, or one that took long.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HostCall {
    pub context: u32,
    pub begin_ns: u64,
    /// For one that has not returned, the process's last sign of life.
    pub end_ns: u64,
    pub has_returned: bool,
    pub loaded_code: bool,
}

impl HostCall {
    /// What its time went on, given its context.
    pub fn activity(&self, context: &Context) -> Activity {
        match context.activity {
            _ if self.loaded_code => Activity::LoadingCode,
            activity => activity.unwrap_or(Activity::Program),
        }
    }
}

/// A stretch of time in which a thread made calls that are too short for a record each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ShortCalls {
    pub thread: u32,
    pub begin_ns: u64,
    pub end_ns: u64,
    /// The parts of the stretch that were spent in launches, and in queries.
    pub launching_ns: u64,
    pub polling_ns: u64,
}

/// A graph's launch, or a copy that HIP ran as kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Submission {
    pub context: u32,
    /// The graph's number, or 0 for a copy.
    pub graph: u32,
    /// The number of the graph's launch, from 1, or the bytes of the copy.
    pub amount: u64,
    /// The copy's ends: a GPU's number, or nothing for the host.
    pub source: Option<u32>,
    pub destination: Option<u32>,
    pub submit_ns: u64,
    /// How many of its kernels are on record, and whether those are all so far.
    pub kernels: u32,
    pub is_whole: bool,
    /// Equal for submissions of the same kernels, in any order and shape.
    pub signature: u64,
}

/// What a kernel is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Role {
    /// A place in [`crate::Trace::submissions`].
    pub submission: usize,
    /// Its place among that one's kernels, from 1.
    pub ordinal: u32,
}

/// A kernel's place in a graph. All three count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
pub struct GraphNode {
    pub id: u32,
    pub launch: Option<u64>,
    /// Among the launch's kernels, in the order in which HIP submits them.
    pub node: Option<u32>,
}

/// Such as `graph 1, launch 4, node 54`.
impl std::fmt::Display for GraphNode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "graph {}", self.id)?;
        self.launch
            .iter()
            .try_for_each(|it| write!(f, ", launch {it}"))?;
        self.node.iter().try_for_each(|it| write!(f, ", node {it}"))
    }
}
