//! A sleeping lock that knows its owner, for code that may be entered again on the same thread:
//! from another tool's packet handler, or from a signal handler.

use super::process::this_thread;
use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

/// Set beside the owner while a thread may be asleep. Thread pointers are aligned.
const HAS_SLEEPERS: u64 = 1;
/// An owner that runs lets go within microseconds.
const SPINS: u32 = 100;
const LONGEST_WAIT: Duration = Duration::from_millis(100);

pub struct OwnedLock<T> {
    /// The owner's [`this_thread`], or 0.
    word: AtomicU64,
    value: UnsafeCell<T>,
}

// SAFETY: only the one guard that exists at a time reaches the value.
unsafe impl<T: Send> Sync for OwnedLock<T> {}

/// Why a lock was not had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    HeldByThisThread,
    /// Its owner may be waiting for this thread.
    TimedOut,
}

pub struct OwnedLockGuard<'a, T>(&'a OwnedLock<T>, PhantomData<*mut T>);

impl<T> OwnedLock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            word: AtomicU64::new(0),
            value: UnsafeCell::new(value),
        }
    }

    #[inline(always)]
    pub fn try_lock(&self) -> Option<OwnedLockGuard<'_, T>> {
        self.take_as(this_thread())
    }

    pub fn lock(&self) -> Result<OwnedLockGuard<'_, T>, Refusal> {
        if self.word.load(Relaxed) & !HAS_SLEEPERS == this_thread() {
            return Err(Refusal::HeldByThisThread);
        }
        for _ in 0..SPINS {
            if self.word.load(Relaxed) == 0
                && let Some(guard) = self.try_lock()
            {
                return Ok(guard);
            }
            std::hint::spin_loop();
        }
        let began = Instant::now();
        loop {
            // Others may still be asleep, so whoever comes this way must wake the next.
            if let Some(guard) = self.take_as(this_thread() | HAS_SLEEPERS) {
                return Ok(guard);
            }
            let mark = |word| (word != 0).then_some(word | HAS_SLEEPERS);
            if let Ok(word) = self.word.fetch_update(Relaxed, Relaxed, mark) {
                let left = LONGEST_WAIT.checked_sub(began.elapsed());
                self.sleep(word | HAS_SLEEPERS, left.ok_or(Refusal::TimedOut)?);
            }
        }
    }

    #[inline(always)]
    fn take_as(&self, owner: u64) -> Option<OwnedLockGuard<'_, T>> {
        let taken = self.word.compare_exchange(0, owner, Acquire, Relaxed);
        taken.ok().map(|_| OwnedLockGuard(self, PhantomData))
    }

    fn sleep(&self, while_word_is: u64, limit: Duration) {
        let limit = libc::timespec {
            tv_sec: 0,
            tv_nsec: limit.subsec_nanos().into(),
        };
        self.futex(libc::FUTEX_WAIT, while_word_is as u32, Some(&limit));
    }

    #[cold]
    #[inline(never)]
    fn wake_one(&self) {
        self.futex(libc::FUTEX_WAKE, 1, None);
    }

    fn futex(&self, operation: i32, value: u32, limit: Option<&libc::timespec>) {
        let (operation, limit) = (
            operation | libc::FUTEX_PRIVATE_FLAG,
            limit.map_or(std::ptr::null(), std::ptr::from_ref),
        );
        // SAFETY: the kernel only reads the word's low half, which comes first, and the limit.
        unsafe { libc::syscall(libc::SYS_futex, self.word.as_ptr(), operation, value, limit) };
    }
}

impl<T> Drop for OwnedLockGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.word.swap(0, Release) & HAS_SLEEPERS != 0 {
            self.0.wake_one();
        }
    }
}

impl<T> Deref for OwnedLockGuard<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for OwnedLockGuard<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this guard holds the lock, and is borrowed alone.
        unsafe { &mut *self.0.value.get() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_exclude_each_other() {
        let lock = OwnedLock::new(0u64);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for round in 0..20_000 {
                        let mut count = std::iter::repeat_with(|| lock.lock())
                            .find_map(Result::ok)
                            .unwrap();
                        let before = *count;
                        if round % 1000 == 0 {
                            std::thread::yield_now();
                        }
                        *count = before + 1;
                    }
                });
            }
        });
        assert_eq!(*lock.try_lock().unwrap(), 80_000);
    }

    #[test]
    fn nobody_waits_for_ever() {
        let lock = OwnedLock::new(());
        let _held = lock.try_lock().unwrap();
        assert_eq!(lock.lock().err(), Some(Refusal::HeldByThisThread));
        let other = std::thread::scope(|scope| scope.spawn(|| lock.lock().err()).join());
        assert_eq!(other.unwrap(), Some(Refusal::TimedOut));
    }
}
