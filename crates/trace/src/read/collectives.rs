//! Which of RCCL's operations each of its kernels runs.
//!
//! RCCL reports an operation just after its kernel's packet has gone out, so the two have separate
//! records. Where it is not certain which belong together, the operation has no kernel here.

use super::Trace;
use crate::format::operation::{self, Tie};
use crate::{CommunicatorId, Operation, Packet, State};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};

/// The operations of one trace.
#[derive(Default)]
pub struct Collectives {
    operations: Vec<Operation>,
    /// One for each of RCCL's launches. Each thread's are in order.
    all: Vec<Entry>,
    /// The places of those with a kernel, by its queue and index.
    by_kernel: Vec<u32>,
    /// For each communicator, where its kernels ran.
    gpus: Vec<Option<u32>>,
}

/// What one launch of RCCL's does.
#[derive(Clone, Copy)]
pub struct Collective<'a> {
    /// At least one, and all of one communicator. A group has several.
    pub operations: &'a [Operation],
    /// The queue of its kernel, and the index there.
    pub kernel: Option<(u32, u64)>,
    /// Whether the trace knows that kernel to have finished.
    pub is_finished: bool,
    pub reported_ns: u64,
}

#[derive(Clone, Copy)]
struct Entry {
    first_operation: u32,
    operations: u32,
    /// 0 if it has no kernel.
    queue: u32,
    tie: Tie,
    is_finished: bool,
    index: u64,
    ns: u64,
}

/// A kernel that may be RCCL's.
#[derive(Clone, Copy)]
struct Candidate {
    queue: u32,
    index: u64,
    submit_ns: u64,
    state: State,
    in_graph: bool,
    is_claimed: bool,
}

#[derive(Default)]
struct Thread {
    entries: Vec<u32>,
    candidates: Vec<Candidate>,
}

impl Collectives {
    /// Takes a pass over the trace, unless it has no communicator.
    pub fn of(trace: &Trace) -> Self {
        let mut table = Self {
            gpus: vec![None; trace.communicators.len()],
            ..Self::default()
        };
        if !trace.communicators.is_empty() {
            let mut threads = BTreeMap::new();
            table.read_operations(trace, &mut threads);
            read_kernels(trace, &mut threads);
            for (&id, thread) in &mut threads {
                thread.candidates.sort_by_key(|it| it.submit_ns);
                table.tie_launched(trace, thread);
                table.tie_replayed(trace, id, thread);
            }
            table.tie_called_back(trace, &threads);
            table.index(trace);
        }
        table
    }

    /// The communicators whose members may have given one operation different numbers.
    ///
    /// RCCL reports a graph's kernel from a callback if it needs the network, which differs from
    /// member to member. It reports the graph's other kernels earlier, or before 2.27 never. So the
    /// numbers agree only if no member has had a callback, or all have had one for each kernel.
    pub fn out_of_step<'a>(
        traces: impl Iterator<Item = &'a Trace> + Clone,
    ) -> BTreeSet<CommunicatorId> {
        let traces = traces.filter(|it| !it.communicators.is_empty());
        let called_back = traces.clone().flat_map(|trace| {
            let called_back = operations(trace).filter(|it| it.1.tie == Tie::Ahead);
            called_back.map(|it| trace.communicators[it.0].id)
        });
        let (mut doubtful, mut found) = (BTreeSet::new(), BTreeSet::new());
        doubtful.extend(called_back);
        for trace in traces {
            if !trace
                .communicators
                .iter()
                .any(|it| doubtful.contains(&it.id))
            {
                continue;
            }
            let (table, mut in_step) = (Self::of(trace), vec![None; trace.communicators.len()]);
            for entry in &table.all {
                let owner = table.operations[entry.first_operation as usize].communicator;
                *in_step[owner as usize].get_or_insert(true) &=
                    entry.tie == Tie::Ahead && entry.queue != 0;
            }
            let odd = trace.communicators.iter().zip(in_step);
            let odd = odd.filter(|it| it.1 != Some(true)).map(|it| it.0.id);
            found.extend(odd.filter(|it| doubtful.contains(it)));
        }
        found
    }

    /// Like [`Self::of`], without the operations of the communicators that are [`Self::out_of_step`].
    pub fn comparable(trace: &Trace, out_of_step: &BTreeSet<CommunicatorId>) -> Self {
        let mut table = Self::of(trace);
        if !out_of_step.is_empty() {
            table.all.retain(|entry| {
                let owner = table.operations[entry.first_operation as usize].communicator;
                !out_of_step.contains(&trace.communicators[owner as usize].id)
            });
            table.by_kernel.clear();
            table.index(trace);
        }
        table
    }

    /// Each thread's come in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Collective<'_>> {
        self.all.iter().map(|entry| self.collective(entry))
    }

    /// What the kernel of this queue and index runs.
    pub fn of_kernel(&self, queue: u32, index: u64) -> Option<Collective<'_>> {
        let entry = |&place: &u32| &self.all[place as usize];
        let key = |place: &u32| (entry(place).queue, entry(place).index);
        let found = self.by_kernel.binary_search_by_key(&(queue, index), key);
        Some(self.collective(entry(&self.by_kernel[found.ok()?])))
    }

    /// For each of the trace's communicators, the number of its GPU.
    pub fn gpus(&self) -> &[Option<u32>] {
        &self.gpus
    }

    fn collective(&self, entry: &Entry) -> Collective<'_> {
        let first = entry.first_operation as usize;
        Collective {
            operations: &self.operations[first..][..entry.operations as usize],
            kernel: (entry.queue != 0).then_some((entry.queue, entry.index)),
            is_finished: entry.is_finished,
            reported_ns: entry.ns,
        }
    }

    fn read_operations(&mut self, trace: &Trace, threads: &mut BTreeMap<u32, Thread>) {
        let mut last = None;
        for (communicator, it) in operations(trace) {
            if it.tie != Tie::Same || last != Some((it.thread, communicator)) {
                let thread = threads.entry(it.thread).or_default();
                thread.entries.push(self.all.len() as u32);
                self.all.push(Entry {
                    first_operation: self.operations.len() as u32,
                    operations: 0,
                    queue: 0,
                    tie: it.tie,
                    is_finished: false,
                    index: 0,
                    ns: trace.host_clock.ns(it.host_tick),
                });
            }
            last = Some((it.thread, communicator));
            if let Some(entry) = self.all.last_mut() {
                entry.operations += 1;
            }
            self.operations.push(Operation {
                communicator: communicator as u32,
                function: it.function,
                element: it.element,
                sequence: it.sequence,
                peer: it.peer,
                count: it.count,
            });
        }
    }

    fn tie(&mut self, place: u32, kernel: &mut Candidate) {
        let entry = &mut self.all[place as usize];
        (entry.queue, entry.index) = (kernel.queue, kernel.index);
        (entry.is_finished, kernel.is_claimed) = (kernel.state.is_finished(), true);
    }

    fn tie_launched(&mut self, trace: &Trace, thread: &mut Thread) {
        let (mut previous_ns, complete_ns) = (0, trace.recorded_from_ns());
        for &place in &thread.entries {
            let Entry { tie, ns, .. } = self.all[place as usize];
            let submitted = thread.candidates.partition_point(|it| it.submit_ns <= ns);
            if let Some(kernel) = thread.candidates[..submitted].last_mut()
                && tie == Tie::Last
                && !kernel.in_graph
                && !kernel.is_claimed
                && kernel.submit_ns >= previous_ns
                && !was_switched(trace, kernel.submit_ns, ns)
                // Else its own kernel may be overwritten, and this one be of a quieter queue.
                && (kernel.submit_ns >= complete_ns || previous_ns != 0)
            {
                self.tie(place, kernel);
            }
            previous_ns = ns;
        }
    }

    /// A graph's operations are recorded just before its launch, in the order of their nodes.
    fn tie_replayed(&mut self, trace: &Trace, id: u32, thread: &mut Thread) {
        let entries = Vec::from_iter(
            thread
                .entries
                .iter()
                .map(|&it| (it, self.all[it as usize]))
                .map(|(place, it)| (place, it.tie, it.ns)),
        );
        let launches = entries.chunk_by(|_, next| next.1 == Tie::NextInGraph);
        for launch in launches.filter(|it| it[0].1 == Tie::FirstInGraph) {
            let begun = thread
                .candidates
                .partition_point(|it| it.submit_ns < launch[0].2);
            let later = &mut thread.candidates[begun..];
            let role = |it: &Candidate| trace.role(it.queue, it.index).filter(|_| it.in_graph);
            let Some(first) = later.first().and_then(role) else {
                continue;
            };
            let whole = &trace.submissions()[first.submission];
            let is_own =
                |it: &&mut Candidate| role(it).is_some_and(|it| it.submission == first.submission);
            let mut nodes = Vec::from_iter(later.iter_mut().take_while(is_own));
            nodes.sort_by_key(|it| role(it).map(|role| role.ordinal));
            // A launch that finds its queue full has yet to submit the rest.
            let mut calls = trace.open_calls.iter();
            let is_open = calls.any(|it| {
                it.0 == id && it.1.context == whole.context && it.1.begin_ns >= launch[0].2
            });
            let next = entries.partition_point(|it| it.0 <= launch[launch.len() - 1].0);
            let is_next = entries.get(next).is_none_or(|it| it.2 >= whole.submit_ns);
            let agrees = nodes.len() == launch.len() || is_open && nodes.len() < launch.len();
            if agrees
                && is_next
                && whole.is_whole
                && !was_switched(trace, launch[0].2, whole.submit_ns)
            {
                for (entry, node) in launch.iter().zip(nodes) {
                    self.tie(entry.0, node);
                }
            }
        }
    }

    /// Callbacks come in the order of their communicator's kernels, but say nothing of those.
    fn tie_called_back(&mut self, trace: &Trace, threads: &BTreeMap<u32, Thread>) {
        let places = 0..self.all.len() as u32;
        let is_untied = |it: &Entry| it.queue == 0;
        let mut untied = Vec::from_iter(places.filter(|&it| is_untied(&self.all[it as usize])));
        let entries = || untied.iter().map(|&it| &self.all[it as usize]);
        let owners = entries().map(|it| self.operations[it.first_operation as usize].communicator);
        if FxHashSet::from_iter(owners).len() != 1
            || entries().any(|it| it.tie != Tie::Ahead)
            || trace.has_holes()
            || trace.process.events_lost > 0
        {
            return;
        }
        let candidates = threads.values().flat_map(|it| &it.candidates);
        let mut kernels = Vec::from_iter(candidates.filter(|it| !it.is_claimed).copied());
        kernels.sort_by_key(|it| (it.submit_ns, it.index));
        untied.sort_by_key(|&it| self.all[it as usize].ns);
        // One that has finished without a callback is of something else.
        if kernels
            .iter()
            .skip(untied.len())
            .all(|it| !it.state.is_finished())
        {
            for (place, kernel) in untied.into_iter().zip(&mut kernels) {
                self.tie(place, kernel);
            }
        }
    }

    fn index(&mut self, trace: &Trace) {
        for (place, entry) in (0..).zip(&self.all) {
            if let Some(queue) = trace.queues.get(entry.queue) {
                self.by_kernel.push(place);
                let first = self.operations[entry.first_operation as usize];
                self.gpus[first.communicator as usize] = Some(queue.gpu);
            }
        }
        let all = &self.all;
        self.by_kernel
            .sort_by_key(|&it| (all[it as usize].queue, all[it as usize].index));
        for (gpu, communicator) in self.gpus.iter_mut().zip(&trace.communicators) {
            *gpu = gpu.or_else(|| trace.gpu_at(&communicator.pci_address));
        }
    }
}

/// Each with the place of its communicator.
fn operations(trace: &Trace) -> impl Iterator<Item = (usize, operation::Operation)> {
    let all = trace.events::<operation::Operation>(trace.index.events.iter().flatten());
    all.filter_map(|it| {
        let known = trace
            .communicators
            .binary_search_by_key(&it.communicator, |it| it.entry);
        Some((known.ok()?, it))
    })
}

fn read_kernels(trace: &Trace, threads: &mut BTreeMap<u32, Thread>) {
    let mut verdicts = FxHashMap::default();
    for &queue in trace.queues.ids() {
        let packets = trace.packets(queue).without_inference();
        for kernel in packets.filter(Packet::is_kernel) {
            let Some(named) = trace
                .kernel_of(kernel.argument)
                .filter(|it| it.is_collective)
            else {
                continue;
            };
            let is_rccls = || crate::Kernel::names_one_of_rccl(&named.raw_name);
            if *verdicts.entry(kernel.argument).or_insert_with(is_rccls) {
                let context = trace.context(kernel.context).unwrap_or_default();
                let thread = threads.entry(context.thread).or_default();
                thread.candidates.push(Candidate {
                    queue,
                    index: kernel.index,
                    submit_ns: kernel.submit_ns,
                    state: kernel.state,
                    in_graph: context.graph != 0,
                    is_claimed: false,
                });
            }
        }
    }
}

/// Whether recording was paused or resumed between two instants.
fn was_switched(trace: &Trace, from_ns: u64, until_ns: u64) -> bool {
    let changes_by = |ns| trace.recording_changes.partition_point(|it| it.ns <= ns);
    changes_by(from_ns) != changes_by(until_ns)
}
