//! Holding a trace against the software GPU's log.

use std::collections::{BTreeMap, HashMap};

use crate::log::{Log, Packet};
use crate::run::Run;
use crate::tool::{Accounting, OrderRow};

/// Two roundings to the 10 ns tick, and as much again for the reader's line through its clock pairs.
const DURATION_SLACK_NS: u64 = 40;
/// How far that line's slope may be off, as a fraction's denominator.
const RATE_SLACK: u64 = 10_000;
/// How far the host time of an event may be off.
const CLOCK_SLACK_NS: u64 = 50_000;

/// Fails the test if two figures are more than `slack` apart.
#[track_caller]
pub fn assert_close(found: u64, expected: u64, slack: u64, what: impl std::fmt::Display) {
    assert!(
        found.abs_diff(expected) <= slack,
        "{what}: {found} is not within {slack} of {expected}"
    );
}

impl Run {
    /// Requires that every kernel was timed and every process exited.
    /// On the software GPU, also [`Self::assert_matches_log`].
    #[track_caller]
    pub fn assert_complete(&self) {
        let (report, order) = (self.report(), self.order());
        assert!(!order.is_empty(), "no kernel was traced: {}", self.output);
        assert_eq!(report.kernels, Accounting::all_timed(order.len() as u64));
        assert!(
            report
                .processes
                .iter()
                .all(|process| process.state == "exited"),
            "{report:?}"
        );
        if let Some(log) = self.log_if_any() {
            compare(&order, &log);
        }
    }

    /// Requires that the trace and the log hold the same kernels: names, queues, times, and the
    /// order of completion on each GPU.
    #[track_caller]
    pub fn assert_matches_log(&self) {
        compare(&self.order(), &self.log());
    }
}

#[track_caller]
fn compare(order: &[OrderRow], log: &Log) {
    let mut gpus: BTreeMap<_, (Vec<&OrderRow>, Vec<&Packet>)> = BTreeMap::new();
    for row in order {
        gpus.entry((row.pid, row.gpu)).or_default().0.push(row);
    }
    for kernel in log.kernels() {
        gpus.entry((kernel.pid, kernel.gpu))
            .or_default()
            .1
            .push(kernel);
    }
    for ((pid, gpu), (traced, ran)) in gpus {
        assert_eq!(
            traced.len(),
            ran.len(),
            "kernels traced and run on GPU {gpu} of process {pid}"
        );
        compare_gpu(traced, ran);
    }
}

#[track_caller]
fn compare_gpu(mut traced: Vec<&OrderRow>, mut ran: Vec<&Packet>) {
    ran.sort_by_key(|kernel| kernel.end_tick);
    let mut rest = traced.as_mut_slice();
    let mut queues = HashMap::new();
    // Kernels that end on one tick may come in any order.
    for tied in ran.chunk_by_mut(|a, b| a.end_tick == b.end_tick) {
        let rows = rest.split_off_mut(..tied.len()).expect("equal counts");
        rows.sort_by_key(|row| (row.start_ns, &row.name));
        tied.sort_by_cached_key(|kernel| (kernel.start_tick, kernel.demangled()));
        for (row, kernel) in rows.iter().zip(&*tied) {
            compare_kernel(row, kernel);
        }
        if let ([row], [kernel]) = (rows, tied) {
            let queue = *queues.entry(row.queue).or_insert(kernel.queue);
            assert_eq!(queue, kernel.queue, "{row:?} did not run on its queue");
        }
    }
}

#[track_caller]
fn compare_kernel(row: &OrderRow, kernel: &Packet) {
    let what = format_args!("traced {row:?}, ran {kernel:?}");
    assert_eq!(row.name, kernel.demangled(), "{what}");
    let slack = DURATION_SLACK_NS + kernel.duration_ns() / RATE_SLACK;
    assert_close(row.duration_ns(), kernel.duration_ns(), slack, what);
    assert_close(row.end_ns, kernel.end_ns, CLOCK_SLACK_NS, what);
    assert!(row.submit_ns <= row.start_ns + CLOCK_SLACK_NS, "{what}");
}
