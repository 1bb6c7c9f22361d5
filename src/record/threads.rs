//! The threads that have an entry in the trace, which they hold for as long as they live.

use super::context_cache::ContextCache;
use crate::failure::lock;
use crate::sys::process;
use hsatap_trace::format::names::thread;
use hsatap_trace::write::{Defined, Holder};
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Acquire;

/// Pairs of places in a thread's cache: for its streams and functions, or for a large model's stacks.
const FEW_CONTEXTS: usize = 64;
const MANY_CONTEXTS: usize = 2048;

/// A destructor could not tell us of a thread's end, since hooks run after those. So the system is
/// asked, whenever names are collected or the list would grow.
#[derive(Default)]
pub struct Threads(Mutex<List>);

#[derive(Default)]
struct List {
    alive: HashMap<u64, (Defined, ContextCache)>,
    /// The caches of threads that have ended.
    spare: Vec<ContextCache>,
}

impl Threads {
    pub fn add(&self, tid: u64, entry: Defined) {
        let list = &mut *lock(&self.0);
        if list.alive.len() == list.alive.capacity() {
            list.drop_ended();
            list.alive.reserve(list.alive.len().max(32));
        }
        let replaced = list.alive.insert(tid, (entry, ContextCache::NONE));
        list.spare
            .extend(replaced.map(|it| it.1).filter(|it| it.has_room()));
    }

    /// An empty cache, whose contexts the thread will hold.
    pub fn new_cache(&self, tid: u64, with_stacks: bool) -> ContextCache {
        let list = &mut *lock(&self.0);
        let pairs = if with_stacks {
            MANY_CONTEXTS
        } else {
            FEW_CONTEXTS
        };
        let spare = list.spare.pop().inspect(|cache| cache.clear());
        let cache = spare.unwrap_or_else(|| ContextCache::new(pairs));
        list.alive.entry(tid).and_modify(|it| it.1 = cache);
        cache
    }
}

impl List {
    fn drop_ended(&mut self) {
        let ended = self.alive.extract_if(|&tid, _| !process::has_thread(tid));
        self.spare
            .extend(ended.map(|(_, it)| it.1).filter(|it| it.has_room()));
    }
}

impl Holder for Threads {
    fn show(&self, keep: &mut dyn FnMut(u32)) {
        let mut list = lock(&self.0);
        list.drop_ended();
        for (entry, cache) in list.alive.values() {
            keep(entry.id);
            keep(entry.live[thread::CONTEXT].load(Acquire) as u32);
            cache.contexts().for_each(&mut *keep);
        }
    }
}
