//! Waits on the host, which are made visible in the trace.
//!
//! The runtime's own event thread does not call through the table, so it never comes this way.

use super::{items, log_call, traced};
use crate::failure::guarded;
use crate::session::waits::{Blocked, Wish};
use crate::sys::runtime::call;
use hsa_abi::SignalHandle;
use hsa_abi::functions::*;
use hsa_abi::table::ApiTable;

pub fn install(table: &mut ApiTable) {
    macro_rules! wrap {
        (one: $($function:ident $name:literal),*) => {$({
            unsafe extern "C" fn wait(signal: SignalHandle, condition: u32, value: i64, timeout: u64, state: u32) -> i64 {
                log_call(&concat!("hook ", $name));
                let blocked = traced(|session| Blocked::on(session, Wish { signal, condition, value })).flatten();
                // SAFETY: the arguments are the program's.
                let result = unsafe { call!($function(signal, condition, value, timeout, state)) };
                blocked.inspect(|thread| thread.end());
                result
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
                    while_shown(items(signals, shown), items(conditions, shown), items(values, shown), forward)
                }
            }
            table.replace($function, wait);
        })*};
    }
    wrap!(one: SIGNAL_WAIT_RELAXED "hsa_signal_wait_relaxed", SIGNAL_WAIT_SCACQUIRE "hsa_signal_wait_scacquire");
    wrap!(several: SIGNAL_WAIT_ANY, SIGNAL_WAIT_ALL);
}

fn while_shown(
    signals: &[SignalHandle],
    conditions: &[u32],
    values: &[i64],
    wait: impl FnOnce() -> u32,
) -> u32 {
    let wishes = signals.iter().zip(conditions).zip(values);
    let wishes = wishes.map(|((&signal, &condition), &value)| Wish {
        signal,
        condition,
        value,
    });
    let listed = traced(|session| Some((session, session.waits.begin(session, wishes)?)));
    let result = wait();
    if let Some((session, listed)) = listed.flatten() {
        guarded(|| session.waits.end(listed));
    }
    result
}
