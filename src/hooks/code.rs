//! Loading and unloading code, which gives kernel objects their names.

use super::traced;
use crate::sys::runtime::call;
use hsa_abi::functions::{EXECUTABLE_DESTROY, EXECUTABLE_FREEZE};
use hsa_abi::table::ApiTable;
use hsa_abi::{Executable, SUCCESS, Status};
use std::ffi::c_char;

pub fn install(table: &mut ApiTable) {
    table.replace(EXECUTABLE_FREEZE, freeze);
    table.replace(EXECUTABLE_DESTROY, destroy);
}

unsafe extern "C" fn freeze(executable: Executable, options: *const c_char) -> Status {
    // SAFETY: the arguments are the program's.
    let status = unsafe { call!(EXECUTABLE_FREEZE(executable, options)) };
    if status == SUCCESS {
        traced(|session| session.kernels.frozen(session, executable));
    }
    status
}

unsafe extern "C" fn destroy(executable: Executable) -> Status {
    traced(|session| session.kernels.before_destroy(executable));
    // SAFETY: the argument is the program's.
    unsafe { call!(EXECUTABLE_DESTROY(executable)) }
}
