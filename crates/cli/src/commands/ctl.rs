//! `hsatap ctl`.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use clap::ValueEnum;
use hsatap_settings::{Selection, Serialize, parse_duration};
use hsatap_trace::run::Listing;
use hsatap_trace::text::printable;
use hsatap_trace::{Identity, ProcessState, control};
use rustix::process::geteuid;

use crate::history::Numbered;
use crate::{Context, input};

/// Processes are asked this many at a time, so that silent ones share one wait.
const BATCH: usize = 64;

/// Steer a running job
///
/// The command goes to every running process of the newest run in TRACE. Only the job's owner may
/// give it.
#[derive(clap::Args)]
pub struct Args {
    /// The job's trace: a folder, FOLDER@N for one of its runs, or one process's file
    trace: PathBuf,
    /// What the job should do
    #[arg(ignore_case = true)]
    action: Action,
    /// For serialize: all, none, or a pattern on kernel names
    kernels: Option<Serialize>,
    /// For start and stop: which GPUs, such as 0,2-3 [default: all]
    #[arg(long, value_name = "LIST", aliases = ["device", "gpu", "gpus"], value_parser = Selection::of_devices)]
    devices: Option<Selection>,
    /// How long to wait for each process's answer
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    timeout: Duration,
}

#[derive(Clone, Copy, ValueEnum)]
enum Action {
    /// Stop recording for now
    Pause,
    /// Record again
    Resume,
    /// Choose which kernels run alone on their GPU
    #[value(alias = "serialise")]
    Serialize,
    /// Claim GPUs and record on them, as hsatap_start does
    Start,
    /// Release claimed GPUs, as hsatap_stop does
    Stop,
}

impl Args {
    /// The command as the job reads it, and what to say once it has.
    fn command(&self) -> Result<(String, String)> {
        let gpus = self.devices.clone().unwrap_or_default();
        let on_gpus = |verb, done| {
            (
                format!("{verb} {}", gpus.mask()),
                format!("{done} on GPUs: {gpus}"),
            )
        };
        Ok(match (self.action, &self.kernels, &self.devices) {
            (Action::Pause, None, None) => ("pause".into(), "paused".into()),
            (Action::Resume, None, None) => ("resume".into(), "resumed".into()),
            (Action::Start, None, _) => on_gpus("start", "started"),
            (Action::Stop, None, _) => on_gpus("stop", "stopped"),
            (Action::Serialize, Some(kernels), None) => (
                format!("serialize {kernels}"),
                format!("serializing {kernels}"),
            ),
            (Action::Serialize, None, _) => {
                bail!("serialize needs a value: all, none or a pattern")
            }
            (Action::Pause | Action::Resume | Action::Serialize, _, Some(_)) => {
                bail!("--devices goes only with start and stop")
            }
            (_, Some(_), _) => {
                bail!("only serialize takes a value; GPUs are chosen with --devices")
            }
        })
    }
}

pub fn run(args: Args, context: &mut Context) -> Result<u8> {
    let (command, done) = args.command()?;
    let processes = running_processes(&args, context)?;
    let mut failures = 0;
    for batch in processes.chunks(BATCH) {
        let answers: Vec<_> = thread::scope(|scope| {
            let (command, limit) = (&command, args.timeout);
            let ask = |process| scope.spawn(move || send(process, command, limit));
            let asking: Vec<_> = batch.iter().map(ask).collect();
            asking
                .into_iter()
                .map(|thread| thread.join().expect("sending does not panic"))
                .collect()
        });
        for (process, answer) in batch.iter().zip(answers) {
            match answer {
                Ok(()) => writeln!(
                    context.out,
                    "{}",
                    printable(&format!("{}: {done}", name(process)))
                )?,
                Err(error) => {
                    context.note(format_args!("{}: {error:#}", name(process)));
                    failures += 1;
                }
            }
        }
    }
    Ok(if failures == 0 { 0 } else { crate::USAGE_ERROR })
}

fn running_processes(args: &Args, context: &mut Context) -> Result<Vec<Identity>> {
    let mut files = match Numbered::parse(&args.trace) {
        Some(numbered) => numbered.find()?.files,
        None => {
            let listing = Listing::newest(&args.trace)?;
            input::note_other_runs(&args.trace, listing.other_runs, context);
            for error in listing.skipped {
                context.note(format_args!("left out: {error}"));
            }
            listing.files
        }
    };
    // Only their whole traces would tell which of those that inherited a rank has it.
    let ranks = Vec::from_iter(files.iter().filter_map(|file| file.rank));
    if BTreeSet::from_iter(&ranks).len() < ranks.len() {
        files.iter_mut().for_each(|file| file.rank = None);
    }
    files.retain(|file| file.state == ProcessState::Running);
    ensure!(
        !files.is_empty(),
        "the job in {} has ended; only a running job can be steered",
        args.trace.display()
    );
    Ok(files)
}

fn send(process: &Identity, command: &str, limit: Duration) -> Result<()> {
    let owner = process
        .path
        .metadata()
        .context("cannot find the trace")?
        .uid();
    ensure!(
        geteuid().is_root() || geteuid().as_raw() == owner,
        "only its owner, user {owner}, may steer it"
    );
    Ok(control::send(&process.path, command, limit)?)
}

fn name(process: &Identity) -> String {
    let rank = process
        .rank
        .map(|rank| format!(" (rank {rank})"))
        .unwrap_or_default();
    format!("process {} on {}{rank}", process.pid, process.host)
}
