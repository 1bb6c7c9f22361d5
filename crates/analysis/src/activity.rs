//! What each GPU of a live process has done so far, kept up from one look to the next.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use hsatap_settings::Pattern;
use hsatap_trace::{Bookmarks, Mode, Packet, State, Trace};

use crate::busy::Busy;
use crate::names::KernelNames;
use crate::steps::{Launch, StepFinder};

/// The latest step is looked for among this many of a GPU's last kernels.
const RECENT_KERNELS: usize = 1 << 16;
/// With this many names all are forgotten, since a job can bring new ones for ever.
const MAX_NAMES: usize = 1 << 16;

pub struct Activity {
    bookmarks: Bookmarks,
    names: KernelNames,
    /// By the process's own numbers, which stay as they are when other processes join the run.
    gpus: BTreeMap<u32, Gpu>,
}

#[derive(Default)]
struct Gpu {
    busy: Busy,
    recent: VecDeque<Launch>,
    has_news: bool,
    step_ns: Option<u64>,
}

/// One GPU's figures.
pub struct GpuActivity {
    pub gpu: u32,
    /// All that were ever submitted, be they overwritten or left out.
    pub kernels: u64,
    /// Since the first look, and before that as far as the trace is complete. Unknown in light mode.
    pub busy_ns: Option<u64>,
    pub step_ns: Option<u64>,
}

impl Default for Activity {
    fn default() -> Self {
        Self {
            bookmarks: Bookmarks::default(),
            names: KernelNames::new(),
            gpus: BTreeMap::new(),
        }
    }
}

impl Activity {
    /// Reads the kernels that have finished since the last look. `running` has the GPU of each
    /// kernel that has not, with the time since which it runs; `step` is as for a report.
    pub fn look(
        &mut self,
        trace: &Trace,
        running: &[(u32, u64)],
        step: Option<&Pattern>,
    ) -> Vec<GpuActivity> {
        let is_full = trace.process.mode == Mode::Full;
        if is_full {
            self.catch_up(trace, running);
        }
        let anchors = step.map_or(Vec::new(), |step| self.names.named_by(step));
        let figures = trace.gpus.iter().map(|known| {
            let gpu = self.gpus.entry(known.own_number).or_default();
            if std::mem::take(&mut gpu.has_news) {
                let mut launches = Vec::from_iter(gpu.recent.iter().copied());
                launches.sort_by_key(|launch| launch.submit);
                gpu.step_ns =
                    StepFinder::new(trace, known.number, anchors.clone()).latest_ns(&launches);
            }
            let queues = trace.all_queues().filter(|queue| queue.gpu == known.number);
            let counts = queues.flat_map(|it| {
                [
                    it.recorded_kernels,
                    it.accounting.filtered,
                    it.accounting.overwritten,
                ]
            });
            GpuActivity {
                gpu: known.number,
                kernels: counts.fold(0, u64::saturating_add),
                busy_ns: is_full.then_some(gpu.busy.total_ns),
                step_ns: gpu.step_ns,
            }
        });
        figures.collect()
    }

    fn catch_up(&mut self, trace: &Trace, running: &[(u32, u64)]) {
        if self.names.values.len() > MAX_NAMES {
            self.names = KernelNames::new();
            self.gpus.values_mut().for_each(|gpu| gpu.recent.clear());
        }
        let mut name_numbers = vec![None; trace.launches.len()];
        let mut queues = BTreeMap::<u32, Vec<_>>::new();
        for (queue, kernels) in trace.newly_finished(&mut self.bookmarks) {
            let gpu = trace.queues.get(queue).map_or(0, |queue| queue.gpu);
            let timed = kernels.filter(|kernel| kernel.state == State::Timed);
            queues.entry(gpu).or_default().push(timed);
        }
        for (number, queues) in queues {
            let own_number = trace.gpu(number).map_or(number, |gpu| gpu.own_number);
            let gpu = self.gpus.entry(own_number).or_default();
            // A running kernel counts up to now, since its time could not be filled in later.
            let since = running
                .iter()
                .filter(|it| it.0 == number)
                .map(|it| it.1)
                .min();
            let (first_ns, since_ns) = (trace.complete_from_ns, since.unwrap_or(u64::MAX));
            for kernel in by_start(queues) {
                if kernel.end_ns > first_ns && kernel.start_ns < since_ns {
                    gpu.busy.add(kernel.start_ns.max(first_ns), kernel.end_ns);
                }
                let Some(position) = trace.launches.position(kernel.argument) else {
                    continue;
                };
                let name = || self.names.number(trace, kernel.argument);
                gpu.add(&kernel, *name_numbers[position].get_or_insert_with(name));
            }
            if since.is_some() {
                gpu.busy.add(since_ns.max(first_ns), trace.process.swept_ns);
            }
        }
    }
}

impl Gpu {
    fn add(&mut self, kernel: &Packet, name: u32) {
        if self.recent.len() == RECENT_KERNELS {
            self.recent.pop_front();
        }
        self.recent.push_back(Launch {
            submit: kernel.submit_ns,
            name,
            start: kernel.start_ns,
            end: kernel.end_ns,
            ..Launch::default()
        });
        self.has_news = true;
    }
}

/// Merges queues, each of which starts its kernels in order.
fn by_start(queues: Vec<impl Iterator<Item = Packet>>) -> impl Iterator<Item = Packet> {
    let mut queues = Vec::from_iter(queues.into_iter().map(Iterator::peekable));
    let firsts = queues.iter_mut().enumerate();
    let mut heads = BinaryHeap::from_iter(
        firsts.filter_map(|(at, it)| Some(Reverse((it.peek()?.start_ns, at)))),
    );
    std::iter::from_fn(move || {
        let mut head = heads.peek_mut()?;
        let queue = &mut queues[head.0.1];
        let kernel = queue.next();
        match queue.peek() {
            Some(next) => head.0.0 = next.start_ns,
            None => _ = PeekMut::pop(head),
        }
        kernel
    })
}
