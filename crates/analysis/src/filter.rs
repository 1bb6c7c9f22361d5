//! What the user chose to look at.

use std::time::Duration;

use hsatap_settings::{Pattern, Selection};
use hsatap_trace::short_names::spellings;

/// Narrows a run down. The default leaves nothing out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// Work that starts earlier than this, counted from the run's start, is left out.
    pub from: Option<Duration>,
    /// Work that starts at this time or later is left out.
    pub to: Option<Duration>,
    pub gpus: Selection,
    /// The names of hosts; none stands for all.
    pub hosts: Vec<String>,
    pub pids: Selection,
    pub ranks: Selection,
    /// Work whose stream is unknown is in no list of streams.
    pub streams: Selection,
    /// Keeps the work submitted inside a range whose label matches, at any depth.
    pub range: Option<Pattern>,
    /// Keeps the kernels whose demangled name or symbol matches.
    pub name: Option<Pattern>,
    /// Leaves out the kernels whose demangled name or symbol matches.
    pub exclude: Option<Pattern>,
    /// Leaves out the fill and copy kernels of HIP and OpenCL.
    pub hide_runtime: bool,
}

impl Filter {
    /// Whether the process is chosen. One without a rank is in no list of ranks.
    pub fn keeps_process(&self, process: &hsatap_trace::Process) -> bool {
        let in_ranks = process.rank.is_some_and(|rank| self.ranks.contains(rank));
        let on_host = self.hosts.is_empty() || self.hosts.iter().any(|it| **it == *process.host);
        on_host && self.pids.contains(process.pid) && (self.ranks.is_all() || in_ranks)
    }

    /// Whether it chooses among a queue's work, and not only among processes and GPUs.
    pub fn chooses_work(&self) -> bool {
        let Self {
            gpus,
            hosts,
            pids,
            ranks,
            ..
        } = self.clone();
        *self
            != Self {
                gpus,
                hosts,
                pids,
                ranks,
                ..Self::default()
            }
    }

    /// Whether it chooses kernels from among others that run around them, so that no gap is theirs.
    pub(crate) fn chooses_kernels(&self) -> bool {
        self.name.is_some() || self.exclude.is_some() || self.hide_runtime || !self.streams.is_all()
    }

    /// Whether the kernel is chosen by its name.
    pub fn keeps_kernel(&self, kernel: &hsatap_trace::Kernel) -> bool {
        let matches = |pattern| matches_kernel(pattern, kernel);
        self.name.as_ref().is_none_or(matches)
            && !self.exclude.as_ref().is_some_and(matches)
            && !(self.hide_runtime && kernel.is_runtime)
    }
}

/// Whether the pattern matches the kernel's demangled name or its symbol, or is a short name of it.
pub fn matches_kernel(pattern: &Pattern, kernel: &hsatap_trace::Kernel) -> bool {
    pattern.selects([&kernel.name, &kernel.raw_name], || {
        spellings(&kernel.name, kernel.code)
    })
}
