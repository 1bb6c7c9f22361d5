//! Converts other profilers' files into temporary traces, so that every command reads them.
//!
//! `identify` tells a file's format from its content, and a reader in `formats` hands its rows to a
//! `process`. `queues` puts the kernels in order, `link` ties them to their launches and `ranges`,
//! `collectives` numbers their operations across the ranks, and `write` makes the trace.

#![forbid(unsafe_code)]

mod calls;
mod collectives;
mod content;
mod folder;
mod formats;
mod identify;
mod link;
mod process;
mod queues;
mod ranges;
mod write;

pub use formats::csv::FORMULA_STARTS;

use anyhow::{Context, Result, anyhow};
use hsatap_trace::text::printable_path;
use hsatap_trace::{Run, Trace};
use link::Linked;
use std::path::Path;

/// A file or a folder of another profiler's, read as a run.
#[derive(Debug)]
pub struct Imported {
    pub run: Run,
    /// Sentences for the user about what was left out, or what the files have lost.
    pub warnings: Vec<String>,
}

/// Reads the file at `path`, which may be gzipped. The temporary traces stay open but lose their
/// names at once, so nothing is left behind however the tool ends later.
pub fn open(path: &Path) -> Result<Imported> {
    let mut warnings = Vec::new();
    let read = identify::format_of(path).and_then(|format| {
        let processes = folder::read_file(path, format, &mut warnings)?;
        match processes.is_empty() {
            true => Err(anyhow!(format.why_no_kernels())),
            false => Ok(processes),
        }
    });
    let processes = read.with_context(|| folder::failure(path))?;
    into_run(path, processes, warnings)
}

/// Reads the files in a folder and its subfolders as the processes of one run. It gives nothing if
/// no profiler seems to have written there.
pub fn open_folder(path: &Path) -> Result<Option<Imported>> {
    let mut warnings = Vec::new();
    let processes = folder::read(path, &mut warnings)?;
    let found = !processes.is_empty();
    found
        .then(|| into_run(path, processes, warnings))
        .transpose()
}

fn into_run(path: &Path, mut all: Vec<Linked>, mut warnings: Vec<String>) -> Result<Imported> {
    warnings.extend(collectives::keep_those_that_match(&mut all));
    all.sort_by_key(|it| (it.about.rank.is_none(), it.about.rank));
    let folder = tempfile::Builder::new().prefix("hsatap-import-").tempdir();
    let folder =
        folder.context("cannot create a temporary folder; set TMPDIR to a writable one")?;
    let whole = std::path::absolute(path)?;
    let name = whole.file_name().unwrap_or_default().as_encoded_bytes();
    hsatap_trace::open_files::allow(all.len());
    let mut traces = Vec::new();
    for (number, process) in all.into_iter().enumerate() {
        let (file, source) = (
            folder.path().join(number.to_string()),
            process.source.clone(),
        );
        write::trace(process, name, &file).with_context(|| {
            let file = printable_path(&file);
            format!("cannot write {file}; set TMPDIR to a folder with more room")
        })?;
        let mut trace = Trace::open(file)?;
        trace.path = source;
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
