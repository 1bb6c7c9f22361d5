//! The CSV files of rocprofv3 7.0: every text in quotes, and no number.

use crate::source::{Source, direction};
use hsatap_import::FORMULA_STARTS;
use hsatap_trace::State;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::io::{Result, Write};

#[rustfmt::skip]
const KERNEL_COLUMNS: [&str; 22] = [
    "Kind", "Agent_Id", "Queue_Id", "Stream_Id", "Thread_Id", "Dispatch_Id", "Kernel_Id",
    "Kernel_Name", "Correlation_Id", "Start_Timestamp", "End_Timestamp", "LDS_Block_Size",
    "Scratch_Size", "VGPR_Count", "Accum_VGPR_Count", "SGPR_Count", "Workgroup_Size_X",
    "Workgroup_Size_Y", "Workgroup_Size_Z", "Grid_Size_X", "Grid_Size_Y", "Grid_Size_Z",
];
#[rustfmt::skip]
const STATS_COLUMNS: [&str; 8] =
    ["Name", "Calls", "TotalDurationNs", "AverageNs", "Percentage", "MinNs", "MaxNs", "StdDev"];
#[rustfmt::skip]
const COPY_COLUMNS: [&str; 8] = [
    "Kind", "Direction", "Stream_Id", "Source_Agent_Id", "Destination_Agent_Id", "Correlation_Id",
    "Start_Timestamp", "End_Timestamp",
];
#[rustfmt::skip]
const MARKER_COLUMNS: [&str; 7] = [
    "Domain", "Function", "Process_Id", "Thread_Id", "Correlation_Id", "Start_Timestamp",
    "End_Timestamp",
];
/// Those of rocprofv3's 53 columns that a trace can fill.
#[rustfmt::skip]
const AGENT_COLUMNS: [&str; 6] =
    ["Node_Id", "Logical_Node_Id", "Agent_Type", "Cu_Count", "Name", "Product_Name"];

type WriteTable = fn(&Source, &mut dyn Write) -> Result<()>;

/// The files of one process, by the end of their names.
pub const TABLES: [(&str, WriteTable); 5] = [
    ("_kernel_trace.csv", |source, out| {
        kernel_trace(std::slice::from_ref(source), out)
    }),
    ("_kernel_stats.csv", kernel_stats),
    ("_memory_copy_trace.csv", memory_copy_trace),
    ("_marker_api_trace.csv", marker_api_trace),
    ("_agent_info.csv", agent_info),
];

/// A cell that a spreadsheet, too, takes for text.
fn text(text: &str) -> String {
    let is_formula = text
        .bytes()
        .next()
        .is_some_and(|it| FORMULA_STARTS.contains(&it));
    let guard = if is_formula { "'" } else { "" };
    format!("\"{guard}{}\"", text.replace('"', "\"\""))
}

/// rocprofv3's readers expect a number, so an unknown stream is 0, like the default one.
fn stream_id(source: &Source, context: u32) -> u32 {
    source.trace.stream(context).unwrap_or(0)
}

fn header(out: &mut dyn Write, columns: &[&str]) -> Result<()> {
    writeln!(out, "\"{}\"", columns.join("\",\""))
}

/// Kernels come in the order of submission.
/// Several processes are told apart by a first column `Guid`, as rocprofv3's converter has it.
pub fn kernel_trace(sources: &[Source], out: &mut dyn Write) -> Result<()> {
    let has_guid = sources.len() > 1;
    let first_columns: &[&str] = if has_guid { &["Guid"] } else { &[] };
    header(out, &[first_columns, &KERNEL_COLUMNS].concat())?;
    let mut correlation = 0u64;
    for source in sources {
        let guid = has_guid.then(|| text(&source.file_stem) + ",");
        let guid = guid.unwrap_or_default();
        let queues = source.queues().map(|(queue, gpu)| {
            source
                .timed_kernels(queue)
                .map(move |packet| (queue, gpu, packet))
        });
        for (queue, gpu, packet) in queues.kmerge_by(|a, b| a.2.submit_ns < b.2.submit_ns) {
            correlation += 1;
            let kernel = source.kernel(&packet);
            let (launch, tid) = (kernel.launch, kernel.tid.unwrap_or(0));
            let (dispatch, id, name) = (packet.index, launch.kernel, text(kernel.name));
            let stream = stream_id(source, packet.context);
            let (start, end) = (packet.start_ns, packet.end_ns);
            let (lds, scratch) = (launch.group_bytes, launch.private_bytes);
            let registers = source
                .trace
                .kernel_of(packet.argument)
                .and_then(|it| it.registers);
            let [vgprs, accum, sgprs] =
                registers.map_or([0; 3], |it| [it.vector, it.accumulator, it.scalar]);
            let ([wx, wy, wz], [gx, gy, gz]) = (launch.workgroup, launch.grid);
            writeln!(
                out,
                "{guid}\"KERNEL_DISPATCH\",\"Agent {gpu}\",{queue},{stream},{tid},{dispatch},\
                     {id},{name},{correlation},{start},{end},{lds},{scratch},{vgprs},{accum},\
                     {sgprs},{wx},{wy},{wz},{gx},{gy},{gz}"
            )?;
        }
    }
    out.flush()
}

/// Durations, with Welford's running sum of squared deviations.
#[derive(Default)]
struct Durations {
    calls: u64,
    total: u64,
    min: u64,
    max: u64,
    mean: f64,
    squares: f64,
}

impl Durations {
    fn add(&mut self, ns: u64) {
        self.min = if self.calls == 0 {
            ns
        } else {
            self.min.min(ns)
        };
        self.max = self.max.max(ns);
        self.calls += 1;
        self.total = self.total.saturating_add(ns);
        let deviation = ns as f64 - self.mean;
        self.mean += deviation / self.calls as f64;
        self.squares += deviation * (ns as f64 - self.mean);
    }

    fn deviation(&self) -> f64 {
        (self.squares / (self.calls - 1).max(1) as f64).sqrt()
    }
}

fn kernel_stats(source: &Source, out: &mut dyn Write) -> Result<()> {
    let mut by_name: FxHashMap<&str, Durations> = FxHashMap::default();
    for (queue, _) in source.queues() {
        for packet in source.timed_kernels(queue) {
            let name = source.trace.kernel_name(packet.argument);
            by_name.entry(name).or_default().add(packet.duration_ns());
        }
    }
    let mut rows: Vec<_> = by_name.into_iter().collect();
    rows.sort_by_key(|&(name, Durations { total, .. })| (Reverse(total), name));
    let sum: f64 = rows.iter().map(|(_, row)| row.total as f64).sum();
    header(out, &STATS_COLUMNS)?;
    for (name, row) in rows {
        let (name, calls, total, min, max) = (text(name), row.calls, row.total, row.min, row.max);
        let mean = decimal(total as f64 / calls as f64, 6, 8);
        let share = 100.0 * total as f64 / sum.max(1.0);
        let share = decimal(share, if share >= 1.0 { 2 } else { 4 }, 3);
        let deviation = decimal(row.deviation(), 6, 8);
        writeln!(
            out,
            "{name},{calls},{total},{mean},{share},{min},{max},{deviation}"
        )?;
    }
    out.flush()
}

/// Fixed above 0.01, and otherwise as C's `%e`.
fn decimal(value: f64, fixed_digits: usize, scientific_digits: usize) -> String {
    if value > 0.01 {
        return format!("{value:.fixed_digits$}");
    }
    let scientific = format!("{value:.scientific_digits$e}");
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

fn memory_copy_trace(source: &Source, out: &mut dyn Write) -> Result<()> {
    header(out, &COPY_COLUMNS)?;
    let agent = |gpu: Option<u32>| gpu.map_or("Host".into(), |gpu| format!("Agent {gpu}"));
    let timed = source.copies().filter(|copy| copy.state == State::Timed);
    for (copy, correlation) in timed.zip(1u64..) {
        let (kind, start, end) = (direction(&copy).rocprof_name, copy.start_ns, copy.end_ns);
        let stream = stream_id(source, copy.context);
        let (from, to) = (agent(copy.source), agent(copy.destination));
        writeln!(
            out,
            r#""MEMORY_COPY","{kind}",{stream},"{from}","{to}",{correlation},{start},{end}"#
        )?;
    }
    out.flush()
}

fn marker_api_trace(source: &Source, out: &mut dyn Write) -> Result<()> {
    header(out, &MARKER_COLUMNS)?;
    let trace = source.trace;
    let ranges = source.ranges().map(|it| {
        let end = it.end_ns.unwrap_or_else(|| trace.end_ns());
        (text(&source.label(&it)), it.thread, it.begin_ns, end)
    });
    let marks = source.marks();
    let marks = marks.map(|it| (text(&trace.text(it.text)), it.thread, it.ns, it.ns));
    for ((label, thread, start, end), correlation) in ranges.chain(marks).zip(1u64..) {
        let (pid, tid) = (trace.process.pid, source.tid(thread).unwrap_or(0));
        writeln!(
            out,
            r#""MARKER_CORE_API",{label},{pid},{tid},{correlation},{start},{end}"#
        )?;
    }
    out.flush()
}

fn agent_info(source: &Source, out: &mut dyn Write) -> Result<()> {
    header(out, &AGENT_COLUMNS)?;
    // An imported trace knows nothing of its GPUs.
    for gpu in source.trace.gpus.iter().filter(|_| !source.view.imported) {
        let (number, units) = (gpu.number, gpu.compute_units);
        let (name, product) = (text(&gpu.architecture), text(&gpu.name));
        writeln!(out, r#"{number},{number},"GPU",{units},{name},{product}"#)?;
    }
    out.flush()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_figures_are_written_as_c_writes_them() {
        assert_eq!(decimal(0.0, 6, 8), "0.00000000e+00");
        assert_eq!(decimal(0.004_321_6, 4, 3), "4.322e-03");
        assert_eq!(decimal(12.5, 6, 8), "12.500000");
    }
}
