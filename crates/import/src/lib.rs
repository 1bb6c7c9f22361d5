//! Converts a rocprofv3 `kernel_trace.csv` into a temporary trace, so that every command reads it.
//!
//! `table` finds the header and the rows, `number` reads cells, `process` gathers the kernels,
//! `rounding` notices a spreadsheet's damage, and `write` makes the trace.

#![forbid(unsafe_code)]

mod number;
mod process;
mod rounding;
mod table;
mod write;

pub use process::FORMULA_STARTS;

use anyhow::{Context, Result, ensure};
use hsatap_trace::{Run, Trace};
use indexmap::IndexMap;
use process::Process;
use rounding::Rounding;
use std::path::Path;
use table::{Column, Table};

/// A CSV file, read as a run.
#[derive(Debug)]
pub struct Imported {
    /// It has several processes only if the file has a `Guid` column.
    pub run: Run,
    /// Sentences for the user about what the file has lost.
    pub warnings: Vec<String>,
}

/// Reads the file at `path`, which may be gzipped. The temporary traces stay open but lose their
/// names at once, so nothing is left behind however the tool ends later.
pub fn open(path: &Path) -> Result<Imported> {
    let (mut processes, mut warnings) =
        read(path).with_context(|| format!("cannot import {}", path.display()))?;
    let folder = tempfile::Builder::new().prefix("hsatap-import-").tempdir();
    let folder =
        folder.context("cannot create a temporary folder; set TMPDIR to a writable one")?;
    let mut traces = Vec::new();
    for (number, process) in processes.iter_mut().enumerate() {
        warnings.extend(process.settle_queue_ids());
        warnings.extend(process.stream_warning());
        let file = folder.path().join(format!("{number}.hsatap"));
        write::trace(process, path, &file).with_context(|| {
            let file = file.display();
            format!("cannot write {file}; set TMPDIR to a folder with more room")
        })?;
        let mut trace = Trace::open(file)?;
        trace.path = path.to_owned();
        traces.push(trace);
    }
    let run = Run {
        id: traces[0].process.run.clone(),
        traces,
        other_runs: 0,
        skipped: Vec::new(),
    };
    Ok(Imported { run, warnings })
}

fn read(path: &Path) -> Result<(Vec<Process>, Vec<String>)> {
    let mut table = Table::open(path)?;
    let mut processes: IndexMap<Vec<u8>, Process> = IndexMap::new();
    let mut rounding = Rounding::default();
    while let Some(row) = table.next_row()? {
        let guid = row.text(Column::Guid).unwrap_or_default();
        let known = processes.get_index_of(guid);
        let index =
            known.unwrap_or_else(|| processes.insert_full(guid.to_vec(), Process::default()).0);
        processes[index]
            .add(&row, &mut rounding)
            .with_context(|| format!("line {}", row.line()))?;
    }
    ensure!(!processes.is_empty(), "it has a header but no kernels");
    let warnings = rounding.verdict()?.into_iter().collect();
    let mut processes: Vec<_> = processes.into_values().collect();
    processes.iter_mut().try_for_each(Process::sort)?;
    Ok((processes, warnings))
}
