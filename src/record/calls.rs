//! The program's HIP calls. While one lasts, it is the context of all that its thread submits.
//!
//! A launch must cost no record, so short calls are only summed, for a stretch at a time.

pub use super::context::{Function, Label};
pub use super::open_call::Detail;

use super::context;
use super::recorder::Recorder;
use super::thread::Local;
use crate::failure::{guarded, has_failed};
use crate::sys::clock;
use hsatap_trace::Activity;
use hsatap_trace::format::event::{HostCall, ShortCalls};
use hsatap_trace::format::names::thread;

use std::sync::atomic::Ordering::{Relaxed, Release};

/// Any call of this many host ticks, about 0.1 ms, gets a record.
const LONG_TICKS: u64 = 1 << 16;
/// A stretch of short calls ends at a pause of about 1 ms, or after about 100 ms.
const PAUSE_TICKS: u64 = 1 << 20;
const STRETCH_TICKS: u64 = 1 << 26;
/// A stretch is dropped if its calls took less than this part of the time until the next call.
const NEGLIGIBLE: u64 = 32;

/// Makes a call, and records it unless nothing is being recorded.
#[inline(always)]
pub fn make<T>(
    local: &Local,
    function: &Function,
    label: Label,
    detail: Option<Detail>,
    call: impl FnOnce() -> T,
) -> T {
    if let (Activity::Launching, Some((stream, _))) = (function.activity, label.stream) {
        local.call.launch_stream.set(stream);
    }
    let context =
        context::cached(local, function, label).or_else(|| look_up(local, function, label));
    let Some(context) = context else {
        return call();
    };
    local.enter_call(context);
    if detail.is_some() {
        local.call.detail.set(detail);
        local.call.has_part.set(false);
        local.forget_producer();
    }
    let (live, begin) = (local.live.get(), clock::tick());
    live[thread::CALL_SINCE].store(begin, Relaxed);
    // Pairs with the acquire of a reader of the live file.
    live[thread::CALL].store(context.into(), Release);

    let unwinding = Unwinding(local);
    let result = call();
    std::mem::forget(unwinding);

    let (open, end) = (&local.call, clock::tick());
    let ticks = end.wrapping_sub(begin);
    if function.may_block || ticks >= LONG_TICKS {
        record(local, begin, end);
    } else {
        if begin.wrapping_sub(open.short_end.get()) >= PAUSE_TICKS
            || begin.wrapping_sub(open.short_begin.get()) >= STRETCH_TICKS
        {
            begin_stretch(local, begin);
        }
        let shift = if function.activity == Activity::Synchronizing {
            32
        } else {
            0
        };
        open.short_end.set(end);
        open.short_ticks
            .set(open.short_ticks.get().wrapping_add(ticks << shift));
    }
    live[thread::CALL].store(0, Release);
    if detail.is_some() {
        open.detail.set(None);
    }
    local.leave_call();
    result
}

/// Leaves a call that an exception or a cancellation has ended.
struct Unwinding<'a>(&'a Local);

impl Drop for Unwinding<'_> {
    fn drop(&mut self) {
        self.0.live.get()[thread::CALL].store(0, Release);
        self.0.call.detail.set(None);
        self.0.leave_call();
    }
}

#[cold]
#[inline(never)]
fn look_up(local: &Local, function: &Function, label: Label) -> Option<u32> {
    let recorder = Recorder::current().filter(|it| it.is_recording())?;
    let context = guarded(|_| {
        let is_wanted = !has_failed() && !local.thread(recorder).is_worker();
        is_wanted.then(|| context::of_call(local, recorder, Some(function), label))
    });
    context.flatten().filter(|&context| context != 0)
}

/// Whether this thread is in a call that is being recorded.
pub fn is_in_call(local: &Local) -> bool {
    local.call.context.get() != 0
}

/// The context of the call that this thread is in, or 0.
pub fn open_context(local: &Local) -> u32 {
    local.call.context.get()
}

/// Whether that call copies a block of memory.
pub fn is_copying(local: &Local) -> bool {
    matches!(local.call.detail.get(), Some(Detail::Copy { .. }))
}

/// The runtime has loaded code for the call that this thread is in, if it is in one.
pub fn note_loaded_code(local: &Local) {
    local.call.loaded_code.set(is_in_call(local));
}

#[inline(never)]
fn record(local: &Local, begin_tick: u64, host_tick: u64) {
    // After a call inside this one, the context is gone.
    let call = HostCall {
        host_tick,
        context: local.call.context.get(),
        begin_tick,
        loaded_code: local.call.loaded_code.take().into(),
    };
    write(local, true, Some(call).filter(|call| call.context != 0));
}

#[cold]
#[inline(never)]
fn begin_stretch(local: &Local, tick: u64) {
    let (call, ticks) = (&local.call, local.call.short_ticks.get());
    let inside = (ticks >> 32) + (ticks & 0xFFFF_FFFF);
    write(
        local,
        inside * NEGLIGIBLE >= tick.wrapping_sub(call.short_begin.get()),
        None,
    );
    call.short_begin.set(tick);
}

/// Ends the stretch of short calls, and records it if it `matters`, and then the call.
fn write(local: &Local, matters: bool, call: Option<HostCall>) {
    let (host_tick, ticks) = (local.call.short_end.take(), local.call.short_ticks.take());
    let begin_tick = local.call.short_begin.take();
    let has_stretch = matters && ticks != 0;
    if let Some(recorder) =
        Recorder::current().filter(|_| (has_stretch || call.is_some()) && !has_failed())
    {
        guarded(|_| {
            let thread = local.thread(recorder);
            if has_stretch {
                recorder.call(
                    thread.lane,
                    &ShortCalls {
                        host_tick,
                        thread: thread.id(),
                        begin_tick,
                        ticks,
                    },
                );
            }
            if let Some(call) = call {
                recorder.call(thread.lane, &call);
            }
        });
    }
}
