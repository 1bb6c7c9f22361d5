//! What the report says of work between ranks.

use hsatap_trace::CommunicatorId;
use serde::Serialize;

/// Collective kernels, matched across ranks.
#[derive(Clone, Debug, Serialize)]
pub struct Collectives {
    pub matched: u64,
    pub ranks: u64,
    /// `start`: the last to start arrived last. `duration`: the one that waited least did.
    pub method: &'static str,
    /// By falling lateness.
    pub stragglers: Vec<Straggler>,
    /// By falling time. Empty unless RCCL has reported them.
    pub operations: Vec<OperationRow>,
}

/// A rank that again and again keeps others waiting, by a delay of its own.
#[derive(Clone, Debug, Serialize)]
pub struct Straggler {
    pub rank: Option<u32>,
    pub pid: u32,
    pub host: String,
    pub gpu: u32,
    pub times_last: u64,
    /// How much later than the mean of the others it arrived of its own accord, summed.
    pub late_ns: u64,
    /// The kernel that it usually ran just before, and the longest since the previous collective.
    pub ran_before: Option<String>,
    pub longest_before: Option<String>,
    /// How much longer than the other members it was idle before those times, at most its delay. Light mode lacks it.
    pub idle_before_ns: Option<u64>,
}

/// One kind of operation in one communicator. A collective counts once, with its members' mean times.
#[derive(Clone, Debug, Serialize)]
pub struct OperationRow {
    pub communicator: CommunicatorId,
    pub name: Option<String>,
    pub ranks: Option<u32>,
    pub operation: &'static str,
    pub calls: u64,
    pub bytes: u64,
    /// The calls that `total_ns` and `overlap_ns` are of.
    pub timed: u64,
    /// Those with all members on record, which the waiting, the transfer and the bandwidth are of.
    pub matched: u64,
    pub total_ns: u64,
    pub wait_ns: Option<u64>,
    pub transfer_ns: Option<u64>,
    pub bus_bytes_per_second: Option<u64>,
    /// The part of `total_ns` in which the GPU ran other kernels too.
    pub overlap_ns: Option<u64>,
}
