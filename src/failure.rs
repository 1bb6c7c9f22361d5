//! What happens when something goes wrong in the shim: one message, and the program goes on.

use crate::record::Recorder;
use crate::sys::process;
use hsatap_trace::NoteKind;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError};

static FAILED: AtomicBool = AtomicBool::new(false);
static FAILED_AGAIN: AtomicBool = AtomicBool::new(false);

/// Runs `action`, and keeps a panic from reaching the program.
#[inline(always)]
pub fn guarded<T>(action: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(action))
        .map_err(|_| give_up())
        .ok()
}

/// The same, and leaves `errno` as it was. For calls that would not change it without us; those of
/// HSA may.
pub fn unnoticed<T>(action: impl FnOnce() -> T) -> Option<T> {
    process::keeping_errno(|| guarded(action))
}

/// Whether the shim has failed, and now only passes packets through and counts them.
#[inline]
pub fn has_failed() -> bool {
    FAILED.load(Relaxed)
}

/// Whether it has failed even at that, and so no longer meters rings either.
#[inline]
pub fn has_failed_again() -> bool {
    FAILED_AGAIN.load(Relaxed)
}

#[cold]
fn give_up() {
    if FAILED.swap(true, Relaxed) {
        FAILED_AGAIN.store(true, Relaxed);
    } else {
        crate::queue::revise_plans();
        let note = "an internal error stopped the tracing; later packets are only counted";
        let _ = catch_unwind(|| {
            Recorder::current().map(|recorder| recorder.note(NoteKind::UntracedQueue, note))
        });
    }
}

/// Starts the log, and replaces the report of a panic with a single line.
pub fn install_reporting(filter: &str) {
    let _ = env_logger::Builder::new()
        .parse_filters(filter)
        .format(|out, record| writeln!(out, "hsatap: {}", record.args()))
        .try_init();
    std::panic::set_hook(Box::new(|panic| {
        if !has_failed() {
            let cause = panic.to_string().replace('\n', " ");
            log::error!(
                "internal error, the program goes on untraced; please report this: {cause}"
            );
        }
    }));
}

/// Locks `mutex`, also after a panic, which has been reported already.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
