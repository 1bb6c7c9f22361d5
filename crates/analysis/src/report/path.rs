//! The critical path of one process.
//!
//! Each piece of work points to the one that released it: the last to end of those that it had to
//! wait for. Work that the host or hsatap released points to whatever ended last before that
//! moment, since this is most likely what they waited for. The path is the chain of pointers from
//! the kernel or copy that ends last.

use std::cmp::Reverse;

use crate::dependencies::{Earlier, Release};
use crate::model::{CriticalPath, PartKind, PathPart};
use crate::scope::Scope;
use crate::timeline::Work;

/// When this many nodes are held, the path up to now is settled and they are dropped.
const MAX_NODES: usize = 1 << 20;
/// How many recent nodes are searched for the one that the host waited for.
const RECENT_NODES: usize = 8;
const ENDING_LENGTH: usize = 32;
const OTHER_KINDS: [PartKind; 4] = [
    PartKind::Dispatch,
    PartKind::Host,
    PartKind::Copy,
    PartKind::Hsatap,
];

/// The number of a node, counted from 1; 0 means none.
pub(super) type NodeId = u64;

#[derive(Clone, Copy)]
struct Node {
    released_by: NodeId,
    kind: PartKind,
    name: u32,
    submit: u64,
    /// 0 for a barrier, whose time begins when it is released.
    start: u64,
    end: u64,
}

#[derive(Default)]
pub(super) struct PathFinder {
    nodes: Vec<Node>,
    dropped: u64,
    /// The end of the kernel or copy that ends last, and its node.
    last: (u64, NodeId),
    /// The time up to which `parts` covers the path.
    settled: Option<u64>,
    /// The count and the time of each of [`OTHER_KINDS`], and then of each kernel name.
    parts: Vec<(u64, u64)>,
    ending: Vec<(PartKind, u32)>,
}

impl PathFinder {
    /// Adds timed work, or for untimed work returns the node that stands for it.
    #[inline]
    pub fn add(
        &mut self,
        work: &Work,
        name: u32,
        in_queue: [Option<Earlier<NodeId>>; 2],
        release: &Release<NodeId>,
    ) -> NodeId {
        let packet = &work.packet;
        let key = |earlier: Option<Earlier<NodeId>>| earlier.map_or((0, 0), |it| (it.end, it.note));
        let mut blocker = key(in_queue[0])
            .max(key(in_queue[1]))
            .max(key(release.producer));
        if !work.is_timed() {
            return blocker.1;
        }
        let (kind, outside_release) = match () {
            _ if packet.is_kernel() => (PartKind::Kernel, packet.submit_ns),
            _ if work.is_copy() => (PartKind::Copy, packet.submit_ns),
            _ if work.is_ours() && is_gate(work) => (PartKind::Hsatap, packet.end_ns),
            _ if work.is_ours() => (PartKind::Hsatap, packet.submit_ns),
            _ if release.by_host => (PartKind::Host, packet.end_ns),
            _ => (PartKind::Dispatch, packet.submit_ns),
        };
        if outside_release > blocker.0 {
            blocker = blocker.max(self.last_ended_by(outside_release));
        }
        if self.nodes.len() == MAX_NODES {
            self.settle();
        }
        let runs = matches!(kind, PartKind::Kernel | PartKind::Copy);
        self.nodes.push(Node {
            released_by: blocker.1,
            kind,
            name,
            submit: packet.submit_ns,
            start: if runs { packet.start_ns } else { 0 },
            end: packet.end_ns,
        });
        let id = self.dropped + self.nodes.len() as u64;
        if runs {
            self.last = self.last.max((packet.end_ns, id));
        }
        id
    }

    #[inline]
    fn last_ended_by(&self, time: u64) -> (u64, NodeId) {
        if self.last.0 <= time {
            return self.last;
        }
        let first = self.nodes.len().saturating_sub(RECENT_NODES);
        let mut latest = (0, 0);
        for (node, id) in self.nodes[first..]
            .iter()
            .zip(self.dropped + first as u64 + 1..)
        {
            if node.end <= time && node.end >= latest.0 {
                latest = (node.end, id);
            }
        }
        latest
    }

    fn node(&self, id: NodeId) -> Option<Node> {
        self.nodes
            .get(id.checked_sub(self.dropped + 1)? as usize)
            .copied()
    }

    /// Gives the time between two instants to a part, and returns the earlier of them.
    #[inline]
    fn charge(&mut self, kind: PartKind, name: u32, from: u64, to: u64) -> u64 {
        if from < to {
            let other = OTHER_KINDS.iter().position(|&other| other == kind);
            let place = other.unwrap_or(OTHER_KINDS.len() + name as usize);
            if place >= self.parts.len() {
                self.parts.resize(place + 1, (0, 0));
            }
            let (count, total) = &mut self.parts[place];
            (*count, *total) = (*count + 1, *total + (to - from));
        }
        from.min(to)
    }

    /// Walks back from the last end to the settled time, and drops the nodes.
    fn settle(&mut self) {
        let mut cursor = self.last.0;
        let mut next = self.node(self.last.1);
        let mut ending = Vec::new();
        while let Some(node) = next {
            next = self.node(node.released_by);
            let own_start = if node.start == 0 {
                node.submit
            } else {
                node.start
            };
            let floor = next
                .map(|before| before.end)
                .max(self.settled)
                .unwrap_or(own_start);
            if node.start != 0 && ending.len() < ENDING_LENGTH {
                ending.push((node.kind, node.name));
            }
            cursor = self.charge(node.kind, node.name, own_start.max(floor), cursor);
            cursor = self.charge(PartKind::Dispatch, 0, node.submit.max(floor), cursor);
            cursor = self.charge(PartKind::Host, 0, floor, cursor);
        }
        ending.extend(&self.ending);
        ending.truncate(ENDING_LENGTH);
        self.ending = ending;
        self.settled = Some(self.last.0);
        self.dropped += self.nodes.len() as u64;
        self.nodes.clear();
    }

    pub fn finish(mut self, scope: &Scope, process: usize) -> Option<CriticalPath> {
        let exact = self.settled.is_none();
        self.settle();
        let kernel =
            |kind, name| (kind == PartKind::Kernel).then(|| scope.short_name(name).to_owned());
        let others = OTHER_KINDS.into_iter().map(|kind| (kind, 0));
        let kinds = others.chain((0..).map(|name| (PartKind::Kernel, name)));
        let mut parts: Vec<_> = kinds.zip(self.parts).filter(|(_, sum)| sum.0 > 0).collect();
        parts.sort_by_key(|&(part, (_, ns))| (Reverse(ns), part));
        let part = |((kind, name), (count, total_ns))| PathPart {
            kind,
            kernel: kernel(kind, name),
            count,
            total_ns,
        };
        let parts: Vec<PathPart> = parts.into_iter().map(part).collect();
        let ending = self.ending.iter().rev();
        (!parts.is_empty()).then(|| CriticalPath {
            process,
            pid: scope.processes[process].trace.process.pid,
            total_ns: parts.iter().map(|part| part.total_ns).sum(),
            exact,
            parts,
            ending: ending
                .map(|&(kind, name)| kernel(kind, name).unwrap_or("(copy)".into()))
                .collect(),
        })
    }
}

/// Whether hsatap opens it when other queues' work has ended.
fn is_gate(work: &Work) -> bool {
    matches!(
        work.packet.kind,
        hsatap_trace::Kind::Gate | hsatap_trace::Kind::Drain
    )
}
