//! `hsatap export`.

mod metrics;
mod monitor;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::ensure;
use clap::ValueEnum;
use clap::builder::PossibleValue;
use hsatap_analysis::Scope;
use hsatap_analysis::report::Options;
use hsatap_export::{Export, Format, Output, Progress};
use hsatap_settings::{Pattern, parse_duration};
use hsatap_trace::text::count;

use crate::filter::FilterArgs;
use crate::{Context, input};
use monitor::Monitor;

/// Write a trace in a format that other tools read
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    trace: input::TraceArg,
    /// What to write
    #[arg(long, short, ignore_case = true)]
    format: Target,
    /// The file or folder to write
    #[arg(long, short, value_name = "OUT")]
    output: PathBuf,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    /// For the steps of Parquet and Prometheus, the kernel with which each begins [default: found]
    #[arg(long, value_name = "PATTERN")]
    step: Option<Pattern>,
    /// For Prometheus, keep the file current: for a folder's newest run until stopped, or else until the job ends
    #[arg(long)]
    watch: bool,
    /// How often --watch looks again
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_duration, requires = "watch")]
    interval: Duration,
    /// For Prometheus, how long work must have stood still to count as stuck
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse_duration)]
    stuck_after: Duration,
    #[command(flatten)]
    filter: FilterArgs,
}

/// All that a trace records, or only where the job stands.
#[derive(Clone, Copy)]
enum Target {
    Records(Format),
    Metrics,
}

impl ValueEnum for Target {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Target>> = LazyLock::new(|| {
            let formats = Format::value_variants().iter().copied();
            formats
                .map(Target::Records)
                .chain([Target::Metrics])
                .collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let help = "Each process's verdict and figures, for node_exporter's textfile collector";
        match self {
            Self::Records(format) => format.to_possible_value(),
            Self::Metrics => Some(PossibleValue::new("prometheus").alias("prom").help(help)),
        }
    }
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<u8> {
    ensure!(
        args.output.as_os_str() != "-",
        "an export cannot go to the standard output; name a file"
    );
    let Target::Records(format) = args.format else {
        return metrics::run(args, context);
    };
    ensure!(
        !args.watch,
        "only --format prometheus can be kept current; leave out --watch"
    );
    let filter = args.filter.into_filter()?;
    let run = args.trace.open(context)?;
    let scope = Scope::new(&run, &filter);
    ensure!(
        !scope.processes.is_empty(),
        "--host, --pid and --rank match none of the run's processes; `hsatap report` lists them"
    );
    let monitor = Monitor::new()?;
    let mut output = Output::new(args.force, &run);
    let export = Export {
        scope: &scope,
        options: &Options { step: args.step },
        format,
        path: &args.output,
        progress: &monitor,
    };
    let written = export.write(&mut output);
    monitor.bar.finish_and_clear();
    if monitor.should_stop() {
        drop(output);
        context.note("interrupted; nothing was written");
        return monitor.obey_signal().map(|()| 0);
    }
    let kernels = written?;
    let place = match output.commit()?.as_slice() {
        [file] => file.display().to_string(),
        files => format!(
            "{} in {}",
            count(files.len() as u64, "file"),
            args.output.display()
        ),
    };
    context.note(format_args!(
        "wrote {} to {place}",
        count(kernels, "timed kernel")
    ));
    if kernels == 0 {
        context.note(scope.empty_reason());
    }
    for note in scope.limits() {
        context.note(note);
    }
    Ok(0)
}
