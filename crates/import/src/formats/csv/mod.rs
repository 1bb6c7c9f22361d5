//! The CSV files of rocprofv3, rocprof v1 and rocprofiler-compute, also after a spreadsheet.
//!
//! `table` finds the header and the rows, `number` reads cells, and `rounding` notices lost digits.

mod number;
mod rounding;
mod table;

pub use table::has_counters;

use crate::process::{CallRow, KernelRow, Process, Sizes, Work};
use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use rounding::Rounding;
use std::borrow::Cow;
use std::path::Path;
use table::{Column, Row, Table};

/// The first characters that make a spreadsheet take a cell for a formula.
pub const FORMULA_STARTS: &[u8] = b"=+-@\t\r";

pub fn read(path: &Path, warnings: &mut Vec<String>) -> Result<Vec<Process>> {
    let mut table = Table::open(path)?;
    let mut processes = IndexMap::<_, Process>::new();
    let mut rounding = Rounding::default();
    while let Some(row) = table.next_row()? {
        let mut add = || {
            let pid = row
                .has(Column::Pid)
                .then(|| row.number(Column::Pid))
                .transpose()?;
            let guid = row.text(Column::Guid).map(<[u8]>::to_vec);
            let process = processes.entry((guid, pid)).or_default();
            process.about.pid = pid;
            process.dialect.repeats_rows = row.has(Column::Counter);
            add_row(process, &row, &mut rounding)
        };
        add().with_context(|| format!("line {}", row.line()))?;
    }
    if !processes.is_empty() {
        warnings.extend(rounding.verdict()?);
    }
    Ok(processes.into_values().collect())
}

fn add_row(process: &mut Process, row: &Row, rounding: &mut Rounding) -> Result<()> {
    use Column::*;
    let (start, end) = (row.number(Start)?, row.number(End)?);
    let (start_name, end_name) = (row.name(Start), row.name(End));
    ensure!(
        start <= end,
        "{end_name} {end} is before {start_name} {start}; correct or remove the row"
    );
    ensure!(end < 1 << 63, "{end_name} {end} is too large");
    rounding.add(start, end, number::is_scientific(row.required(Start)?));
    let mut work = Work {
        times: (start, end),
        correlation: row.optional(Correlation)?.unwrap_or(0),
        tid: row.optional(Thread)?,
        stream: (row.text(Stream)).map(|_| row.number(Stream).unwrap_or(u64::MAX)),
    };
    if let Some(ns) = row.optional(Submitted)?.filter(|&ns| ns != 0) {
        // No id ties a kernel to its launch here, so the time itself does.
        work.correlation = ns;
        process.add_call(CallRow {
            times: (ns, ns),
            correlation: ns,
            ..CallRow::default()
        })?;
    }
    let [private_bytes, group_bytes] = numbers(row, [PrivateBytes, GroupBytes])?;
    let registers = numbers(row, [Vgprs, AccumVgprs, Sgprs])?;
    process.add_kernel(KernelRow {
        name: &with_plain_spaces(without_formula_guard(row.required(Name)?)),
        work,
        gpu: row.number(Agent)?,
        queue: row.number(Queue)?,
        dispatch: row.optional(Dispatch)?,
        sizes: Sizes {
            grid: size(row, Grid, [GridX, GridY, GridZ])?,
            workgroup: size(row, Workgroup, [WorkgroupX, WorkgroupY, WorkgroupZ])?,
            private_bytes,
            group_bytes,
        },
        registers: row.has(Vgprs).then_some(registers),
    })
}

/// Some layouts have only the product of the three axes.
fn size(row: &Row, product: Column, axes: [Column; 3]) -> Result<[u64; 3]> {
    match row.optional(product)? {
        Some(size) if !row.has(axes[0]) => Ok([size, 1, 1]),
        _ => numbers(row, axes),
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
