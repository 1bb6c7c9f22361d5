//! Where in the program work was submitted: contexts, threads, ranges and sites. A job can have
//! millions of them, so they are read when asked for, and only the latest are kept.

use super::Trace;
use super::arguments::Signature;
use super::listed::text;
use crate::format::names::{self, MAX_TEXT_BYTES};
use crate::{Activity, Buffer, Context, Frame, Module, Range, Site, Text, Thread};
use rustc_hash::FxHashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// The shim nests no deeper, so a longer chain of ranges or frames is a loop.
const MAX_RANGE_DEPTH: usize = 1024;
const MAX_STACK_DEPTH: usize = 1024;
/// About how much one kind of name may take before all of that kind are forgotten.
const KEPT_BYTES: usize = 1 << 20;
const BYTES_PER_NAME: usize = 64;

#[derive(Default)]
pub struct Latest {
    contexts: Cache<Context>,
    frames: Cache<(Frame, u32)>,
    ranges: Cache<Range>,
    threads: Cache<Thread>,
    texts: Cache<Text>,
    pub(super) signatures: Cache<Arc<Signature>>,
    pub(super) buffers: Cache<Buffer>,
}

/// Names by id, and the bytes that they take.
pub(super) struct Cache<T>(Mutex<(FxHashMap<u32, Option<T>>, usize)>);

impl<T> Default for Cache<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Cache<T> {
    /// `read` gives the name and the length of its text.
    pub(super) fn get(&self, id: u32, read: impl FnOnce() -> Option<(T, usize)>) -> Option<T> {
        if id == 0 {
            return None;
        }
        if let Some(known) = self.lock().0.get(&id) {
            return known.clone();
        }
        let (found, length) = read().unzip();
        let (names, bytes) = &mut *self.lock();
        if *bytes > KEPT_BYTES {
            names.clear();
            *bytes = 0;
        }
        *bytes += BYTES_PER_NAME + length.unwrap_or(0);
        names.insert(id, found.clone());
        found
    }

    fn lock(&self) -> MutexGuard<'_, (FxHashMap<u32, Option<T>>, usize)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Trace {
    /// The context with this id, which a packet or a copy has.
    pub fn context(&self, id: u32) -> Option<Context> {
        if let Some((own, range, inferred_from)) = self.inferred.meaning(id) {
            return Some(Context {
                range,
                inferred_from,
                ..self.context(own)?
            });
        }
        self.latest.contexts.get(id, || {
            let entry: names::Context = self.names.get(&self.source, id)?;
            let call: names::Call = self.names.get(&self.source, entry.call).unwrap_or_default();
            let context = Context {
                thread: entry.thread,
                range: entry.range,
                inferred_from: 0,
                process_range: entry.process_range,
                site: entry.site,
                frame: call.frame,
                function: call.function,
                activity: Activity::of(call.activity),
                stream: call.stream,
                graph: call.graph,
                address: call.address,
            };
            Some((context, 0))
        })
    }

    /// The stream of a context, if that is known.
    pub fn stream(&self, context: u32) -> Option<u32> {
        self.context(context)?.stream
    }

    /// Whether the `submit_ns` of work in this context is a true time. In an imported trace it is
    /// so only where the file had the launch; elsewhere it just keeps the order of submission.
    pub fn knows_submission(&self, context: u32) -> bool {
        !self.process.is_imported()
            || self
                .context(context)
                .is_some_and(|it| it.activity.is_some())
    }

    /// A Python stack, from its innermost frame on.
    pub fn frames(&self, innermost: u32) -> Vec<Frame> {
        let with_caller = |id| {
            self.latest.frames.get(id, || {
                let entry: names::Frame = self.names.get(&self.source, id)?;
                let [function, file] = [entry.function, entry.file].map(|it| self.text(it));
                let (length, line) = (function.len() + file.len(), entry.line);
                Some((
                    (
                        Frame {
                            function,
                            file,
                            line,
                        },
                        entry.caller,
                    ),
                    length,
                ))
            })
        };
        let outwards = std::iter::successors(with_caller(innermost), |it| with_caller(it.1));
        outwards.take(MAX_STACK_DEPTH).map(|it| it.0).collect()
    }

    pub fn thread(&self, id: u32) -> Option<Thread> {
        self.latest.threads.get(id, || {
            let entry: names::Thread = self.names.get(&self.source, id)?;
            let wait = self.waits.binary_search_by_key(&id, |wait| wait.0).ok();
            let call = self
                .open_calls
                .binary_search_by_key(&id, |call| call.0)
                .ok();
            let thread = Thread {
                tid: entry.tid,
                name: text(&entry.name),
                is_runtime_worker: entry.is_runtime_worker,
                wait: wait.map(|at| self.waits[at].1),
                call: call.map(|at| self.open_calls[at].1),
            };
            Some((thread, entry.name.len()))
        })
    }

    /// All threads, each with its id.
    pub fn threads(&self) -> impl Iterator<Item = (u32, Thread)> {
        let ids = self.thread_ids.iter();
        ids.filter_map(|&id| Some((id, self.thread(id)?)))
    }

    pub fn range(&self, id: u32) -> Option<Range> {
        self.latest.ranges.get(id, || {
            let entry: names::Range = self.names.get(&self.source, id)?;
            let label = self.text(entry.label);
            let length = label.len();
            let range = Range {
                label,
                parent: entry.parent,
                process_wide: entry.process_wide,
            };
            Some((range, length))
        })
    }

    /// The label of a context's innermost range: its thread's, or else the process's.
    pub fn range_label(&self, context: u32) -> Option<Text> {
        let context = self.context(context)?;
        let range = self.range(context.range);
        Some(range.or_else(|| self.range(context.process_range))?.label)
    }

    /// A range and those around it, innermost first.
    pub fn enclosing_ranges(&self, range: u32) -> impl Iterator<Item = (u32, Range)> {
        let with_id = |id| Some((id, self.range(id)?));
        std::iter::successors(with_id(range), move |(_, range)| with_id(range.parent))
            .take(MAX_RANGE_DEPTH)
    }

    pub fn site(&self, id: u32) -> Option<Site> {
        let entry: names::Site = self.names.get(&self.source, id)?;
        let module = |&id: &u32| {
            let entry: names::Module = self.names.get(&self.source, id)?;
            Some(Module {
                path: Path::new(OsStr::from_bytes(&entry.path)).into(),
                load_bias: entry.load_bias,
                addresses: entry.addresses[0]..entry.addresses[1],
                build_id: entry.build_id.into(),
            })
        };
        Some(Site {
            modules: entry.modules.iter().filter_map(module).collect(),
            return_addresses: entry.return_addresses,
        })
    }

    /// The text with this id, such as a mark's or a tag's; empty if there is none.
    pub fn text(&self, id: u32) -> Text {
        let read = || {
            let bytes = self.names.bytes(&self.source, id, MAX_TEXT_BYTES)?;
            Some((text(&bytes), bytes.len()))
        };
        self.latest.texts.get(id, read).unwrap_or_default()
    }
}
