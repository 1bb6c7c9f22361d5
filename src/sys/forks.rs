//! Keeps `fork` from copying a lock of the C library that one of our calls holds.
//!
//! glibc does not reset the lock of `dl_iterate_phdr` in the child, which would hang at its next
//! `dlopen`. So every walk of the loader's list, the unwinder's too, happens between forks.
//! Both counters are sequentially consistent, so each side sees the other or is seen.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// A bound, since the walker may be the forking thread itself, interrupted by a signal.
const LONGEST_WAIT_FOR_WALKERS: Duration = Duration::from_secs(5);
/// A bound, since another fork handler may need a lock that the walker's caller holds. That fork
/// then cannot happen before the walk has ended.
const LONGEST_WAIT_FOR_FORK: Duration = Duration::from_secs(1);

static FORKS: AtomicU32 = AtomicU32::new(0);
static WALKERS: AtomicU32 = AtomicU32::new(0);

/// While it exists, a new fork waits.
pub struct NoFork(());

impl NoFork {
    /// Nothing if a fork is under way.
    pub fn try_begin() -> Option<Self> {
        Some(Self::announce()).filter(|_| FORKS.load(SeqCst) == 0)
    }

    /// Waits for a fork that is under way.
    pub fn begin() -> Self {
        Self::try_begin().unwrap_or_else(|| {
            let began = Instant::now();
            while began.elapsed() < LONGEST_WAIT_FOR_FORK {
                std::thread::yield_now();
                if FORKS.load(SeqCst) == 0
                    && let Some(begun) = Self::try_begin()
                {
                    return begun;
                }
            }
            Self::announce()
        })
    }

    fn announce() -> Self {
        WALKERS.fetch_add(1, SeqCst);
        Self(())
    }
}

impl Drop for NoFork {
    fn drop(&mut self) {
        // A child that was forked from a signal handler has already been set to 0.
        let _ = WALKERS.fetch_update(SeqCst, SeqCst, |count| count.checked_sub(1));
    }
}

pub extern "C" fn before() {
    FORKS.fetch_add(1, SeqCst);
    let began = Instant::now();
    while WALKERS.load(SeqCst) != 0 && began.elapsed() < LONGEST_WAIT_FOR_WALKERS {
        std::thread::yield_now();
    }
}

pub extern "C" fn in_parent() {
    FORKS.fetch_sub(1, SeqCst);
}

pub fn in_child() {
    FORKS.store(0, SeqCst);
    WALKERS.store(0, SeqCst);
}
