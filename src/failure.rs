//! What happens when something goes wrong in the shim: one message, and the program goes on.

use crate::planted;
use crate::sys::{OwnedLock, OwnedLockGuard, Refusal, process};
use std::cell::Cell;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

static FAILED: AtomicBool = AtomicBool::new(false);
static HAS_LOG: AtomicBool = AtomicBool::new(false);

thread_local!(static IS_INSIDE: Cell<bool> = const { Cell::new(false) });

thread_local!(static IS_DISPENSABLE: Cell<bool> = const { Cell::new(false) });

/// Proof that this thread has not entered the shim's work twice, and so may take its locks.
///
/// A thread enters again when a signal handler calls `exit`, whose handlers call the runtime, or
/// when another tool's code does so inside a call of ours. It may hold any lock then.
pub struct Inside(std::marker::PhantomData<*const ()>);

impl Inside {
    #[inline(always)]
    pub fn enter() -> Option<Self> {
        (!IS_INSIDE.replace(true)).then(|| Self(std::marker::PhantomData))
    }
}

impl Drop for Inside {
    #[inline(always)]
    fn drop(&mut self) {
        IS_INSIDE.set(false);
    }
}

/// Runs a piece of the shim's work, unless this thread is in the middle of another. A panic does
/// not reach the program.
#[inline(always)]
#[cfg_attr(feature = "planted-panics", track_caller)]
pub fn guarded<T>(work: impl FnOnce(&Inside) -> T) -> Option<T> {
    let inside = Inside::enter()?;
    let site = planted::Site::here();
    contained(|| {
        site.reach();
        work(&inside)
    })
}

/// The same, and leaves `errno` as it was. For calls that would not change it without us; those of
/// HSA may.
#[cfg_attr(feature = "planted-panics", track_caller)]
pub fn unnoticed<T>(work: impl FnOnce(&Inside) -> T) -> Option<T> {
    let _errno = process::KeptErrno::new();
    guarded(work)
}

/// Keeps a panic in `work` from reaching the program.
#[inline(always)]
pub fn contained<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|_| FAILED.store(true, Relaxed))
        .ok()
}

/// Runs work that the recording does not depend on. A panic in it is returned as its message.
#[cfg_attr(feature = "planted-panics", track_caller)]
pub fn dispensable(work: impl FnOnce()) -> Result<(), String> {
    let site = planted::Site::here();
    IS_DISPENSABLE.set(true);
    let result = catch_unwind(AssertUnwindSafe(|| {
        site.reach();
        work();
    }));
    IS_DISPENSABLE.set(false);
    result.map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        text.unwrap_or_default().trim_end().replace('\n', " ")
    })
}

/// Whether the shim has failed, and now only passes packets through and counts them.
#[inline(always)]
pub fn has_failed() -> bool {
    FAILED.load(Relaxed)
}

pub fn start_log(filter: &str) {
    let _ = env_logger::Builder::new()
        .parse_filters(filter)
        .format(|out, record| writeln!(out, "hsatap: {}", record.args()))
        .try_init();
    HAS_LOG.store(true, Relaxed);
}

/// Replaces the report of a panic with a single line, for the first one only.
pub fn report_panics_briefly() {
    std::panic::set_hook(Box::new(|panic| {
        if IS_DISPENSABLE.get() || FAILED.swap(true, Relaxed) {
            return;
        }
        let cause = panic.to_string().replace('\n', " ");
        let text = "internal error, the program goes on untraced; please report this";
        if HAS_LOG.load(Relaxed) {
            log::error!("{text}: {cause}");
        } else {
            let _ = writeln!(std::io::stderr(), "hsatap: {text}: {cause}");
        }
    }));
}

/// Locks `mutex`, also after a panic, which has been reported already.
#[cfg_attr(feature = "planted-panics", track_caller)]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    let guard = mutex.lock().unwrap_or_else(PoisonError::into_inner);
    planted::Site::here().reach();
    guard
}

/// Takes a lock, unless this thread has it. A thread that has entered the shim twice may be what
/// the owner is waiting for, and so gives up after a while.
pub fn wait_for<'a, T>(
    lock: &'a OwnedLock<T>,
    locks: Option<&Inside>,
) -> Option<OwnedLockGuard<'a, T>> {
    loop {
        match lock.lock() {
            Err(Refusal::TimedOut) if locks.is_some() => {}
            result => return result.ok(),
        }
    }
}
