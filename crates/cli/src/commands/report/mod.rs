//! `hsatap report`.

mod kernels;
mod setting;
mod timing;

use std::io;
use std::path::PathBuf;

use hsatap_analysis::report::{self, Report};

use crate::filter::{FilterArgs, ReportArgs};
use crate::page::{self, Page};
use crate::{Context, input};

/// Show where the GPU time went
#[derive(clap::Args)]
pub struct Args {
    /// A trace file, or a folder of them
    trace: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<u8> {
    let filter = args.filter.into_filter()?;
    let run = input::open(&args.trace, context)?;
    let report = report::build(&run, &filter, &args.report.options());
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
        kernels::by_name,
        kernels::by_shape,
        kernels::by_range,
        kernels::by_site,
        kernels::tags,
        kernels::copies,
        timing::gpus,
        timing::queues,
        timing::gaps,
        timing::critical_path,
        timing::steps,
        timing::collectives,
        setting::processes,
        setting::disturbance,
    ];
    sections
        .iter()
        .try_for_each(|section| section(report, page))?;
    page.list("Notes", &report.notes)
}
