//! What is found, before the graphs of all processes are joined.

use crate::{Finding, Suspect, Verdict};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// The most causes of one kind that are spelt out for a process.
pub const MAX_CAUSES: usize = 32;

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

pub fn identity(value: &impl std::hash::Hash) -> u64 {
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
