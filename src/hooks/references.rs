//! Counting `hsa_init` and `hsa_shut_down`, to finish just before the runtime does.
//!
//! ROCr 7.2 refuses every call by the time that it tells its tools. But the last stamps need its
//! clocks, and it reports the signals that are not given back.

use super::common::traced;
use super::hip;
use crate::failure::guarded;
use crate::lifecycle;
use crate::session::Session;
use crate::sys::runtime::call;
use hsa_abi::functions::{INIT, SHUT_DOWN};
use hsa_abi::table::ApiTable;
use hsa_abi::{SUCCESS, Status};
use hsatap_protocol::Signal;
use std::cell::Cell;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32};

/// Whether a runtime has offered us its table, and so will tell us before it goes away.
static IS_RUNNING: AtomicBool = AtomicBool::new(false);
/// The starts that have not had their shut-down, as far as we have seen them.
static REFERENCES: AtomicI64 = AtomicI64::new(0);
/// Further copies of the runtime, which tell us of their end just as the traced one does.
static OTHER_RUNTIMES: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static COUNTED_HERE: Cell<u64> = const { Cell::new(0) };
    static IS_SHUTTING_DOWN: Cell<bool> = const { Cell::new(false) };
}

pub fn install(table: &mut ApiTable) {
    table.replace(INIT, init);
    table.replace(SHUT_DOWN, shut_down);
}

pub fn is_runtime_running() -> bool {
    IS_RUNNING.load(Acquire)
}

pub fn runtime_started() {
    REFERENCES.store(0, Release);
    count_start();
    IS_RUNNING.store(true, Release);
}

pub fn other_runtime_started() {
    OTHER_RUNTIMES.fetch_add(1, AcqRel);
}

/// Says whether it is the runtime that we trace, and then finishes if the count has not foreseen it.
pub fn runtime_stopping() -> bool {
    let count_off = |others: u32| others.checked_sub(1);
    if !IS_SHUTTING_DOWN.get()
        && OTHER_RUNTIMES
            .fetch_update(AcqRel, Acquire, count_off)
            .is_ok()
    {
        return false;
    }
    IS_RUNNING.store(false, Release);
    finish();
    true
}

/// Makes a call of `hsa_init`, and counts it once. One that races with the very first has come
/// through the table before our hook was in it.
pub fn counting(start: impl FnOnce() -> Status) -> Status {
    let (before, status) = (COUNTED_HERE.get(), start());
    if status == SUCCESS && COUNTED_HERE.get() == before {
        count_start();
    }
    status
}

fn count_start() {
    COUNTED_HERE.set(COUNTED_HERE.get() + 1);
    REFERENCES.fetch_add(1, AcqRel);
}

unsafe extern "C" fn init() -> Status {
    traced(|session| hip::install_in_caller(session.recorder));
    // SAFETY: this hook has replaced that function.
    counting(|| unsafe { call!(INIT()) })
}

unsafe extern "C" fn shut_down() -> Status {
    let session = Session::current();
    let is_last = REFERENCES.fetch_sub(1, AcqRel) <= 1;
    let exposed_signals = if is_last { finish() } else { 0 };
    IS_SHUTTING_DOWN.set(true);
    // SAFETY: this hook has replaced that function.
    let status = unsafe { call!(SHUT_DOWN()) };
    IS_SHUTTING_DOWN.set(false);
    // Another tool may hold a reference of its own, and packets then go on to complete signals
    // that we gave back. The runtime hands those out first, so we take them again for good.
    if let Some((before, now)) = session.zip(Session::current())
        && std::ptr::eq(before, now)
    {
        (0..exposed_signals).for_each(|_| _ = now.runtime.create_signal(0));
        REFERENCES.fetch_max(0, AcqRel);
        if is_last {
            guarded(|_| now.set_closing(false));
        }
    }
    status
}

/// Takes the last outcomes, and gives our signals back. Returns how many those were, if a packet
/// may still name one.
fn finish() -> usize {
    let Some(session) = Session::current() else {
        return 0;
    };
    lifecycle::flush();
    let given_back = guarded(|inside| {
        let mut queues = session.queues.all();
        let is_busy = queues.any(|queue| queue.in_flight().next().is_some());
        let signals = session.dissolve(inside);
        for &signal in &signals {
            // What waits at a gate must not wait for ever.
            signal.set_value(0);
            // SAFETY: we created it, and the session has let go of it.
            unsafe { session.runtime.destroy_signal(signal) };
        }
        signals.len() * usize::from(is_busy)
    });
    given_back.unwrap_or(0)
}
