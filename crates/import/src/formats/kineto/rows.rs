//! Turns Kineto's events into a process's rows.

use super::event::{Arguments, Event};
use crate::process::{
    About, CallRow, Collective, Dialect, Group, KernelRow, Process, Reach, Work, gpu_number,
    is_step_mark, place_in,
};
use anyhow::{Context, Result, ensure};
use hsatap_trace::format::operation::{Element, Function};

/// Our export draws process-wide ranges on rows from this number on.
const PROCESS_WIDE_TIDS: u64 = 1 << 30;
/// No real process has this pid, but one in our export may.
const PID_LIMIT: u64 = 1 << 22;

#[derive(Default)]
pub struct Rows {
    /// Our export has several processes, one after another, and knows queues.
    pub is_ours: bool,
    earlier: Vec<Process>,
    process: Process,
}

impl Rows {
    pub fn finish(mut self) -> Vec<Process> {
        self.earlier.push(self.process);
        self.earlier.retain(|it| !it.queues.is_empty());
        for process in &mut self.earlier {
            process.dialect = Dialect {
                knows_streams: true,
                lacks_queues: !self.is_ours,
                has_grids_of_calls: true,
                repeats_rows: false,
            };
        }
        self.earlier
    }

    pub fn add(&mut self, mut event: Event) -> Result<()> {
        let args = event.args.take().unwrap_or_default();
        let category = event.cat.text().unwrap_or_default().to_ascii_lowercase();
        let is_step = is_step_mark(event.name());
        // Releases before PyTorch 1.13 have the second name of each pair.
        match (event.ph.text().unwrap_or_default(), &*category) {
            ("X", "kernel") => self.add_kernel(&event, &args),
            ("X", "gpu_memcpy" | "memcpy") => self.add_copy(&event, &args),
            ("X", "cuda_runtime" | "runtime" | "cuda_driver" | "host_call") => {
                self.add_call(&event, &args)
            }
            ("X", "gpu_user_annotation") if is_step => {
                let reach = Reach::Gpu(gpu_number(gpu(&event, &args)?)?);
                (self.process).annotate(event.name(), event.times()?, None, reach)
            }
            ("X", other) if is_step || other == "user_annotation" => self.add_range(&event),
            ("i", "mark") => {
                let (ns, tid) = (event.begin()?, self.thread(&event)?);
                (self.process).annotate(event.name(), (ns, ns), tid, Reach::Thread)
            }
            ("M", _) if self.is_ours && event.name() == b"process_name" => {
                self.begin_process(&event, &args);
                Ok(())
            }
            (phase, "kernel") => {
                anyhow::bail!(
                    "a kernel has the phase {phase:?}; only whole events, \"X\", are read"
                )
            }
            _ => Ok(()),
        }
    }

    fn work(&self, event: &Event, args: &Arguments) -> Result<Work> {
        Ok(Work {
            times: event.times()?,
            correlation: args.correlation.number().unwrap_or(0),
            tid: None,
            stream: match self.is_ours {
                true => args.hip_stream.number(),
                false => args.stream.number().or(event.tid.number()),
            },
        })
    }

    fn add_kernel(&mut self, event: &Event, args: &Arguments) -> Result<()> {
        ensure!(!event.name().is_empty(), "a kernel lacks `name`");
        let work = self.work(event, args)?;
        self.add_collective(work.correlation, args)?;
        let ours = |number: Option<u64>| number.filter(|_| self.is_ours);
        let row = KernelRow {
            name: event.name(),
            work,
            gpu: gpu(event, args)?,
            queue: ours(args.queue.number()).or(work.stream).unwrap_or(0),
            dispatch: ours(args.dispatch.number()),
            sizes: args.sizes(),
            registers: None,
        };
        self.process.add_kernel(row)
    }

    /// Sends and receives are left out: the file does not name their peers.
    fn add_collective(&mut self, correlation: u64, args: &Arguments) -> Result<()> {
        let function = args.collective.text().and_then(function);
        let (Some(function), Some(name), Some(size)) = (
            function,
            args.group_name.spelled(),
            args.group_size.number(),
        ) else {
            return Ok(());
        };
        let group = Group {
            name,
            ranks: args.group_ranks.spelled().unwrap_or_default(),
            description: args.group_description.spelled().unwrap_or_default(),
            size,
        };
        // RCCL counts one member's share of a gather or a scatter.
        let counts = [args.elements_in.number(), args.elements_out.number()];
        let collective = Collective {
            group: place_in(&mut self.process.groups, group)?,
            function,
            element: element(args.dtype.text().unwrap_or_default()),
            count: counts.into_iter().flatten().min().unwrap_or(0),
        };
        self.process.collectives.insert(correlation, collective);
        Ok(())
    }

    fn add_copy(&mut self, event: &Event, args: &Arguments) -> Result<()> {
        let gpu = Some(gpu(event, args)?);
        let ends = match event.name().strip_prefix(b"Memcpy ") {
            Some([from, b't', b'o', to, ..]) => [from, to].map(|&it| gpu.filter(|_| it != b'H')),
            _ => [gpu; 2],
        };
        let (work, bytes) = (self.work(event, args)?, args.bytes.number());
        self.process.add_copy(work, ends, bytes.unwrap_or(0))
    }

    fn add_call(&mut self, event: &Event, args: &Arguments) -> Result<()> {
        let row = CallRow {
            name: event.name(),
            times: event.times()?,
            correlation: args.correlation.number().unwrap_or(0),
            tid: self.thread(event)?,
            sizes: args.sizes(),
            bytes: args.bytes.number().or(args.size.number()).unwrap_or(0),
        };
        self.process.add_call(row)
    }

    fn add_range(&mut self, event: &Event) -> Result<()> {
        let (tid, reach) = match self.thread(event)? {
            Some(PROCESS_WIDE_TIDS..) if self.is_ours => (None, Reach::Process),
            tid => (tid, Reach::Thread),
        };
        (self.process).annotate(event.name(), event.times()?, tid, reach)
    }

    /// The thread of an event on the host.
    fn thread(&mut self, event: &Event) -> Result<Option<u64>> {
        if let Some(pid) = event.pid.number().filter(|_| !self.is_ours) {
            let known = *self.process.about.pid.get_or_insert(pid);
            ensure!(
                known == pid,
                "it has events of the processes {known} and {pid}, so it seems to be merged; \
                 give the folder with each rank's own file"
            );
        }
        Ok(event.tid.number().filter(|&tid| tid != 0))
    }

    /// Each process of our export begins with its title, on the row 0.
    fn begin_process(&mut self, event: &Event, args: &Arguments) {
        if event.tid.number() == Some(0) {
            self.earlier.push(std::mem::take(&mut self.process));
            let titled = args.name.text().and_then(from_title);
            self.process.about = titled.unwrap_or_else(|| About {
                pid: event.pid.number().filter(|&pid| pid < PID_LIMIT),
                ..About::default()
            });
        }
    }
}

/// Reads `train.py (rank 3, pid 77 on node2)`.
fn from_title(title: &str) -> Option<About> {
    let (_, facts) = title.strip_suffix(')')?.rsplit_once(" (")?;
    let (rank, facts) = facts.split_once("pid ")?;
    let (pid, host) = facts.split_once(" on ").unwrap_or((facts, ""));
    let rank = rank.trim_start_matches("rank ").trim_end_matches(", ");
    Some(About {
        host: (!host.is_empty()).then(|| host.into()),
        pid: pid.parse().ok(),
        rank: rank.parse().ok(),
        ..About::default()
    })
}

fn gpu(event: &Event, args: &Arguments) -> Result<u64> {
    let number = args.device.number().or(event.pid.number());
    number.context("an event on a GPU has a number in neither `args.device` nor `pid`")
}

/// PyTorch has several names for each, such as `_allgather_base` and `all_gather`.
fn function(name: &str) -> Option<Function> {
    let name = name.replace('_', "").to_ascii_lowercase();
    let known = [
        ("allreduce", Some(Function::AllReduce)),
        ("allgather", Some(Function::AllGather)),
        ("reducescatter", Some(Function::ReduceScatter)),
        ("broadcast", Some(Function::Broadcast)),
        ("reduce", Some(Function::Reduce)),
        ("send", None),
        ("recv", None),
        ("coalesced", None),
    ];
    let found = known.into_iter().find(|it| name.starts_with(it.0));
    found.map_or(Some(Function::Other), |it| it.1)
}

fn element(dtype: &str) -> Element {
    match dtype {
        "Char" => Element::Int8,
        "Byte" | "Bool" => Element::Uint8,
        "Int" => Element::Int32,
        "Long" => Element::Int64,
        "Half" => Element::Float16,
        "Float" => Element::Float32,
        "Double" => Element::Float64,
        "BFloat16" => Element::Bfloat16,
        _ if dtype.starts_with("Float8_e4m3") => Element::Float8e4m3,
        _ if dtype.starts_with("Float8_e5m2") => Element::Float8e5m2,
        _ => Element::Other,
    }
}
