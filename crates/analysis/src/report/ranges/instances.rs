//! Finds the pass through a range in which a kernel was submitted.
//!
//! The ranges' edges are read just ahead of the kernels, and only the latest instances are held.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BinaryHeap};

use hsatap_trace::{Range, RangeInstance, Text, Trace};

use super::labels;
use crate::busy::Busy;

/// How many edges of a stream are read beyond the time that is asked about.
const LOOKAHEAD: usize = 2048;
/// How many instances that have ended are held, for kernels that start long after their submission.
pub const HELD: usize = 1 << 15;

/// A range and the thread that opened it. Process-wide ranges need not nest, so one may change its
/// parent while it is open: they go by their label alone.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Thread { range: u32, thread: u32 },
    Process { label: u64 },
}

impl Owner {
    pub fn of(id: u32, range: &Range, thread: u32) -> Self {
        match range.process_wide {
            true => Self::Process {
                label: labels::hash(&range.label),
            },
            false => Self::Thread { range: id, thread },
        }
    }
}

pub struct Instance {
    pub owner: Owner,
    pub label: Text,
    pub begin_ns: u64,
    end_ns: u64,
    /// The row under which its kernels were last counted.
    pub row: u32,
    pub calls: u64,
    pub busy: Busy,
}

struct Stream<'a> {
    edges: Box<dyn Iterator<Item = RangeInstance> + Send + 'a>,
    /// The times of the edges that have been read ahead.
    ahead: BinaryHeap<Reverse<u64>>,
}

/// The instances of one process.
pub struct Instances<'a> {
    trace: &'a Trace,
    streams: Vec<Stream<'a>>,
    /// Places in `held`, by owner and beginning.
    places: BTreeMap<(Owner, u64), usize>,
    held: Vec<Option<Instance>>,
    free: Vec<usize>,
    /// The places of those that have ended, the earliest first.
    ended: BinaryHeap<Reverse<(u64, usize)>>,
    /// The latest end of one that is no longer held.
    pub dropped_until_ns: u64,
}

impl<'a> Instances<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let stream = |edges| Stream {
            edges: Box::new(edges),
            ahead: BinaryHeap::new(),
        };
        Self {
            trace,
            streams: trace.range_edges().map(stream).collect(),
            places: BTreeMap::new(),
            held: Vec::new(),
            free: Vec::new(),
            ended: BinaryHeap::new(),
            dropped_until_ns: 0,
        }
    }

    /// Reads on past `ns`, and gives `done` the instances that it has no more room for.
    pub fn advance(&mut self, ns: u64, mut done: impl FnMut(Instance)) {
        for at in 0..self.streams.len() {
            while let Some(edge) = self.streams[at].next_needed(ns) {
                self.add(edge);
                if self.ended.len() > HELD
                    && let Some(&Reverse((end_ns, place))) = self.ended.peek()
                    && end_ns < ns
                    && let Some(instance) = self.held[place].take()
                {
                    self.ended.pop();
                    self.places.remove(&(instance.owner, instance.begin_ns));
                    self.free.push(place);
                    self.dropped_until_ns = self.dropped_until_ns.max(end_ns);
                    done(instance);
                }
            }
        }
    }

    /// The last instance to have begun by `ns`. `recent` remembers where the last one was found.
    pub fn open_at(&mut self, owner: Owner, ns: u64, recent: &mut usize) -> Option<&mut Instance> {
        let is_it = |it: &Instance| it.owner == owner && (it.begin_ns..it.end_ns).contains(&ns);
        if !self
            .held
            .get(*recent)
            .and_then(Option::as_ref)
            .is_some_and(is_it)
        {
            *recent = *self.places.range((owner, 0)..=(owner, ns)).next_back()?.1;
        }
        self.held[*recent].as_mut()
    }

    pub fn into_held(self) -> impl Iterator<Item = Instance> {
        self.held.into_iter().flatten()
    }

    fn add(&mut self, edge: RangeInstance) {
        let Some(range) = self.trace.range(edge.range) else {
            return;
        };
        let owner = Owner::of(edge.range, &range, edge.thread);
        let place = match self.places.entry((owner, edge.begin_ns)) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let place = self.free.pop().unwrap_or(self.held.len());
                self.held
                    .resize_with(self.held.len().max(place + 1), || None);
                self.held[place] = Some(Instance {
                    owner,
                    label: range.label,
                    begin_ns: edge.begin_ns,
                    end_ns: u64::MAX,
                    row: 0,
                    calls: 0,
                    busy: Busy::default(),
                });
                *new.insert(place)
            }
        };
        let open = self.held[place].as_mut().filter(|it| it.end_ns == u64::MAX);
        if let Some((instance, end_ns)) = open.zip(edge.end_ns) {
            instance.end_ns = end_ns;
            self.ended.push(Reverse((end_ns, place)));
        }
    }
}

impl Stream<'_> {
    fn next_needed(&mut self, ns: u64) -> Option<RangeInstance> {
        while self.ahead.peek().is_some_and(|first| first.0 <= ns) {
            self.ahead.pop();
        }
        let edge = (self.ahead.len() < LOOKAHEAD).then(|| self.edges.next())??;
        self.ahead
            .push(Reverse(edge.end_ns.unwrap_or(edge.begin_ns)));
        Some(edge)
    }
}
