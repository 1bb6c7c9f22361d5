//! The indices of a proxy's ring, and who reserves each of its slots.
//!
//! These hooks read a queue before they know whose it is, as the runtime would. Every ordering
//! that the program may ask for gets the strongest.

use crate::failure::guarded;
use crate::queue::{Proxy, producer};
use crate::record::thread::with_local;
use crate::rewrite::Origin;
use crate::sys::runtime::call;
use hsa_abi::Queue;
use hsa_abi::functions::*;
use hsa_abi::table::ApiTable;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

pub fn install(table: &mut ApiTable) {
    macro_rules! wrap {
        ($ours:ident $arguments:tt -> $result:ty, $foreign:block: $($function:ident),*) => {
            $(wrap!(@one $function $ours $arguments $result, $foreign);)*
        };
        (@one $function:ident $ours:ident ($($argument:ident),*) $result:ty, $foreign:block) => {{
            unsafe extern "C" fn hook(queue: *const Queue $(, $argument: u64)*) -> $result {
                #[cold]
                #[inline(never)]
                unsafe extern "C" fn foreign(queue: *const Queue $(, $argument: u64)*) -> $result {
                    $foreign
                    // SAFETY: the arguments are the program's.
                    unsafe { call!($function(queue $(, $argument)*)) }
                }
                // SAFETY: the queue is the program's, which keeps it during the call.
                unsafe {
                    match Proxy::of_queue(queue) {
                        Some(proxy) => $ours(proxy $(, $argument)*),
                        None => foreign(queue $(, $argument)*),
                    }
                }
            }
            table.replace($function, hook);
        }};
    }
    wrap!(add(count) -> u64, { producer::forget_target(); }:
        ADD_WRITE_INDEX_SCACQ_SCREL, ADD_WRITE_INDEX_SCACQUIRE, ADD_WRITE_INDEX_RELAXED, ADD_WRITE_INDEX_SCRELEASE);
    wrap!(compare_and_swap(expected, new) -> u64, { producer::forget_target(); }:
        CAS_WRITE_INDEX_SCACQ_SCREL, CAS_WRITE_INDEX_SCACQUIRE, CAS_WRITE_INDEX_RELAXED, CAS_WRITE_INDEX_SCRELEASE);
    wrap!(store(new) -> (), { producer::forget_target(); }: STORE_WRITE_INDEX_RELAXED, STORE_WRITE_INDEX_SCRELEASE);
    wrap!(write_index() -> u64, {}: LOAD_WRITE_INDEX_SCACQUIRE, LOAD_WRITE_INDEX_RELAXED);
    wrap!(read_index() -> u64, {}: LOAD_READ_INDEX_SCACQUIRE, LOAD_READ_INDEX_RELAXED);
}

#[inline(always)]
fn add(proxy: &Proxy, count: u64) -> u64 {
    if count != 1 {
        return add_generally(proxy, count);
    }
    with_local(|local| {
        if !local.is_producer_of(proxy.handle() as u64) {
            return add_generally(proxy, 1);
        }
        match local.producer_context() {
            Some(context) => add_noted(proxy, context),
            None => proxy.reservations().fetch_add(1, AcqRel),
        }
    })
}

#[inline(never)]
extern "C" fn add_noted(proxy: &Proxy, context: u32) -> u64 {
    let origin = Origin::now(context);
    let index = proxy.reservations().fetch_add(1, AcqRel);
    proxy.owner.reservations.note(index, 1, origin);
    index
}

#[inline(never)]
extern "C" fn add_generally(proxy: &Proxy, count: u64) -> u64 {
    let context = context(proxy);
    let first = proxy.reservations().fetch_add(count, AcqRel);
    note(proxy, first, count, context);
    first
}

fn compare_and_swap(proxy: &Proxy, expected: u64, new: u64) -> u64 {
    let (context, index) = (context(proxy), proxy.reservations());
    let swapped = index.compare_exchange(expected, new, AcqRel, Acquire);
    if swapped.is_ok() {
        note(proxy, expected, new.saturating_sub(expected), context);
    }
    let (Ok(found) | Err(found)) = swapped;
    found
}

/// The packets may be written already, so they are noted before the index lets them go.
fn store(proxy: &Proxy, new: u64) {
    let (context, old) = (context(proxy), write_index(proxy));
    note(proxy, old, new.saturating_sub(old), context);
    proxy.reservations().store(new, Release);
}

#[inline(always)]
fn write_index(proxy: &Proxy) -> u64 {
    proxy.reservations().load(Acquire)
}

#[inline(always)]
fn read_index(proxy: &Proxy) -> u64 {
    proxy.owner.read_index(proxy)
}

/// The calling thread's context, unless the queue is not being recorded. Call it before reserving.
fn context(proxy: &Proxy) -> Option<u32> {
    with_local(|local| match local.is_producer_of(proxy.handle() as u64) {
        true => local.producer_context(),
        false => guarded(|inside| producer::look_up(local, proxy.owner, inside))?,
    })
}

#[inline(always)]
fn note(proxy: &Proxy, first: u64, count: u64, context: Option<u32>) {
    if let Some(context) = context {
        let origin = Origin::now(context);
        proxy.owner.reservations.note(first, count, origin);
    }
}
