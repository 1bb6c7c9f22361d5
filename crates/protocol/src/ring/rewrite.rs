//! What a forwarder asks of those who decide what the GPU gets.

use hsa_abi::{Packet, SignalHandle};
use std::collections::VecDeque;

pub trait Rewrite {
    /// What can be asked for between two packets.
    type Insertion;

    /// Passes the leading packets of a run, from `index` on, for which there is nothing to do but
    /// choose a completion signal. Returns how many those were.
    fn fast(&mut self, index: u64, run: impl Run) -> usize;
    /// Stages the packet with all that goes around it. If it is left out, it goes on unchanged.
    fn general(&mut self, packet: &Packet, index: u64, out: &mut Staged);
    /// Stages what was asked for before the packet `index`.
    fn insert(&mut self, insertion: Self::Insertion, index: u64, out: &mut Staged);
}

/// Consecutive slots of the program's, for whose packets the GPU has room.
pub trait Run {
    /// Passes on at most `limit` packets, each with the signal that `choose` gives it, until that
    /// gives none. It also gets the packet's place in the run. Returns how many went.
    fn pass(
        self,
        limit: usize,
        choose: impl FnMut(&Packet, usize) -> Option<SignalHandle>,
    ) -> usize;
}

/// Whose packet it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Program,
    Injected,
}

/// The result of one rewrite, until there is room for it.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Staged(pub VecDeque<(Packet, Source)>);

impl Staged {
    pub fn push(&mut self, packet: Packet, source: Source) {
        self.0.push_back((packet, source));
    }

    pub fn has(&self, wanted: Source) -> bool {
        self.0.iter().any(|&(_, source)| source == wanted)
    }
}
