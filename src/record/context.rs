//! The context of what a thread submits: the thread, its ranges and its launch site.

use super::ranges;
use super::recorder::Recorder;
use super::thread::{self, Local};
use crate::config::settings;
use hsatap_trace::format::names::Kind;
use hsatap_trace::write::Priority;

/// The id of the context for what this thread submits now.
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
    let site = if settings().stacks {
        recorder.sites.current(recorder.file)
    } else {
        0
    };
    let range = if local.has_ranges.get() {
        ranges::innermost(recorder, thread.id)
    } else {
        0
    };
    let process_wide = ranges::innermost_process_wide(recorder, thread.id);
    let key = [thread.id, range, process_wide, site];
    let priority = if key[1..] == [0; 3] {
        Priority::Normal
    } else {
        Priority::Detail
    };
    recorder.contexts.id(key, || {
        let words = key.map(u64::from);
        recorder.file.define(Kind::Context, &words, priority)
    })
}
