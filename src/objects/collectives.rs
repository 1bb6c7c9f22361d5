//! RCCL's operations on their way to the trace: at once, or with each launch of the graph that has
//! captured them, since RCCL reports nothing of a replay.

use super::handles::HandleMap;
use crate::failure::lock;
use crate::record::Recorder;
use crate::record::calls;
use crate::record::communicator::{self, Communicator, Request};
use crate::record::thread::{Local, with_local};
use crate::sys::hip_queries::{Capture, Queries};
use crate::sys::{Published, leak};
use hsatap_trace::format::operation::Tie;
use std::collections::HashMap;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

static CURRENT: Published<Graphs> = Published::none();

/// The operations in HIP's graphs.
pub struct Graphs {
    queries: Queries,
    /// While there are none, no launch needs to ask whether it was captured.
    captures: AtomicU32,
    captured: Mutex<HashMap<u64, Captured>>,
    executable: HandleMap<Mutex<Requests>, 4096>,
}

type Requests = Vec<(Request, Tie)>;

#[derive(Clone, Default)]
struct Captured {
    requests: Requests,
    last_node: u64,
    /// Two of its kernels may be submitted in either order.
    has_branches: bool,
}

/// The operations that RCCL is reporting for one of its kernels.
#[derive(Default)]
pub struct Plan(Requests);

impl Plan {
    pub fn add(&mut self, request: Request) {
        self.0.push((request, Tie::Same));
    }

    /// RCCL has reported them all, on this thread.
    pub fn finish(&mut self) {
        with_local(|local| {
            let is_worker = Recorder::current().is_some_and(|it| local.thread(it).is_worker());
            let is_callback = is_worker || calls::is_in_call(local);
            let graphs = Graphs::current().filter(|_| !is_callback);
            match (
                graphs.and_then(|it| Some((it, it.capture_of(local)?))),
                &mut self.0[..],
            ) {
                (_, []) => {}
                (Some((graphs, capture)), requests) => graphs.add(capture, requests),
                (None, requests) => {
                    requests[0].1 = if is_callback { Tie::Ahead } else { Tie::Last };
                    communicator::submit(local, requests);
                }
            }
        });
        self.0.clear();
    }
}

impl Graphs {
    /// Nothing unless HIP's calls are hooked.
    #[inline]
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    pub fn start(queries: Queries) {
        CURRENT.set(Some(leak(Self {
            queries,
            captures: AtomicU32::new(0),
            captured: Mutex::default(),
            executable: HandleMap::default(),
        })));
    }

    pub fn queries(&self) -> Queries {
        self.queries
    }

    /// A capture that failed leaves no word of its graph's end, so a new one starts afresh.
    pub fn capture_began(&self, stream: u64, in_new_graph: bool) {
        self.captures.fetch_add(1, Relaxed);
        let is_stale = in_new_graph && !lock(&self.captured).is_empty();
        if let Some(capture) = is_stale.then(|| self.queries.capture(stream)).flatten() {
            self.destroyed(capture.graph);
        }
    }

    pub fn capture_ended(&self) {
        let _ = self
            .captures
            .fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1));
    }

    pub fn cloned(&self, clone: u64, graph: u64) {
        let captured = &mut *lock(&self.captured);
        match captured.get(&graph).cloned() {
            Some(copy) => captured.insert(clone, copy),
            None => captured.remove(&clone),
        };
    }

    pub fn destroyed(&self, graph: u64) {
        lock(&self.captured).remove(&graph);
    }

    /// An executable graph has been made from a graph, or updated with it.
    pub fn instantiated(&self, executable: u64, graph: u64) {
        let Captured {
            mut requests,
            has_branches,
            ..
        } = lock(&self.captured)
            .get(&graph)
            .cloned()
            .unwrap_or_default();
        let firsts = requests.iter_mut().filter(|it| it.1 != Tie::Same);
        firsts
            .filter(|_| has_branches)
            .for_each(|it| it.1 = Tie::Unknown);
        if !requests.is_empty() || self.executable.get(executable).is_some() {
            *lock(self.executable.get_or_insert(executable, Mutex::default)) = requests;
        }
    }

    /// Whether a launch of this executable graph has anything to record.
    #[inline]
    pub fn may_communicate(&self, executable: u64) -> bool {
        self.executable.get(executable).is_some()
    }

    pub fn launching(&self, executable: u64) {
        if let Some(requests) = self.executable.get(executable) {
            with_local(|local| communicator::submit(local, &lock(requests)));
        }
    }

    fn capture_of(&self, local: &Local) -> Option<Capture> {
        let is_any = self.captures.load(Relaxed) != 0;
        is_any.then(|| self.queries.capture(local.call.launch_stream.get()))?
    }

    fn add(&self, capture: Capture, requests: &mut [(Request, Tie)]) {
        let own: &Communicator = requests[0].0.communicator;
        let last = lock(&self.captured)
            .get(&capture.graph)
            .and_then(|it| Some((it.requests.last()?.0.communicator, it.last_node)));
        // RCCL keeps the kernels of one communicator in order.
        let is_in_order = last.is_none_or(|(last, node)| {
            ptr::eq(last, own) || self.queries.follows(capture.node, node)
        });
        requests[0].1 = last.map_or(Tie::FirstInGraph, |_| Tie::NextInGraph);
        let captured = &mut *lock(&self.captured);
        let graph = captured.entry(capture.graph).or_default();
        graph.requests.extend_from_slice(requests);
        (graph.last_node, graph.has_branches) = (capture.node, graph.has_branches || !is_in_order);
    }
}
