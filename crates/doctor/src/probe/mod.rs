//! The child process that loads the runtime, and the doctor's end of the line to it.
//!
//! The probe appends events to a file. It announces each step before taking it and then waits
//! for the GPU without a limit, so the doctor can name the step that hung or crashed.

mod chance;
mod checks;
mod costs;
pub(crate) mod cu_mask;
mod forwarding;
#[allow(unsafe_code)]
mod hsa;
mod ring;
mod stamps;
mod tally;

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
use cu_mask::ShownMask;
use hsa::Gpu;

const TRY_WITHOUT: &str = "see whether rocminfo and a small GPU program work without hsatap, and what dmesg says; \
                           if they do work, send this output with a bug report";

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Task {
    /// Under the shim: the runtime, its GPUs, and a marker on each.
    Marker,
    /// The same, and each kind of producer on a traced queue.
    Forwarding,
    /// Without the shim: what it assumes of the GPU itself.
    Hardware,
    /// Without the shim: what it assumes of a ring, for one in device memory.
    DeviceRing,
}

impl Task {
    /// Sets the runtime's variables that the task depends on.
    fn prepare(self, command: &mut Command) {
        const RINGS_IN_DEVICE_MEMORY: &str = "HSA_ALLOCATE_QUEUE_DEV_MEM";
        match self {
            Self::Marker => command,
            // Copies are then made by kernels, so it is a kernel that rings our doorbell.
            Self::Forwarding => command.env("HSA_ENABLE_SDMA", "0"),
            Self::Hardware => command.env_remove(RINGS_IN_DEVICE_MEMORY),
            Self::DeviceRing => command.env(RINGS_IN_DEVICE_MEMORY, "1"),
        };
    }
}

/// What a check has put into one traced queue, and so what the trace must hold.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct Submitted {
    pub check: String,
    /// The handles of the packets' signals, in the packets' order. No other packet has them.
    pub signals: Vec<u64>,
    pub tags: u64,
}

#[derive(PartialEq, Serialize, Deserialize)]
enum Event {
    Step(String),
    /// A step whose failure is no problem, and what to report in that case.
    Attempt(Finding),
    Found(Finding),
    Submitted(Submitted),
    Mask(ShownMask),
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

    /// Announces a check, makes it, and reports its finding.
    fn check(&self, gpu: &Gpu, doing: &str, body: impl Fn(&Gpu) -> Result<Finding>) -> Result<()> {
        self.step(format!("{doing} on {gpu}"))?;
        self.found(body(gpu)?)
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
    pub submitted: Vec<Submitted>,
    masks: Vec<ShownMask>,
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
    task.prepare(&mut command);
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
    let mut excuse = None;
    for event in events
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
    {
        match event {
            Event::Step(doing) => (step, excuse) = (doing, None),
            Event::Attempt(finding) => excuse = Some(finding),
            Event::Submitted(packets) => outcome.submitted.push(packets),
            Event::Mask(mask) => outcome.masks.push(mask),
            Event::Found(finding) => outcome.findings.push(finding),
            Event::Started => outcome.started = true,
            Event::Finished => outcome.finished = true,
        }
    }
    let problem =
        |failure| Finding::problem("probe", format!("while {step}, {failure}"), TRY_WITHOUT);
    let finding = failure.map(|failure| excuse.unwrap_or_else(|| problem(failure)));
    outcome.findings.extend(finding);
    outcome
}
