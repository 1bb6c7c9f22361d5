//! The calling thread's return addresses.
//!
//! This asks libgcc's unwinder directly. glibc's `backtrace` takes the loader's lock, which a
//! library constructor may hold while it waits for the very thread that we are on.

use super::forks::NoFork;
use std::ffi::{c_int, c_void};

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_FindEnclosingFunction(return_address: usize) -> usize;
}

const GO_ON: c_int = 0;
const END_OF_STACK: c_int = 5;

/// Fills `buffer`, innermost frame first, and returns the part that was used.
pub fn capture(buffer: &mut [u64]) -> &[u64] {
    extern "C" fn visit(frame: *mut c_void, room: *mut c_void) -> c_int {
        // SAFETY: `room` is the slice passed below, and `frame` is the unwinder's own.
        let (room, address) = unsafe { (&mut *room.cast::<&mut [u64]>(), _Unwind_GetIP(frame)) };
        match (address != 0).then(|| room.split_off_first_mut()).flatten() {
            Some(slot) => {
                *slot = address as u64;
                GO_ON
            }
            None => END_OF_STACK,
        }
    }
    // Before glibc 2.35 the unwinder walks the loader's list.
    let (mut room, _no_fork) = (&mut *buffer, NoFork::begin());
    // SAFETY: `visit` uses `room` only during this call.
    unsafe { _Unwind_Backtrace(visit, (&raw mut room).cast()) };
    let unused = room.len();
    &buffer[..buffer.len() - unused]
}

/// Where the function with this return address in it begins, or 0.
pub fn function_at(return_address: u64) -> usize {
    let _no_fork = NoFork::begin();
    // SAFETY: the address is only looked up.
    unsafe { _Unwind_FindEnclosingFunction(return_address as usize) }
}
