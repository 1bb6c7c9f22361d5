//! Starting and ending the tracing of a runtime, and of the process.

use crate::collector::Collector;
use crate::config::{self, environment, settings};
use crate::failure::{self, Inside, contained, guarded};
use crate::queue::producer;
use crate::record::{self, Recorder};
use crate::session::{Session, control};
use crate::sys::python::Python;
use crate::sys::runtime::Runtime;
use crate::sys::{Published, forks, libraries};
use crate::watchdog;
use hsa_abi::Status;
use hsa_abi::table::Layout;
use hsatap_settings::news::News;
use hsatap_trace::NoteKind;
use hsatap_trace::format::names::property;
use hsatap_trace::text::printable_path;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::sync::Once;

/// That of the current session.
static COLLECTOR: Published<Collector> = Published::none();

/// The process's trace, unless it is not wanted or cannot be written.
pub fn start_recording() -> Option<&'static Recorder> {
    static REPORTING: Once = Once::new();
    REPORTING.call_once(|| {
        failure::start_log(&settings().log);
        for problem in config::problems() {
            log::warn!("{problem}");
        }
    });
    let is_new = Recorder::current().is_none();
    let recorder = config::is_wanted().then(Recorder::get_or_create)??;
    if let Some(limit) = settings().watchdog.filter(|_| is_new) {
        watchdog::start(recorder, limit);
    }
    Some(recorder)
}

/// Tells `hsatap run` why a runtime that the program tried to start leaves no trace.
pub fn tell_of_failed_start(has_runtime: bool, status: Status) {
    let cause = match has_runtime {
        true => format!("the HSA runtime failed to start, with status {status:#x}"),
        false => "the program called hsa_init, but no HSA runtime is loaded".into(),
    };
    News::NoTrace(format!("{cause}; `hsatap doctor` checks the set-up")).tell();
}

/// Explains the empty trace of a runtime that has started without offering us its table.
pub fn explain_absence() {
    if let Some(recorder) = start_recording() {
        let reason = environment::why_not_loaded();
        let text =
            format!("the HSA runtime did not load hsatap, so the program runs untraced: {reason}");
        recorder.warn(NoteKind::NotAttached, &text);
    }
}

/// Starts to trace a runtime, and says whether it has.
pub fn begin_session(recorder: &'static Recorder, runtime: Runtime, layout: Layout) -> bool {
    let module = libraries::module_at(runtime.address());
    let path = module.map(|module| module.path).unwrap_or_default();
    let file = recorder.file;
    file.set_property(property::RUNTIME, path.as_os_str().as_bytes());
    file.set_property(property::API_TABLE, layout.to_string().as_bytes());
    if runtime.clock_offset_ns != 0 {
        let offset = runtime.clock_offset_ns.to_string();
        file.set_property(property::CLOCK_OFFSET_NS, offset.as_bytes());
    }
    let session = Session::new(recorder, runtime);
    match Collector::start(session) {
        Ok(collector) => COLLECTOR.set(Some(collector)),
        Err(error) => {
            let text = format!("cannot start a thread ({error}), so the program runs untraced");
            recorder.warn(NoteKind::NotAttached, &text);
            return false;
        }
    }
    runtime.enable_copy_times();
    Session::set_current(Some(session));
    contained(|| control::begin_session(session));
    true
}

/// Makes launches and calls carry their Python stacks, if the process has a Python that we know.
pub fn find_python(recorder: &Recorder) {
    if settings().context.python
        && let Err(version) = Python::find()
    {
        let text = format!(
            "Python's lines are unknown, since hsatap reads only CPython 3.9 to 3.14 with a GIL, and this is {version}."
        );
        recorder.note(NoteKind::Warning, &text);
    }
}

/// Records all that has ended by now, on any thread and at any time. Says whether that is sure.
pub fn flush() -> bool {
    COLLECTOR.get().is_none_or(|collector| {
        let flushed = guarded(|inside| collector.flush(Some(inside)));
        flushed.unwrap_or_else(|| collector.flush(None))
    })
}

/// Waits until the file has all that is recorded, and says so if its disk is blocked.
pub fn write_out() {
    if let Some(recorder) = Recorder::current().filter(|recorder| !recorder.file.flush()) {
        let path = printable_path(recorder.file.path());
        let text = format!("hsatap: the disk is not taking writes, so {path} may lack its end\n");
        contained(|| std::io::stderr().write_all(text.as_bytes()));
    }
}

/// Lets go of a runtime that is shutting down. It may no longer answer, so it is not called.
pub fn end_session() {
    let (Some(session), Some(collector)) = (Session::current(), COLLECTOR.get()) else {
        return;
    };
    let inside = Inside::enter();
    collector.stop(inside.as_ref());
    Session::set_current(None);
    COLLECTOR.set(None);
    for queue in session.queues.all().filter(|queue| queue.handle() != 0) {
        // The runtime takes back its memory by itself.
        queue.detach(inside.as_ref());
        queue.forget_addresses();
        if let Some(inside) = &inside {
            contained(|| queue.close(inside));
        }
    }
}

/// Records a normal exit. Work still in flight is left unfinished.
pub fn exit() {
    let is_settled = flush();
    if let Some(recorder) = Recorder::current() {
        guarded(|_| is_settled.then(|| recorder.trim()));
        if let Some(_inside) = Inside::enter() {
            contained(|| recorder.note_any_failure());
        }
        recorder.mark_exited();
        write_out();
    }
}

/// The child has neither our threads, nor the trace's mapping, nor the GPU's: it only passes through.
pub fn in_forked_child() {
    forks::in_child();
    Session::set_current(None);
    COLLECTOR.set(None);
    record::forget();
    producer::forget_target();
    control::after_fork();
}
