//! The calls of the loader and of the runtime's tool interface, `fork` and exit.

use super::{code, copies, exports, faults, handles, hip, indices, memory, queues, references};
use super::{signals, waits};
use crate::config::environment;
use crate::failure::{self, guarded, unnoticed};
use crate::lifecycle;
use crate::record::Recorder;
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
    failure::report_panics_briefly();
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
    if let Some(session) = Session::current() {
        references::other_runtime_started();
        let text = "the process started a second copy of the HSA runtime, whose queues are not traced; make it use one ROCm";
        guarded(|_| session.recorder.warn(NoteKind::UntracedQueue, text));
        return true;
    }
    references::runtime_started();
    if let Some(Some(recorder)) = guarded(|_| lifecycle::start_recording()) {
        // SAFETY: as the caller promises.
        guarded(|_| unsafe { attach(recorder, table) });
    }
    // False would close the library without undoing our changes to the table.
    true
}

/// # Safety
/// `table` must be the one that `OnLoad` is being offered.
unsafe fn attach(recorder: &'static Recorder, table: *mut c_void) {
    // SAFETY: as the caller promises; the result is dropped before we return.
    let table = &mut match unsafe { ApiTable::recognise(table) } {
        Ok(table) => table,
        Err(layout) => {
            let text = format!(
                "this HSA runtime's API table ({layout}) is unknown to this release, so the program runs untraced; update hsatap"
            );
            return recorder.warn(NoteKind::NotAttached, &text);
        }
    };
    // SAFETY: `OnUnload` ends the session, and with it all use of the runtime.
    let runtime = unsafe { Runtime::attach(table) };
    exports::find_runtime(runtime.address());
    if !lifecycle::begin_session(recorder, runtime, table.layout()) {
        return;
    }
    references::install(table);
    queues::install(table);
    handles::install(table);
    indices::install(table);
    signals::install(table);
    waits::install(table);
    code::install(table);
    copies::install(table);
    memory::install(table);
    // SAFETY: the runtime is attached.
    unsafe { faults::install() };
    lifecycle::find_python(recorder);
    hip::install_in_caller(recorder);
}

/// The runtime is shutting down. From 7.2 on it no longer answers. It may start again later.
#[unsafe(no_mangle)]
pub extern "C" fn OnUnload() {
    if references::runtime_stopping() {
        lifecycle::end_session();
        exports::forget_runtime();
    }
}
