//! What we keep for each of the program's threads.

use super::recorder::Recorder;
use crate::config::settings;
use crate::sys::{libraries, process, stack};
use hsatap_trace::format::entry::Weak;
use hsatap_trace::format::names::{self, thread};
use hsatap_trace::write::Live;
use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// Rises whenever something changes that threads have cached. [`revise_contexts`] releases the
/// change, and [`revision`] acquires it.
static REVISION: AtomicU64 = AtomicU64::new(1);

/// Range edges before a thread's first packet that still get their tags.
const MOST_WAITING_EDGES: usize = 16;

/// A thread's entry in the trace.
#[derive(Clone, Copy)]
pub struct Thread {
    recorder: &'static Recorder,
    pub name: Weak,
    /// Spreads threads evenly over locks.
    pub lane: usize,
    /// A runtime's thread that submits on behalf of others: its ranges and stack say nothing.
    pub is_worker: bool,
    pub live: Live,
}

impl Thread {
    pub fn id(self) -> u32 {
        self.name.id()
    }

    /// Keeps a context in the trace, in place of the last one. Whatever that one was put in is seen
    /// by whoever sees this.
    pub(super) fn hold_context(self, context: u32) {
        self.live[thread::CONTEXT].store(context.into(), Release);
    }
}

/// A thread's own state. It has no destructor: hooks run after those, and registering one takes
/// the loader's lock.
pub struct Local {
    thread: Cell<Option<Thread>>,
    /// The queue and the [`REVISION`], or 0, for which the next field holds.
    producer_of: Cell<(u64, u64)>,
    /// The context that it notes in that queue's slots, unless that is not being recorded.
    producer_context: Cell<Option<u32>>,
    /// A context, with the revision for which it holds or 0.
    context: Cell<(u32, u64)>,
    /// Labels of range edges that are to get a tag once there is a queue.
    waiting_edges: Cell<[Weak; MOST_WAITING_EDGES]>,
    /// Whether it has ever pushed a range.
    pub(super) has_ranges: Cell<bool>,
}

thread_local! {
    static LOCAL: Local = const {
        Local {
            thread: Cell::new(None),
            producer_of: Cell::new((0, 0)),
            producer_context: Cell::new(None),
            context: Cell::new((0, 0)),
            waiting_edges: Cell::new([Weak(0); MOST_WAITING_EDGES]),
            has_ranges: Cell::new(false),
        }
    };
}

#[inline(always)]
pub fn with_local<T>(action: impl FnOnce(&Local) -> T) -> T {
    LOCAL.with(action)
}

/// Makes every thread work out its context and look up its queue again.
pub fn revise_contexts() {
    REVISION.fetch_add(1, Release);
}

#[inline(always)]
pub fn revision() -> u64 {
    REVISION.load(Acquire)
}

/// How long what was worked out at `revision` holds. With launch sites, each submission differs.
fn kept_for(revision: u64) -> u64 {
    if settings().stacks { 0 } else { revision }
}

impl Local {
    /// Whether [`Local::producer_context`] is for this queue, and nothing has changed since.
    #[inline(always)]
    pub fn is_producer_of(&self, queue_address: u64) -> bool {
        let (address, set_at) = self.producer_of.get();
        address == queue_address && set_at == revision()
    }

    #[inline(always)]
    pub fn producer_context(&self) -> Option<u32> {
        self.producer_context.get()
    }

    pub fn set_producer(&self, queue_address: u64, revision: u64, context: Option<u32>) {
        self.producer_context.set(context);
        self.producer_of.set((queue_address, kept_for(revision)));
    }

    pub(super) fn kept_context(&self, revision: u64) -> Option<u32> {
        let (context, kept_at) = self.context.get();
        (kept_at == revision).then_some(context)
    }

    pub(super) fn keep_context(&self, revision: u64, context: u32) {
        self.context.set((context, kept_for(revision)));
    }

    pub fn add_waiting_edge(&self, label: Weak) {
        let mut edges = self.waiting_edges.get();
        edges.rotate_left(1);
        edges[MOST_WAITING_EDGES - 1] = label;
        self.waiting_edges.set(edges);
    }

    pub fn take_waiting_edges(&self) -> impl Iterator<Item = Weak> + use<> {
        self.waiting_edges
            .take()
            .into_iter()
            .filter(|&label| label.id() != 0)
    }

    /// This thread's ranges have changed.
    pub(super) fn revise(&self) {
        self.context.set((0, 0));
        self.producer_of.set((0, 0));
    }

    /// The first call begins a [`Recorder::naming`], and so must not be made within one.
    #[inline]
    pub fn thread(&self, recorder: &'static Recorder) -> Thread {
        // After `fork` the child may have a trace of its own.
        let known = self
            .thread
            .get()
            .filter(|thread| std::ptr::eq(thread.recorder, recorder));
        known.unwrap_or_else(|| self.define_thread(recorder))
    }

    #[cold]
    fn define_thread(&self, recorder: &'static Recorder) -> Thread {
        static LANES: AtomicUsize = AtomicUsize::new(1);
        let entry = names::Thread {
            tid: process::thread_id(),
            is_runtime_worker: was_started_by_a_runtime(),
            name: process::thread_name(),
        };
        let naming = recorder.naming();
        let defined = naming.define(&entry);
        recorder.threads.add(entry.tid, defined);
        let thread = Thread {
            recorder,
            name: defined.weak,
            lane: LANES.fetch_add(1, Relaxed),
            is_worker: entry.is_runtime_worker,
            live: defined.live,
        };
        self.thread.set(Some(thread));

        thread
    }
}

/// Whether the thread's outermost function, past the thread libraries, is in a ROCm runtime.
fn was_started_by_a_runtime() -> bool {
    const DEPTH: usize = 128;
    let mut buffer = [0; DEPTH];
    let (frames, modules) = (stack::capture(&mut buffer), libraries::modules());
    let module_of = |&frame: &u64| {
        modules
            .iter()
            .find(|module| module.addresses.contains(&frame))
    };
    let mut outermost_first = frames.iter().rev().filter_map(module_of);
    let starter = outermost_first
        .find(|module| !module.is_named_like(&["libc.so", "libc-", "libpthread", "libstdc++"]));
    frames.len() < DEPTH
        && starter.is_some_and(|module| module.is_named_like(&["amdhip", "amdocl", "hsa-runtime"]))
}
