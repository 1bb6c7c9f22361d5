//! RCCL's communicators, and the sequence numbers of their operations.
//!
//! RCCL's own numbers count each function apart, and leave out sends, receives and graphs.

use super::recorder::Recorder;
use super::thread::Local;
use crate::failure::lock;
use crate::sys::{clock, leak};
use hsatap_trace::format::names::{self, communicator};
use hsatap_trace::format::operation::{Operation, Tie};
use hsatap_trace::write::Defined;
use hsatap_trace::{Element, Function};
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release};

/// One member's side of a communicator.
pub struct Communicator {
    recorder: &'static Recorder,
    entry: Defined,
    /// The latest numbers of the sends to each peer, and of the receives from it.
    routes: Mutex<HashMap<(Function, u32), u64>>,
}

/// An operation as the program asked for it.
#[derive(Clone, Copy)]
pub struct Request {
    pub communicator: &'static Communicator,
    pub function: Function,
    pub element: Element,
    pub count: u64,
    /// Or the root.
    pub peer: u32,
}

impl Communicator {
    pub fn new(recorder: &'static Recorder, entry: &names::Communicator) -> &'static Self {
        leak(Self {
            recorder,
            entry: recorder.naming().define(entry),
            routes: Mutex::default(),
        })
    }

    pub fn destroyed(&self) {
        if self.recorder().is_some() {
            self.entry.live[communicator::DESTROYED].store(1, Release);
            *lock(&self.routes) = HashMap::new();
        }
    }

    /// A forked child lacks the trace that the entry is in.
    fn recorder(&self) -> Option<&'static Recorder> {
        Recorder::current().filter(|&it| std::ptr::eq(it, self.recorder))
    }
}

/// Numbers the operations of one kernel or one graph, also during a pause, and records them.
pub fn submit(local: &Local, requests: &[(Request, Tie)]) {
    let recorder = requests.first().and_then(|it| it.0.communicator.recorder());
    let Some(recorder) = recorder else { return };
    let (thread, host_tick) = (local.thread(recorder), clock::tick());
    let operations = requests.iter().map(|&(it, tie)| {
        let own = it.communicator;
        let sequence = match it.function.is_point_to_point() {
            true => *lock(&own.routes)
                .entry((it.function, it.peer))
                .and_modify(|last| *last += 1)
                .or_insert(1),
            false => own.entry.live[communicator::SUBMITTED].fetch_add(1, Relaxed) + 1,
        };
        Operation {
            host_tick,
            communicator: own.entry.id,
            thread: thread.id(),
            tie,
            function: it.function,
            element: it.element,
            sequence,
            peer: it.peer,
            count: it.count,
        }
    });
    match recorder.is_recording() {
        true => recorder.operations(thread.lane, operations),
        false => operations.for_each(drop),
    }
}
