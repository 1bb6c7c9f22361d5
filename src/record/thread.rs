//! What each of the program's threads is doing: who it is, and the context of what it submits.

use super::{Recorder, ranges};
use crate::lifecycle::settings;
use crate::queue::{Lane, Producer};
use crate::sys::{libraries, process, stack};
use hsatap_trace::format::names::{Kind, thread};
use hsatap_trace::write::{Live, Priority};
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Rises whenever something changes that threads have cached. [`revise_contexts`] releases the
/// change, and [`revision`] acquires it.
static REVISION: AtomicU64 = AtomicU64::new(1);

/// Range edges before a thread's first packet that still get their tags.
const MOST_WAITING_EDGES: usize = 16;

/// A thread's entry in the trace.
#[derive(Clone, Copy)]
pub struct Thread {
    recorder: &'static Recorder,
    pub id: u32,
    /// A runtime's thread that submits on behalf of others: its ranges and stack say nothing.
    pub is_worker: bool,
    pub live: Live,
}

/// The queue that a thread submitted to last.
#[derive(Clone, Copy)]
pub struct LastQueue {
    pub lane: &'static Lane,
    /// The queue's id, since a lane goes on to serve other queues.
    pub id: u32,
}

impl LastQueue {
    /// The queue that `lane` serves now.
    pub fn of(lane: &'static Lane) -> Self {
        let id = lane.queue_id();
        Self { lane, id }
    }
}

/// A thread's own state. It has no destructor: hooks run after those, and registering one takes
/// the loader's lock.
pub struct Local {
    thread: Cell<Option<Thread>>,
    /// The queue, and the [`REVISION`] or 0, for which `producer` holds.
    producer_for: Cell<(u64, u64)>,
    producer: Cell<Producer>,
    /// The revision for which `context` holds, or 0.
    revision: Cell<u64>,
    context: Cell<u32>,
    last_queue: Cell<Option<LastQueue>>,
    /// Labels of range edges that are to get a tag once there is a queue; 0 in unused places.
    waiting_edges: Cell<[u32; MOST_WAITING_EDGES]>,
    /// Whether it has ever pushed a range.
    pub(super) has_ranges: Cell<bool>,
}

thread_local! {
    static LOCAL: Local = const {
        Local {
            thread: Cell::new(None),
            producer_for: Cell::new((0, 0)),
            producer: Cell::new(Producer::UNSEEN),
            revision: Cell::new(0),
            context: Cell::new(0),
            last_queue: Cell::new(None),
            waiting_edges: Cell::new([0; MOST_WAITING_EDGES]),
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
    /// Whether [`Local::producer`] is for this queue, and nothing has changed since it was set.
    #[inline(always)]
    pub fn is_producer_of(&self, queue_address: u64) -> bool {
        let (address, set_at) = self.producer_for.get();
        address == queue_address && set_at == revision()
    }

    #[inline(always)]
    pub fn producer(&self) -> Producer {
        self.producer.get()
    }

    pub fn set_producer(&self, queue_address: u64, revision: u64, producer: Producer) {
        self.producer_for.set((queue_address, kept_for(revision)));
        self.producer.set(producer);
    }

    /// Differs between all threads that are alive.
    #[inline]
    pub fn identity(&self) -> u64 {
        std::ptr::from_ref(self) as u64
    }

    pub fn last_queue(&self) -> Option<LastQueue> {
        self.last_queue.get()
    }

    pub fn set_last_queue(&self, queue: Option<LastQueue>) {
        self.last_queue.set(queue);
    }

    /// After `fork`, the queue and the labels' ids are those of the parent's trace.
    pub(super) fn forget_queue(&self) {
        self.last_queue.take();
        self.waiting_edges.take();
    }

    pub fn add_waiting_edge(&self, label: u32) {
        let mut edges = self.waiting_edges.get();
        edges.rotate_left(1);
        edges[MOST_WAITING_EDGES - 1] = label;
        self.waiting_edges.set(edges);
    }

    pub fn take_waiting_edges(&self) -> impl Iterator<Item = u32> + use<> {
        self.waiting_edges
            .take()
            .into_iter()
            .filter(|&label| label != 0)
    }

    /// This thread's ranges have changed.
    pub(super) fn revise(&self) {
        self.revision.set(0);
        self.producer_for.set((0, 0));
    }

    /// The context id for what this thread submits now.
    pub fn context(&self, recorder: &'static Recorder) -> u32 {
        let revision = revision();
        if self.revision.get() != revision {
            self.context.set(self.define_context(recorder));
            self.revision.set(kept_for(revision));
        }
        self.context.get()
    }

    fn define_context(&self, recorder: &'static Recorder) -> u32 {
        let thread = self.thread(recorder);
        if thread.is_worker {
            return 0;
        }
        let site = if settings().stacks {
            recorder.sites.current(recorder.file)
        } else {
            0
        };
        let range = if self.has_ranges.get() {
            ranges::innermost(recorder, thread.id)
        } else {
            0
        };
        let key = [
            thread.id,
            range,
            ranges::innermost_process_wide(recorder, thread.id),
            site,
        ];
        let priority = if key[1..] == [0; 3] {
            Priority::Normal
        } else {
            Priority::Detail
        };
        recorder.contexts.id(key, || {
            recorder
                .file
                .define(Kind::Context, &key.map(u64::from), priority)
        })
    }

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
        let name = recorder.label(&process::thread_name());
        let is_worker = was_started_by_a_runtime();
        let words = [process::thread_id(), name.into(), is_worker.into()];
        let (id, live) =
            recorder
                .file
                .define_live(Kind::Thread, &words, thread::LIVE_WORDS, Priority::Normal);
        let thread = Thread {
            recorder,
            id,
            is_worker,
            live,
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
