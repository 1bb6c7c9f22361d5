//! `hsatap report`.

mod host;
mod kernels;
mod ranks;
mod setting;
mod timing;

use std::io;
use std::path::PathBuf;

use hsatap_analysis::report::{self, Report};
use hsatap_export::Output;

use crate::filter::{FilterArgs, ReportArgs};
use crate::page::{self, Page};
use crate::{Context, input};

/// Show where the GPU time went
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    trace: input::TraceArg,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Also write the report as a page that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Replace the page if it exists
    #[arg(long, requires = "html")]
    force: bool,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<u8> {
    let filter = args.filter.into_filter()?;
    let run = args.trace.open(context)?;
    let options = args.report.options();
    let report = match &args.html {
        None => report::build(&run, &filter, &options),
        Some(path) => {
            let mut output = Output::new(args.force, &run);
            output.check(path)?;
            let (report, html) = hsatap_export::page::render(&run, &filter, &options);
            output.write(path, html.as_bytes())?;
            output.commit()?;
            context.note(format_args!("wrote {}", path.display()));
            report
        }
    };
    if args.json {
        if let Some(reason) = &report.empty_reason {
            context.note(reason);
        }
        page::json_line(context, &report)?;
    } else {
        print(&report, &mut Page::new(context, args.report.rows()))?;
    }
    Ok(0)
}

fn print(report: &Report, page: &mut Page) -> io::Result<()> {
    page.list("Findings", &report.findings)?;
    let sections = [
        timing::phases,
        kernels::by_name,
        kernels::by_shape,
        kernels::resources,
        kernels::by_range,
        kernels::by_site,
        kernels::tags,
        kernels::copies,
        host::graphs,
        timing::gpus,
        host::streams,
        timing::queues,
        timing::gaps,
        host::late,
        host::calls,
        timing::critical_path,
        timing::steps,
        ranks::operations,
        ranks::stragglers,
        setting::processes,
        setting::disturbance,
    ];
    sections
        .iter()
        .try_for_each(|section| section(report, page))?;
    page.list("Notes", &report.notes)
}
