//! One process as every format reads it: filtered, on the run's common clock, and counted.

use crate::Progress;
use hsatap_analysis::{ProcessView, Scope};
use hsatap_trace::{
    Activity, Context, HostCall, Launch, Mark, MemoryCopy, Packet, RangeInstance, State, Text,
    Trace,
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use std::collections::HashSet;

/// Linux gives out ids below this.
const PID_LIMIT: u32 = 1 << 22;
const UNKNOWN_LAUNCH: Launch = Launch {
    kernel: 0,
    dimensions: 0,
    grid: [0; 3],
    workgroup: [0; 3],
    private_bytes: 0,
    group_bytes: 0,
};

pub struct Source<'a> {
    pub scope: &'a Scope<'a>,
    pub view: &'a ProcessView<'a>,
    pub trace: &'a Trace,
    /// Its place in [`Scope::processes`].
    pub number: u32,
    /// The place among the run's of its host, where pids differ, and of its machine, where GPUs
    /// do. Containers are hosts that share a machine.
    pub host_number: u32,
    pub machine_number: u32,
    /// Its pid, unless an earlier process of the run has the same.
    pub viewer_pid: u32,
    /// Starts the names of its files; no other process of the run has it.
    pub file_stem: String,
    progress: &'a dyn Progress,
    timed_kernels_read: Cell<u64>,
    /// The last kernel's context, with its thread's id in the system and its label.
    last_context: RefCell<(u32, Option<u64>, Option<Text>)>,
}

/// What a kernel packet refers to.
pub struct KernelDetails<'a> {
    pub name: &'a str,
    pub short_name: &'a str,
    pub launch: &'a Launch,
    pub tid: Option<u64>,
    pub range: Option<Text>,
    pub submit_ns: Option<u64>,
}

/// A HIP call, with what it refers to.
pub struct CallDetails {
    pub call: HostCall,
    pub context: Context,
    pub name: Text,
    pub activity: &'static str,
}

impl<'a> Source<'a> {
    pub fn all(scope: &'a Scope, progress: &'a dyn Progress) -> Vec<Self> {
        let (mut hosts, mut pids, mut stems) =
            (FxHashMap::default(), HashSet::new(), HashSet::new());
        let mut machines = FxHashMap::default();
        let source = |(view, number): (&'a ProcessView<'a>, u32)| {
            let (process, next_host) = (&view.trace.process, hosts.len() as u32);
            let (machine, next_machine) = (process.machine(), machines.len() as u32);
            let host_number = *hosts.entry((&process.host, machine)).or_insert(next_host);
            let machine_number = *machines.entry(machine).or_insert(next_machine);
            let is_distinct = pids.insert(process.pid) && process.pid != 0;
            let mut file_stem = match view.imported {
                true => "imported".into(),
                false => format!("{}_{}", path_part(&process.host), process.pid),
            };
            if !stems.insert(file_stem.clone()) {
                file_stem += &format!("_{number}");
            }
            Self {
                scope,
                view,
                trace: view.trace,
                number,
                host_number,
                machine_number,
                viewer_pid: if is_distinct {
                    process.pid
                } else {
                    PID_LIMIT + number
                },
                file_stem,
                progress,
                timed_kernels_read: Cell::new(0),
                last_context: RefCell::default(),
            }
        };
        scope.processes.iter().zip(0..).map(source).collect()
    }

    /// Viewers take the thread whose id is the process's for its main thread.
    pub fn viewer_tid(&self, tid: u64) -> u64 {
        match tid == u64::from(self.trace.process.pid) {
            true => self.viewer_pid.into(),
            false => tid,
        }
    }

    /// The time of a submission, unless it is an imported trace's stand-in for one.
    pub fn submitted(&self, context: u32, submit_ns: u64) -> Option<u64> {
        (!self.view.imported || self.trace.knows_submission(context)).then_some(submit_ns)
    }

    /// Such as `train.py (rank 3, pid 77 on node2)`.
    pub fn title(&self) -> String {
        let process = &self.trace.process;
        if self.view.imported && process.pid == 0 {
            return process.run.to_string();
        }
        let program = process.command.first().and_then(|it| it.rsplit('/').next());
        let rank = process.rank.map(|rank| format!("rank {rank}, "));
        let (program, rank) = (program.unwrap_or("process"), rank.unwrap_or_default());
        let on = if process.host.is_empty() { "" } else { " on " };
        format!("{program} ({rank}pid {}{on}{})", process.pid, process.host)
    }

    pub fn gpu_name(&self, number: u32) -> String {
        match self.trace.gpu(number).filter(|gpu| !gpu.name.is_empty()) {
            Some(gpu) => format!("GPU {number}: {}", gpu.name),
            None => format!("GPU {number}"),
        }
    }

    /// A time on the clock that all hosts of the run share. With one host, it is unchanged.
    #[inline]
    pub fn aligned(&self, ns: u64) -> u64 {
        ns.saturating_add_signed(self.view.clock_offset)
    }

    #[inline]
    pub fn aligned_span(&self, start: u64, end: u64) -> (u64, u64) {
        (self.aligned(start), self.aligned(end.max(start)))
    }

    /// The chosen queues that have packets, each with its GPU.
    pub fn queues(&self) -> impl Iterator<Item = (u32, u32)> {
        self.view
            .queues()
            .filter(|&(id, _)| self.packet_count(id) > 0)
    }

    pub fn packet_count(&self, queue: u32) -> u64 {
        self.trace
            .queues
            .get(queue)
            .map_or(0, |queue| queue.packets)
    }

    /// The chosen packets of a queue. Like all streams here, it ends early on request.
    pub fn packets(&self, queue: u32) -> impl Iterator<Item = Packet> {
        const BATCH: u64 = 4096;
        let (mut seen, progress) = (0, self.progress);
        let counted = self.trace.packets(queue).take_while(move |_| {
            seen += 1;
            seen % BATCH != 0 || {
                progress.advance(BATCH);
                !progress.should_stop()
            }
        });
        counted
            .filter(|packet| self.view.keeps(packet))
            .inspect(|packet| {
                let is_timed = packet.is_kernel() && packet.state == State::Timed;
                self.timed_kernels_read
                    .update(|count| count + u64::from(is_timed));
            })
    }

    pub fn timed_kernels_read(&self) -> u64 {
        self.timed_kernels_read.get()
    }

    pub fn kernels(&self, queue: u32) -> impl Iterator<Item = Packet> {
        self.packets(queue).filter(Packet::is_kernel)
    }

    pub fn timed_kernels(&self, queue: u32) -> impl Iterator<Item = Packet> {
        self.kernels(queue)
            .filter(|packet| packet.state == State::Timed)
    }

    pub fn copies(&self) -> impl Iterator<Item = MemoryCopy> {
        self.until_stopped(self.trace.copies())
            .filter(|copy| self.view.keeps_copy(copy))
    }

    /// The same copies, as sequences that are each nearly in the order of submission.
    pub fn copy_sequences(&self) -> impl Iterator<Item = impl Iterator<Item = MemoryCopy>> {
        self.trace.copies_by_stream().map(|copies| {
            self.until_stopped(copies)
                .filter(|copy| self.view.keeps_copy(copy))
        })
    }

    /// The chosen HIP calls. Each thread's come in order.
    pub fn host_calls(&self) -> impl Iterator<Item = CallDetails> {
        self.until_stopped(self.view.host_calls()).map(|call| {
            let context = self.trace.context(call.context).unwrap_or_default();
            CallDetails {
                call,
                context,
                name: match context.function {
                    0 => "(unknown call)".into(),
                    function => self.trace.text(function),
                },
                activity: activity_name(call.activity(&context)),
            }
        })
    }

    /// The ranges that were open at some time in the chosen window.
    pub fn ranges(&self) -> impl Iterator<Item = RangeInstance> {
        let overlaps = |it: &RangeInstance| {
            self.view
                .overlaps(it.begin_ns, it.end_ns.unwrap_or(u64::MAX))
        };
        self.until_stopped(self.trace.range_instances())
            .filter(overlaps)
    }

    pub fn marks(&self) -> impl Iterator<Item = Mark> {
        self.until_stopped(self.trace.marks())
            .filter(|mark| self.view.covers(mark.ns))
    }

    fn until_stopped<T>(&self, items: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
        items.take_while(|_| !self.progress.should_stop())
    }

    pub fn kernel(&self, packet: &Packet) -> KernelDetails<'a> {
        let (context, tid, range) = &mut *self.last_context.borrow_mut();
        if std::mem::replace(context, packet.context) != packet.context {
            *tid = self.tid(self.thread_of(packet.context));
            *range = self.trace.range_label(packet.context);
        }
        KernelDetails {
            name: self.trace.kernel_name(packet.argument),
            short_name: self.short_name(packet.argument),
            launch: self
                .trace
                .launches
                .get(packet.argument)
                .unwrap_or(&UNKNOWN_LAUNCH),
            tid: *tid,
            range: range.clone(),
            submit_ns: self.submitted(packet.context, packet.submit_ns),
        }
    }

    /// What the report calls the kernel of a launch. No other kernel has that name.
    pub fn short_name(&self, launch: u32) -> &'a str {
        self.scope.short_name_of(self.view, launch)
    }

    pub fn thread_of(&self, context: u32) -> u32 {
        self.trace.context(context).map_or(0, |it| it.thread)
    }

    pub fn tid(&self, thread: u32) -> Option<u64> {
        self.trace.thread(thread).map(|it| it.tid)
    }

    pub fn label(&self, instance: &RangeInstance) -> Text {
        let range = self.trace.range(instance.range);
        range.map_or_else(|| "(unknown range)".into(), |range| range.label)
    }
}

/// `text` as part of a file's name, escaped the way that Spark and DuckDB undo.
pub fn path_part(text: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    match text {
        "" => "unknown".into(),
        _ => utf8_percent_encode(text, ESCAPED).to_string(),
    }
}

/// The word under which the report counts work in this state.
pub fn state_name(state: State) -> &'static str {
    match state {
        State::Timed => "timed",
        _ if state.is_unfinished() => "unfinished",
        _ => "untimed",
    }
}

/// The word of `report --json`.
fn activity_name(activity: Activity) -> &'static str {
    match activity {
        Activity::Synchronizing => "synchronizing",
        Activity::Copying => "copying",
        Activity::Allocating => "allocating",
        Activity::LoadingCode => "loading-code",
        Activity::Launching => "launching",
        Activity::Program => "program",
    }
}

/// What each format calls a copy's direction.
pub struct Direction {
    pub kineto_name: &'static str,
    pub rocprof_name: &'static str,
    pub rpd_name: &'static str,
    /// The `hipMemcpyKind`.
    pub hip_kind: i64,
}

pub fn direction(copy: &MemoryCopy) -> Direction {
    #[rustfmt::skip]
    const NAMES: [[&str; 3]; 4] = [
        ["Memcpy HtoH (Host -> Host)", "MEMORY_COPY_HOST_TO_HOST", "CopyHostToHost"],
        ["Memcpy HtoD (Host -> Device)", "MEMORY_COPY_HOST_TO_DEVICE", "CopyHostToDevice"],
        ["Memcpy DtoH (Device -> Host)", "MEMORY_COPY_DEVICE_TO_HOST", "CopyDeviceToHost"],
        ["Memcpy DtoD (Device -> Device)", "MEMORY_COPY_DEVICE_TO_DEVICE", "CopyDeviceToDevice"],
    ];
    let kind = 2 * usize::from(copy.source.is_some()) + usize::from(copy.destination.is_some());
    let [kineto_name, rocprof_name, rpd_name] = NAMES[kind];
    Direction {
        kineto_name,
        rocprof_name,
        rpd_name,
        hip_kind: kind as i64,
    }
}
