//! Work by the stream that it was submitted to.

use rustc_hash::FxHashMap;

use crate::model::{Report, StreamRow};
use crate::scope::Scope;
use crate::timeline::Lane;

/// A program may create a stream for each request.
const MAX_STREAMS: usize = 100_000;
const LISTED_QUEUES: usize = 64;

#[derive(Default)]
pub(super) struct Streams {
    /// By process, GPU and stream.
    rows: FxHashMap<(usize, u32, u32), StreamRow>,
    is_cut: bool,
}

impl Streams {
    #[inline]
    pub fn add_kernel(&mut self, lane: &Lane, stream: u32, ns: u64) {
        if let Some(row) = self.row((lane.process, lane.gpu, stream)) {
            (row.calls, row.total_ns) = (row.calls + 1, row.total_ns.saturating_add(ns));
            if !row.queues.contains(&lane.queue) && row.queues.len() < LISTED_QUEUES {
                row.queues.push(lane.queue);
            }
        }
    }

    pub fn add_copy(&mut self, process: usize, gpu: u32, stream: u32, ns: u64) {
        if let Some(row) = self.row((process, gpu, stream)) {
            (row.copies, row.copy_ns) = (row.copies + 1, row.copy_ns.saturating_add(ns));
        }
    }

    #[inline]
    fn row(&mut self, key: (usize, u32, u32)) -> Option<&mut StreamRow> {
        let has_room = self.rows.len() < MAX_STREAMS || self.rows.contains_key(&key);
        self.is_cut |= !has_room;
        has_room.then(|| self.rows.entry(key).or_default())
    }

    pub fn finish(self, scope: &Scope, report: &mut Report) {
        let mut rows = Vec::from_iter(self.rows);
        rows.sort_unstable_by_key(|(key, _)| *key);
        for ((process, gpu, stream), mut row) in rows {
            row.queues.sort_unstable();
            let pid = scope.processes[process].trace.process.pid;
            report.streams.push(StreamRow {
                process,
                pid,
                gpu,
                stream,
                ..row
            });
        }
        if self.is_cut {
            report.notes.push(format!(
                "Only the first {MAX_STREAMS} streams are listed; choose some with --stream or --from."
            ));
        }
    }
}
