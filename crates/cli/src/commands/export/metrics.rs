//! `hsatap export --format prometheus`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};
use hsatap_export::prometheus::{FIRST_LINE, Metrics};
use hsatap_export::{Output, Progress};
use hsatap_trace::run::Listing;

use super::Args;
use super::monitor::Monitor;
use crate::commands::explain::Explainer;
use crate::follow::{Follower, rest};
use crate::history::Numbered;
use crate::{Context, input};

pub fn run(args: Args, context: &mut Context) -> Result<u8> {
    let filter = args.filter.into_filter()?;
    ensure!(
        !filter.chooses_work(),
        "metrics cover all kernels; of the filters, only --host, --pid, --rank and --gpu apply"
    );
    if args
        .output
        .extension()
        .is_none_or(|ending| ending != "prom")
    {
        context.note("node_exporter reads only files whose names end in .prom");
    }
    let (path, monitor) = (args.trace.path()?, Monitor::new()?);
    let stops = || monitor.should_stop();
    let is_one_run = path.is_file() || Numbered::parse(&path).is_some();
    let follows_folder = args.watch && !is_one_run;
    let newest = || Some(Listing::newest(&path).ok()?.id);
    if follows_folder && newest().is_none() {
        context.note(format_args!("waiting for a trace in {}", path.display()));
        while newest().is_none() && rest(args.interval, stops) {}
    }
    while !stops() {
        let mut follower = Follower::new(input::open(&path, context)?, &path, filter.clone())?;
        let mut explainer = Explainer::new(args.stuck_after, args.watch);
        let mut metrics = Metrics::default();
        loop {
            let look = (follower.traces(), &explainer.explain(&follower)?);
            let text = metrics.render(look, &filter.gpus, args.step.as_ref());
            let mut output = Output::new(args.force || is_ours(&args.output), &follower.run);
            output.write(&args.output, text.as_bytes())?;
            output.commit()?;
            let goes_on = follows_folder || args.watch && follower.is_running();
            if !goes_on || !follower.next_look(args.interval, stops)? {
                return monitor.obey_signal().map(|()| 0);
            }
            if follows_folder
                && !follower.has_running_worker()
                && newest().is_some_and(|id| id != follower.run.id)
            {
                break;
            }
        }
    }
    monitor.obey_signal().map(|()| 0)
}

/// Whether a file is an earlier export of metrics, which is there to be replaced.
fn is_ours(path: &Path) -> bool {
    let mut start = [0; FIRST_LINE.len()];
    path.is_file()
        && File::open(path).is_ok_and(|mut file| file.read_exact(&mut start).is_ok())
        && start == FIRST_LINE.as_bytes()
}
