//! The threads that have an entry in the trace, which they hold for as long as they live.

use crate::failure::lock;
use crate::sys::process;
use hsatap_trace::format::names::thread;
use hsatap_trace::write::{Defined, Holder};
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Acquire;

/// A destructor could not tell us of a thread's end, since hooks run after those. So the system is
/// asked, whenever names are collected or the list would grow.
#[derive(Default)]
pub struct Threads(Mutex<HashMap<u64, Defined>>);

impl Threads {
    pub fn add(&self, tid: u64, entry: Defined) {
        let mut threads = lock(&self.0);
        if threads.len() == threads.capacity() {
            threads.retain(|&tid, _| process::has_thread(tid));
            let alive = threads.len();
            threads.reserve(alive.max(32));
        }
        threads.insert(tid, entry);
    }
}

impl Holder for Threads {
    fn show(&self, keep: &mut dyn FnMut(u32)) {
        let mut threads = lock(&self.0);
        threads.retain(|&tid, _| process::has_thread(tid));
        for entry in threads.values() {
            keep(entry.id);
            keep(entry.live[thread::CONTEXT].load(Acquire) as u32);
        }
    }
}
