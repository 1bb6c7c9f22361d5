//! Checks whether hsatap can trace on this machine, and says how to fix what stands in the way.
//!
//! The runtime is only ever loaded by a child process, the [`probe`], which has a time limit. So
//! a runtime or a GPU that crashes or hangs becomes a finding.
#![deny(missing_docs, unsafe_code)]

#[allow(unsafe_code)]
mod child;
mod environment;
mod finding;
pub mod probe;
mod program;
mod traced;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

pub use finding::{Finding, Level};

use probe::Task;

const NOT_CHECKED: &str = "stamps and costs of kernels, clocks across preemption and suspend, signals and arguments \
                           in device memory, AMD's profiler SDK, and the trace after a GPU fault";

/// What to check, and with what.
pub struct Doctor<'a> {
    /// The shim.
    pub library: &'a Path,
    /// A command that calls [`probe::main`] with the arguments that are added to it.
    pub probe: &'a dyn Fn() -> Command,
    /// The user's command, whose runtime is to be checked. If empty, the machine's runtime is.
    pub command: &'a [OsString],
    /// Whether to check what hsatap assumes of the GPU.
    pub hardware: bool,
    /// How long any one step may take.
    pub limit: Duration,
}

impl Doctor<'_> {
    /// Runs the checks.
    pub fn examine(&self) -> Result<Vec<Finding>> {
        let scratch = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
        let mut findings = environment::check();
        let runtime = match self.command {
            [] => None,
            _ => program::find_runtime(self, scratch.path(), &mut findings)?,
        };
        let runtime = runtime.as_deref();
        let task = if self.hardware {
            Task::Forwarding
        } else {
            Task::Marker
        };
        let folder = scratch.path().join("probe");
        let mut command = (self.probe)();
        self.preload(&mut command, &folder);
        let outcome = probe::run(command, task, runtime, self.limit)?;
        findings.extend_from_slice(&outcome.findings);
        if outcome.started {
            traced::check(&folder, &outcome, &mut findings);
        }
        if self.hardware && outcome.started {
            let untraced = |task| probe::run((self.probe)(), task, runtime, self.limit);
            let hardware = untraced(Task::Hardware)?;
            findings.extend(probe::cu_mask::compare(&outcome, &hardware));
            findings.extend(hardware.findings);
            findings.extend(untraced(Task::DeviceRing)?.findings);
            findings.push(Finding::note("not checked", NOT_CHECKED));
        }
        Ok(finding::without_repeats(findings))
    }

    /// Makes `command` trace everything into `folder`, whatever the user's settings are.
    fn preload(&self, command: &mut Command, folder: &Path) {
        for variable in hsatap_settings::VARIABLES {
            command.env_remove(variable.name);
        }
        let mut libraries = OsString::from(self.library);
        if let Some(others) = std::env::var_os("LD_PRELOAD") {
            libraries.extend([":".into(), others]);
        }
        command.env("LD_PRELOAD", libraries);
        command
            .env("HSATAP_OUTPUT", folder)
            .env("HSATAP_LOG", "off");
    }
}

/// The files in a folder, if it exists.
fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}
