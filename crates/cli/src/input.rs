//! Opens the TRACE argument of a command.

use std::path::{Path, PathBuf};

use anyhow::Result;
use hsatap_settings::Settings;
use hsatap_trace::format::EXTENSION;
use hsatap_trace::text::count;
use hsatap_trace::{Cause, Run};

use crate::Context;
use crate::folder::Template;
use crate::history::{Entry, Numbered};

// The argument of the commands that read one run.
#[derive(clap::Args)]
pub struct TraceArg {
    /// A trace file, a folder of them, FOLDER@N for one of its runs, or a file or folder from
    /// rocprofv3, PyTorch's profiler, rpd or rocprof v1 [default: HSATAP_OUTPUT, or else hsatap.out]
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

/// Opens a trace file, a run in a folder, or another profiler's output. What was left out, be it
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
    let imported = match error.cause {
        Cause::Foreign if path.is_file() => hsatap_import::open(path)?,
        Cause::Ruined if is_empty_profile(path) => hsatap_import::open(path)?,
        Cause::NoTraces => hsatap_import::open_folder(path)?.ok_or(error)?,
        _ => return Err(error.into()),
    };
    for warning in &imported.warnings {
        context.note(warning);
    }
    Ok(imported.run)
}

/// An empty file has no content to go by, so only its name can show that it was a trace of ours.
fn is_empty_profile(path: &Path) -> bool {
    let is_empty = path
        .metadata()
        .is_ok_and(|it| it.is_file() && it.len() == 0);
    is_empty && path.extension().is_none_or(|it| it != EXTENSION)
}
