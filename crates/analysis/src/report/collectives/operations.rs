//! The sums for each communicator and operation.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use hsatap_trace::{Collective, Communicator, CommunicatorId, Function, Operation};
use rustc_hash::FxHashMap;

use super::member::Member;
use crate::model::OperationRow;
use crate::numbering::Numbering;

pub struct Operations {
    keys: Numbering<(CommunicatorId, Function)>,
    rows: Vec<Row>,
    shares: Vec<Share>,
}

#[derive(Default)]
struct Row {
    name: Option<String>,
    size: Option<u32>,
    /// The calls and bytes of each member.
    by_member: FxHashMap<u32, (u64, u64)>,
    /// These are sums over the members.
    timed_calls: u64,
    total_ns: f64,
    overlap_ns: f64,
    matched_calls: u64,
    matched_bytes: f64,
    wait_ns: f64,
    transfer_ns: f64,
}

/// A visit's operations of one kind.
struct Share {
    row: u32,
    member: u32,
    visit: u32,
    calls: u32,
    /// Less those that a member sends to itself.
    bytes: u64,
    /// Of the kernel's time. A send and a receive run at once, and each has all of it.
    part: f32,
}

impl Operations {
    pub fn new() -> Self {
        Self {
            keys: Numbering::new(),
            rows: Vec::new(),
            shares: Vec::new(),
        }
    }

    pub fn add(
        &mut self,
        own: &Communicator,
        collective: Collective,
        member: u32,
        visit: Option<u32>,
    ) {
        let bytes = |it: &Operation| it.bytes().unwrap_or(0);
        let sum = |is_counted: &dyn Fn(&&Operation) -> bool| {
            collective
                .operations
                .iter()
                .filter(is_counted)
                .map(bytes)
                .fold(0, u64::saturating_add)
        };
        for function in BTreeSet::from_iter(collective.operations.iter().map(|it| it.function)) {
            let place = self.keys.number((own.id, function));
            self.rows.resize_with(self.keys.values.len(), Row::default);
            let row = &mut self.rows[place as usize];
            if row.by_member.is_empty() {
                (row.size, row.name) = (
                    own.size,
                    (!own.name.is_empty()).then(|| own.name.to_string()),
                );
            }
            let calls = collective
                .operations
                .iter()
                .filter(|it| it.function == function)
                .count();
            let own_bytes = sum(&|it| it.function == function);
            let totals = row.by_member.entry(member).or_default();
            *totals = (totals.0 + calls as u64, totals.1.saturating_add(own_bytes));
            let opposite = if function == Function::Recv {
                Function::Send
            } else {
                Function::Recv
            };
            let all_bytes = sum(&|it| it.function != opposite).max(own_bytes);
            self.shares.extend(visit.map(|visit| Share {
                row: place,
                member,
                visit,
                calls: calls as u32,
                bytes: sum(&|it| {
                    it.function == function
                        && !(function.is_point_to_point() && it.peer == own.rank)
                }),
                part: if all_bytes == 0 {
                    1.0
                } else {
                    own_bytes as f32 / all_bytes as f32
                },
            }));
        }
    }

    /// The rows, by falling time. Overlap is unknown where computing was only sampled.
    pub fn finish(mut self, members: &[Member], knows_overlap: bool) -> Vec<OperationRow> {
        for share in &self.shares {
            let visit = &members[share.member as usize].visits[share.visit as usize];
            let (row, part) = (&mut self.rows[share.row as usize], |ns: u64| {
                ns as f64 * f64::from(share.part)
            });
            row.timed_calls += u64::from(share.calls);
            row.total_ns += part(visit.duration_ns());
            row.overlap_ns += part(visit.overlap_ns);
            if let Some(wait_ns) = visit.wait_ns.filter(|_| !visit.lacks_a_partner) {
                row.matched_calls += u64::from(share.calls);
                row.matched_bytes += share.bytes as f64;
                row.wait_ns += part(wait_ns);
                row.transfer_ns += part(visit.duration_ns() - wait_ns);
            }
        }
        let all = self.keys.values.iter().zip(self.rows);
        let mut rows = Vec::from_iter(all.map(|(&key, row)| row.finish(key, knows_overlap)));
        rows.sort_by_key(|row| (Reverse(row.total_ns), row.communicator, row.operation));
        rows
    }
}

impl Row {
    fn finish(
        self,
        (communicator, function): (CommunicatorId, Function),
        knows_overlap: bool,
    ) -> OperationRow {
        // All members make the same collective, which counts once, with their mean times.
        let totals = self.by_member.values().copied();
        let ((calls, bytes), sharers) = match function.is_point_to_point() {
            true => (
                totals.fold((0, 0u64), |a, b| (a.0 + b.0, a.1.saturating_add(b.1))),
                1,
            ),
            false => (
                totals.max().unwrap_or_default(),
                self.by_member.len() as u64,
            ),
        };
        let each = |ns: f64| (ns / sharers as f64).round() as u64;
        let matched = |ns: f64| (self.matched_calls > 0).then(|| each(ns));
        let ranks = self.size.map_or(sharers as f64, f64::from);
        let traffic = bus_factor(function, ranks)
            .filter(|_| self.transfer_ns > 0.0 && self.matched_bytes > 0.0);
        OperationRow {
            communicator,
            name: self.name,
            ranks: self.size,
            operation: function.as_str(),
            calls,
            bytes,
            timed: self.timed_calls / sharers,
            matched: self.matched_calls / sharers,
            total_ns: each(self.total_ns),
            wait_ns: matched(self.wait_ns),
            transfer_ns: matched(self.transfer_ns),
            bus_bytes_per_second: traffic.map(|factor| {
                (factor * self.matched_bytes / self.transfer_ns * 1e9).round() as u64
            }),
            overlap_ns: knows_overlap.then(|| each(self.overlap_ns)),
        }
    }
}

/// The bytes that cross a member's link for each byte of a call, as rccl-tests counts them.
fn bus_factor(function: Function, ranks: f64) -> Option<f64> {
    match function {
        Function::AllReduce => Some(2.0 * (ranks - 1.0) / ranks),
        Function::AllGather | Function::ReduceScatter => Some(ranks - 1.0),
        Function::Broadcast | Function::Reduce | Function::Send | Function::Recv => Some(1.0),
        Function::AllToAllPivot | Function::Other => None,
    }
}
