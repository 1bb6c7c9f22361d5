//! Copies by direction, whether an engine ran them or HIP's kernels did.

use std::collections::BTreeMap;

use hsatap_trace::{State, Trace};
use rustc_hash::FxHashMap;

use super::streams::Streams;
use crate::model::CopyRow;
use crate::scope::Scope;
use crate::timeline::{Call, Lane};
use hsatap_trace::distribution::Distribution;

#[derive(Default)]
struct Direction {
    bytes: u64,
    durations: Distribution,
    as_kernels: u64,
    untimed: u64,
    unfinished: u64,
}

/// A copy of which some kernels have come.
struct Pieces {
    kernels: u32,
    state: State,
    ns: u64,
}

#[derive(Default)]
pub(super) struct Copies {
    directions: BTreeMap<(Option<u32>, Option<u32>), Direction>,
    /// By process and submission.
    begun: FxHashMap<(usize, usize), Pieces>,
}

impl Copies {
    /// Takes a kernel that a copying call submitted.
    pub fn add_kernel(&mut self, trace: &Trace, lane: &Lane, call: &Call) {
        let Some(role) = trace.role(lane.queue, call.index) else {
            return;
        };
        let (copy, key) = (
            &trace.submissions()[role.submission],
            (lane.process, role.submission),
        );
        let mut pieces = self.begun.remove(&key).unwrap_or(Pieces {
            kernels: 0,
            state: State::Timed,
            ns: 0,
        });
        (pieces.kernels, pieces.ns) = (
            pieces.kernels + 1,
            pieces.ns.saturating_add(call.duration_ns()),
        );
        if !call.is_timed() {
            pieces.state = call.state;
        }
        if pieces.kernels < copy.kernels {
            self.begun.insert(key, pieces);
            return;
        }
        let direction = self
            .directions
            .entry((copy.source, copy.destination))
            .or_default();
        direction.add(pieces.state, copy.amount, pieces.ns);
        direction.as_kernels += u64::from(pieces.state == State::Timed);
    }

    /// Adds the engines' copies, also to their streams.
    pub fn finish(mut self, scope: &Scope, streams: &mut Streams) -> Vec<CopyRow> {
        for (process, view) in scope.processes.iter().enumerate() {
            for copy in view.trace.copies().filter(|copy| view.keeps_copy(copy)) {
                let ns = copy.end_ns.saturating_sub(copy.start_ns);
                let direction = self.directions.entry((copy.source, copy.destination));
                direction.or_default().add(copy.state, copy.bytes, ns);
                if let Some(stream) = view.trace.stream(copy.context)
                    && let Some(gpu) = copy.source.or(copy.destination)
                    && copy.state == State::Timed
                {
                    streams.add_copy(process, gpu, stream, ns);
                }
            }
        }
        let rows = self
            .directions
            .into_iter()
            .map(|((source, destination), all)| {
                let times = all.durations.times();
                let rate =
                    (u128::from(all.bytes) * 1_000_000_000).checked_div(times.total_ns.into());
                CopyRow {
                    source,
                    destination,
                    calls: all.durations.count(),
                    as_kernels: all.as_kernels,
                    bytes: all.bytes,
                    bytes_per_second: rate.and_then(|rate| rate.try_into().ok()),
                    untimed: all.untimed,
                    unfinished: all.unfinished,
                    times,
                }
            });
        rows.collect()
    }
}

impl Direction {
    fn add(&mut self, state: State, bytes: u64, ns: u64) {
        if state == State::Timed {
            self.bytes = self.bytes.saturating_add(bytes);
            self.durations.add(ns);
        } else if state.is_unfinished() {
            self.unfinished += 1;
        } else {
            self.untimed += 1;
        }
    }
}
