//! What a file says of one process, gathered from rows that come in any order.

use crate::calls::CallKind;
use anyhow::{Result, ensure};
use hsatap_trace::format::names::MAX_TEXT_BYTES;
use hsatap_trace::format::operation::{Element, Function};
use hsatap_trace::format::record::MAX_ID;
use hsatap_trace::text::count;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::BTreeMap;
use std::hash::Hash;

const MAX_GPU: u64 = 4095;
const MAX_STREAM: u64 = u32::MAX as u64 - 1;
const MAX_QUEUES: usize = 65_536;

/// Distinct values, which rows refer to by their places.
pub type Set<T> = indexmap::IndexSet<T, FxBuildHasher>;
/// A beginning and an end, in ns.
pub type Times = (u64, u64);
/// Kernels by queue id, then GPU.
pub type Queues = BTreeMap<(u64, u32), Vec<Kernel>>;

/// The place of `value` in `set`, which gets it if it is new.
pub fn place_in<T: Hash + Eq>(set: &mut Set<T>, value: T) -> Result<u32> {
    let place = set.insert_full(value).0 as u32;
    ensure!(
        place < MAX_ID,
        "it has more than {MAX_ID} different names, launch shapes or contexts; profile a shorter stretch"
    );
    Ok(place)
}

/// Whose process it was.
#[derive(Clone, Default)]
pub struct About {
    pub host: Option<String>,
    pub pid: Option<u64>,
    pub rank: Option<u64>,
    pub world_size: Option<u64>,
    pub command: Vec<String>,
    /// The Unix time at which the file's clock read 0.
    pub epoch_ns: Option<u64>,
    /// Its times have been moved to one clock with those of the run's other hosts.
    pub is_aligned: bool,
}

/// A launch's sizes. Those that the file lacks are 0, which no real grid has.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Sizes {
    pub grid: [u64; 3],
    pub workgroup: [u64; 3],
    pub private_bytes: u64,
    pub group_bytes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Symbol {
    /// A place in [`Process::texts`].
    pub name: u32,
    pub gpu: u32,
    /// Vector, accumulation and scalar registers.
    pub registers: Option<[u64; 3]>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Launch {
    /// A place in [`Process::symbols`].
    pub symbol: u32,
    pub sizes: Sizes,
}

/// Where a row itself says that its work came from.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    pub tid: Option<u64>,
    pub stream: Option<u32>,
}

/// What the rows of kernels and of copies have in common.
#[derive(Clone, Copy, Default)]
pub struct Work {
    pub times: Times,
    /// The id that it shares with the call that submitted it, or 0.
    pub correlation: u64,
    pub tid: Option<u64>,
    pub stream: Option<u64>,
}

#[derive(Default)]
pub struct KernelRow<'a> {
    pub name: &'a [u8],
    pub work: Work,
    pub gpu: u64,
    pub queue: u64,
    pub dispatch: Option<u64>,
    pub sizes: Sizes,
    pub registers: Option<[u64; 3]>,
}

/// A runtime call.
#[derive(Default)]
pub struct CallRow<'a> {
    /// Empty if only its time is known.
    pub name: &'a [u8],
    pub times: Times,
    pub correlation: u64,
    pub tid: Option<u64>,
    /// Those of the kernel that it launches, for files that give them here.
    pub sizes: Sizes,
    /// Likewise for its copy.
    pub bytes: u64,
}

pub struct Kernel {
    pub dispatch: u64,
    /// Its correlation id; once it is linked, the time of its submission or a stand-in for that.
    pub call: u64,
    pub start: u64,
    pub end: u64,
    /// A place in [`Process::launches`].
    pub launch: u32,
    /// A place in [`Process::origins`]; once it is linked, among the contexts.
    pub context: u32,
}

pub struct Transfer {
    pub times: Times,
    pub bytes: u64,
    /// The source and the destination: a GPU, or nothing for the host.
    pub ends: [Option<u32>; 2],
    /// These two are as in a [`Kernel`].
    pub call: u64,
    pub context: u32,
}

pub struct Call {
    pub times: Times,
    pub correlation: u64,
    pub bytes: u64,
    /// A place in [`Process::callers`].
    pub caller: u32,
}

/// What many calls have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Caller {
    pub name: Option<u32>,
    pub kind: CallKind,
    pub tid: Option<u64>,
    pub sizes: Sizes,
}

/// Whose work an annotation covers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Thread,
    Process,
    /// It has the times of the work on this GPU, and not those of the host.
    Gpu(u32),
}

/// One pass through a range, or a mark if it has no length.
#[derive(Clone, Copy)]
pub struct Annotation {
    pub label: u32,
    pub times: Times,
    pub tid: Option<u64>,
    pub reach: Reach,
}

/// A process group of PyTorch's.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Group {
    pub name: String,
    /// The list of its members, as the file spells it.
    pub ranks: String,
    pub description: String,
    pub size: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Collective {
    /// A place in [`Process::groups`].
    pub group: u32,
    pub function: Function,
    pub element: Element,
    pub count: u64,
}

/// How a format's rows are to be taken.
#[derive(Clone, Copy, Default)]
pub struct Dialect {
    /// A stream id of 0 means the default stream even if there is no other.
    pub knows_streams: bool,
    /// It has no queues, so each stream stands for one.
    pub lacks_queues: bool,
    /// A grid is as the launching call got it, which for most is in workgroups.
    pub has_grids_of_calls: bool,
    /// A dispatch has a row for each counter.
    pub repeats_rows: bool,
}

#[derive(Default)]
pub struct Process {
    pub about: About,
    pub dialect: Dialect,
    pub texts: Set<Vec<u8>>,
    pub symbols: Set<Symbol>,
    pub launches: Set<Launch>,
    pub origins: Set<Origin>,
    pub callers: Set<Caller>,
    pub groups: Set<Group>,
    pub queues: Queues,
    pub copies: Vec<Transfer>,
    pub calls: Vec<Call>,
    pub annotations: Vec<Annotation>,
    /// By the correlation ids of their kernels.
    pub collectives: FxHashMap<u64, Collective>,
    /// Some kernel has no dispatch id.
    pub is_unnumbered: bool,
    /// Rows whose stream id is no number that a trace can hold.
    unreadable_streams: u64,
}

impl Process {
    pub fn add_kernel(&mut self, row: KernelRow) -> Result<()> {
        let (start, end) = in_order(row.work.times)?;
        let symbol = Symbol {
            name: self.text(without_descriptor_suffix(row.name))?,
            gpu: gpu_number(row.gpu)?,
            registers: row.registers,
        };
        let launch = Launch {
            symbol: place_in(&mut self.symbols, symbol)?,
            sizes: row.sizes,
        };
        self.is_unnumbered |= row.dispatch.is_none();
        let kernel = Kernel {
            dispatch: row.dispatch.unwrap_or(0),
            call: row.work.correlation,
            start,
            end,
            launch: place_in(&mut self.launches, launch)?,
            context: self.origin(row.work)?,
        };
        let queue = self.queues.entry((row.queue, symbol.gpu)).or_default();
        if !(self.dialect.repeats_rows && queue.last().is_some_and(|it| it.is(&kernel))) {
            queue.push(kernel);
        }
        ensure!(
            self.queues.len() <= MAX_QUEUES,
            "the file has more than {MAX_QUEUES} queues"
        );
        Ok(())
    }

    /// `bytes` is 0 if the row does not say.
    pub fn add_copy(&mut self, work: Work, ends: [Option<u64>; 2], bytes: u64) -> Result<()> {
        let [source, destination] = ends.map(|gpu| gpu.map(gpu_number).transpose());
        let copy = Transfer {
            times: in_order(work.times)?,
            bytes,
            ends: [source?, destination?],
            call: work.correlation,
            context: self.origin(work)?,
        };
        self.copies.push(copy);
        Ok(())
    }

    /// Calls that neither submit work nor wait are dropped.
    pub fn add_call(&mut self, row: CallRow) -> Result<()> {
        let (name, kind) = match CallKind::of(row.name) {
            Some(kind) => (Some(self.text(row.name)?), kind),
            None if row.name.is_empty() => (None, CallKind::LaunchOfItems),
            None => return Ok(()),
        };
        let caller = Caller {
            name,
            kind,
            tid: row.tid,
            sizes: row.sizes,
        };
        self.calls.push(Call {
            times: in_order(row.times)?,
            correlation: row.correlation,
            bytes: row.bytes,
            caller: place_in(&mut self.callers, caller)?,
        });
        Ok(())
    }

    pub fn annotate(
        &mut self,
        label: &[u8],
        times: Times,
        tid: Option<u64>,
        reach: Reach,
    ) -> Result<()> {
        let annotation = Annotation {
            label: self.text(label)?,
            times: in_order(times)?,
            tid,
            // A step holds the work of all threads, such as autograd's.
            reach: match reach {
                Reach::Thread if is_step_mark(label) => Reach::Process,
                _ => reach,
            },
        };
        self.annotations.push(annotation);
        Ok(())
    }

    /// Every time that it holds.
    pub fn times(&mut self) -> impl Iterator<Item = &mut u64> {
        let kernels = self.queues.values_mut().flatten();
        let others = (self.copies.iter_mut().map(|it| &mut it.times))
            .chain(self.calls.iter_mut().map(|it| &mut it.times))
            .chain(self.annotations.iter_mut().map(|it| &mut it.times));
        let kernels = kernels.flat_map(|it| [&mut it.start, &mut it.end]);
        kernels.chain(others.flat_map(|(begin, end)| [begin, end]))
    }

    /// A writer that does not know the streams puts 0, the default stream's id, in every row.
    pub fn knows_streams(&self) -> bool {
        self.dialect.knows_streams || self.origins.iter().any(|it| it.stream > Some(0))
    }

    /// Says so if some stream ids could not be kept.
    pub fn stream_warning(&self) -> Option<String> {
        (self.unreadable_streams > 0).then(|| {
            format!(
                "the stream of {} is unknown, because its id is not a number up to {MAX_STREAM}",
                count(self.unreadable_streams, "kernel")
            )
        })
    }

    fn text(&mut self, text: &[u8]) -> Result<u32> {
        ensure!(
            text.len() <= MAX_TEXT_BYTES,
            "a name is longer than {MAX_TEXT_BYTES} bytes; is a quote left open?"
        );
        match self.texts.get_index_of(text) {
            Some(known) => Ok(known as u32),
            None => place_in(&mut self.texts, text.to_vec()),
        }
    }

    fn origin(&mut self, work: Work) -> Result<u32> {
        let stream = work.stream.filter(|&id| id <= MAX_STREAM);
        self.unreadable_streams += u64::from(stream != work.stream);
        let (tid, stream) = (work.tid, stream.map(|id| id as u32));
        place_in(&mut self.origins, Origin { tid, stream })
    }
}

impl Kernel {
    /// Whether two rows are of one dispatch.
    pub fn is(&self, other: &Self) -> bool {
        (self.dispatch, self.start, self.end) == (other.dispatch, other.start, other.end)
    }
}

/// Whether PyTorch's profiler puts this label around a step.
pub fn is_step_mark(label: &[u8]) -> bool {
    label.starts_with(b"ProfilerStep#")
}

pub fn gpu_number(gpu: u64) -> Result<u32> {
    ensure!(gpu <= MAX_GPU, "the GPU's number {gpu} is above {MAX_GPU}");
    Ok(gpu as u32)
}

/// A reader may pass negative times as they wrap, and move them later through [`Process::times`].
fn in_order((start, end): Times) -> Result<Times> {
    ensure!(
        end.wrapping_sub(start) as i64 >= 0,
        "the end {} is before the start {}; correct or remove the row",
        end as i64,
        start as i64
    );
    Ok((start, end))
}

fn without_descriptor_suffix(name: &[u8]) -> &[u8] {
    let suffixes = [&b" [clone .kd]"[..], b" (.kd)", b".kd"];
    let shorter = suffixes.iter().find_map(|it| name.strip_suffix(*it));
    shorter.unwrap_or(name)
}
