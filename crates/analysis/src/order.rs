//! Kernels in the order in which they completed, and what decided that order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hsatap_trace::{Packet, Text, Waits};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::dependencies::Dependencies;
use crate::scope::Scope;
use crate::timeline::{Timeline, Work};

/// A completed kernel. Its serialised form is a line of `hsatap order --json`.
#[derive(Clone, Debug, Serialize)]
pub struct Completion<'a> {
    pub name: &'a str,
    pub short_name: &'a str,
    pub host: &'a str,
    pub pid: u32,
    pub rank: Option<u32>,
    pub gpu: u32,
    pub queue: u32,
    pub dispatch: u64,
    /// Unknown if an imported file lacks the launch.
    pub submit_ns: Option<u64>,
    pub start_ns: u64,
    pub end_ns: u64,
    /// The innermost label.
    pub range: Option<Text>,
    /// Whether another listed kernel ended on the same tick of the same GPU.
    pub tie: bool,
    /// A kernel of the same process and GPU that was submitted later and yet completed earlier.
    pub overtaken_by: Option<Overtaker<'a>>,
    /// Why it completed after the process's previous listed kernel; `None` for the first.
    pub order: Option<Reason>,
    /// Its end on a clock that all of the run's hosts share, as far as theirs agree.
    #[serde(skip)]
    pub common_end_ns: u64,
    /// Its place in [`Scope::processes`] and its record, for a [`crate::labels::Labeller`].
    #[serde(skip)]
    pub process: usize,
    #[serde(skip)]
    pub packet: Packet,
}

/// The kernel that overtook another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Overtaker<'a> {
    pub short_name: &'a str,
    pub queue: u32,
    pub dispatch: u64,
}

/// Why one kernel completed after another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// Forced: a barrier or barrier bit in their common queue.
    Queue,
    /// Forced: a chain of signals between their queues.
    Dependency,
    /// It was submitted only after the other had ended. The host may or may not have waited.
    SubmittedLater,
    /// One of the two was made to run alone, so hsatap chose the order.
    Serialized,
    /// Nothing kept them from completing the other way round.
    Chance,
    /// An imported trace does not tell.
    Unknown,
}

/// A started kernel's end and its number in the timeline.
type Identity = (u64, u64);

/// Sorts by the order of completion; the last field is the kernel's place in `running`.
type Key = (u64, usize, u32, u64, u32, u64, usize);

#[derive(Clone, Copy)]
struct Started {
    work: Work,
    identity: Identity,
    /// Of the listed kernels that had to end first, the last to end.
    after: Option<Identity>,
}

/// The timed kernels of a scope in completion order. It holds only those that overlap.
pub struct Completions<'a> {
    scope: &'a Scope<'a>,
    timeline: Timeline<'a>,
    dependencies: Dependencies<Option<Identity>>,
    started: u64,
    running: Vec<Started>,
    free_places: Vec<usize>,
    ends: BinaryHeap<Reverse<Key>>,
    previous_key: Option<Key>,
    /// By process.
    previous: Vec<Option<Started>>,
    /// By process and GPU, or in an imported trace by queue: the completed kernel submitted last.
    newest: FxHashMap<(usize, u32, u32), (u64, Overtaker<'a>)>,
}

impl<'a> Completions<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Self {
        Self::of_processes(scope, 0..scope.processes.len())
    }

    /// Only those of some places in [`Scope::processes`].
    pub fn of_processes(scope: &'a Scope<'a>, processes: impl IntoIterator<Item = usize>) -> Self {
        let timeline = Timeline::new(scope, processes);
        Self {
            scope,
            dependencies: Dependencies::new(scope, &timeline.lanes),
            timeline,
            started: 0,
            running: Vec::new(),
            free_places: Vec::new(),
            ends: BinaryHeap::new(),
            previous_key: None,
            previous: vec![None; scope.processes.len()],
            newest: FxHashMap::default(),
        }
    }

    fn start(&mut self, work: Work) {
        let (lane, packet) = (self.timeline.lanes[work.lane], &work.packet);
        let view = &self.scope.processes[lane.process];
        let is_choice = matches!(packet.waits, Waits::Any(_)) && packet.waits.signals().count() > 1;
        let producers = self.dependencies.producers(&work).filter(|_| !is_choice);
        let earlier = producers.chain(self.dependencies.in_queue(&work)).flatten();
        let after = earlier.filter_map(|earlier| earlier.note).max();
        let listed = packet.is_kernel()
            && work.is_timed()
            && self.scope.filter.gpus.contains(lane.gpu)
            && view.keeps(packet);
        if !listed {
            return self.dependencies.record(&work, after);
        }
        self.started += 1;
        let identity = (packet.end_ns, self.started);
        self.dependencies.record(&work, Some(identity));
        let started = Started {
            work,
            identity,
            after,
        };
        let place = self.free_places.pop().unwrap_or(self.running.len());
        match self.running.get_mut(place) {
            Some(free) => *free = started,
            None => self.running.push(started),
        }
        let end = packet.end_ns.saturating_add_signed(view.clock_offset);
        let key = (
            end,
            lane.process,
            lane.gpu,
            packet.end_tick,
            lane.queue,
            packet.index,
            place,
        );
        self.ends.push(Reverse(key));
    }

    fn reason(&self, kernel: &Started, previous: &Started, imported: bool) -> Reason {
        let (packet, other) = (&kernel.work.packet, &previous.work.packet);
        let forced = kernel.after.is_some_and(|after| after == previous.identity);
        match () {
            _ if imported => Reason::Unknown,
            _ if forced && kernel.work.lane == previous.work.lane => Reason::Queue,
            _ if forced => Reason::Dependency,
            _ if packet.submit_ns >= other.end_ns => Reason::SubmittedLater,
            _ if packet.serialized || other.serialized => Reason::Serialized,
            _ => Reason::Chance,
        }
    }

    fn overtaker(&mut self, work: &Work, this: Overtaker<'a>) -> Option<Overtaker<'a>> {
        let lane = self.timeline.lanes[work.lane];
        let (queue, submitted) = match self.scope.processes[lane.process].imported {
            true => (lane.queue, work.packet.index),
            false => (0, work.packet.submit_ns),
        };
        let newest = self
            .newest
            .entry((lane.process, lane.gpu, queue))
            .or_insert((submitted, this));
        // Within a queue the index decides, since packets submitted together have one time.
        let overtaken = match newest.1.queue == this.queue {
            true => newest.1.dispatch > this.dispatch,
            false => newest.0 > submitted,
        };
        if !overtaken {
            *newest = (submitted, this);
        }
        overtaken.then_some(newest.1)
    }

    fn complete(&mut self, key: Key) -> Completion<'a> {
        let (common_end_ns, process, gpu, _, queue, dispatch, place) = key;
        let kernel = self.running[place];
        self.free_places.push(place);
        let (scope, packet) = (self.scope, &kernel.work.packet);
        let view = &scope.processes[process];
        let name = view.launch(packet.argument).name;
        let short_name = scope.short_name(name);
        let instant = |key: Key| (key.1, key.2, key.3);
        let neighbours = [
            self.previous_key.replace(key),
            self.ends.peek().map(|next| next.0),
        ];
        let previous = self.previous[process].replace(kernel);
        Completion {
            name: scope.name(name),
            short_name,
            host: &view.trace.process.host,
            pid: view.trace.process.pid,
            rank: view.trace.process.rank,
            gpu,
            queue,
            dispatch,
            submit_ns: view
                .trace
                .knows_submission(packet.context)
                .then_some(packet.submit_ns),
            start_ns: packet.start_ns,
            end_ns: packet.end_ns,
            range: view.trace.range_label(packet.context),
            tie: neighbours
                .into_iter()
                .flatten()
                .any(|other| instant(other) == instant(key)),
            overtaken_by: self.overtaker(
                &kernel.work,
                Overtaker {
                    short_name,
                    queue,
                    dispatch,
                },
            ),
            order: previous.map(|previous| self.reason(&kernel, &previous, view.imported)),
            common_end_ns,
            process,
            packet: *packet,
        }
    }
}

impl<'a> Iterator for Completions<'a> {
    type Item = Completion<'a>;

    fn next(&mut self) -> Option<Completion<'a>> {
        while let Some(horizon) = self.timeline.horizon() {
            if self.ends.peek().is_some_and(|first| first.0.0 < horizon) {
                break;
            }
            let work = self.timeline.next()?;
            self.start(work);
        }
        let Reverse(key) = self.ends.pop()?;
        Some(self.complete(key))
    }
}
