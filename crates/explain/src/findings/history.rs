//! What a process's finished kernels say about its unfinished ones. This takes a pass over the
//! whole trace, so it is made only once something looks stuck.

use hsatap_trace::{State, Trace};
use std::cell::OnceCell;
use std::collections::HashMap;

/// How many of a kernel's durations are kept.
const SAMPLES: usize = 255;

/// How long a kernel has taken so far.
#[derive(Clone, Copy, Debug)]
pub struct Usual {
    pub calls: u64,
    /// Of the latest calls.
    pub median_ns: u64,
    pub longest_ns: u64,
}

/// How many collective kernels a process has on record.
#[derive(Clone, Copy, Debug, Default)]
pub struct Collectives {
    pub submitted: u64,
    pub finished: u64,
}

pub struct History<'a> {
    trace: &'a Trace,
    totals: OnceCell<Totals>,
}

struct Totals {
    /// For each kernel's position in its table, a position in `usual`. Equal names share one.
    slots: Vec<usize>,
    usual: Vec<Option<Usual>>,
    collectives: Collectives,
}

#[derive(Clone, Default)]
struct Samples {
    calls: u64,
    longest_ns: u64,
    latest: Vec<u64>,
}

impl<'a> History<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        Self {
            trace,
            totals: OnceCell::new(),
        }
    }

    /// The durations of a launch's kernel, in all its shapes, if it was ever timed.
    pub fn usual(&self, launch: u32) -> Option<Usual> {
        let totals = self.totals();
        totals.usual[totals.slots[kernel_position(self.trace, launch)?]]
    }

    pub fn collectives(&self) -> Collectives {
        self.totals().collectives
    }

    fn totals(&self) -> &Totals {
        self.totals.get_or_init(|| Totals::of(self.trace))
    }
}

fn kernel_position(trace: &Trace, launch: u32) -> Option<usize> {
    trace.kernels.position(trace.launches.get(launch)?.kernel)
}

impl Totals {
    fn of(trace: &Trace) -> Self {
        let (kernels, mut by_name) = (trace.kernels.values(), HashMap::new());
        // A bounded part of a name tells kernels apart well enough, however long it is.
        let key = |position: usize| kernels[position].raw_name.as_bytes().rchunks(4096).next();
        let slots: Vec<usize> = (0..kernels.len())
            .map(|position| *by_name.entry(key(position)).or_insert(position))
            .collect();
        let (mut samples, mut collectives) = (
            vec![Samples::default(); kernels.len()],
            Collectives::default(),
        );
        for &queue in trace.queues.ids() {
            for packet in trace.packets(queue).filter(|packet| packet.is_kernel()) {
                let Some(position) = kernel_position(trace, packet.argument) else {
                    continue;
                };
                if kernels[position].is_collective {
                    collectives.submitted += 1;
                    collectives.finished += u64::from(packet.state.is_finished());
                }
                if packet.state == State::Timed {
                    samples[slots[position]].add(packet.duration_ns());
                }
            }
        }
        Self {
            slots,
            usual: samples.into_iter().map(Samples::usual).collect(),
            collectives,
        }
    }
}

impl Samples {
    fn add(&mut self, ns: u64) {
        match self.latest.get_mut(self.calls as usize % SAMPLES) {
            Some(oldest) => *oldest = ns,
            None => self.latest.push(ns),
        }
        (self.calls, self.longest_ns) = (self.calls + 1, self.longest_ns.max(ns));
    }

    fn usual(mut self) -> Option<Usual> {
        self.latest.sort_unstable();
        let median_ns = *self.latest.get(self.latest.len() / 2)?;
        Some(Usual {
            calls: self.calls,
            median_ns,
            longest_ns: self.longest_ns,
        })
    }
}
