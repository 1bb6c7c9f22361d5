//! One process's kernels, gathered from rows that come in any order.

use crate::number::is_scientific;
use crate::rounding::Rounding;
use crate::table::{Column, Row};
use anyhow::{Result, bail, ensure};
use hsatap_trace::format::names::MAX_TEXT_BYTES;
use hsatap_trace::format::record::MAX_ID;
use hsatap_trace::text::count;
use indexmap::IndexSet;
use itertools::Itertools;
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

const MAX_AGENT: u64 = 4095;
const MAX_STREAM: u64 = u32::MAX as u64 - 1;
const MAX_QUEUES: usize = 65_536;
/// A trace keeps submission times as 56-bit offsets from its start.
const MAX_SPAN_NS: u64 = 1 << 56;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Symbol {
    /// An index into [`Process::names`].
    pub name: usize,
    pub gpu: u64,
    /// Vector, accumulation and scalar registers.
    pub registers: [u64; 3],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Launch {
    /// An index into [`Process::symbols`].
    pub symbol: usize,
    /// Grid, workgroup, private bytes and group bytes, in the order of a launch entry.
    pub sizes: [u64; 8],
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Context {
    pub tid: Option<u64>,
    pub stream: Option<u32>,
}

pub struct Kernel {
    pub dispatch: u64,
    /// Its correlation id or 0; after [`Process::sort`], its place in the order of submission.
    pub call: u64,
    pub start: u64,
    pub end: u64,
    /// An index into [`Process::launches`].
    pub launch: u32,
    /// An index into [`Process::contexts`].
    pub context: u32,
}

#[derive(Default)]
pub struct Process {
    pub names: IndexSet<Vec<u8>>,
    pub symbols: IndexSet<Symbol>,
    pub launches: IndexSet<Launch>,
    pub contexts: IndexSet<Context>,
    /// By queue id, then GPU.
    pub queues: BTreeMap<(u64, u64), Vec<Kernel>>,
    /// Some row has no dispatch id, as in the oldest layout.
    unnumbered: bool,
    /// Rows whose stream id is no number that a trace can hold.
    unreadable_streams: u64,
}

impl Process {
    pub fn add(&mut self, row: &Row, rounding: &mut Rounding) -> Result<()> {
        let (start, end) = (row.number(Column::Start)?, row.number(Column::End)?);
        ensure!(
            start <= end,
            "End_Timestamp {end} is before Start_Timestamp {start}; correct or remove the row"
        );
        ensure!(end < 1 << 63, "End_Timestamp {end} is too large");
        rounding.add(start, end, is_scientific(row.required(Column::Start)?));
        let (queue, gpu) = (row.number(Column::Queue)?, row.number(Column::Agent)?);
        ensure!(gpu <= MAX_AGENT, "Agent_Id {gpu} is above {MAX_AGENT}");
        let dispatch = row.optional(Column::Dispatch)?;
        self.unnumbered |= dispatch.is_none();
        let kernel = Kernel {
            dispatch: dispatch.unwrap_or(0),
            call: row.optional(Column::Correlation)?.unwrap_or(0),
            start,
            end,
            launch: self.launch(row, gpu)?,
            context: self.context(row)?,
        };
        self.queues.entry((queue, gpu)).or_default().push(kernel);
        ensure!(
            self.queues.len() <= MAX_QUEUES,
            "the file has more than {MAX_QUEUES} queues"
        );
        Ok(())
    }

    fn context(&mut self, row: &Row) -> Result<u32> {
        let stream = row.text(Column::Stream).and_then(|_| {
            let id = row
                .number(Column::Stream)
                .ok()
                .filter(|&id| id <= MAX_STREAM);
            self.unreadable_streams += u64::from(id.is_none());
            id.map(|id| id as u32)
        });
        let tid = row.optional(Column::Thread)?;
        Ok(self.contexts.insert_full(Context { tid, stream }).0 as u32)
    }

    /// A writer that does not know the streams puts 0, the default stream's id, in every row.
    pub fn knows_streams(&self) -> bool {
        self.contexts.iter().any(|it| it.stream > Some(0))
    }

    /// Says so if some stream ids could not be kept.
    pub fn stream_warning(&self) -> Option<String> {
        (self.unreadable_streams > 0).then(|| {
            format!(
                "the stream of {} is unknown, because Stream_Id is not a number up to {MAX_STREAM}",
                count(self.unreadable_streams, "kernel")
            )
        })
    }

    fn launch(&mut self, row: &Row, gpu: u64) -> Result<u32> {
        use Column::*;
        let name = with_plain_spaces(without_formula_guard(row.required(Name)?));
        let name = name.as_ref();
        ensure!(
            name.len() <= MAX_TEXT_BYTES,
            "Kernel_Name is longer than {MAX_TEXT_BYTES} bytes; is a quote left open?"
        );
        let known = self.names.get_index_of(name);
        let symbol = Symbol {
            name: known.unwrap_or_else(|| self.names.insert_full(name.to_vec()).0),
            gpu,
            registers: numbers(row, [Vgprs, AccumVgprs, Sgprs])?,
        };
        #[rustfmt::skip]
        let sizes = [GridX, GridY, GridZ, WorkgroupX, WorkgroupY, WorkgroupZ, PrivateBytes, GroupBytes];
        let launch = Launch {
            symbol: self.symbols.insert_full(symbol).0,
            sizes: numbers(row, sizes)?,
        };
        let index = self.launches.insert_full(launch).0 as u32;
        ensure!(
            index < MAX_ID,
            "the file has more than {MAX_ID} different launches"
        );
        Ok(index)
    }

    /// Puts each queue in dispatch order. Without dispatch ids, that is the order of the starts.
    pub fn sort(&mut self) -> Result<()> {
        for (&(queue, _), kernels) in &mut self.queues {
            if self.unnumbered {
                kernels.sort_unstable_by_key(|kernel| (kernel.start, kernel.end, kernel.launch));
                (kernels.iter_mut().zip(1..)).for_each(|(kernel, place)| kernel.dispatch = place);
            }
            kernels.sort_unstable_by_key(|kernel| kernel.dispatch);
            let mut pairs = kernels.windows(2);
            if let Some(pair) = pairs.find(|pair| pair[0].dispatch == pair[1].dispatch) {
                bail!(
                    "Dispatch_Id {} stands twice on queue {queue}; remove repeated rows, and \
                     keep each process in a file of its own",
                    pair[0].dispatch
                );
            }
        }
        let (first, last) = self.span();
        ensure!(
            last - first < MAX_SPAN_NS,
            "its timestamps run from {first} to {last} ns, which is more than two years"
        );
        self.number_submissions();
        Ok(())
    }

    /// Merges the queues by correlation id. A graph's kernels share one, so next come dispatch ids,
    /// if they count the whole process and not each queue, and last the starts.
    fn number_submissions(&mut self) {
        let queues = self.queues.values();
        let ids = queues.map(|kernels| kernels.iter().map(|kernel| kernel.dispatch));
        let ids_are_shared = ids.kmerge().tuple_windows().all(|(a, b)| a != b);
        let key = |it: &Kernel| (it.call, ids_are_shared.then_some(it.dispatch), it.start);
        let merged = self.queues.values_mut().kmerge_by(|a, b| key(a) < key(b));
        for (kernel, place) in merged.zip(0..) {
            kernel.call = place;
        }
    }

    /// The first start and the last end.
    pub fn span(&self) -> (u64, u64) {
        let kernels = self.queues.values().flatten();
        kernels.fold((u64::MAX, 0), |(first, last), kernel| {
            (first.min(kernel.start), last.max(kernel.end))
        })
    }

    /// Numbers the queues anew, and says so, if a trace cannot hold their ids.
    pub fn settle_queue_ids(&mut self) -> Option<String> {
        let ids: BTreeSet<u64> = self.queues.keys().map(|&(queue, _)| queue).collect();
        let fits = |id: &u64| (1..=u64::from(MAX_ID)).contains(id);
        if ids.len() == self.queues.len() && ids.iter().all(fits) {
            return None;
        }
        let queues = std::mem::take(&mut self.queues).into_iter().zip(1..);
        self.queues = queues
            .map(|(((_, gpu), kernels), id)| ((id, gpu), kernels))
            .collect();
        Some(format!(
            "queues are numbered anew from 1, because a Queue_Id is 0, above {MAX_ID} or \
             used on two agents"
        ))
    }
}

/// Absent sizes read as 0, which no real launch has for its grid.
fn numbers<const N: usize>(row: &Row, columns: [Column; N]) -> Result<[u64; N]> {
    let mut numbers = [0; N];
    for (number, column) in numbers.iter_mut().zip(columns) {
        *number = row.optional(column)?.unwrap_or(0);
    }
    Ok(numbers)
}

/// The first characters that make a spreadsheet take a cell for a formula.
pub const FORMULA_STARTS: &[u8] = b"=+-@\t\r";

/// A table copied from a web page has no-break spaces, which no compiler puts in a name.
fn with_plain_spaces(name: &[u8]) -> Cow<'_, [u8]> {
    match str::from_utf8(name) {
        Ok(text) if text.contains('\u{A0}') => text.replace('\u{A0}', " ").into_bytes().into(),
        _ => name.into(),
    }
}

/// Drops the apostrophe with which our own CSV export keeps a name from being a formula.
fn without_formula_guard(name: &[u8]) -> &[u8] {
    match name {
        [b'\'', first, ..] if FORMULA_STARTS.contains(first) => &name[1..],
        _ => name,
    }
}
