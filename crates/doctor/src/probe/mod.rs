//! The child process that loads the runtime, and the doctor's end of the line to it.
//!
//! The probe appends events to a file. It announces each step before taking it and then waits
//! for the GPU without a limit, so the doctor can name the step that hung or crashed.

mod checks;
mod hardware;
#[allow(unsafe_code)]
mod hsa;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::Finding;
use crate::child::{Child, POLL};

const TRY_WITHOUT: &str = "see whether rocminfo and a small GPU program work without hsatap, and what dmesg says; \
                           if they do work, send this output with a bug report";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Task {
    /// Under the shim: the runtime, its GPUs, and a marker on each.
    Marker,
    /// The same, and what hsatap assumes of a GPU behind an intercept queue.
    Proxy,
    /// Without the shim: what it assumes of the GPU itself.
    Hardware,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum Event {
    Step(String),
    Found(Finding),
    /// The runtime works and has a GPU.
    Started,
    Finished,
}

/// The probe's end of the line.
struct Reporter(File);

impl Reporter {
    fn send(&self, event: Event) -> Result<()> {
        Ok((&self.0).write_all((serde_json::to_string(&event)? + "\n").as_bytes())?)
    }

    /// Announces what comes next, in words that can follow "while".
    fn step(&self, doing: impl ToString) -> Result<()> {
        self.send(Event::Step(doing.to_string()))
    }

    fn found(&self, finding: Finding) -> Result<()> {
        self.send(Event::Found(finding))
    }
}

/// The probe's whole work. `arguments` are those that the doctor added to its command.
pub fn main(arguments: &[OsString]) -> Result<()> {
    let [task, events, runtime @ ..] = arguments else {
        bail!("--probe is only for `hsatap doctor` itself");
    };
    let task = serde_json::from_slice(task.as_encoded_bytes())?;
    let reporter = Reporter(File::options().append(true).open(events)?);
    checks::run(task, runtime.first().map(Path::new), &reporter)
}

/// What the probe reported, and how far it got.
#[derive(Default)]
pub(crate) struct Outcome {
    pub findings: Vec<Finding>,
    pub started: bool,
    pub finished: bool,
}

/// Runs the probe, and gives up on it when a step takes longer than `limit`.
pub(crate) fn run(
    mut command: Command,
    task: Task,
    runtime: Option<&Path>,
    limit: Duration,
) -> Result<Outcome> {
    let events = tempfile::NamedTempFile::new()?;
    command
        .arg(serde_json::to_string(&task)?)
        .arg(events.path())
        .args(runtime);
    let mut child = Child::start(command).context("cannot start the probe")?;
    let (mut length, mut last_news) = (0, Instant::now());
    let failure = loop {
        match child.ended()? {
            Some(status) if status.success() => break None,
            Some(status) => {
                break Some(format!(
                    "the probe ended with {}",
                    child.describe_end(status)?
                ));
            }
            None if last_news.elapsed() > limit => {
                break Some(format!("nothing happened for {limit:?}"));
            }
            None => sleep(POLL),
        }
        let new_length = events.as_file().metadata()?.len();
        if new_length != length {
            (length, last_news) = (new_length, Instant::now());
        }
    };
    Ok(summarise(&fs::read_to_string(events.path())?, failure))
}

fn summarise(events: &str, failure: Option<String>) -> Outcome {
    let mut outcome = Outcome::default();
    let mut step = String::from("starting the probe");
    for event in events
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
    {
        match event {
            Event::Step(doing) => step = doing,
            Event::Found(finding) => outcome.findings.push(finding),
            Event::Started => outcome.started = true,
            Event::Finished => outcome.finished = true,
        }
    }
    let problem =
        |failure| Finding::problem("probe", format!("while {step}, {failure}"), TRY_WITHOUT);
    outcome.findings.extend(failure.map(problem));
    outcome
}
