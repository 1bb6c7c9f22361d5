//! Why a job, live or dead, is stuck, from its traces alone.
//!
//! `waits` works out where each queue of a process stands and what waits for what; `findings`
//! picks the root causes out of that graph and puts them in words. The shim's watchdog links this
//! crate, so it depends on nothing but the reader.
#![forbid(unsafe_code)]

mod calls;
mod display;
mod explanation;
mod findings;
mod graph;
mod history;
mod overview;
mod waits;

pub use explanation::{
    Edge, Explanation, Finding, Graph, Node, NodeKind, ProcessStatus, QueueStatus, Suspect, Verdict,
};

use history::History;
use hsatap_trace::{Context, Frame, Trace};
use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

/// Describes frames of a context's stacks.
pub type Locate<'a> = &'a dyn Fn(&Trace, &Context) -> Vec<String>;

/// What counts as stuck, and what to show.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// How long something must have stood still, up to the process's last heartbeat.
    pub stuck_after: Duration,
    /// Which GPU numbers to show. A cause on another GPU is shown if it holds these up.
    pub gpus: &'a dyn Fn(u32) -> bool,
    /// Which of those GPUs' queues to show, by trace and queue id. The same goes for causes.
    pub queues: &'a dyn Fn(&Trace, u32) -> bool,
    /// Whether the traces are all that the run left. Only then can a rank be called missing.
    pub whole_run: bool,
    /// Gives the user's own frame, and then any frames that are to be listed under it.
    pub locate: Locate<'a>,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            stuck_after: Duration::from_secs(10),
            gpus: &|_| true,
            queues: &|_, _| true,
            whole_run: true,
            locate: &locate_without_symbols,
        }
    }
}

fn locate_without_symbols(trace: &Trace, context: &Context) -> Vec<String> {
    vec![match Frame::own(&trace.frames(context.frame)) {
        Some(Frame {
            function,
            file,
            line,
        }) => format!("{function} at {file}:{line}"),
        None => "a recorded site, which `hsatap explain` shows".into(),
    }]
}

impl Options<'_> {
    /// Whether a node is chosen, if it is work on a GPU.
    fn chooses(&self, process: &waits::Process, node: usize) -> Option<bool> {
        let queue = process.queue_of(node);
        let in_chosen_queue = queue.is_none_or(|queue| (self.queues)(process.trace, queue.id));
        Some((self.gpus)(process.gpu_of(node)?) && in_chosen_queue)
    }

    fn stuck_after_ns(&self) -> u64 {
        self.stuck_after.as_nanos().try_into().unwrap_or(u64::MAX)
    }
}

/// What earlier looks at a live run have learnt, by trace.
#[derive(Default)]
pub struct Memory(HashMap<PathBuf, History>);

/// Explains the processes of one run. Their finished kernels are read only if something looks stuck.
pub fn explain(traces: &[Trace], options: &Options) -> Explanation {
    explain_with(traces, options, &Memory::default())
}

/// The same, for one of many looks. It reads the kernels that have finished since the last.
pub fn explain_again(traces: &[Trace], options: &Options, memory: &mut Memory) -> Explanation {
    for trace in traces {
        let history = memory.0.entry(trace.path.clone()).or_default();
        history.catch_up(trace);
    }
    explain_with(traces, options, memory)
}

fn explain_with(traces: &[Trace], options: &Options, memory: &Memory) -> Explanation {
    let new = |trace| waits::Process::new(trace, traces.len() > 1);
    let processes = Vec::from_iter(traces.iter().map(new));
    let (causes, crossings) =
        findings::find(&processes, options, |trace| memory.0.get(&trace.path));
    overview::assemble(&processes, causes, &crossings, options)
}
