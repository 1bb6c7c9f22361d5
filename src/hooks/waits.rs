//! Waits on the host, which are made visible in the trace.
//!
//! The runtime's own event thread does not call through the table, so it never comes this way.

use super::common::{items, log_call, signal_at, traced};
use crate::objects::waits::WaitCondition;
use crate::sys::runtime::call;
use hsa_abi::SignalHandle;
use hsa_abi::functions::*;
use hsa_abi::table::ApiTable;

/// What a wait for several signals returns when its time is up.
const TIMED_OUT: u32 = u32::MAX;

pub fn install(table: &mut ApiTable) {
    macro_rules! wrap {
        (one: $($function:ident $name:literal),*) => {$({
            unsafe extern "C" fn wait(signal: SignalHandle, condition: u32, value: i64, timeout: u64, state: u32) -> i64 {
                log_call(&concat!("hook ", $name));
                let wanted = WaitCondition { signal, condition, value };
                // SAFETY: the arguments are the program's.
                unsafe { while_one_is_shown(wanted, || call!($function(signal, condition, value, timeout, state))) }
            }
            table.replace($function, wait);
        })*};
        (several: $($function:ident),*) => {$({
            unsafe extern "C" fn wait(
                count: u32,
                signals: *const SignalHandle,
                conditions: *const u32,
                values: *const i64,
                timeout: u64,
                state: u32,
                found: *mut i64,
            ) -> u32 {
                // SAFETY: the arguments are the program's, so each list has `count` items.
                unsafe {
                    let forward = || call!($function(count, signals, conditions, values, timeout, state, found));
                    // With a timeout of 0 the call only looks, and a program may make it in a tight loop.
                    let shown = if timeout == 0 { 0 } else { count };
                    while_several_are_shown(items(signals, shown), items(conditions, shown), items(values, shown), forward)
                }
            }
            table.replace($function, wait);
        })*};
    }
    wrap!(one: SIGNAL_WAIT_RELAXED "hsa_signal_wait_relaxed", SIGNAL_WAIT_SCACQUIRE "hsa_signal_wait_scacquire");
    wrap!(several: SIGNAL_WAIT_ANY, SIGNAL_WAIT_ALL);
}

/// # Safety
/// The signal must be that of the program's call.
#[inline(always)]
unsafe fn while_one_is_shown(wanted: WaitCondition, wait: impl FnOnce() -> i64) -> i64 {
    // SAFETY: as the caller promises.
    let signal = unsafe { signal_at(wanted.signal) };
    let shown = signal.and_then(|it| traced(|session| session.waits.begin_one(it, wanted)));
    let value = wait();
    if let Some(shown) = shown {
        traced(|session| session.waits.end(&shown, !wanted.is_met_by(value)));
    }
    value
}

fn while_several_are_shown(
    signals: &[SignalHandle],
    conditions: &[u32],
    values: &[i64],
    wait: impl FnOnce() -> u32,
) -> u32 {
    let wanted = signals.iter().zip(conditions).zip(values);
    let wanted = wanted.map(|((&signal, &condition), &value)| WaitCondition {
        signal,
        condition,
        value,
    });
    let shown = traced(|session| session.waits.begin_several(wanted));
    let result = wait();
    if let Some(shown) = shown.flatten() {
        traced(|session| session.waits.end(&shown, result == TIMED_OUT));
    }
    result
}
