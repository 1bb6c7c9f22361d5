//! `hsatap export`.

use std::ffi::c_int;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use anyhow::{Context as _, ensure};
use hsatap_analysis::Scope;
use hsatap_analysis::report::Options;
use hsatap_export::{Export, Format, Output, Progress};
use hsatap_settings::Pattern;
use hsatap_trace::text::count;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::filter::FilterArgs;
use crate::{Context, input};

/// Write a trace in a format that other tools read
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    trace: input::TraceArg,
    /// What to write
    #[arg(long, short, ignore_case = true)]
    format: Format,
    /// The file or folder to write
    #[arg(long, short, value_name = "OUT")]
    output: PathBuf,
    /// Replace files that exist
    #[arg(long)]
    force: bool,
    /// For Parquet's table of steps, the kernel with which each begins [default: found]
    #[arg(long, value_name = "PATTERN")]
    step: Option<Pattern>,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<u8> {
    ensure!(
        args.output.as_os_str() != "-",
        "an export cannot go to the standard output; name a file"
    );
    let filter = args.filter.into_filter()?;
    let run = args.trace.open(context)?;
    let scope = Scope::new(&run, &filter);
    ensure!(
        !scope.processes.is_empty(),
        "--pid and --rank match none of the run's processes; `hsatap report` lists them"
    );
    let monitor = Monitor::new()?;
    let mut output = Output::new(args.force, &run);
    let export = Export {
        scope: &scope,
        options: &Options { step: args.step },
        format: args.format,
        path: &args.output,
        progress: &monitor,
    };
    let written = export.write(&mut output);
    monitor.bar.finish_and_clear();
    if let Some(signal) = monitor.signal() {
        drop(output);
        context.note("interrupted; nothing was written");
        // Ending by the signal lets a calling shell stop too.
        signal_hook::low_level::emulate_default_handler(signal)?;
        anyhow::bail!("interrupted");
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
    if let Some(loss) = run.overtaken() {
        context.note(loss);
    }
    Ok(0)
}

/// Shows a bar on a terminal, and turns a first signal into a request to stop.
struct Monitor {
    bar: ProgressBar,
    signal: Arc<AtomicUsize>,
    /// While set, a signal ends the tool at once.
    signals_kill: Arc<AtomicBool>,
}

impl Monitor {
    fn new() -> anyhow::Result<Self> {
        let style = ProgressStyle::with_template("exporting {wide_bar} {percent}%, {eta} left")?;
        let monitor = Self {
            bar: ProgressBar::no_length()
                .with_style(style)
                .with_finish(ProgressFinish::AndClear),
            signal: Arc::default(),
            signals_kill: Arc::default(),
        };
        for signal in [SIGINT, SIGTERM] {
            use signal_hook::flag::{register, register_conditional_default, register_usize};
            register_conditional_default(signal, monitor.signals_kill.clone())
                .and_then(|_| register(signal, monitor.signals_kill.clone()))
                .and_then(|_| register_usize(signal, monitor.signal.clone(), signal as usize))
                .context("cannot catch signals")?;
        }
        Ok(monitor)
    }

    fn signal(&self) -> Option<c_int> {
        Some(self.signal.load(Relaxed) as c_int).filter(|&signal| signal != 0)
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.signals_kill.store(true, Relaxed);
    }
}

impl Progress for Monitor {
    fn begin(&self, packets: u64) {
        self.bar.set_length(packets);
    }

    fn advance(&self, packets: u64) {
        self.bar.inc(packets);
    }

    fn should_stop(&self) -> bool {
        self.signal().is_some()
    }
}
