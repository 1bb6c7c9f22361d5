//! What a process's finished kernels say about its unfinished ones.
//!
//! The first look takes a pass over the whole trace, and each later one over what is new.

use hsatap_trace::distribution::Distribution;
use hsatap_trace::{Bookmarks, Kernel, Launch, State, Trace};
use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// How many of a kernel's durations are kept, and of one shape's.
const SAMPLES: usize = 255;
const SHAPE_SAMPLES: usize = 15;
/// With this many names or shapes all are forgotten, since a job can bring new ones for ever.
const MAX_NAMES: usize = 8192;
const MAX_SHAPES: usize = 16_384;

/// How long a kernel has taken so far.
#[derive(Clone, Copy, Debug)]
pub struct Usual {
    pub calls: u64,
    pub median_ns: u64,
    pub longest_ns: u64,
}

#[derive(Default)]
pub struct History {
    bookmarks: Bookmarks,
    /// By [`name_key`], and by that with a grid.
    names: Tally<u64>,
    shapes: Tally<(u64, [u32; 3])>,
    pub collectives_finished: u64,
}

struct Tally<K> {
    places: HashMap<K, usize>,
    samples: Vec<Samples>,
}

#[derive(Default)]
struct Samples {
    calls: u64,
    /// Kept for names only, as the report does.
    all: Distribution,
    latest: Vec<u64>,
}

impl History {
    /// Takes in the kernels that have finished since the last call.
    pub fn catch_up(&mut self, trace: &Trace) {
        self.names.forget_if_more_than(MAX_NAMES);
        self.shapes.forget_if_more_than(MAX_SHAPES);
        // For each launch of the trace, once it is met: its places, and whether it is a collective.
        let mut met = vec![None; trace.launches.len()];
        for packet in trace
            .newly_finished(&mut self.bookmarks)
            .flat_map(|it| it.1)
        {
            let Some(position) = trace.launches.position(packet.argument) else {
                continue;
            };
            if met[position].is_none() {
                met[position] = describe(trace, packet.argument).map(|(launch, kernel)| {
                    let key = name_key(kernel);
                    let has_room = self.shapes.samples.len() <= MAX_SHAPES;
                    let shape = has_room.then(|| self.shapes.place((key, launch.grid)));
                    (self.names.place(key), shape, kernel.is_collective)
                });
            }
            let Some((name, shape, is_collective)) = met[position] else {
                continue;
            };
            self.collectives_finished += u64::from(is_collective);
            let was_stopped =
                || trace.running_ns(packet.start_ns, packet.end_ns) < packet.duration_ns();
            if packet.state == State::Timed && !was_stopped() {
                self.names.samples[name].add(packet.duration_ns(), SAMPLES);
                self.names.samples[name].all.add(packet.duration_ns());
                if let Some(shape) = shape {
                    self.shapes.samples[shape].add(packet.duration_ns(), SHAPE_SAMPLES);
                }
            }
        }
    }

    /// The durations of a launch's kernel, in all its shapes, if it was ever timed.
    pub fn usual(&self, trace: &Trace, launch: u32) -> Option<Usual> {
        let samples = self.names.get(&name_key(trace.kernel_of(launch)?))?;
        let times = samples.all.times();
        (samples.calls > 0).then_some(Usual {
            calls: samples.calls,
            median_ns: times.p50_ns,
            longest_ns: times.max_ns,
        })
    }

    /// How long a launch can run without being unusual: half as long again as most calls of its
    /// shape take, or as the slower ones do if there are enough to tell those from earlier stalls.
    pub fn patience_ns(&self, trace: &Trace, launch: u32) -> u64 {
        let patience = || {
            let (launch, kernel) = describe(trace, launch)?;
            let key = name_key(kernel);
            let shape = self.shapes.get(&(key, launch.grid));
            let samples = shape.filter(|it| it.calls > 0).or(self.names.get(&key))?;
            let sorted = samples.sorted();
            let last = sorted.len().checked_sub(1)?;
            let usual_ns = sorted[if last >= 10 { last * 4 / 5 } else { last / 2 }];
            Some(usual_ns.saturating_add(usual_ns / 2))
        };
        patience().unwrap_or(0)
    }
}

fn describe(trace: &Trace, launch: u32) -> Option<(&Launch, &Kernel)> {
    trace.launches.get(launch).zip(trace.kernel_of(launch))
}

/// A bounded part of a name tells kernels apart well enough, however long it is.
fn name_key(kernel: &Kernel) -> u64 {
    let end = kernel.raw_name.as_bytes().rchunks(4096).next();
    BuildHasherDefault::<DefaultHasher>::default().hash_one((end, kernel.code))
}

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self {
            places: HashMap::new(),
            samples: Vec::new(),
        }
    }
}

impl<K: Eq + std::hash::Hash> Tally<K> {
    fn place(&mut self, key: K) -> usize {
        *self.places.entry(key).or_insert_with(|| {
            self.samples.push(Samples::default());
            self.samples.len() - 1
        })
    }

    fn get(&self, key: &K) -> Option<&Samples> {
        Some(&self.samples[*self.places.get(key)?])
    }

    fn forget_if_more_than(&mut self, most: usize) {
        if self.samples.len() > most {
            *self = Self::default();
        }
    }
}

impl Samples {
    #[inline]
    fn add(&mut self, ns: u64, most: usize) {
        match self.latest.get_mut(self.calls as usize % most) {
            Some(oldest) => *oldest = ns,
            None => self.latest.push(ns),
        }
        self.calls += 1;
    }

    fn sorted(&self) -> Vec<u64> {
        let mut sorted = self.latest.clone();
        sorted.sort_unstable();
        sorted
    }
}
