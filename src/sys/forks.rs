//! Keeps `fork` from copying a lock of the C library that one of our calls holds.
//!
//! glibc does not reset the lock of `dl_iterate_phdr` in the child, which would hang at its next
//! `dlopen`. Both counters are sequentially consistent, so each side sees the other or is seen.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// A bound, since the holder may be the forking thread itself, interrupted by a signal.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

static FORKS: AtomicU32 = AtomicU32::new(0);
static HOLDERS: AtomicU32 = AtomicU32::new(0);

/// Runs the short `action` unless a fork is under way. It never waits for one: the caller may hold
/// a lock that the program's own fork handlers need.
pub fn unless_forking<T>(action: impl FnOnce() -> T) -> Option<T> {
    HOLDERS.fetch_add(1, SeqCst);
    let result = (FORKS.load(SeqCst) == 0).then(action);
    HOLDERS.fetch_sub(1, SeqCst);
    result
}

pub extern "C" fn before() {
    FORKS.fetch_add(1, SeqCst);
    let began = Instant::now();
    while HOLDERS.load(SeqCst) != 0 && began.elapsed() < LONGEST_WAIT {
        std::thread::yield_now();
    }
}

pub extern "C" fn in_parent() {
    FORKS.fetch_sub(1, SeqCst);
}

pub fn in_child() {
    FORKS.store(0, SeqCst);
    HOLDERS.store(0, SeqCst);
}
