//! Which graph launch or copying call each kernel is part of.
//!
//! A kernel's record has no room to say so, and counting nodes would slow each one down. The shim
//! only notes when such a call turns to a queue. The first question here takes one pass over those
//! queues, and keeps each unbroken run of a call's kernels.

use super::Trace;
use crate::format::event::CallPart;
use crate::{GraphNode, Kernel, Packet, ProcessState, Role, Submission};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::BTreeMap;
use std::hash::BuildHasher;

#[derive(Default)]
pub struct Submissions {
    all: Vec<Submission>,
    /// By queue, in the order of their indices.
    runs: FxHashMap<u32, Vec<Run>>,
}

/// Kernels of one submission that follow each other in a queue.
struct Run {
    first_index: u64,
    kernels: u32,
    /// Until all queues have been read, these two count parts and within a part.
    submission: u32,
    kernels_before: u32,
}

struct Part {
    ns: u64,
    submission: u32,
    kernels: u32,
}

/// For each queue, and each context there, the places of its parts in order of time.
type Places = BTreeMap<u32, FxHashMap<u32, Vec<u32>>>;

impl Trace {
    /// The launches of graphs and the copying calls. Each thread's are in order. A call that left
    /// its copy to an engine has no kernels.
    pub fn submissions(&self) -> &[Submission] {
        &self.submission_table().all
    }

    /// What a kernel of this queue is part of, by its index there.
    pub fn role(&self, queue: u32, index: u64) -> Option<Role> {
        let runs = self.submission_table().runs.get(&queue)?;
        let run = runs[..runs.partition_point(|run| run.first_index <= index)].last()?;
        let offset = u32::try_from(index - run.first_index).ok()?;
        (offset < run.kernels).then(|| Role {
            submission: run.submission as usize,
            ordinal: run.kernels_before.saturating_add(offset + 1),
        })
    }

    /// The place in its graph of a kernel of this queue.
    pub fn graph_node(&self, queue: u32, kernel: &Packet) -> Option<GraphNode> {
        let id = Some(self.context(kernel.context)?.graph).filter(|&id| id != 0)?;
        let role = self.role(queue, kernel.index);
        let known = role.map(|role| (&self.submissions()[role.submission], role.ordinal));
        Some(GraphNode {
            id,
            launch: known.map(|(launch, _)| launch.amount),
            node: known.and_then(|(launch, ordinal)| launch.is_whole.then_some(ordinal)),
        })
    }

    /// The copy that a kernel of this queue runs, or runs a piece of.
    pub fn copy_run_by(&self, queue: u32, kernel: &Packet) -> Option<&Submission> {
        self.kernel_of(kernel.argument).filter(|it| it.is_runtime)?;
        let role = self.role(queue, kernel.index)?;
        Some(&self.submissions()[role.submission]).filter(|it| it.graph == 0)
    }

    fn submission_table(&self) -> &Submissions {
        self.submissions.get_or_init(|| {
            let mut table = Submissions::default();
            // With a part missing, its kernels would pass for those of the one before.
            if self.process.events_lost == 0 && self.damage.is_empty() {
                let (mut parts, places) = table.read_parts(self);
                for (&queue, places) in &places {
                    table.read_queue(self, queue, places, &mut parts);
                }
                table.number(&mut parts);
            }
            table
        })
    }
}

impl Submissions {
    fn read_parts(&mut self, trace: &Trace) -> (Vec<Part>, Places) {
        let (mut parts, mut places) = (Vec::new(), Places::new());
        let mut last_of_context = FxHashMap::default();
        let is_choice = |name| matches!(name, "HSATAP_INCLUDE" | "HSATAP_EXCLUDE");
        let has_all_names = !trace.process.environment().any(|(name, _)| is_choice(name));
        let recorded_from_ns = trace.recorded_from_ns();
        for part in trace.events::<CallPart>(trace.index.events.iter().flatten()) {
            let ns = trace.host_clock.ns(part.host_tick);
            let earlier = last_of_context
                .get(&part.context)
                .filter(|_| part.continues);
            let submission = earlier.copied().unwrap_or_else(|| {
                self.all.push(Submission {
                    context: part.context,
                    graph: trace.context(part.context).map_or(0, |it| it.graph),
                    amount: part.amount,
                    source: part.source.map(|gpu| trace.shown_gpu(gpu)),
                    destination: part.destination.map(|gpu| trace.shown_gpu(gpu)),
                    submit_ns: ns,
                    is_whole: has_all_names && !part.continues && ns >= recorded_from_ns,
                    ..Submission::default()
                });
                self.all.len() as u32 - 1
            });
            last_of_context.insert(part.context, submission);
            let of_context = places.entry(part.queue).or_default().entry(part.context);
            of_context.or_default().push(parts.len() as u32);
            parts.push(Part {
                ns,
                submission,
                kernels: 0,
            });
        }
        (parts, places)
    }

    fn read_queue(
        &mut self,
        trace: &Trace,
        queue: u32,
        places: &FxHashMap<u32, Vec<u32>>,
        parts: &mut [Part],
    ) {
        // Of a file that is still being written, a later kernel may have been read without its part.
        let is_cut = trace.process.state == ProcessState::Running || trace.may_lack_its_end();
        let until_ns = if is_cut { trace.end_ns() } else { u64::MAX };
        let (runs, mut hashes) = (self.runs.entry(queue).or_default(), FxHashMap::default());
        let kernels = trace
            .packets(queue)
            .without_inference()
            .filter(Packet::is_kernel);
        for kernel in kernels.filter(|it| it.submit_ns <= until_ns) {
            let Some(own) = places.get(&kernel.context) else {
                continue;
            };
            let begun = own.partition_point(|&at| parts[at as usize].ns <= kernel.submit_ns);
            let hash = *hashes.entry(kernel.argument).or_insert_with(|| {
                let name = trace.kernel_name(kernel.argument);
                (name != Kernel::HEAP_SET_UP).then(|| FxBuildHasher.hash_one(name))
            });
            let Some((&place, hash)) = own[..begun].last().zip(hash) else {
                continue;
            };
            let part = &mut parts[place as usize];
            let goes_on = |run: &&mut Run| {
                run.submission == place
                    && kernel.index.wrapping_sub(run.first_index) == u64::from(run.kernels)
            };
            let whole = &mut self.all[part.submission as usize];
            match runs.last_mut().filter(goes_on) {
                Some(run) => run.kernels += 1,
                None => {
                    let changes = &trace.recording_changes;
                    let changes_by = |ns| changes.partition_point(|it| it.ns <= ns);
                    whole.is_whole &= changes_by(whole.submit_ns) == changes_by(kernel.submit_ns);
                    runs.push(Run {
                        first_index: kernel.index,
                        kernels: 1,
                        submission: place,
                        kernels_before: part.kernels,
                    });
                }
            }
            whole.signature = whole.signature.wrapping_add(hash);
            part.kernels += 1;
        }
    }

    /// Makes the runs count within their submissions.
    fn number(&mut self, parts: &mut [Part]) {
        for part in parts.iter_mut() {
            let all = &mut self.all[part.submission as usize].kernels;
            part.kernels = std::mem::replace(all, all.saturating_add(part.kernels));
        }
        for run in self.runs.values_mut().flatten() {
            let part = &parts[run.submission as usize];
            run.submission = part.submission;
            run.kernels_before = run.kernels_before.saturating_add(part.kernels);
        }
    }
}
