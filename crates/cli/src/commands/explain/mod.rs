//! `hsatap explain`.

mod json;
mod watch;

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use hsatap_analysis::sites::Symbolizer;
use hsatap_analysis::{Filter, Scope};
use hsatap_explain::{Explanation, Memory, Options, explain, explain_again};
use hsatap_settings::parse_duration;
use hsatap_trace::{Packet, Run, Trace};

use crate::filter::FilterArgs;
use crate::follow::Follower;
use crate::{Context, input};

/// Say why a job, live or dead, is stuck
///
/// The status is 1 for a stuck kernel, a wait for the host, a deadlock or a fault, and 0 for a job
/// that has finished, is progressing, is idle or was cut short while healthy.
///
/// Filters keep the queues that have such a kernel unfinished, and whatever holds those up.
#[derive(clap::Args)]
pub struct Args {
    /// The job's trace: a folder, FOLDER@N for one of its runs, or one process's file [default:
    /// HSATAP_OUTPUT, or else hsatap.out]
    trace: Option<PathBuf>,
    /// Print one JSON object; with --watch, one a line
    #[arg(long)]
    json: bool,
    /// Give the whole stack of each launch and blocked thread, and not only your own line
    #[arg(long)]
    stack: bool,
    /// Keep a live view of queues, rates and stalls until the job ends
    #[arg(long)]
    watch: bool,
    /// How often --watch looks again
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration, requires = "watch")]
    interval: Duration,
    /// How long work must have stood still to count as stuck
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    stuck_after: Duration,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(args: Args, context: &mut Context) -> Result<u8> {
    let path = input::or_default(args.trace.as_deref())?;
    let run = input::open(&path, context)?;
    ensure!(
        !run.traces.iter().any(|trace| trace.process.is_imported()),
        "another profiler's file holds only finished kernels, so it cannot show a hang; trace the \
         job with `hsatap run`"
    );
    let follower = Follower::new(run, &path, args.filter.clone().into_filter()?)?;
    let mut explainer = Explainer::new(args.stuck_after, args.watch);
    explainer.shows_stacks = args.stack;
    let mut explanation = explainer.explain(&follower)?;
    if args.watch {
        explanation = watch::watch(explanation, (follower, explainer), &args, context)?;
    } else if args.json {
        writeln!(context.out, "{:#}", json::object(&explanation))?;
    } else {
        write!(context.out, "{explanation}")?;
    }
    Ok(explanation.is_stuck().into())
}

/// Explains a run once, or look after look.
pub struct Explainer {
    stuck_after: Duration,
    symbolizer: RefCell<Symbolizer>,
    shows_stacks: bool,
    /// Nothing if there is only one look.
    memory: Option<Memory>,
}

impl Explainer {
    pub fn new(stuck_after: Duration, looks_again: bool) -> Self {
        Self {
            stuck_after,
            symbolizer: RefCell::default(),
            shows_stacks: false,
            memory: looks_again.then(Memory::default),
        }
    }

    pub fn explain(&mut self, follower: &Follower) -> Result<Explanation> {
        let (run, filter, traces) = (&follower.run, &follower.filter, follower.traces());
        let queues = filter
            .chooses_work()
            .then(|| queues_with_chosen_work(run, filter));
        ensure!(
            queues.as_ref().is_none_or(|queues| !queues.is_empty()),
            "no unfinished kernel matches the filters; leave them out to see all queues"
        );
        let locate = |trace: &Trace, context: &hsatap_trace::Context| {
            let symbolizer = &mut *self.symbolizer.borrow_mut();
            let stack = self.shows_stacks.then(|| symbolizer.stack(trace, context));
            let frames = symbolizer
                .locate(trace, context)
                .into_iter()
                .chain(stack.into_iter().flatten());
            frames.map(|frame| frame.to_string()).collect()
        };
        let options = Options {
            stuck_after: self.stuck_after,
            gpus: &|gpu| filter.gpus.contains(gpu),
            queues: &|trace, queue| {
                queues
                    .as_ref()
                    .is_none_or(|queues| queues.contains(&(trace.path.clone(), queue)))
            },
            whole_run: follower.has_whole_run(),
            locate: &locate,
        };
        Ok(match &mut self.memory {
            Some(memory) => explain_again(traces, &options, memory),
            None => explain(traces, &options),
        })
    }
}

/// The queues, by trace and id, in which a kernel that the filter keeps is not known to have finished.
fn queues_with_chosen_work(run: &Run, filter: &Filter) -> HashSet<(PathBuf, u32)> {
    let mut found = HashSet::new();
    for view in &Scope::new(run, filter).processes {
        let is_chosen = |packet: Packet| {
            packet.is_kernel() && !packet.state.is_finished() && view.keeps(&packet)
        };
        let queues = view
            .queues()
            .filter(|&(queue, _)| view.trace.tail(queue).any(is_chosen));
        found.extend(queues.map(|(queue, _)| (view.trace.path.clone(), queue)));
    }
    found
}
