//! HIP's calls, through its dispatch table. They label the packets that they cause, and tell
//! `hsatap races` what order the program asks for.

mod description;
mod functions;
mod hook;
mod meaning;
mod requests;

use crate::config::settings;
use crate::objects::collectives::Graphs;
use crate::objects::hip::Hip;
use crate::record::Recorder;
use crate::session::Session;
use crate::sys::hip::{Caller, Refusal};
use description::Subject;
use hsatap_trace::NoteKind;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// Hooks the table of the HIP that is starting the runtime on this thread, if one is.
pub fn install_in_caller(recorder: &Recorder) {
    static HAS_TRIED: AtomicBool = AtomicBool::new(false);
    if !settings().context.hip || HAS_TRIED.load(Acquire) {
        return;
    }
    let Some(caller) = Caller::find().filter(|_| !HAS_TRIED.swap(true, AcqRel)) else {
        return;
    };
    let table = match caller.table() {
        Ok(table) => table,
        Err(refusal) => {
            let why = match refusal {
                Refusal::NoTable => {
                    "has no dispatch table that hsatap can find, as is so before ROCm 6"
                }
                Refusal::FailedTest => "has a dispatch table that failed hsatap's self-test",
            };
            let text = format!("Streams, graphs and host calls are unknown, since this HIP {why}.");
            recorder.note(NoteKind::Warning, &text);
            return;
        }
    };
    let slots = Vec::from_iter(
        functions::all()
            .into_iter()
            .filter_map(|(description, hooks)| {
                let slot = description.function.number as usize;
                Some((description, hooks, table.get(slot)?))
            }),
    );

    let mut creations = slots
        .iter()
        .filter(|it| matches!(it.0.subject, Subject::NewStream));
    if creations.any(|(.., slot)| caller.is_inside(slot.load(Acquire))) {
        Hip::get().miss_a_stream();
    }
    if let Some(queries) = caller.queries().filter(|_| settings().context.rccl) {
        Graphs::start(queries);
    }
    if let Some((session, queries)) = Session::current()
        .filter(|it| it.arguments.is_some())
        .zip(caller.order_queries())
    {
        requests::start(session, queries);
    }
    for (description, [outer, inner], slot) in slots {
        let chain = |hook, next: &[AtomicUsize]| {
            let _ = slot.fetch_update(AcqRel, Acquire, |former| {
                next[description.function.number as usize].store(former, Release);
                (former != 0).then_some(hook)
            });
        };
        if requests::is_wanted(description) {
            chain(inner, &hook::INNER_NEXT);
        }
        chain(outer, &hook::NEXT);
    }
}
