//! `hsatap races`.

mod runner;

use std::ffi::OsString;
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use hsatap_races::{Grade, Program, Race, Report, Search};
use hsatap_trace::Trace;
use hsatap_trace::text::count;

use crate::launch::child;
use crate::page::{self, Page};
use crate::{Context, units};
use runner::{Interrupted, Runner};

/// Find missing waits between streams, by running a HIP program several times
///
/// The first run shows which kernels, copies, fills and frees may touch the same memory although
/// nothing orders them. Further runs put such pairs in both orders and compare what they write. So
/// the program must be safe to run again, and to run with wrong results.
///
/// The first run's output goes to the standard error, and that of the others nowhere. The status is
/// 1 if a race is confirmed, and otherwise 0.
#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// The most runs of the program; it takes 4 to confirm a race
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Also show the pairs that are only possible
    #[arg(long)]
    possible: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

pub fn run(args: Args, context: &mut Context) -> Result<u8> {
    let report = match search(&args, context).map_err(anyhow::Error::downcast) {
        Ok(search) => Report::new(&search, args.possible),
        Err(Ok(Interrupted(status))) => return Ok(child::end_like(status)),
        Err(Err(error)) => return Err(error),
    };
    match args.json {
        true => page::json_line(context, &report)?,
        false => print(&report, &mut Page::new(context, usize::MAX))?,
    }
    Ok(report
        .races
        .iter()
        .any(|it| it.grade == Grade::Confirmed)
        .into())
}

fn search(args: &Args, context: &mut Context) -> Result<Search> {
    let mut runner = Runner::new(&args.command, context.library.path()?)?;
    let scratch = tempfile::Builder::new().prefix("hsatap-races-").tempdir();
    let scratch =
        scratch.context("cannot make a temporary folder; set TMPDIR to a writable one")?;
    let name = args.command[0].display();
    context.note(match args.runs {
        1 => format!("running {name} once"),
        runs => format!(
            "running {name} up to {runs} times; after the first, it may compute wrong results"
        ),
    });
    let (began, first) = (Instant::now(), scratch.path().join("first"));
    let status = runner.run_first(&first)?;
    let took = began.elapsed();
    if !status.success() {
        context.note(format_args!(
            "{name} ended with {status}; what it did until then is checked"
        ));
    }
    let mut programs = Vec::new();
    for (name, path) in hsatap_trials::Exchange::claims(&first)? {
        let trace = Trace::open(path)?;
        let has_room = trace.complete_from_ns == 0
            && trace.process.events_lost == 0
            && trace.process.names_lost == 0;
        ensure!(
            has_room,
            "the run is too long for its trace; try a shorter one, raise HSATAP_MAX_SIZE, or make room in TMPDIR"
        );
        trace.notes.iter().for_each(|note| context.note(&note.text));
        programs.push(Program::read(name, trace)?);
    }
    ensure!(
        !programs.is_empty(),
        "{name} made no call to HIP 6 or later, which `races` needs; `hsatap doctor` checks the set-up"
    );
    let (mut search, mut run) = (Search::new(programs), 1);
    let suspects = count(search.suspects() as u64, "suspect pair");
    search.settle(scratch.path(), args.runs, |folder, held| {
        run += 1;
        context.note(format_args!("run {run}, for {suspects}"));
        if let Some(limit) = runner.run_again(folder, took, held)? {
            context.note(format_args!(
                "run {run} had not ended after {}, and was killed",
                units::duration(limit.as_nanos() as u64)
            ));
        }
        anyhow::Ok(())
    })?;
    Ok(search)
}

fn print(report: &Report, page: &mut Page) -> std::io::Result<()> {
    let has_processes = report
        .races
        .iter()
        .any(|it| it.rank.is_some() || it.pid != report.races[0].pid);
    for Race {
        grade,
        pid,
        rank,
        first,
        second,
        buffer,
        evidence,
        fix,
    } in &report.races
    {
        let process = match rank {
            Some(rank) => format!(" in rank {rank}"),
            None if has_processes => format!(" in process {pid}"),
            None => String::new(),
        };
        let names_device = first.device != second.device;
        let lines = [
            format!("First: {}.", first.describe(names_device)),
            format!("Second: {}.", second.describe(names_device)),
            evidence.clone(),
            format!("Fix: {fix}"),
        ];
        page.list(
            &format!(
                "{grade:?}{process}: nothing orders `{}` and `{}`, which share {buffer}",
                first.name, second.name
            ),
            &lines,
        )?;
    }
    page.heading(&report.summary)?;
    page.list("Not seen", &report.limits)
}
