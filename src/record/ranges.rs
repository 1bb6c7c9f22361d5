//! The program's ranges: a stack for each thread, and process-wide ones that may overlap.
//!
//! A range may open before there is a trace, or while recording is paused. It is then written
//! only when something is submitted inside it.

use super::recorder::Recorder;
use super::thread::{Thread, revise_contexts, with_local};
use crate::config::settings;
use crate::failure::lock;
use crate::sys::{Published, clock};
use hsatap_trace::format::entry::Weak;
use hsatap_trace::format::event::{Mark, RangeEdge};
use hsatap_trace::format::names;
use hsatap_trace::write::Naming;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Mutex;

/// Ranges that one thread, or the process, may have open. Further ones are not recorded.
const MOST_OPEN: usize = 1024;

struct Open {
    label: Box<[u8]>,
    begin: u64,
    written: Option<Written>,
    /// It began while nothing was recorded, so its beginning has had no tag.
    began_unseen: bool,
}

#[derive(Clone, Copy)]
struct Written {
    recorder: &'static Recorder,
    /// The record of its beginning keeps it in the trace, unless that found no room.
    range: Weak,
    parent: u32,
    thread: Thread,
}

#[derive(Default)]
struct Stack {
    open: Vec<Open>,
    /// Pushes past [`MOST_OPEN`].
    excess: usize,
}

/// By id, and so in the order in which they began.
type ProcessWide = Mutex<BTreeMap<u64, Open>>;

thread_local!(static STACK: RefCell<Stack> = RefCell::default());
static PROCESS_WIDE: Published<ProcessWide> = Published::none();

/// Opens a range on this thread, and returns its depth from 0.
pub fn push(label: &[u8]) -> usize {
    let depth = with_stack(|stack| {
        if stack.open.len() < MOST_OPEN {
            stack.open.push(Open::new(label));
        } else {
            stack.excess += 1;
            warn_too_many();
        }
        stack.open.len() + stack.excess - 1
    });
    if let Some((recorder, thread)) = recording() {
        innermost(recorder, &recorder.naming(), thread);
    }
    depth.unwrap_or(0)
}

/// A range that a thread has closed.
pub struct Popped {
    /// Nothing if it was past the limit.
    pub label: Option<Box<[u8]>>,
    pub still_open: usize,
}

/// Closes this thread's innermost range, if one is open.
pub fn pop() -> Option<Popped> {
    let (closed, still_open) = with_stack(|stack| {
        let closed = if stack.excess > 0 {
            None
        } else {
            Some(stack.open.pop()?)
        };
        stack.excess = stack.excess.saturating_sub(1);
        Some((closed, stack.open.len() + stack.excess))
    })??;
    let label = closed.map(|range| range.close(false));
    Some(Popped { label, still_open })
}

/// Opens a process-wide range under an id that rises with each call.
pub fn start(id: u64, label: &[u8]) {
    let mut open = lock(PROCESS_WIDE.get_or_init(Mutex::default));
    if open.len() >= MOST_OPEN {
        drop(open);
        return warn_too_many();
    }
    open.insert(id, Open::new(label));
    drop(open);
    revise_contexts();
    if let Some((recorder, thread)) = recording() {
        innermost_process_wide(recorder, &recorder.naming(), thread);
    }
}

/// Closes a process-wide range, and returns its label.
pub fn stop(id: u64) -> Option<Box<[u8]>> {
    let closed = PROCESS_WIDE
        .get()
        .and_then(|ranges| lock(ranges).remove(&id));
    revise_contexts();
    closed.map(|range| range.close(true))
}

/// Records an instant.
pub fn mark(label: &[u8]) {
    if let Some((recorder, thread)) = recording() {
        let naming = recorder.naming();
        let mark = Mark {
            host_tick: clock::tick(),
            text: recorder.label(&naming, label).id(),
            thread: thread.id(),
        };
        recorder.event(thread.lane, &mark);
    }
}

/// The id of this thread's innermost range, or 0.
pub(super) fn innermost(recorder: &'static Recorder, naming: &Naming, thread: Thread) -> u32 {
    let write = |stack: &RefCell<Stack>| {
        let open = &mut stack.borrow_mut().open;
        let id_of = |range: &Open| naming.revive(range.written_to(recorder)?.range);
        let mut inner_first = open.iter().enumerate().rev();
        let last_written = inner_first.find_map(|(at, range)| Some((at + 1, id_of(range)?)));
        let (first, parent) = last_written.unwrap_or_default();
        open[first..].iter_mut().fold(parent, |parent, range| {
            range.write(recorder, naming, thread, parent, false)
        })
    };
    STACK.try_with(write).unwrap_or(0)
}

/// The id of the latest process-wide range, nested in the earlier ones that are still open.
pub(super) fn innermost_process_wide(
    recorder: &'static Recorder,
    naming: &Naming,
    thread: Thread,
) -> u32 {
    PROCESS_WIDE.get().map_or(0, |ranges| {
        lock(ranges).values_mut().fold(0, |parent, range| {
            range.write(recorder, naming, thread, parent, true)
        })
    })
}

pub(super) fn forget_process_wide() {
    PROCESS_WIDE.set(None);
}

fn with_stack<T>(action: impl FnOnce(&mut Stack) -> T) -> Option<T> {
    with_local(|local| {
        local.has_ranges.set(true);
        local.revise();
    });
    STACK.try_with(|stack| action(&mut stack.borrow_mut())).ok()
}

/// The trace and this thread's entry in it, unless recording is paused on all GPUs.
fn recording() -> Option<(&'static Recorder, Thread)> {
    let recorder = Recorder::current().filter(|recorder| recorder.is_recording())?;
    Some((recorder, with_local(|local| local.thread(recorder))))
}

fn warn_too_many() {
    let text = format!(
        "more than {MOST_OPEN} ranges are open at once, and further ones are not recorded; close each range that you open"
    );
    if let Some(recorder) = Recorder::current() {
        recorder.warn(names::NoteKind::Warning, &text);
    }
}

impl Open {
    fn new(label: &[u8]) -> Self {
        // This may be the process's first use of the clock, which reading the settings starts.
        settings();
        Self {
            label: label.into(),
            begin: clock::tick(),
            written: None,
            began_unseen: !Recorder::current().is_some_and(Recorder::is_recording),
        }
    }

    fn written_to(&self, recorder: &Recorder) -> Option<Written> {
        self.written
            .filter(|written| std::ptr::eq(written.recorder, recorder))
    }

    /// Returns its id under `parent`, and records its beginning if that is still to do.
    fn write(
        &mut self,
        recorder: &'static Recorder,
        naming: &Naming,
        thread: Thread,
        parent: u32,
        process_wide: bool,
    ) -> u32 {
        if let Some(written) = self.written_to(recorder)
            && let Some(range) = naming.revive(written.range)
        {
            if written.parent == parent {
                return range;
            }
            // An enclosing range has ended first, so this one goes on under another path.
            let now = clock::tick();
            self.record(written, Some(now), process_wide);
            self.begin = now;
        }
        let label = recorder.label(naming, &self.label);
        let entry = names::Range {
            label: label.id(),
            parent,
            process_wide,
        };
        let key = (entry.label, parent, process_wide);
        let define = || naming.define(&entry).weak;
        let range = recorder.ranges.name(naming, &key, define);
        if std::mem::take(&mut self.began_unseen) && settings().markers.ranges {
            with_local(|local| local.add_waiting_edge(label));
        }
        let written = *self.written.insert(Written {
            recorder,
            range,
            parent,
            thread,
        });
        self.record(written, None, process_wide);
        range.id()
    }

    fn close(self, process_wide: bool) -> Box<[u8]> {
        if let Some(written) = Recorder::current().and_then(|recorder| self.written_to(recorder)) {
            let naming = written.recorder.naming();
            if naming.revive(written.range).is_some() {
                self.record(written, Some(clock::tick()), process_wide);
            }
        }
        self.label
    }

    fn record(&self, written: Written, end_tick: Option<u64>, process_wide: bool) {
        let edge = RangeEdge {
            range: written.range.id(),
            thread: written.thread.id(),
            begin_tick: self.begin,
            end_tick,
        };
        let lane = if process_wide { 0 } else { written.thread.lane };
        if edge.range != 0 {
            written.recorder.event(lane, &edge);
        }
    }
}
