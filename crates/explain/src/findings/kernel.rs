//! A kernel that does not end.

use super::{Case, Cause};
use crate::waits::{Running, Standing, name};
use crate::{Verdict, calls};
use hsatap_trace::text::{count, direction};
use hsatap_trace::units::{self, duration};
use hsatap_trace::{Mode, Packet};

/// The most suspects that are described one by one.
const MAX_SUSPECTS: usize = 6;
/// The most ranges shown around a kernel.
const MAX_RANGES: usize = 8;

impl Case<'_> {
    pub(super) fn stuck_kernel(&self, node: usize) -> Option<Cause> {
        let (process, age_ns) = (self.process, self.process.age_ns(node));
        let (queue, running) = process.queue_of(node).zip(process.running(node))?;
        if running.suspects.kernels == 0 || !self.is_overdue(age_ns) {
            return None;
        }
        let own_ns = age_ns.saturating_sub(self.allowance_ns(running));
        if !self.is_overdue(own_ns) || own_ns <= self.patience_ns(running) {
            return None;
        }
        if let Some(deadlock) = self.value_wait_on_shared_queue(node) {
            return Some(deadlock);
        }
        let (what, age) = (process.running_label(running), duration(age_ns));
        let place = process.place_label(queue, node);
        let summary = match running.suspects.kernels {
            1 => {
                let in_graph = process
                    .packet(node)
                    .and_then(|it| self.place_in_graph(queue.id, &it));
                let in_graph = in_graph.map(|it| format!(", as {it}")).unwrap_or_default();
                format!("{what} has been running for {age} on {place}{in_graph}")
            }
            _ => format!("{what} is stuck: nothing has been seen to finish for {age} on {place}"),
        };
        let mut details = self.running_details(queue, running, Some(age_ns));
        details.extend(self.other_streams_behind(node));
        Some(self.cause(Verdict::StuckKernel, summary, details, &[node]))
    }

    /// For how long the slowest suspect may usually run.
    fn patience_ns(&self, running: &Running) -> u64 {
        let (history, suspects) = (self.history(), running.suspects.launches());
        let of =
            |(first, _): &(Packet, u64)| history.patience_ns(self.process.trace, first.argument);
        suspects.iter().map(of).max().unwrap_or(0)
    }

    /// Twice what all suspects but the slowest usually take. A long row of untimed kernels may keep
    /// a queue busy without any of them being stuck.
    fn allowance_ns(&self, running: &Running) -> u64 {
        let (mut total, mut slowest) = (0u64, 0);
        for (first, count) in running.suspects.launches() {
            let usual_ns = self
                .history()
                .usual(self.process.trace, first.argument)
                .map_or(0, |usual| usual.median_ns);
            (total, slowest) = (
                total.saturating_add(usual_ns.saturating_mul(count)),
                slowest.max(usual_ns),
            );
        }
        (total - slowest).saturating_mul(2)
    }

    /// Lines on what a queue is running, compared with `age_ns` if that is given.
    pub(super) fn running_details(
        &self,
        queue: &Standing,
        running: &Running,
        age_ns: Option<u64>,
    ) -> Vec<String> {
        let process = self.process;
        let (suspects, mut lines) = (running.suspects.launches(), Vec::new());
        if let [(only, 1)] = &suspects[..] {
            lines = self.kernel_details(queue.id, only, age_ns);
        } else if !suspects.is_empty() {
            lines.push(match process.trace.process.mode {
                Mode::Light => "Light mode times only a sample, so it could be any of these; HSATAP_MODE=full tells which.",
                Mode::Full => "These kernels were not timed one by one, so it could be any of them.",
            }.into());
            for (first, times) in suspects.iter().take(MAX_SUSPECTS) {
                lines.push(format!(
                    "{} ({}):",
                    process.kernel_name(first.argument),
                    count(*times, "call")
                ));
                lines.extend(
                    self.kernel_details(queue.id, first, None)
                        .iter()
                        .map(|line| format!("  {line}")),
                );
            }
        }
        if running.alongside.kernels > 0 {
            lines.push(format!(
                "Also in flight on that queue: {}",
                process.kernel_names(&running.alongside)
            ));
        }
        if let Some(launch) = queue.last_finished {
            lines.push(format!(
                "Last finished on that queue: {}",
                process.kernel_name(launch)
            ));
        }
        lines.extend(self.unrecorded_kernels(queue));
        lines.extend(self.gpu_line(queue.gpu));
        lines
    }

    pub(super) fn unrecorded_kernels(&self, queue: &Standing) -> Option<String> {
        let filtered = self.process.trace.queues.get(queue.id)?.accounting.filtered;
        (filtered > 0).then(|| {
            format!(
                "{} on that queue went unrecorded by choice; one of them may be the cause.",
                count(filtered, "kernel")
            )
        })
    }

    pub(super) fn gpu_line(&self, number: u32) -> Option<String> {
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

    fn kernel_details(&self, queue: u32, kernel: &Packet, age_ns: Option<u64>) -> Vec<String> {
        let trace = self.process.trace;
        let whole_name = name(trace.kernel_name(kernel.argument));
        let is_shortened = whole_name != self.process.kernel_name(kernel.argument);
        let copy = trace.copy_run_by(queue, kernel).map(|copy| {
            format!(
                "It copies {} from {}",
                units::bytes(copy.amount),
                direction(copy.source, copy.destination)
            )
        });
        let shape = self
            .process
            .trace
            .launches
            .get(kernel.argument)
            .map(|launch| {
                let size = |[x, y, z]: [u32; 3]| format!("{x}×{y}×{z}");
                format!(
                    "Launch: grid {} work-items, workgroup {}, dispatch {}",
                    size(launch.grid),
                    size(launch.workgroup),
                    kernel.index
                )
            });
        let whole_name = is_shortened.then(|| format!("Name: {whole_name}"));
        [whole_name, copy, shape]
            .into_iter()
            .flatten()
            .chain([self.usual_line(kernel, age_ns)])
            .chain(self.origin(kernel.context))
            .collect()
    }

    fn usual_line(&self, kernel: &Packet, age_ns: Option<u64>) -> String {
        let Some(usual) = self.history().usual(self.process.trace, kernel.argument) else {
            return "Usual duration: unknown, since no earlier call was timed".into();
        };
        let comparison = match age_ns.map(|age_ns| (age_ns, age_ns / usual.median_ns.max(1))) {
            Some((age_ns, _)) if age_ns <= usual.longest_ns => {
                "; it may only be slow, so try a longer --stuck-after".into()
            }
            Some((_, times @ 2..)) => format!(
                "; this call has taken {} times as long",
                units::count(times)
            ),
            _ => String::new(),
        };
        let (median, longest) = (duration(usual.median_ns), duration(usual.longest_ns));
        format!(
            "Usual duration: {median} (at most {longest} in {}){comparison}",
            count(usual.calls, "timed call")
        )
    }

    /// Lines on where in the program something was submitted.
    pub(super) fn origin(&self, context: u32) -> Vec<String> {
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
}
