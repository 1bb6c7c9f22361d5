//! Finding the runtime of the user's command.
//!
//! Python packages bring runtimes of their own and load them late, so the only sure way is to run
//! the command until it starts one.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Instant;

use anyhow::{Context, Result};
use hsatap_trace::Trace;
use hsatap_trace::format::names::property;

use crate::child::{Child, POLL};
use crate::environment::{loaded_tools, mapped_files};
use crate::{Doctor, Finding, traced};

const INSTEAD: &str = "the machine's runtime is checked instead";

/// Runs the command until it has started a runtime, and returns the runtime's path.
pub(crate) fn find_runtime(
    doctor: &Doctor,
    scratch: &Path,
    findings: &mut Vec<Finding>,
) -> Result<Option<PathBuf>> {
    let folder = scratch.join("program");
    let mut command = Command::new(&doctor.command[0]);
    doctor.preload(command.args(&doctor.command[1..]), &folder);
    let mut child =
        Child::start(command).with_context(|| format!("cannot run {:?}", doctor.command[0]))?;
    let start = Instant::now();
    let problem = loop {
        let ended = child.ended()?;
        if let Some(trace) = traced::settled_trace(&folder) {
            return Ok(describe(&trace, findings));
        }
        if let Some(status) = ended {
            let end = child.describe_end(status)?;
            let text = format!("it ended without starting an HSA runtime ({end}); {INSTEAD}");
            let fix = "name a command that gets as far as using the GPU, is linked dynamically, and passes \
                       LD_PRELOAD on to its children";
            break Finding::problem("command", text, fix);
        }
        if start.elapsed() > doctor.limit {
            let text = format!(
                "it started no HSA runtime within {:?}; {INSTEAD}",
                doctor.limit
            );
            break Finding::problem(
                "command",
                text,
                "raise --timeout, or name a command that uses the GPU sooner",
            );
        }
        sleep(POLL);
    };
    findings.push(problem);
    Ok(None)
}

fn describe(trace: &Trace, findings: &mut Vec<Finding>) -> Option<PathBuf> {
    let files = mapped_files(trace.process.pid);
    let runtime = trace.process.properties.get(property::RUNTIME);
    findings.extend(runtime.map(|path| Finding::good("command", format!("it loads {path}"))));
    findings.extend(traced::notes(trace));
    findings.extend(loaded_tools(&files));
    let runtimes: Vec<_> = files
        .iter()
        .filter(|path| path.contains("libhsa-runtime64"))
        .cloned()
        .collect();
    if runtimes.len() > 1 {
        let text = format!("it has loaded several runtimes: {}", runtimes.join(", "));
        let fix = "take the ROCm that it does not need off LD_LIBRARY_PATH and LD_PRELOAD";
        findings.push(Finding::warning("command", text, fix));
    }
    runtime.map(|path| PathBuf::from(&**path))
}
