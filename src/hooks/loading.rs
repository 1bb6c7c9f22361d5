//! The calls of the loader and of the runtime's tool interface, `fork` and exit.

use super::{code, copies, exports, faults, handles, indices, memory, queues, references};
use super::{signals, waits};
use crate::config::environment;
use crate::failure::{guarded, unnoticed};
use crate::lifecycle;
use crate::session::Session;
use crate::sys::forks;
use crate::sys::runtime::Runtime;
use hsa_abi::table::ApiTable;
use hsatap_trace::NoteKind;
use std::ffi::c_void;

/// Makes ROCr 5.3 and later adopt us as a tool, after AMD's own (25 to 1050).
#[unsafe(no_mangle)]
pub static HSA_AMD_TOOL_PRIORITY: u32 = 2000;

#[cfg(not(test))]
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: unsafe extern "C" fn() = on_library_load;

#[cfg(not(test))]
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = on_exit;

/// # Safety
/// No other thread may use the environment, as is so before `main`.
#[cfg_attr(test, expect(dead_code))]
unsafe extern "C" fn on_library_load() {
    extern "C" fn in_child() {
        lifecycle::in_forked_child();
    }
    // SAFETY: as the caller promises. The handlers are in a library that is never unloaded.
    unsafe {
        unnoticed(|_| exports::set_variables(environment::at_start()));
        libc::pthread_atfork(Some(forks::before), Some(forks::in_parent), Some(in_child));
    }
}

/// Runs after the program's own exit handlers.
#[cfg_attr(test, expect(dead_code))]
extern "C" fn on_exit() {
    lifecycle::exit();
}

/// The runtime offers its API table. It holds its start-up lock, so no other thread is in it.
///
/// # Safety
/// `table` must be the runtime's `HsaApiTable`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn OnLoad(table: *mut c_void, _: u64, _: u64, _: *const c_void) -> bool {
    references::runtime_started();
    let Some(Some(recorder)) = guarded(|_| lifecycle::start_recording()) else {
        return true;
    };
    // SAFETY: as the caller promises; the table is dropped before we return. `OnUnload` ends the
    // session, and with it all use of the runtime.
    guarded(|_| {
        match unsafe { ApiTable::recognise(table) } {
        Ok(_) if Session::current().is_some() => recorder.warn(
            NoteKind::UntracedQueue,
            "the process started a second copy of the HSA runtime, whose queues are not traced; make it use one ROCm",
        ),
        // SAFETY: as above.
        Ok(mut table) => unsafe {
            let runtime = Runtime::attach(&table);
            exports::find_runtime(runtime.address());
            if lifecycle::begin_session(recorder, runtime, table.layout()) {
                install(&mut table);
            }
        },
        Err(layout) => recorder.warn(
            NoteKind::NotAttached,
            &format!("this HSA runtime's API table ({layout}) is unknown to this release, so the program runs untraced; update hsatap"),
        ),
    }
    });
    // False would close the library without undoing our changes to the table.
    true
}

/// # Safety
/// A [`Runtime`] must have been attached to this table.
unsafe fn install(table: &mut ApiTable) {
    references::install(table);
    queues::install(table);
    handles::install(table);
    indices::install(table);
    signals::install(table);
    waits::install(table);
    code::install(table);
    copies::install(table);
    memory::install(table);
    // SAFETY: as the caller promises.
    unsafe { faults::install() };
}

/// The runtime is shutting down. From 7.2 on it no longer answers. It may start again later.
#[unsafe(no_mangle)]
pub extern "C" fn OnUnload() {
    references::runtime_stopping();
    lifecycle::end_session();
    exports::forget_runtime();
}
