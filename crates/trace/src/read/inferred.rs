//! Gives a thread without ranges the range of the thread that waits for it, as for autograd's.
//!
//! The trace does not show a thread waiting for another, so the evidence is that they take turns. A
//! *turn* is a row of kernels that a helper submits while the only thread with an open range does
//! nothing that the trace shows. It counts if the helper is quiet before and after it, and the
//! other's pause ends the range or is an unusually long one.

use super::Trace;
use crate::format::record::MAX_ID;
use crate::{Packet, RangeInstance};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

/// A pause is unusual for a thread if it is this many times its usual one.
const UNUSUAL: u64 = 3;

/// A context of the file, the range that it is given, and the thread that opened that.
type Meaning = (u32, u32, u32);

#[derive(Default)]
pub struct Inferred {
    /// By helper, in order.
    turns: FxHashMap<u32, Vec<Turn>>,
    /// The contexts that have been made up, whose ids follow those of the file.
    made_up: Mutex<(Vec<Meaning>, FxHashMap<Meaning, u32>)>,
}

#[derive(Clone, Copy)]
struct Turn {
    first_ns: u64,
    last_ns: u64,
    kernels: u64,
    waiter: u32,
    range: u32,
    /// For how long the helper had submitted nothing.
    quiet_before_ns: u64,
}

impl Turn {
    fn stands_apart(&self, quiet_after_ns: u64) -> bool {
        let usual_ns = (self.last_ns - self.first_ns).checked_div(self.kernels - 1);
        let quiet_ns = self.quiet_before_ns.min(quiet_after_ns);
        usual_ns.is_some_and(|usual_ns| quiet_ns / UNUSUAL > usual_ns)
    }
}

impl Inferred {
    pub fn meaning(&self, id: u32) -> Option<Meaning> {
        let place = id.checked_sub(MAX_ID + 1)?;
        let made_up = self.made_up.lock().unwrap_or_else(PoisonError::into_inner);
        made_up.0.get(place as usize).copied()
    }

    fn id(&self, meaning: Meaning) -> u32 {
        let (all, ids) = &mut *self.made_up.lock().unwrap_or_else(PoisonError::into_inner);
        *ids.entry(meaning).or_insert_with(|| {
            all.push(meaning);
            MAX_ID + all.len() as u32
        })
    }
}

/// Replaces the contexts of a stream of work, and remembers its last answer.
pub struct Inference<'a> {
    trace: &'a Trace,
    last: (u32, RangeInclusive<u64>, u32),
}

impl Inference<'_> {
    #[inline(never)]
    pub fn context(&mut self, id: u32, ns: u64) -> u32 {
        if self.last.0 != id || !self.last.1.contains(&ns) {
            let (during, answer) = self.look_up(id, ns).unwrap_or((0..=u64::MAX, id));
            self.last = (id, during, answer);
        }
        self.last.2
    }

    fn look_up(&self, id: u32, ns: u64) -> Option<(RangeInclusive<u64>, u32)> {
        let (context, inferred) = (self.trace.context(id)?, &self.trace.inferred);
        let turns = inferred
            .turns
            .get(&context.thread)
            .filter(|_| context.range == 0)?;
        let next = turns.get(turns.partition_point(|turn| turn.last_ns < ns));
        Some(match next.filter(|turn| turn.first_ns <= ns) {
            Some(turn) => (
                turn.first_ns..=turn.last_ns,
                inferred.id((id, turn.range, turn.waiter)),
            ),
            None => (ns..=next.map_or(u64::MAX, |turn| turn.first_ns - 1), id),
        })
    }
}

/// Something that a thread was seen to do.
enum Deed {
    Kernel { context: u32 },
    Edge(RangeInstance),
    Call { context: u32, begin_ns: u64 },
}

type Deeds<'a> = Box<dyn Iterator<Item = (u64, Deed)> + 'a>;

impl Trace {
    pub(super) fn range_inference(&self) -> Option<Inference<'_>> {
        (!self.inferred.turns.is_empty()).then_some(Inference {
            trace: self,
            last: (0, 0..=u64::MAX, 0),
        })
    }

    pub(super) fn infer_ranges(&mut self) {
        let own_threads = self.threads().filter(|(_, it)| !it.is_runtime_worker);
        if own_threads.take(2).count() < 2 || self.range_edges().next().is_none() {
            return;
        }
        let mut search = Search::default();
        let mut known = (0, crate::Context::default());
        for (ns, deed) in self.deeds() {
            if let Deed::Kernel { context } | Deed::Call { context, .. } = deed
                && known.0 != context
            {
                known = (context, self.context(context).unwrap_or_default());
            }
            match deed {
                Deed::Kernel { .. } if known.1.range == 0 => search.help(known.1.thread, ns),
                Deed::Kernel { .. } => search.resume(known.1.thread, ns..=ns, false),
                Deed::Call { begin_ns, .. } => search.resume(known.1.thread, begin_ns..=ns, false),
                Deed::Edge(edge) if self.range(edge.range).is_some_and(|it| !it.process_wide) => {
                    search.cross(edge, ns)
                }
                Deed::Edge(_) => {}
            }
        }
        for &(thread, call) in &self.open_calls {
            search.resume(thread, call.begin_ns..=call.end_ns, false);
        }
        self.inferred.turns = search.finish();
    }

    /// Nearly in order of time.
    fn deeds(&self) -> impl Iterator<Item = (u64, Deed)> {
        let mut sources = Vec::<Deeds>::new();
        for edges in self.range_edges() {
            let timed = edges.map(|it| (it.end_ns.unwrap_or(it.begin_ns), Deed::Edge(it)));
            sources.push(Box::new(timed));
        }
        for calls in self.calls_by_stream() {
            sources.push(Box::new(calls.map(|call| {
                let (context, begin_ns) = (call.context, call.begin_ns);
                (call.end_ns, Deed::Call { context, begin_ns })
            })));
        }
        for &queue in self.queues.ids() {
            let kernels = self.packets(queue).filter(Packet::is_kernel);
            let timed = kernels.map(|it| {
                (
                    it.submit_ns,
                    Deed::Kernel {
                        context: it.context,
                    },
                )
            });
            sources.push(Box::new(timed));
        }
        let mut sources = Vec::from_iter(sources.into_iter().map(Iterator::peekable));
        let firsts = sources.iter_mut().enumerate();
        let mut heads =
            BinaryHeap::from_iter(firsts.filter_map(|(at, it)| Some(Reverse((it.peek()?.0, at)))));
        std::iter::from_fn(move || {
            let Reverse((_, at)) = heads.pop()?;
            let deed = sources[at].next();
            heads.extend(sources[at].peek().map(|next| Reverse((next.0, at))));
            deed
        })
    }
}

#[derive(Default)]
struct Thread {
    /// Its ranges, each with its beginning.
    open: Vec<(u32, u64)>,
    active_ns: u64,
    /// A running mean of its pauses, apart from those with a turn in them.
    usual_pause_ns: u64,
    /// The threads whose turn it is in its present pause.
    helpers: Vec<u32>,
    /// As a helper: its last kernel, the turn under way, and one that its waiter has borne out.
    last_kernel_ns: Option<u64>,
    turn: Option<Turn>,
    ended_turn: Option<Turn>,
}

#[derive(Default)]
struct Search {
    threads: FxHashMap<u32, Thread>,
    with_ranges: BTreeSet<u32>,
    turns: FxHashMap<u32, Vec<Turn>>,
}

impl Search {
    /// A thread without a range submits a kernel.
    fn help(&mut self, id: u32, ns: u64) {
        let only = self
            .with_ranges
            .first()
            .filter(|_| self.with_ranges.len() == 1);
        let waiter = only.filter(|&&it| it != id && id != 0);
        let waiter = waiter.and_then(|it| Some((*it, self.threads[it].open.last()?.0)));
        let helper = self.threads.entry(id).or_default();
        let last_ns = helper.last_kernel_ns.replace(ns);
        let quiet_before_ns = last_ns.map_or(u64::MAX, |last_ns| ns.saturating_sub(last_ns));
        if let Some(turn) = helper
            .ended_turn
            .take()
            .filter(|it| it.stands_apart(quiet_before_ns))
        {
            self.turns.entry(id).or_default().push(turn);
        }
        if let Some(turn) = &mut helper.turn {
            (turn.last_ns, turn.kernels) = (turn.last_ns.max(ns), turn.kernels + 1);
        } else if let Some((waiter, range)) = waiter {
            helper.turn = Some(Turn {
                first_ns: ns,
                last_ns: ns,
                kernels: 1,
                waiter,
                range,
                quiet_before_ns,
            });
            self.threads.entry(waiter).or_default().helpers.push(id);
        }
    }

    /// A thread ends its pause with something that it did `during` some time.
    fn resume(&mut self, id: u32, during: RangeInclusive<u64>, ends_range: bool) {
        let thread = self.threads.entry(id).or_default();
        let last_ns = std::mem::replace(&mut thread.active_ns, *during.end());
        let pause_ns = during.start().saturating_sub(last_ns);
        let has_waited = ends_range || pause_ns / UNUSUAL > thread.usual_pause_ns;
        if thread.helpers.is_empty() && last_ns != 0 {
            thread.usual_pause_ns =
                thread.usual_pause_ns - thread.usual_pause_ns / 8 + pause_ns / 8;
        }
        for helper in std::mem::take(&mut thread.helpers) {
            let helper = self.threads.entry(helper).or_default();
            let turn = helper.turn.take();
            helper.ended_turn = turn.filter(|turn| has_waited && turn.last_ns <= *during.start());
        }
    }

    fn cross(&mut self, edge: RangeInstance, ns: u64) {
        self.resume(edge.thread, ns..=ns, edge.end_ns.is_some());
        let open = &mut self.threads.entry(edge.thread).or_default().open;
        let range = (edge.range, edge.begin_ns);
        if edge.end_ns.is_none() {
            open.push(range);
        } else if let Some(place) = open.iter().rposition(|&it| it == range) {
            open.truncate(place);
        }
        match open.is_empty() {
            true => self.with_ranges.remove(&edge.thread),
            false => self.with_ranges.insert(edge.thread),
        };
    }

    fn finish(mut self) -> FxHashMap<u32, Vec<Turn>> {
        for (id, thread) in self.threads {
            let last = thread.turn.or(thread.ended_turn);
            if let Some(turn) = last.filter(|it| it.stands_apart(u64::MAX)) {
                self.turns.entry(id).or_default().push(turn);
            }
        }
        self.turns
    }
}
