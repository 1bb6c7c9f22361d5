//! The options with which every command that reads a trace narrows it down.

use std::time::Duration;

use hsatap_analysis::Filter;
use hsatap_analysis::report::Options;
use hsatap_settings::{Pattern, Selection, parse_duration};

#[derive(clap::Args, Clone)]
#[command(about = None, long_about = None, next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Leave out work that starts earlier than this after the run's start, such as 1.5s
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    from: Option<Duration>,
    /// Leave out work that starts at this time after the run's start, or later
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    to: Option<Duration>,
    /// Keep these GPUs, such as 0,2-3
    #[arg(long, value_name = "LIST", aliases = ["gpus", "device", "devices"])]
    gpu: Option<Selection>,
    /// Keep the processes on these hosts
    #[arg(long, value_name = "NAMES", alias = "hosts", value_delimiter = ',')]
    host: Vec<String>,
    /// Keep the processes with these ids
    #[arg(long, value_name = "LIST", alias = "process")]
    pid: Option<Selection>,
    /// Keep these ranks
    #[arg(long, value_name = "LIST", alias = "ranks")]
    rank: Option<Selection>,
    /// Keep the work of these streams; 0 is the default stream
    #[arg(long, value_name = "LIST", alias = "streams")]
    stream: Option<Selection>,
    /// Keep the work submitted inside a range whose label matches
    #[arg(long, value_name = "PATTERN")]
    range: Option<Pattern>,
    /// Keep the kernels whose name matches
    #[arg(long, value_name = "PATTERN", alias = "include")]
    name: Option<Pattern>,
    /// Leave out the kernels whose name matches
    #[arg(long, value_name = "PATTERN")]
    exclude: Option<Pattern>,
    /// Leave out the runtime's own fill and copy kernels
    #[arg(long)]
    hide_runtime: bool,
}

impl FilterArgs {
    pub fn into_filter(self) -> anyhow::Result<Filter> {
        anyhow::ensure!(
            self.to.is_none_or(|to| self.from.unwrap_or_default() < to),
            "--to must be later than --from; both count from the run's start"
        );
        Ok(Filter {
            from: self.from,
            to: self.to,
            gpus: self.gpu.unwrap_or_default(),
            hosts: self.host,
            pids: self.pid.unwrap_or_default(),
            ranks: self.rank.unwrap_or_default(),
            streams: self.stream.unwrap_or_default(),
            range: self.range,
            name: self.name,
            exclude: self.exclude,
            hide_runtime: self.hide_runtime,
        })
    }
}

// The options of the commands that build a report.
#[derive(clap::Args)]
pub struct ReportArgs {
    /// The kernel with which each step begins [default: found from the order of kernels]
    #[arg(long, value_name = "PATTERN")]
    step: Option<Pattern>,
    /// The most rows in a table; 0 or `all` lifts the limit. JSON has none
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = parse_rows)]
    top: usize,
}

fn parse_rows(text: &str) -> Result<usize, &'static str> {
    match text.trim() {
        all if all.eq_ignore_ascii_case("all") => Ok(0),
        number => number.parse().or(Err("expected a number of rows, or all")),
    }
}

impl ReportArgs {
    pub fn options(&self) -> Options {
        Options {
            step: self.step.clone(),
        }
    }

    pub fn rows(&self) -> usize {
        if self.top == 0 { usize::MAX } else { self.top }
    }
}
