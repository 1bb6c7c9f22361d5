//! Opens the TRACE argument of a command.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use hsatap_settings::Settings;
use hsatap_trace::text::count;
use hsatap_trace::{Cause, Run};

use crate::Context;
use crate::folder::Template;
use crate::history::{Entry, Numbered};

/// rocprofv3 writes to `FOLDER/HOST/`.
const DEEPEST_CSV: usize = 2;

// The argument of the commands that read one run.
#[derive(clap::Args)]
pub struct TraceArg {
    /// A trace file, a folder of them, FOLDER@N for one of its runs, or a rocprofv3
    /// kernel_trace.csv [default: HSATAP_OUTPUT, or else hsatap.out]
    trace: Option<PathBuf>,
}

impl TraceArg {
    pub fn open(&self, context: &mut Context) -> Result<Run> {
        open(&self.path()?, context)
    }

    pub fn path(&self) -> Result<PathBuf> {
        or_default(self.trace.as_deref())
    }
}

/// The given path, or else the folder that `hsatap run` would write to.
pub fn or_default(given: Option<&Path>) -> Result<PathBuf> {
    if let Some(path) = given {
        return Ok(path.into());
    }
    let output = Settings::from_env().0.output;
    if output.to_string_lossy().contains('%') {
        return Ok(Template::new(&output)?.root());
    }
    Ok(output)
}

/// Opens a trace file, a run in a folder, or a rocprofv3 kernel trace. What was left out, be it
/// other runs or damage, is said on the standard error.
pub fn open(path: &Path, context: &mut Context) -> Result<Run> {
    let mut run = match Numbered::parse(path) {
        Some(numbered) => numbered.find().and_then(Entry::open)?,
        None => open_newest(path, context)?,
    };
    note_other_runs(path, std::mem::take(&mut run.other_runs), context);
    for warning in run.warnings() {
        context.note(warning);
    }
    Ok(run)
}

/// Says how to reach the runs that were passed over, if there are any.
pub fn note_other_runs(folder: &Path, others: usize, context: &mut Context) {
    if others > 0 {
        context.note(format_args!(
            "using the newest run and leaving out {}; `hsatap runs {}` lists them",
            count(others as u64, "other run"),
            crate::folder::for_shell(folder)
        ));
    }
}

fn open_newest(path: &Path, context: &mut Context) -> Result<Run> {
    let error = match Run::open(path) {
        Ok(run) => return Ok(run),
        Err(error) => error,
    };
    match error.cause {
        Cause::Foreign if path.is_file() => import(path, context),
        Cause::NoTraces => match kernel_traces(path, DEEPEST_CSV).as_slice() {
            [] => Err(error.into()),
            [only] => import(only, context),
            several => bail!(
                "{} holds {} kernel_trace.csv files; name one, such as {}",
                path.display(),
                several.len(),
                several[0].display()
            ),
        },
        _ => Err(error.into()),
    }
}

fn import(path: &Path, context: &mut Context) -> Result<Run> {
    let imported = hsatap_import::open(path)?;
    for warning in &imported.warnings {
        context.note(warning);
    }
    Ok(imported.run)
}

/// The files under `folder` that are named as rocprofv3 names a kernel trace, sorted.
fn kernel_traces(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        if !path.is_dir() {
            found.extend(is_kernel_trace(&entry.file_name()).then_some(path));
        } else if depth > 1 {
            found.extend(kernel_traces(&path, depth - 1));
        }
    }
    found.sort();
    found
}

fn is_kernel_trace(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").ends_with("kernel_trace.csv")
}
