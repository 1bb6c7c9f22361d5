//! What each piece of work had to wait for: earlier packets of its queue, and signals.

use hsatap_trace::Waits;
use rustc_hash::FxHashMap;

use crate::scope::Scope;
use crate::timeline::{Lane, SIGNALS_OF_A_PACKET, Work, awaited_by};

/// Signals are forgotten once between this many and twice as many others have been set since.
const REMEMBERED_SIGNALS: usize = 200_000;
/// How much later than its waiter a producer may seem to end, through the error of two clocks.
const CLOCK_SLACK_NS: u64 = 200_000;
/// A barrier that nothing else explains, and that takes longer than this, waited for the host.
const BARRIER_NS: u64 = 100_000;

/// Earlier work, with what the caller noted about it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Earlier<T> {
    pub end: u64,
    pub lane: usize,
    pub note: T,
}

/// Why a barrier or copy could go on.
pub(crate) struct Release<T> {
    /// The work whose signal came last, or for an OR barrier first.
    pub producer: Option<Earlier<T>>,
    /// Whether it then still waited for a signal that no recorded work set.
    pub by_host: bool,
}

#[derive(Clone, Copy)]
struct QueueState<T> {
    /// Of the kernels so far, the one that ends last.
    kernel: Option<Earlier<T>>,
    barrier: Option<Earlier<T>>,
}

/// Follows a timeline.
pub(crate) struct Dependencies<T> {
    /// For each lane, its process and the first instant of the chosen time.
    processes: Vec<(usize, u64)>,
    /// The signals that copies wait for beyond the five that a packet has room for, by process,
    /// submission and start.
    further_signals: FxHashMap<(usize, u64, u64), Vec<u64>>,
    queues: Vec<QueueState<T>>,
    signals: FxHashMap<(usize, u64), Earlier<T>>,
    older_signals: FxHashMap<(usize, u64), Earlier<T>>,
}

impl<T: Copy> Dependencies<T> {
    pub fn new(scope: &Scope, lanes: &[Lane]) -> Self {
        let process = |lane: &Lane| (lane.process, scope.processes[lane.process].first_ns());
        let mut further_signals = FxHashMap::default();
        for lane in lanes.iter().filter(|lane| lane.queue == 0) {
            for copy in scope.processes[lane.process].trace.copies() {
                let further = Vec::from_iter(awaited_by(&copy).skip(SIGNALS_OF_A_PACKET));
                if !further.is_empty() {
                    further_signals.insert((lane.process, copy.submit_ns, copy.start_ns), further);
                }
            }
        }
        Self {
            further_signals,
            processes: lanes.iter().map(process).collect(),
            queues: vec![
                QueueState {
                    kernel: None,
                    barrier: None
                };
                lanes.len()
            ],
            signals: FxHashMap::default(),
            older_signals: FxHashMap::default(),
        }
    }

    /// The packets of its own queue that had to end before it could start.
    #[inline]
    pub fn in_queue(&self, work: &Work) -> [Option<Earlier<T>>; 2] {
        let queue = &self.queues[work.lane];
        [
            queue.barrier,
            queue.kernel.filter(|_| work.packet.barrier_bit),
        ]
    }

    /// For each signal that it waits for, the work that set it, if any did in the chosen time.
    /// Earlier work may have been overwritten, and the answer must not depend on that.
    pub fn producers(&self, work: &Work) -> impl Iterator<Item = Option<Earlier<T>>> {
        let (process, first_ns) = self.processes[work.lane];
        let deadline = if work.is_timed() {
            work.at.saturating_add(CLOCK_SLACK_NS)
        } else {
            u64::MAX
        };
        let key = (process, work.packet.submit_ns, work.packet.start_ns);
        let further = work
            .is_copy()
            .then(|| self.further_signals.get(&key))
            .flatten();
        let handles = work
            .packet
            .waits
            .signals()
            .chain(further.into_iter().flatten().copied());
        handles.map(move |handle| {
            let key = (process, handle);
            let producer = self
                .signals
                .get(&key)
                .or_else(|| self.older_signals.get(&key));
            producer
                .copied()
                .filter(|producer| (first_ns..=deadline).contains(&producer.end))
        })
    }

    #[inline]
    pub fn release(&self, work: &Work) -> Release<T> {
        if matches!(work.packet.waits, Waits::Nothing) {
            return Release {
                producer: None,
                by_host: false,
            };
        }
        self.release_by_signals(work)
    }

    fn release_by_signals(&self, work: &Work) -> Release<T> {
        let in_queue = self
            .in_queue(work)
            .into_iter()
            .flatten()
            .map(|earlier| earlier.end);
        let (_, first_ns) = self.processes[work.lane];
        let ready = in_queue.fold(work.packet.submit_ns.max(first_ns), u64::max);
        let known = self.producers(work).flatten();
        let (producer, unexplained) = if matches!(work.packet.waits, Waits::Any(_)) {
            let first = known.min_by_key(|producer| (producer.end < ready, producer.end));
            (first, first.is_none())
        } else {
            let unexplained = self.producers(work).any(|producer| producer.is_none());
            (known.max_by_key(|producer| producer.end), unexplained)
        };
        // Signals are reused, so a producer that ended long ago may be that of an earlier use.
        let stale = producer.is_some_and(|producer| producer.end < ready);
        let waited = work.at.saturating_sub(ready) > BARRIER_NS;
        // An unknown one may have ended before the chosen time, and is then no different.
        let by_host = match first_ns {
            0 => unexplained || stale && waited,
            _ => {
                (unexplained || stale)
                    && waited
                    && producer.is_none_or(|it| work.at.saturating_sub(it.end) > BARRIER_NS)
            }
        };
        Release { producer, by_host }
    }

    #[inline]
    pub fn record(&mut self, work: &Work, note: T) {
        let done = Earlier {
            end: work.end(),
            lane: work.lane,
            note,
        };
        let queue = &mut self.queues[work.lane];
        if work.packet.is_kernel() {
            if queue.kernel.is_none_or(|kernel| kernel.end <= done.end) {
                queue.kernel = Some(done);
            }
        } else if work.packet.is_barrier() && !work.is_copy() {
            queue.barrier = Some(done);
        }
        if work.packet.signal != 0 {
            if self.signals.len() >= REMEMBERED_SIGNALS {
                self.older_signals = std::mem::take(&mut self.signals);
            }
            self.signals
                .insert((self.processes[work.lane].0, work.packet.signal), done);
        }
    }
}
