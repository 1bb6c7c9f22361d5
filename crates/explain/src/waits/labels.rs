//! The graph's nodes in words. All of the user's text goes through [`name`].

use super::{Group, Process, Running, Standing, Subject, signals};
use hsatap_trace::text::{count, printable};
use hsatap_trace::{Context, Kind, MemoryCopy, Packet, Trace, Waits, short_names, units};
use std::collections::BTreeSet;

/// Longer names lose their end.
const NAME_CHARS: usize = 160;

/// The user's text, safe for a terminal and of a readable length.
pub fn name(text: &str) -> String {
    match text.char_indices().nth(NAME_CHARS) {
        Some((cut, _)) => format!("{}…", printable(&text[..cut])),
        None => printable(text).into_owned(),
    }
}

/// Up to `most` items as `a, b and c`, or `a, b and 7 more`.
pub fn list(mut items: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let mut shown: Vec<String> = items.by_ref().take(most).collect();
    shown.extend((items.len() > 0).then(|| format!("{} more", items.len())));
    match shown.pop() {
        Some(last) if !shown.is_empty() => format!("{} and {last}", shown.join(", ")),
        last => last.unwrap_or_default(),
    }
}

impl Process<'_> {
    /// Such as `rank 3 (pid 812 on node7)`.
    pub fn label(&self) -> String {
        self.label_as(self.trace.process.rank, None)
    }

    /// The same for one of its GPUs, which may be a rank of its own.
    pub fn label_as(&self, rank: Option<u32>, gpu: Option<u32>) -> String {
        let process = &self.trace.process;
        let mut label = format!("pid {}", process.pid);
        if !process.host.is_empty() {
            label = format!("{label} on {}", name(&process.host));
        }
        if let Some(gpu) = gpu {
            label = format!("GPU {gpu} of {label}");
        }
        rank.map_or(label.clone(), |rank| format!("rank {rank} ({label})"))
    }

    /// What follows a sentence to say which process it is about, if that is not plain.
    pub fn suffix(&self) -> String {
        if self.one_of_many {
            format!(" in {}", self.label())
        } else {
            String::new()
        }
    }

    /// A node with its place, such as `kernel gemm on GPU 0 queue 2`.
    pub fn node_label(&self, node: usize) -> String {
        match self.queue_of(node) {
            Some(queue) => format!(
                "{} on {}",
                self.subject_label(node),
                self.place_label(queue, node)
            ),
            None => self.subject_label(node),
        }
    }

    /// A node without its place.
    pub fn subject_label(&self, node: usize) -> String {
        let label = match self.nodes[node].subject {
            Subject::Running(_) => self
                .running(node)
                .map(|running| self.running_label(running)),
            Subject::Barrier(at) => self.queues[at]
                .blocked
                .as_ref()
                .map(|blocked| self.blocked_label(&blocked.packet)),
            Subject::Backlog(at) => Some(self.backlog_label(&self.queues[at].backlog)),
            Subject::Copy(_) => self.copy(node).map(copy_label),
            Subject::Signal(handle) => Some(format!("signal {handle:#x}")),
            Subject::Thread(id) => Some(self.thread_label(id)),
        };
        label.unwrap_or_default()
    }

    /// The short name of a launch's kernel.
    pub fn kernel_name(&self, launch: u32) -> String {
        let names = self.short_names.get_or_init(|| {
            let all = self
                .trace
                .kernels
                .values()
                .iter()
                .map(|it| (it.name.clone(), it.code));
            let all = Vec::from_iter(BTreeSet::from_iter(all));
            all.iter()
                .cloned()
                .zip(short_names::distinct(&all))
                .collect()
        });
        let kernel = self.trace.kernel_of(launch);
        name(kernel.map_or(Trace::UNKNOWN_KERNEL, |it| {
            &names[&(it.name.clone(), it.code)]
        }))
    }

    /// Such as `hipStreamSynchronize on stream 2`.
    pub fn call_label(&self, context: &Context) -> String {
        let stream = context.stream.map(|stream| format!(" on stream {stream}"));
        name(&self.trace.text(context.function)) + &stream.unwrap_or_default()
    }

    /// A queue, with the stream of the node there if that is known.
    pub fn place_label(&self, queue: &Standing, node: usize) -> String {
        match self.context(node).and_then(|it| it.stream) {
            Some(stream) => format!("{} (stream {stream})", queue.label()),
            None => queue.label(),
        }
    }

    pub fn thread_label(&self, id: u32) -> String {
        match self.trace.thread(id) {
            Some(thread) if thread.is_runtime_worker => {
                format!("the runtime's thread {}", thread.tid)
            }
            Some(thread) if thread.name.is_empty() => format!("thread {}", thread.tid),
            Some(thread) => format!("thread {} ({})", thread.tid, name(&thread.name)),
            None => "an unknown thread".into(),
        }
    }

    /// A group's kernels by name, such as `gemm ×3 and relu`.
    pub fn kernel_names(&self, group: &Group) -> String {
        let launches = group.launches();
        let same = |a: &(Packet, u64), b: &(Packet, u64)| {
            self.kernel_name(a.0.argument) == self.kernel_name(b.0.argument)
        };
        let runs: Vec<_> = launches.chunk_by(same).collect();
        let names = runs
            .iter()
            .map(|run| match run.iter().map(|(_, count)| count).sum() {
                1u64 => self.kernel_name(run[0].0.argument),
                times => format!(
                    "{} ×{}",
                    self.kernel_name(run[0].0.argument),
                    units::count(times)
                ),
            });
        list(names, 4)
    }

    pub fn running_label(&self, running: &Running) -> String {
        let suspects = &running.suspects;
        match suspects.kernels {
            0 if suspects.others > 0 => "a packet of a kind that hsatap does not know".into(),
            0 => barrier_label(&running.witness),
            1 => format!("kernel {}", self.kernel_names(suspects)),
            many => format!(
                "one of {} ({})",
                count(many, "kernel"),
                self.kernel_names(suspects)
            ),
        }
    }

    fn blocked_label(&self, packet: &Packet) -> String {
        match packet.is_kernel() {
            true => format!("the launch of {}", self.kernel_name(packet.argument)),
            false => barrier_label(packet),
        }
    }

    fn backlog_label(&self, backlog: &Group) -> String {
        match (backlog.kernels, backlog.others) {
            (0, 0) => "a queued packet of hsatap's".into(),
            (0, others) => count(others, "queued barrier"),
            (kernels, _) => format!(
                "{} ({})",
                count(kernels, "queued kernel"),
                self.kernel_names(backlog)
            ),
        }
    }
}

impl Standing {
    /// Such as `GPU 0 queue 2`.
    pub fn label(&self) -> String {
        format!("GPU {} queue {}", self.gpu, self.id)
    }
}

fn barrier_label(packet: &Packet) -> String {
    match (packet.kind, packet.waits) {
        (Kind::Gate | Kind::Drain, _) => "the gate of HSATAP_SERIALIZE".into(),
        (Kind::Delay, _) => "a delay of HSATAP_SHUFFLE".into(),
        _ if packet.is_injected() => "a barrier of hsatap's".into(),
        (_, Waits::Any(_)) => "an OR barrier".into(),
        (_, Waits::Value { .. }) => format!("a barrier for a value {}", signals::until(packet)),
        _ => "a barrier".into(),
    }
}

fn copy_label(copy: &MemoryCopy) -> String {
    let end = |gpu: Option<u32>| gpu.map_or("the host".into(), |gpu| format!("GPU {gpu}"));
    format!(
        "a copy of {} from {} to {}",
        units::bytes(copy.bytes),
        end(copy.source),
        end(copy.destination)
    )
}
