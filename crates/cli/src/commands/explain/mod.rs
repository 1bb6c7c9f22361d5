//! `hsatap explain`.

mod json;
mod watch;

use std::cell::RefCell;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use hsatap_analysis::sites::Symbolizer;
use hsatap_explain::{Explanation, Options, explain};
use hsatap_settings::{Selection, parse_duration};
use hsatap_trace::{Run, Trace};

use crate::{Context, input};

/// Say why a job, live or dead, is stuck
///
/// The status is 1 for a stuck kernel, a wait for the host, a deadlock or a fault, and 0 for a job
/// that has finished, is progressing, is idle or was cut short while healthy.
#[derive(clap::Args)]
pub struct Args {
    /// The job's trace: a folder, or one process's file
    trace: PathBuf,
    /// Print one JSON object; with --watch, one a line
    #[arg(long)]
    json: bool,
    /// Keep a live view of queues, rates and stalls until the job ends
    #[arg(long)]
    watch: bool,
    /// How often --watch looks again
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration, requires = "watch")]
    interval: Duration,
    /// How long work must have stood still to count as stuck
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    stuck_after: Duration,
    /// Keep these GPUs, such as 0,2-3, and whatever holds them up
    #[arg(long, value_name = "LIST", aliases = ["gpus", "devices"], help_heading = "Filters")]
    gpu: Option<Selection>,
    /// Keep the processes with these ids
    #[arg(long, value_name = "LIST", alias = "process", help_heading = "Filters")]
    pid: Option<Selection>,
    /// Keep these ranks
    #[arg(long, value_name = "LIST", alias = "ranks", help_heading = "Filters")]
    rank: Option<Selection>,
}

pub fn run(args: Args, context: &mut Context) -> Result<u8> {
    let run = input::open(&args.trace, context)?;
    let (id, symbolizer) = (run.id.clone(), RefCell::default());
    let mut explanation = args.explain(run, &symbolizer)?;
    if args.watch {
        // A later run in the same folder must not take this one's place.
        let again = || args.explain(Run::open_named(&args.trace, &id)?, &symbolizer);
        explanation = watch::watch(explanation, again, &args, context)?;
    } else if args.json {
        writeln!(context.out, "{:#}", json::object(&explanation))?;
    } else {
        write!(context.out, "{explanation}")?;
    }
    Ok(explanation.is_stuck().into())
}

impl Args {
    fn explain(&self, run: Run, symbolizer: &RefCell<Symbolizer>) -> Result<Explanation> {
        let (mut traces, gpus) = (run.traces, self.gpu.clone().unwrap_or_default());
        let all = traces.len();
        traces.retain(|trace| {
            is_chosen(&self.pid, Some(trace.process.pid))
                && is_chosen(&self.rank, trace.process.rank)
        });
        ensure!(
            !traces.is_empty(),
            "no process of this run matches --pid and --rank; `hsatap explain --json` without them lists the processes"
        );
        ensure!(
            gpus.is_all()
                || traces
                    .iter()
                    .flat_map(|trace| &trace.gpus)
                    .any(|gpu| gpus.contains(gpu.number)),
            "this run has no GPU {gpus}; GPUs are numbered from 0, as the runtime lists them"
        );
        let locate =
            |trace: &Trace, site| Some(symbolizer.borrow_mut().locate(trace, site)?.to_string());
        let options = Options {
            stuck_after: self.stuck_after,
            gpus: &|gpu| gpus.contains(gpu),
            whole_run: traces.len() == all,
            locate: &locate,
        };
        Ok(explain(&traces, &options))
    }
}

fn is_chosen(selection: &Option<Selection>, number: Option<u32>) -> bool {
    let contains = |selection: &Selection| {
        number.map_or(selection.is_all(), |number| selection.contains(number))
    };
    selection.as_ref().is_none_or(contains)
}
