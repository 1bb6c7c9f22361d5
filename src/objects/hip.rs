//! The numbers by which users know HIP's streams and executable graphs.

use super::handles::HandleMap;
use crate::record::thread::{new_stream_number, note_reused_handle};
use crate::sys::Published;
use std::cell::OnceCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

/// The handles below this one mean the default stream.
pub const PER_THREAD_STREAM: u64 = 2;

static CURRENT: Published<Hip> = Published::none();

thread_local!(static OWN_STREAM: OnceCell<u32> = const { OnceCell::new() });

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
    pub fn get() -> &'static Self {
        CURRENT.get_or_init(Self::default)
    }

    /// The program's first stream is being created, and we will not see its handle.
    pub fn miss_a_stream(&self) {
        self.missed_stream.store(new_stream_number(), Relaxed);
    }

    pub fn stream_created(&self, handle: u64) {
        let number = self.streams.get_or_insert(handle, AtomicU32::default);
        if number.swap(new_stream_number(), Relaxed) != 0 {
            note_reused_handle();
        }
    }

    pub fn stream(&self, handle: u64) -> u32 {
        let new = || match self.missed_stream.swap(0, Relaxed) {
            0 => new_stream_number().into(),
            kept => kept.into(),
        };
        match handle {
            ..PER_THREAD_STREAM => 0,
            PER_THREAD_STREAM => OWN_STREAM.with(|own| *own.get_or_init(new_stream_number)),
            _ => self.streams.get_or_insert(handle, new).load(Relaxed),
        }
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
