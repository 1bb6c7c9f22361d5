//! The context of what a thread submits: the thread, its ranges and its launch site.

use super::recorder::Recorder;
use super::thread::{self, Local};
use super::{ranges, sites};
use crate::config::settings;
use crate::sys::stack;
use hsatap_trace::format::names::Context;

/// The id of the context for what this thread submits now. The thread holds it until its next call.
pub fn current(local: &Local, recorder: &'static Recorder) -> u32 {
    let revision = thread::revision();
    local.kept_context(revision).unwrap_or_else(|| {
        let context = define(local, recorder);
        local.keep_context(revision, context);
        context
    })
}

fn define(local: &Local, recorder: &'static Recorder) -> u32 {
    let thread = local.thread(recorder);
    if thread.is_worker {
        return 0;
    }
    let mut buffer = [0; sites::DEPTH];
    let frames = settings().stacks.then(|| stack::capture(&mut buffer));
    let naming = recorder.naming();
    let context = Context {
        thread: thread.id(),
        site: frames.map_or(0, |frames| recorder.sites.id(&naming, frames)),
        range: match local.has_ranges.get() {
            true => ranges::innermost(recorder, &naming, thread),
            false => 0,
        },
        process_range: ranges::innermost_process_wide(recorder, &naming, thread),
    };
    let key = [
        context.thread,
        context.site,
        context.range,
        context.process_range,
    ];
    let define = || naming.define(&context).weak;
    let id = recorder.contexts.name(&naming, &key, define).id();
    thread.hold_context(id);
    id
}
