//! Merges the queues and copies of some processes into one stream, in the order they took effect.
//!
//! A queue launches its packets in order, so its file order is already that of their starts, and
//! merging needs only a short look ahead. Barriers take effect when they end.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};

use hsatap_trace::{Kind, MemoryCopy, Packet, State, Trace, Waits};

use crate::scope::{LaunchView, ProcessView, Scope};

/// How many of a queue's packets may be out of order.
const LOOKAHEAD: usize = 64;
/// How many copies are sorted at a time, over all processes.
const COPY_BATCH: usize = 1 << 19;
pub(crate) const SIGNALS_OF_A_PACKET: usize = 5;

/// A queue, or all the copies of a process.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Lane {
    /// A place in [`Scope::processes`].
    pub process: usize,
    /// 0 for copies.
    pub queue: u32,
    pub gpu: u32,
}

/// A packet, or a copy in a packet's form.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work {
    /// A place in [`Timeline::lanes`].
    pub lane: usize,
    /// When it took effect, on its own host's clock. For untimed work, a time that is no later.
    pub at: u64,
    pub packet: Packet,
}

impl Work {
    #[inline]
    pub fn is_timed(&self) -> bool {
        self.packet.state == State::Timed
    }

    #[inline]
    pub fn is_copy(&self) -> bool {
        self.packet.kind == Kind::Copy
    }

    /// Whether it is a barrier that hsatap added.
    #[inline]
    pub fn is_ours(&self) -> bool {
        self.packet.is_injected() && !self.is_copy()
    }

    /// Its end, or if that is unknown, a time that is no later.
    #[inline]
    pub fn end(&self) -> u64 {
        self.packet.end_ns.max(self.at)
    }
}

/// What the sums over kernels need of one. It is small, since it passes between threads.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub lane: u32,
    pub context: u32,
    /// In its queue.
    pub index: u64,
    pub launch: LaunchView,
    pub state: State,
    /// Whether it is in the chosen time.
    pub covered: bool,
    /// Whether it passes every filter but that of GPUs.
    pub chosen: bool,
    pub submit_ns: u64,
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Call {
    /// `work` is a kernel of the process in `view`.
    #[inline]
    pub fn of(work: &Work, view: &ProcessView) -> Self {
        let packet = &work.packet;
        Self {
            lane: work.lane as u32,
            context: packet.context,
            index: packet.index,
            launch: view.launch(packet.argument),
            state: packet.state,
            covered: view.covers(work.at),
            chosen: view.keeps(packet),
            submit_ns: packet.submit_ns,
            start_ns: packet.start_ns,
            end_ns: packet.end_ns,
        }
    }

    #[inline]
    pub fn is_timed(&self) -> bool {
        self.state == State::Timed
    }

    #[inline]
    pub fn duration_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns)
    }
}

struct Source<'a> {
    packets: Box<dyn Iterator<Item = Packet> + 'a>,
    lookahead: usize,
    clock_offset: i64,
    ahead: VecDeque<Work>,
}

impl Source<'_> {
    /// Reads ahead, and returns the place of the next work in the merge.
    #[inline]
    fn refill(&mut self, lane: usize) -> Option<Reverse<(u64, bool, usize)>> {
        if self.ahead.len() < self.lookahead {
            self.read_batch(lane);
        }
        let next = self.ahead.front()?;
        // At a tie, what sets a signal goes before what waits for one.
        let waits = !matches!(next.packet.waits, Waits::Nothing);
        Some(Reverse((
            next.at.saturating_add_signed(self.clock_offset),
            waits,
            lane,
        )))
    }

    fn read_batch(&mut self, lane: usize) {
        while self.ahead.len() < 2 * self.lookahead {
            let Some(packet) = self.packets.next() else {
                self.packets = Box::new(std::iter::empty());
                self.lookahead = 0;
                return;
            };
            let previous = self.ahead.back().map_or(0, |work| work.at);
            let runs = matches!(packet.kind, Kind::Kernel | Kind::Copy);
            let at = match packet.state {
                State::Timed if runs => packet.start_ns,
                _ => previous.max(packet.end_ns),
            };
            let work = Work { lane, at, packet };
            if at >= previous {
                self.ahead.push_back(work);
            } else {
                self.insert_early(work);
            }
        }
    }

    /// Moves work before the kernels and copies that started later. Barriers keep their place.
    fn insert_early(&mut self, work: Work) {
        let mut place = self.ahead.len();
        let later = self.ahead.iter_mut().enumerate().rev();
        for (index, other) in later.take_while(|(_, other)| other.at > work.at) {
            if other.is_timed() && (other.packet.is_kernel() || other.is_copy()) {
                place = index;
            } else {
                other.at = work.at;
            }
        }
        self.ahead.insert(place, work);
        // What it jumped over must not seem earlier than the packet before it.
        for index in place + 1..self.ahead.len() {
            self.ahead[index].at = self.ahead[index].at.max(self.ahead[index - 1].at);
        }
    }
}

/// The merged stream.
pub(crate) struct Timeline<'a> {
    pub lanes: Vec<Lane>,
    sources: Vec<Source<'a>>,
    heads: BinaryHeap<Reverse<(u64, bool, usize)>>,
}

impl<'a> Timeline<'a> {
    /// Covers every queue of the processes, since a chosen GPU may wait for another.
    pub fn new(scope: &Scope<'a>, processes: impl IntoIterator<Item = usize>) -> Self {
        let mut timeline = Self {
            lanes: Vec::new(),
            sources: Vec::new(),
            heads: BinaryHeap::new(),
        };
        let processes: Vec<usize> = processes.into_iter().collect();
        for &process in &processes {
            let view = &scope.processes[process];
            let trace = view.trace;
            for (queue, details) in trace.queues.iter().filter(|(_, queue)| queue.packets > 0) {
                let lane = Lane {
                    process,
                    queue,
                    gpu: details.gpu,
                };
                timeline.add(lane, Box::new(trace.packets(queue)), view.clock_offset);
            }
            let copies =
                copies_by_start(trace, COPY_BATCH.div_ceil(processes.len())).map(as_packet);
            let lane = Lane {
                process,
                queue: 0,
                gpu: 0,
            };
            timeline.add(lane, Box::new(copies), view.clock_offset);
        }
        timeline
    }

    fn add(
        &mut self,
        lane: Lane,
        packets: Box<dyn Iterator<Item = Packet> + 'a>,
        clock_offset: i64,
    ) {
        let mut source = Source {
            packets,
            lookahead: LOOKAHEAD,
            clock_offset,
            ahead: VecDeque::new(),
        };
        self.heads.extend(source.refill(self.lanes.len()));
        self.lanes.push(lane);
        self.sources.push(source);
    }

    /// Takes the next work without copying it.
    #[inline]
    pub fn with_next<T>(&mut self, take: impl FnOnce(&Work) -> T) -> Option<T> {
        let mut head = self.heads.peek_mut()?;
        let lane = head.0.2;
        let source = &mut self.sources[lane];
        let taken = source.ahead.front().map(take);
        source.ahead.pop_front();
        match source.refill(lane) {
            Some(next) => *head = next,
            None => drop(PeekMut::pop(head)),
        }
        taken
    }

    /// A time, on the run's common clock, before which nothing that is still to come starts.
    #[inline]
    pub fn horizon(&self) -> Option<u64> {
        self.heads.peek().map(|Reverse((at, ..))| *at)
    }
}

impl Iterator for Timeline<'_> {
    type Item = Work;

    #[inline]
    fn next(&mut self) -> Option<Work> {
        self.with_next(|work| *work)
    }
}

/// The timed copies. The file holds them by thread, so each pass over it sorts out the next batch.
fn copies_by_start(trace: &Trace, batch: usize) -> impl Iterator<Item = MemoryCopy> {
    let mut from = Some((0, 0));
    let batches = std::iter::from_fn(move || {
        let first = from?;
        let timed = trace.copies().filter(|copy| copy.state == State::Timed);
        let keyed = timed
            .enumerate()
            .map(|(place, copy)| ((copy.start_ns, place), copy));
        let mut copies = Vec::new();
        from = None;
        for (key, copy) in keyed {
            if key >= first && from.is_none_or(|next| key < next) {
                copies.push((key, copy));
            }
            if copies.len() > batch {
                let kept = batch.div_ceil(2);
                from = Some(copies.select_nth_unstable_by_key(kept, |entry| entry.0).1.0);
                copies.truncate(kept);
            }
        }
        copies.sort_unstable_by_key(|entry| entry.0);
        Some(copies)
    });
    batches.flatten().map(|(_, copy)| copy)
}

pub(crate) fn awaited_by(copy: &MemoryCopy) -> impl Iterator<Item = u64> + use<> {
    copy.dependencies.into_iter().filter(|&handle| handle != 0)
}

fn as_packet(copy: MemoryCopy) -> Packet {
    let mut handles = awaited_by(&copy);
    let waits = match [(); SIGNALS_OF_A_PACKET].map(|()| handles.next().unwrap_or(0)) {
        [0, ..] => Waits::Nothing,
        first => Waits::All(first),
    };
    Packet {
        kind: Kind::Copy,
        argument: 0,
        kernel_arguments: 0,
        context: copy.context,
        index: 0,
        submit_ns: copy.submit_ns,
        barrier_bit: false,
        serialized: false,
        tracked: true,
        why_untimed: None,
        state: copy.state,
        signal: copy.signal,
        waits,
        start_tick: 0,
        end_tick: 0,
        start_ns: copy.start_ns,
        end_ns: copy.end_ns,
    }
}
