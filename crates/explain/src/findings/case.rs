//! One process under examination, and the lines that findings of any kind say about it.

use super::cause::{Cause, capitalized, identity};
use crate::history::History;
use crate::waits::{Process, Standing, Subject, name};
use crate::{Options, Suspect, Verdict, calls};
use hsatap_trace::text::count;
use std::cell::OnceCell;

/// The most ranges shown around a kernel.
const MAX_RANGES: usize = 8;
/// The most lines on what waits behind a cause.
const MAX_BEHIND: usize = 12;

pub struct Case<'a> {
    pub position: usize,
    pub process: &'a Process<'a>,
    pub options: &'a Options<'a>,
    /// From earlier looks, or else read when it is first needed.
    known_history: Option<&'a History>,
    own_history: OnceCell<History>,
}

impl<'a> Case<'a> {
    pub fn new(
        position: usize,
        process: &'a Process<'a>,
        options: &'a Options<'a>,
        known_history: Option<&'a History>,
    ) -> Self {
        Self {
            position,
            process,
            options,
            known_history,
            own_history: OnceCell::new(),
        }
    }

    pub fn history(&self) -> &History {
        let read = || {
            let mut history = History::default();
            history.catch_up(self.process.trace);
            history
        };
        let known = self.known_history;
        known.unwrap_or_else(|| self.own_history.get_or_init(read))
    }

    pub fn is_overdue(&self, age_ns: u64) -> bool {
        age_ns >= self.options.stuck_after_ns()
    }

    /// Completes a cause with what waits behind it. `summary` is a sentence without its full stop.
    pub fn cause(
        &self,
        verdict: Verdict,
        summary: String,
        mut details: Vec<String>,
        nodes: &[usize],
    ) -> Cause {
        details.extend(self.behind(nodes));
        let mut names = Vec::from_iter(nodes.iter().map(|&it| self.process.lasting_name(it)));
        names.sort_unstable();
        Cause {
            identity: identity(&names),
            verdict,
            summary: format!("{}{}.", capitalized(&summary), self.process.suffix()),
            details,
            nodes: nodes.iter().map(|&node| (self.position, node)).collect(),
            process: Some(self.position),
            suspects: vec![self.suspect(nodes.iter().find_map(|&it| self.process.gpu_of(it)))],
        }
    }

    pub fn suspect(&self, gpu: Option<u32>) -> Suspect {
        let process = &self.process.trace.process;
        Suspect {
            rank: process.rank,
            pid: Some(process.pid),
            host: Some(process.host.clone()),
            gpu,
        }
    }

    pub fn behind(&self, nodes: &[usize]) -> Vec<String> {
        let process = self.process;
        let mut behind = process.behind(nodes);
        behind.retain(|&node| !matches!(process.nodes[node].subject, Subject::Signal(_)));
        let lines = |&node: &usize| {
            let (line, stack) = match process.nodes[node].subject {
                Subject::Thread(id) => {
                    calls::blocked_thread(process, id, process.age_ns(node), self.options)
                }
                _ => (process.node_label(node), Vec::new()),
            };
            let stack = stack.into_iter().map(|frame| format!("    {frame}"));
            [format!("  {line}")].into_iter().chain(stack)
        };
        let heading = (!behind.is_empty()).then(|| "Waiting behind it:".to_owned());
        let more = (behind.len() > MAX_BEHIND)
            .then(|| format!("  and {} more", behind.len() - MAX_BEHIND));
        heading
            .into_iter()
            .chain(behind.iter().take(MAX_BEHIND).flat_map(lines))
            .chain(more)
            .collect()
    }

    /// Lines on where in the program something was submitted.
    pub fn origin(&self, context: u32) -> Vec<String> {
        let trace = self.process.trace;
        let Some(context) = trace.context(context) else {
            return Vec::new();
        };
        let ranges = [context.range, context.process_range]
            .into_iter()
            .flat_map(|id| trace.enclosing_ranges(id));
        let mut labels: Vec<String> = ranges
            .take(MAX_RANGES)
            .map(|(_, range)| name(&range.label))
            .collect();
        labels.reverse();
        let inferred = match context.inferred_from {
            0 => String::new(),
            waiter => format!(
                " (inferred from {}, which was waiting)",
                self.process.thread_label(waiter)
            ),
        };
        let call =
            (context.function != 0).then(|| format!(", in {}", self.process.call_label(&context)));
        let (own, stack) = calls::locate(self.process, &context, self.options).unzip();
        let lines = [
            (!labels.is_empty()).then(|| format!("Range: {}{inferred}", labels.join(" > "))),
            (context.thread != 0).then(|| {
                format!(
                    "Submitted by: {}{}",
                    self.process.thread_label(context.thread),
                    call.unwrap_or_default()
                )
            }),
            own.map(|own| format!("Launched from: {own}")),
        ];
        let stack = stack
            .into_iter()
            .flatten()
            .map(|frame| format!("  {frame}"));
        lines.into_iter().flatten().chain(stack).collect()
    }

    pub fn gpu_line(&self, number: u32) -> Option<String> {
        let gpu = self
            .process
            .trace
            .gpu(number)
            .filter(|gpu| !gpu.pci_address.is_empty())?;
        let product = format!("{} {}", name(&gpu.name), name(&gpu.architecture));
        Some(format!(
            "GPU {number}: {} at {}",
            product.trim(),
            gpu.pci_address
        ))
    }

    pub fn unrecorded_kernels(&self, queue: &Standing) -> Option<String> {
        let filtered = self.process.trace.queues.get(queue.id)?.accounting.filtered;
        (filtered > 0).then(|| {
            format!(
                "{} on that queue went unrecorded by choice; one of them may be the cause.",
                count(filtered, "kernel")
            )
        })
    }

    /// The launch of a collective that a node may be running.
    pub fn collective_at(&self, node: usize) -> Option<u32> {
        let launches = self.process.running(node)?.suspects.launches().into_iter();
        let is_collective = |&launch: &u32| {
            self.process
                .trace
                .kernel_of(launch)
                .is_some_and(|it| it.is_collective)
        };
        launches
            .map(|(first, _)| first.argument)
            .find(is_collective)
    }
}
