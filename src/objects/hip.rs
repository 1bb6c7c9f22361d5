//! The numbers by which users know HIP's streams and executable graphs.

use super::handles::HandleMap;
use crate::record::thread::new_stream_number;
use crate::sys::Published;
use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// The handles below this one mean the default stream.
pub const PER_THREAD_STREAM: u64 = 2;

static CURRENT: Published<Hip> = Published::none();

thread_local!(static OWN_STREAM: Cell<u32> = const { Cell::new(0) });

/// A handle gets a new number each time that something is created with it.
#[derive(Default)]
pub struct Hip {
    streams: HandleMap<AtomicU32, 1024>,
    /// The number that is kept for a stream whose creation we came too late for, or 0.
    missed_stream: AtomicU32,
    graphs: HandleMap<Graph, 4096>,
    graph_count: AtomicU32,
}

struct Graph {
    number: AtomicU32,
    launches: AtomicU64,
}

impl Hip {
    #[inline(always)]
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    pub fn start(is_creating_a_stream: bool) {
        let hip = CURRENT.get_or_init(Self::default);
        if is_creating_a_stream {
            hip.missed_stream.store(new_stream_number(), Relaxed);
        }
    }

    pub fn stream_created(&self, handle: u64) {
        let number = self.streams.get_or_insert(handle, AtomicU32::default);
        number.store(new_stream_number(), Relaxed);
    }

    #[inline(always)]
    pub fn stream(&self, handle: u64) -> u32 {
        match handle {
            ..PER_THREAD_STREAM => 0,
            _ => self
                .streams
                .get(handle)
                .map_or_else(|| self.other_stream(handle), |it| it.load(Relaxed)),
        }
    }

    #[inline(never)]
    fn other_stream(&self, handle: u64) -> u32 {
        if handle == PER_THREAD_STREAM {
            if OWN_STREAM.get() == 0 {
                OWN_STREAM.set(new_stream_number());
            }
            return OWN_STREAM.get();
        }
        let new = || match self.missed_stream.swap(0, Relaxed) {
            0 => new_stream_number().into(),
            kept => kept.into(),
        };
        self.streams.get_or_insert(handle, new).load(Relaxed)
    }

    pub fn graph_created(&self, handle: u64) {
        if let Some(graph) = self.graphs.get(handle) {
            graph.number.store(self.new_graph_number(), Relaxed);
            graph.launches.store(0, Relaxed);
        }
        self.graph(handle);
    }

    pub fn graph(&self, handle: u64) -> u32 {
        self.graph_of(handle).number.load(Relaxed)
    }

    /// Returns the launch's number, from 1.
    pub fn count_launch(&self, handle: u64) -> u64 {
        self.graph_of(handle).launches.fetch_add(1, Relaxed) + 1
    }

    fn graph_of(&self, handle: u64) -> &Graph {
        self.graphs.get_or_insert(handle, || Graph {
            number: self.new_graph_number().into(),
            launches: AtomicU64::new(0),
        })
    }

    fn new_graph_number(&self) -> u32 {
        self.graph_count.fetch_add(1, Relaxed).saturating_add(1)
    }
}
