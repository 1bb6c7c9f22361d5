//! The analyses on made-up traces, whose right answers are known exactly.

mod diff;
mod gaps;
mod gate;
mod graphs;
mod helpers;
mod host;
mod order;
mod phases;
mod ranges;
mod ranks;
mod sites;
mod steps;
mod times;
mod wrapping;

use hsatap_analysis::Filter;
use hsatap_analysis::report::{self, Options, Report};
use hsatap_trace::Run;
use hsatap_trace::synthetic::Synthetic;

/// A run of one process for each list of properties. `fill` also gets the process's number.
fn run_of(processes: &[&[(&str, &str)]], mut fill: impl FnMut(&mut Synthetic, usize)) -> Run {
    let folder = tempfile::tempdir().unwrap();
    for (number, properties) in processes.iter().enumerate() {
        let path = folder.path().join(format!("{number}.hsatap"));
        let mut job = Synthetic::create(path, properties).unwrap();
        fill(&mut job, number);
        job.exit(0);
    }
    Run::open(folder.path()).unwrap()
}

/// A run of one process with one GPU and two queues.
fn run(mut fill: impl FnMut(&mut Synthetic, [u32; 2])) -> Run {
    run_of(&[&[]], |job, _| {
        let gpu = job.gpu();
        let queues = [job.queue(gpu), job.queue(gpu)];
        fill(job, queues);
    })
}

fn report(run: &Run) -> Report {
    filtered(run, Filter::default())
}

fn filtered(run: &Run, filter: Filter) -> Report {
    report::build(run, &filter, &Options::default())
}

/// Repeatable numbers below `limit`.
fn random(state: &mut u64, limit: u64) -> u64 {
    *state = state
        .wrapping_mul(6364136223846793005)
        .wrapping_add(1442695040888963407);
    (*state >> 33) % limit
}
