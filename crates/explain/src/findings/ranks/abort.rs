//! Collectives that ended only because a timeout aborted their communicator.

use super::job::{Abort, Entry, Job, Standing};
use super::mismatch::terms;
use crate::findings::case::Case;
use crate::waits::recent_packets;
use hsatap_trace::{Packet, ProcessState, State};
use std::collections::HashMap;

/// A collective kernel that ran past the limit, and that its process did not long outlive.
pub struct LongWait {
    /// Its queue, and the index there.
    kernel: (u32, u64),
    ns: u64,
}

/// Cheap enough for a job in which nothing looks stuck.
pub fn long_waits(case: &Case) -> Vec<LongWait> {
    let trace = case.process.trace;
    if trace.process.state == ProcessState::Running || trace.communicators.is_empty() {
        return Vec::new();
    }
    let long_wait = |queue: u32, packet: Packet| {
        let ns = trace.running_ns(packet.start_ns, packet.end_ns);
        let is_long = packet.is_kernel() && packet.state == State::Timed && case.is_overdue(ns);
        // A process that went on for longer than it had waited has got over it.
        let is_last = trace.end_ns().saturating_sub(packet.end_ns) < ns;
        (is_long && is_last && trace.kernel_of(packet.argument)?.is_collective).then_some(
            LongWait {
                kernel: (queue, packet.index),
                ns,
            },
        )
    };
    let queues = case.process.queues.iter();
    let chosen =
        queues.filter(|it| (case.options.gpus)(it.gpu) && (case.options.queues)(trace, it.id));
    chosen
        .flat_map(|queue| {
            recent_packets(trace, queue.id).filter_map(|it| long_wait(queue.id, it.1))
        })
        .collect()
}

/// For each member, the operations of its long waits that cannot have succeeded: another member has
/// not begun them, or disagrees on them. `long_waits` are by process.
pub fn find(job: &Job, long_waits: &[Vec<LongWait>]) -> Vec<Vec<Abort>> {
    let mut verdicts = HashMap::new();
    let of_member = |member: usize| {
        let mut aborts = Vec::new();
        for wait in &long_waits[job.members[member].case.position] {
            let entries = job.histories[member].entries.iter();
            for &entry in entries.filter(|it| it.kernel == Some(wait.kernel)) {
                let verdict = verdicts.entry((entry.channel, entry.operation.sequence));
                if *verdict.or_insert_with(|| has_failed(job, &entry)) {
                    aborts.push(Abort {
                        entry,
                        waited_ns: wait.ns,
                    });
                }
            }
        }
        aborts
    };
    (0..job.members.len()).map(of_member).collect()
}

fn has_failed(job: &Job, entry: &Entry) -> bool {
    let (channel, sequence) = (entry.channel, entry.operation.sequence);
    job.members_of(channel).into_iter().any(|member| {
        let history = &job.histories[member];
        let theirs = history
            .find(channel, sequence)
            .map(|it| &history.entries[it]);
        let standing = job.standing(member, channel, sequence);
        matches!(standing, Standing::NotSubmitted | Standing::Queued(_))
            || theirs.is_some_and(|it| terms(&it.operation) != terms(&entry.operation))
    })
}
