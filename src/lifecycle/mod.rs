//! The events that start and end tracing: loading, the runtime's tool calls, `fork` and exit.

mod environment;

use crate::failure::{self, guarded, unnoticed};
use crate::hooks;
use crate::record::{self, Recorder};
use crate::session::Session;
use crate::steering::control;
use crate::sys::runtime::Runtime;
use crate::sys::{clock, forks, libraries};
use hsa_abi::table::ApiTable;
use hsatap_settings::{Launcher, Mode, Problem, Settings};
use hsatap_trace::NoteKind;
use hsatap_trace::format::names::property;
use once_cell::sync::Lazy;
use std::ffi::c_void;
use std::os::unix::ffi::OsStrExt;
use std::sync::Once;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use environment::{ensure as ensure_environment, is_our_setting, start_folder};

/// Makes ROCr 5.3 and later adopt us as a tool, after AMD's own (25 to 1050).
#[unsafe(no_mangle)]
pub static HSA_AMD_TOOL_PRIORITY: u32 = 2000;

#[cfg(not(test))]
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = on_library_load;

#[cfg(not(test))]
#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = on_exit;

/// Whether the running runtime has called [`OnLoad`].
static OFFERED_TABLE: AtomicBool = AtomicBool::new(false);

/// Read on first use, so a process that never needs them is not told about their problems.
static SETTINGS: Lazy<(Settings, Vec<Problem>)> = Lazy::new(|| {
    clock::start();
    Settings::from_env()
});

/// The user's settings. Asking for them also starts the host clock.
pub fn settings() -> &'static Settings {
    &SETTINGS.0
}

#[cfg_attr(test, expect(dead_code))]
extern "C" fn on_library_load() {
    unnoticed(environment::prepare);
    // SAFETY: the handlers are plain functions of a library that is never unloaded.
    unsafe {
        libc::pthread_atfork(
            Some(forks::before),
            Some(forks::in_parent),
            Some(in_forked_child),
        )
    };
}

/// The child has neither our threads, nor the trace's mapping, nor the GPU's: it only passes through.
extern "C" fn in_forked_child() {
    forks::in_child();
    Session::forget();
    record::forget();
    control::after_fork();
}

/// Runs after the program's own exit handlers. Work still in flight is left unfinished.
#[cfg_attr(test, expect(dead_code))]
extern "C" fn on_exit() {
    guarded(|| {
        let settled = Session::current().is_none_or(|session| session.collector.flush(session));
        Recorder::current().inspect(|recorder| recorder.close(settled))
    });
}

/// The runtime offers its API table. It holds its start-up lock, so no other thread is in it.
///
/// # Safety
/// `table` must be the runtime's `HsaApiTable`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn OnLoad(table: *mut c_void, _: u64, _: u64, _: *const c_void) -> bool {
    OFFERED_TABLE.store(true, Relaxed);
    guarded(|| {
        let recorder = start_recording()?;
        // SAFETY: as the caller promises; the result is dropped before we return.
        match unsafe { ApiTable::recognise(table) } {
            Ok(table) => attach(recorder, table),
            Err(layout) => recorder.warn(
                NoteKind::NotAttached,
                &format!("this HSA runtime's API table ({layout}) is unknown to this release, so the program runs untraced; update hsatap"),
            ),
        }
        Some(())
    });
    // False would close the library without undoing our changes to the table.
    true
}

/// The runtime is shutting down, but still works. It may start again later.
#[unsafe(no_mangle)]
pub extern "C" fn OnUnload() {
    OFFERED_TABLE.store(false, Relaxed);
    guarded(|| Session::current().map(Session::end));
    hooks::forget_runtime();
}

/// Whether a runtime has called [`OnLoad`], and so will call [`OnUnload`] before it goes away.
pub fn is_runtime_running() -> bool {
    OFFERED_TABLE.load(Relaxed)
}

/// Explains the empty trace if a runtime has started without offering us its table.
pub fn after_runtime_start() {
    if !is_runtime_running()
        && let Some(recorder) = start_recording()
    {
        let reason = environment::why_not_loaded();
        recorder.warn(
            NoteKind::NotAttached,
            &format!("the HSA runtime did not load hsatap, so the program runs untraced: {reason}"),
        );
    }
}

/// Whether the user wants this process traced.
pub fn is_wanted() -> bool {
    static SELECTED: Lazy<bool> = Lazy::new(|| {
        settings()
            .ranks
            .contains(Launcher::from_env().rank.unwrap_or(0))
    });
    settings().mode != Mode::Off && *SELECTED
}

fn start_recording() -> Option<&'static Recorder> {
    static REPORTING: Once = Once::new();
    REPORTING.call_once(|| {
        failure::install_reporting(&settings().log);
        SETTINGS
            .1
            .iter()
            .for_each(|problem| log::warn!("{problem}"));
    });
    is_wanted().then(Recorder::get_or_create).flatten()
}

fn attach(recorder: &'static Recorder, mut table: ApiTable) {
    if Session::current().is_some() {
        let text = "the process started a second copy of the HSA runtime, whose queues are not traced; make it use one ROCm";
        return recorder.warn(NoteKind::UntracedQueue, text);
    }
    let runtime = Runtime::attach(&table);
    let path = libraries::module_at(runtime.address())
        .map(|module| module.path)
        .unwrap_or_default();
    recorder
        .file
        .set_property(property::RUNTIME, path.as_os_str().as_bytes());
    recorder
        .file
        .set_property(property::API_TABLE, table.layout().to_string().as_bytes());
    if let Some(conflict) = environment::conflict() {
        recorder.warn(NoteKind::Warning, conflict);
    }
    match Session::begin(recorder, runtime, table.layout()) {
        Ok(()) => hooks::install(&mut table, runtime),
        Err(error) => recorder.warn(
            NoteKind::NotAttached,
            &format!("cannot start a thread ({error}), so the program runs untraced"),
        ),
    }
}
