//! What we keep for each of the program's threads.

use super::context_cache::ContextCache;
use super::open_call::OpenCall;
use super::recorder::Recorder;
use crate::config::settings;
use crate::sys::python::Python;
use crate::sys::{libraries, process, stack};
use hsatap_settings::Sources;
use hsatap_trace::format::entry::Weak;
use hsatap_trace::format::names::{self, thread};
use hsatap_trace::write::Live;
use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

/// Rises whenever something changes that threads have cached. [`revise_contexts`] releases the
/// change, and [`revision`] acquires it.
static REVISION: AtomicU64 = AtomicU64::new(1);

/// How often a new stream has got the handle of an earlier one.
static REUSED_HANDLES: AtomicU64 = AtomicU64::new(0);
static NO_ENTRY: LiveWords = [const { AtomicU64::new(0) }; _];

type LiveWords = [AtomicU64; thread::LIVE_WORDS];

/// Range edges before a thread's first packet that still get their tags.
const MOST_WAITING_EDGES: usize = 16;

/// A thread's entry in the trace.
#[derive(Clone, Copy)]
pub struct Thread {
    recorder: &'static Recorder,
    pub name: Weak,
    /// Spreads threads evenly over locks.
    pub lane: usize,
    pub(super) starter: Starter,
    tid: u64,
    pub live: Live,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Starter {
    Program,
    /// It submits on behalf of others, so its ranges and stack say nothing. OpenCL has one for
    /// each command queue.
    Runtime {
        stream: Option<u32>,
    },
}

impl Thread {
    pub fn id(self) -> u32 {
        self.name.id()
    }

    pub fn is_worker(self) -> bool {
        self.starter != Starter::Program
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
    /// Its plain context, with the revision for which that holds or 0, and what it consists of.
    context: Cell<(Weak, u64)>,
    pub(super) plain_parts: Cell<names::Context>,
    pub(super) contexts: Cell<ContextCache>,
    /// While it is being recorded, the seed of that cache's keys, with the revision for which it holds.
    seed: Cell<(u64, u64)>,
    /// Those of its entry.
    pub(super) live: Cell<&'static LiveWords>,
    /// Whether that is the one for its next submission to the same queue outside a call.
    keeps_plain: Cell<bool>,
    pub call: OpenCall,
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
            context: Cell::new((Weak(0), 0)),
            plain_parts: Cell::new(names::Context { thread: 0, range: 0, process_range: 0, site: 0, call: 0 }),
            contexts: Cell::new(ContextCache::NONE),
 seed: Cell::new((0, 0)),
 live: Cell::new(&NO_ENTRY),
            keeps_plain: Cell::new(false),
            call: OpenCall::none(),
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

/// Whether the context of a submission depends on the thread's stack.
pub(super) fn takes_stacks() -> bool {
    settings().stacks || Python::current().is_some()
}

/// A stream's handle has come to mean another, so no context that was cached for it may be used.
pub fn note_reused_handle() {
    REUSED_HANDLES.fetch_add(1, Relaxed);
    revise_contexts();
}

pub(super) fn reused_handles() -> u64 {
    REUSED_HANDLES.load(Relaxed)
}

/// The number for a new stream.
pub fn new_stream_number() -> u32 {
    static STREAMS: AtomicU32 = AtomicU32::new(0);
    STREAMS.fetch_add(1, Relaxed).saturating_add(1)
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
        self.keeps_plain
            .set(!takes_stacks() && self.kept_context(revision).is_some());
        let is_kept = self.call.context.get() != 0 || !takes_stacks();
        self.producer_of
            .set((queue_address, if is_kept { revision } else { 0 }));
    }

    /// Makes the next submission look up its queue and its context.
    #[inline(always)]
    pub(super) fn forget_producer(&self) {
        self.producer_of.set((0, 0));
    }

    #[inline(always)]
    pub(super) fn enter_call(&self, context: u32) {
        self.call.context.set(context);
        self.producer_context
            .set(self.producer_context.get().map(|_| context));
    }

    #[inline(always)]
    pub(super) fn leave_call(&self) {
        self.call.context.set(0);
        let plain = self.context.get().0.id();
        match self.keeps_plain.get() {
            true => self
                .producer_context
                .set(self.producer_context.get().map(|_| plain)),
            false => self.forget_producer(),
        }
    }

    #[inline(always)]
    pub(super) fn kept_context(&self, revision: u64) -> Option<Weak> {
        let (context, kept_at) = self.context.get();
        (kept_at == revision).then_some(context)
    }

    pub(super) fn keep_context(&self, revision: u64, context: Weak) {
        self.context.set((context, revision));
    }

    pub(super) fn context_cache(&self, thread: Thread) -> ContextCache {
        if !self.contexts.get().has_room() {
            self.contexts.set(
                thread
                    .recorder
                    .threads
                    .new_cache(thread.tid, takes_stacks()),
            );
        }
        self.contexts.get()
    }

    #[inline(always)]
    pub(super) fn seed(&self) -> Option<u64> {
        let (seed, kept_at) = self.seed.get();
        (kept_at == revision()).then_some(seed)
    }

    pub(super) fn keep_seed(&self, revision: u64, seed: u64) {
        self.seed.set((seed, revision));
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
        self.context.set((Weak(0), 0));
        self.seed.set((0, 0));
        self.forget_producer();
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
        let starter = starter();
        let entry = names::Thread {
            tid: process::thread_id(),
            is_runtime_worker: starter != Starter::Program,
            name: process::thread_name(),
        };
        let naming = recorder.naming();
        let defined = naming.define(&entry);
        recorder.threads.add(entry.tid, defined);
        let thread = Thread {
            recorder,
            name: defined.weak,
            lane: LANES.fetch_add(1, Relaxed),
            starter,
            tid: entry.tid,
            live: defined.live,
        };
        self.thread.set(Some(thread));
        self.contexts.set(ContextCache::NONE);
        self.live
            .set(thread.live.first_chunk().unwrap_or(&NO_ENTRY));

        thread
    }
}

/// By the module of the thread's outermost function, past the thread libraries.
fn starter() -> Starter {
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
    match starter.filter(|_| frames.len() < DEPTH) {
        Some(module) if module.is_named_like(&["amdocl"]) => Starter::Runtime {
            stream: (settings().context != Sources::default()).then(new_stream_number),
        },
        Some(module) if module.is_named_like(&["amdhip", "hsa-runtime"]) => {
            Starter::Runtime { stream: None }
        }
        _ => Starter::Program,
    }
}
