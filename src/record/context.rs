//! The context of what a thread submits: the thread, its ranges, its call and its stacks.
//!
//! A thread's *plain* context has only the first two. All others are cached under a key that
//! joins a *seed*, which stands for the plain one, with the rest.

use super::interner::hash;
use super::recorder::Recorder;
use super::thread::{self, Local, Starter, Thread};
use super::{ranges, sites};
use crate::config::settings;
use crate::sys::python::{Python, mix};
use crate::sys::{libraries, stack};
use hsatap_trace::Activity;
use hsatap_trace::format::entry::Weak;
use hsatap_trace::format::names::{Call, Context};
use hsatap_trace::write::Naming;

/// A function of HIP's.
#[derive(Clone, Copy)]
pub struct Function {
    /// Differs for each, and is not 0.
    pub number: u32,
    pub name: &'static str,
    pub activity: Activity,
    /// Whether each call gets a record, and not only a long one.
    pub may_block: bool,
}

/// A handle, and what gives its number.
type Stream = (u64, fn(u64) -> u32);

/// What a call is about.
#[derive(Clone, Copy, Default)]
pub struct Label {
    pub stream: Option<Stream>,
    pub graph: u32,
    pub address: u64,
}

/// The id of the context for what this thread submits now. The thread holds it until its next call.
pub fn current(local: &Local, recorder: &'static Recorder) -> u32 {
    match local.call.context.get() {
        0 if thread::takes_stacks() => of_call(local, recorder, None, Label::default()),
        0 => plain(local, recorder).id(),
        context => context,
    }
}

/// The context of a call, if the thread has it at hand. This takes no lock and cannot panic.
#[inline(always)]
pub(super) fn cached(local: &Local, function: &Function, label: Label) -> Option<u32> {
    let seed = local.seed()?;
    let python = Python::current().map_or(0, Python::fingerprint);
    local
        .contexts
        .get()
        .get(key(seed ^ python, function.number, label))
}

/// The context of a call, or with no function of the present stacks alone.
pub(super) fn of_call(
    local: &Local,
    recorder: &'static Recorder,
    function: Option<&Function>,
    label: Label,
) -> u32 {
    let revision = thread::revision();
    let (thread, plain) = (local.thread(recorder), plain(local, recorder));
    if thread.is_worker() {
        return plain.id();
    }
    let seed = mix(plain.0, thread::reused_handles());
    if function.is_some() && !settings().stacks && recorder.is_recording() {
        local.keep_seed(revision, seed);
    }
    let mut buffer = [0; sites::DEPTH];
    let frames = settings().stacks.then(|| stack::capture(&mut buffer));
    // A library that was loaded since may lie where another did.
    let native = frames.map_or(0, |frames| hash(&(frames, libraries::load_count())));
    let python = Python::current().map_or(0, Python::fingerprint);
    let number = function.map_or(0, |it| it.number);
    let (cache, key) = (
        local.context_cache(thread),
        key(seed ^ python ^ native, number, label),
    );
    cache.get(key).unwrap_or_else(|| {
        let naming = recorder.naming();
        let define = || {
            let call = Call {
                function: function.map_or(0, |it| recorder.label(&naming, it.name.as_bytes()).id()),
                frame: recorder.sites.python_id(&naming, python),
                activity: function.map_or(0, |it| it.activity as u32),
                stream: label.stream.map(|(handle, number_of)| number_of(handle)),
                graph: label.graph,
                address: label.address,
            };
            let context = Context {
                site: frames.map_or(0, |frames| recorder.sites.id(&naming, native, frames)),
                call: call_id(recorder, &naming, &call),
                ..local.plain_parts.get()
            };
            naming.define(&context).weak
        };
        let id = recorder.contexts.name(&naming, &key, define).id();
        if id != 0 {
            cache.insert(key, id);
        }
        id
    })
}

/// The id of a context with this thread's stacks, also if launches go without native ones.
pub fn with_stacks(recorder: &Recorder, naming: &Naming) -> u32 {
    let mut buffer = [0; sites::DEPTH];
    let frames = stack::capture(&mut buffer);
    let (native, python) = (
        hash(&(frames, libraries::load_count())),
        Python::current().map_or(0, Python::fingerprint),
    );
    let call = Call {
        frame: recorder.sites.python_id(naming, python),
        ..Call::default()
    };
    let context = Context {
        site: recorder.sites.id(naming, native, frames),
        call: call_id(recorder, naming, &call),
        ..Context::default()
    };
    let key = ("stacks", context.site, context.call);
    recorder
        .contexts
        .name(naming, &key, || naming.define(&context).weak)
        .id()
}

/// `origin` is a hash, and a handle leaves room above it for the function.
#[inline(always)]
fn key(origin: u64, function: u32, label: Label) -> u64 {
    let key = origin ^ label.stream.map_or(0, |it| it.0) ^ u64::from(function) << 52;
    match label {
        Label {
            graph: 0,
            address: 0,
            ..
        } => key,
        Label { graph, address, .. } => mix(key, address ^ u64::from(graph)),
    }
}

fn call_id(recorder: &Recorder, naming: &Naming, call: &Call) -> u32 {
    let key = (
        call.function,
        call.frame,
        call.stream,
        call.graph,
        call.address,
    );
    match key {
        (0, 0, None, ..) => 0,
        _ => recorder
            .calls
            .name(naming, &key, || naming.define(call).weak)
            .id(),
    }
}

fn plain(local: &Local, recorder: &'static Recorder) -> Weak {
    let revision = thread::revision();
    local.kept_context(revision).unwrap_or_else(|| {
        let thread = local.thread(recorder);
        let naming = recorder.naming();
        let context = plain_parts(local, recorder, &naming, thread);
        let key = [
            context.thread,
            context.call,
            context.range,
            context.process_range,
        ];
        let name = match key {
            [0, 0, ..] => Weak::default(),
            _ => recorder
                .contexts
                .name(&naming, &key, || naming.define(&context).weak),
        };
        thread.hold_context(name.id());
        local.plain_parts.set(context);
        local.keep_context(revision, name);
        name
    })
}

fn plain_parts(
    local: &Local,
    recorder: &'static Recorder,
    naming: &Naming,
    thread: Thread,
) -> Context {
    match thread.starter {
        Starter::Program => Context {
            thread: thread.id(),
            range: match local.has_ranges.get() {
                true => ranges::innermost(recorder, naming, thread),
                false => 0,
            },
            process_range: ranges::innermost_process_wide(recorder, naming, thread),
            ..Context::default()
        },
        Starter::Runtime { stream } => {
            let call = Call {
                stream,
                ..Call::default()
            };
            Context {
                call: call_id(recorder, naming, &call),
                ..Context::default()
            }
        }
    }
}
