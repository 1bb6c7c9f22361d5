//! `hsatap export --format prometheus`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, ensure};
use hsatap_export::prometheus::{FIRST_LINE, Metrics};
use hsatap_export::{Output, Progress};

use super::Args;
use super::monitor::Monitor;
use crate::commands::explain::Explainer;
use crate::follow::Follower;
use crate::{Context, input};

pub fn run(args: Args, context: &mut Context) -> Result<u8> {
    let filter = args.filter.into_filter()?;
    ensure!(
        !filter.chooses_work(),
        "metrics cover all kernels; of the filters, only --pid, --rank and --gpu apply"
    );
    let path = args.trace.path()?;
    let mut follower = Follower::new(input::open(&path, context)?, &path, filter)?;
    let mut explainer = Explainer::new(args.stuck_after, args.watch);
    let (mut metrics, monitor) = (Metrics::default(), Monitor::new()?);
    if args
        .output
        .extension()
        .is_none_or(|ending| ending != "prom")
    {
        context.note("node_exporter reads only files whose names end in .prom");
    }
    loop {
        let look = (follower.traces(), &explainer.explain(&follower)?);
        let text = metrics.render(look, &follower.filter.gpus, args.step.as_ref());
        let mut output = Output::new(args.force || is_ours(&args.output), &follower.run);
        output.write(&args.output, text.as_bytes())?;
        output.commit()?;
        if !args.watch || !follower.next_look(args.interval, || monitor.should_stop())? {
            return monitor.obey_signal().map(|()| 0);
        }
    }
}

/// Whether a file is an earlier export of metrics, which is there to be replaced.
fn is_ours(path: &Path) -> bool {
    let mut start = [0; FIRST_LINE.len()];
    path.is_file()
        && File::open(path).is_ok_and(|mut file| file.read_exact(&mut start).is_ok())
        && start == FIRST_LINE.as_bytes()
}
