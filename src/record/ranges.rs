//! The program's ranges: a stack for each thread, and process-wide ones that may overlap.
//!
//! A range may open before there is a trace, or while recording is paused. It is then written
//! only when something is submitted inside it.

use super::recorder::Recorder;
use super::thread::{revise_contexts, with_local};
use crate::config::settings;
use crate::failure::lock;
use crate::sys::{Published, clock};
use hsatap_trace::format::names;
use hsatap_trace::format::record::Kind;
use hsatap_trace::write::Priority;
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
    range: u32,
    thread: u32,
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
        innermost(recorder, thread);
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
        return warn_too_many();
    }
    open.insert(id, Open::new(label));
    drop(open);
    revise_contexts();
    if let Some((recorder, thread)) = recording() {
        innermost_process_wide(recorder, thread);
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
        recorder.event(
            thread,
            Kind::Mark,
            clock::tick(),
            [recorder.label(label).into(), thread.into(), 0],
            &[],
        );
    }
}

/// The id of this thread's innermost range, or 0.
pub(super) fn innermost(recorder: &'static Recorder, thread: u32) -> u32 {
    let write = |stack: &RefCell<Stack>| {
        let open = &mut stack.borrow_mut().open;
        let last_written = open
            .iter()
            .enumerate()
            .rev()
            .find_map(|(at, range)| Some((at + 1, range.written_to(recorder)?.range)));
        let (first, parent) = last_written.unwrap_or_default();
        open[first..].iter_mut().fold(parent, |parent, range| {
            range.write(recorder, thread, parent, false)
        })
    };
    STACK.try_with(write).unwrap_or(0)
}

/// The id of the latest process-wide range, nested in the earlier ones that are still open.
pub(super) fn innermost_process_wide(recorder: &'static Recorder, thread: u32) -> u32 {
    PROCESS_WIDE.get().map_or(0, |ranges| {
        lock(ranges).values_mut().fold(0, |parent, range| {
            range.write(recorder, thread, parent, true)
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

/// The trace and this thread's id in it, unless recording is paused on all GPUs.
fn recording() -> Option<(&'static Recorder, u32)> {
    let recorder = Recorder::current().filter(|recorder| recorder.is_recording())?;
    Some((recorder, with_local(|local| local.thread(recorder).id)))
}

fn warn_too_many() {
    let text = format!(
        "more than {MOST_OPEN} ranges are open at once, and further ones are not recorded; close each range that you open"
    );
    Recorder::current().inspect(|recorder| recorder.warn(names::NoteKind::Warning, &text));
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
        thread: u32,
        parent: u32,
        process_wide: bool,
    ) -> u32 {
        let key = [recorder.label(&self.label), parent, process_wide.into()];
        let range = recorder.ranges.id(key, || {
            recorder
                .file
                .define(names::Kind::Range, &key.map(u64::from), Priority::Detail)
        });
        if let Some(earlier) = self.written_to(recorder).filter(|old| old.range != range) {
            // An enclosing range has ended first, so this one goes on under another path.
            let now = clock::tick();
            self.record(earlier, Kind::RangeEnd, now, process_wide);
            (self.begin, self.written) = (now, None);
        }
        if std::mem::take(&mut self.began_unseen) && settings().markers.ranges {
            with_local(|local| local.add_waiting_edge(key[0]));
        }
        if self.written_to(recorder).is_none() {
            let written = *self.written.insert(Written {
                recorder,
                range,
                thread,
            });
            self.record(written, Kind::RangeBegin, self.begin, process_wide);
        }
        range
    }

    fn close(self, process_wide: bool) -> Box<[u8]> {
        if let Some(written) = Recorder::current().and_then(|recorder| self.written_to(recorder)) {
            self.record(written, Kind::RangeEnd, clock::tick(), process_wide);
        }
        self.label
    }

    fn record(&self, written: Written, kind: Kind, tick: u64, process_wide: bool) {
        let stream = if process_wide { 0 } else { written.thread };
        written.recorder.event(
            stream,
            kind,
            tick,
            [written.range.into(), written.thread.into(), self.begin],
            &[],
        );
    }
}
