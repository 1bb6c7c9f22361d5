//! Loading and unloading code, which gives kernel objects their names.

use super::common::traced;
use crate::record::calls;
use crate::record::thread::with_local;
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
        with_local(calls::note_loaded_code);
        traced(|session| {
            // SAFETY: it is frozen, and the hook below drops its kernels.
            let kernels = unsafe { session.runtime.kernels(executable) };
            if let Some(arguments) = session.arguments {
                // SAFETY: it is frozen.
                let metadata = unsafe { session.runtime.metadata(executable) };
                arguments.layouts.add(executable, metadata);
            }
            if session.kernels.add(executable, kernels) {
                session.forget_launches();
            }
        });
    }
    status
}

unsafe extern "C" fn destroy(executable: Executable) -> Status {
    traced(|session| {
        session.kernels.remove(executable);
        if let Some(arguments) = session.arguments {
            arguments.unloaded(executable);
        }
        session.forget_launches();
    });
    // SAFETY: the argument is the program's.
    unsafe { call!(EXECUTABLE_DESTROY(executable)) }
}
