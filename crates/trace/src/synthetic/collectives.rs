//! RCCL's communicators and operations in a made-up trace.

use super::Synthetic;
use crate::format::names::{self, communicator};
use crate::format::operation::{Element, Function, Operation, Tie};
use crate::write::Defined;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

/// A made-up process's place in a communicator.
pub struct Member {
    entry: Defined,
    sequences: HashMap<Option<(Function, u32)>, u64>,
}

impl Synthetic {
    /// Joins a communicator with this GPU.
    pub fn communicator(&self, hash: u64, rank: u32, size: u32, gpu: u32) -> Member {
        let entry = self.define(&names::Communicator {
            hash,
            rank,
            size,
            pci_address: format!("0000:{:02x}:00.0", gpu + 1).into(),
            name: Vec::new(),
        });
        let sequences = HashMap::new();
        Member { entry, sequences }
    }

    /// Records the next operation, of `count` floats, as a thread reports it at `ns`.
    pub fn operation(
        &mut self,
        member: &mut Member,
        (function, peer, count): (Function, u32, u64),
        (thread, tie, ns): (u32, Tie, u64),
    ) {
        let route = function.is_point_to_point().then_some((function, peer));
        let sequence = member.sequences.entry(route).or_default();
        *sequence += 1;
        if route.is_none() {
            member.entry.live[communicator::SUBMITTED].store(*sequence, Relaxed);
        }
        self.call_event(&Operation {
            host_tick: ns,
            communicator: member.entry.id,
            thread,
            tie,
            function,
            element: Element::Float32,
            sequence: *sequence,
            peer,
            count,
        });
    }
}
