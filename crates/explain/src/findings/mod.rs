//! Picking the root causes out of the graphs.

mod case;
mod cause;
mod fault;
mod kernel;
mod ranks;
mod stall;
mod streams;

use crate::Options;
use crate::history::History;
use crate::waits::Process;
use case::Case;
use cause::MAX_CAUSES;
pub use cause::{Cause, Crossing, capitalized};
use hsatap_trace::Trace;

/// The root causes of a whole job, the one to read first at the front.
pub fn find<'a>(
    processes: &[Process],
    options: &Options,
    known_history: impl Fn(&Trace) -> Option<&'a History>,
) -> (Vec<Cause>, Vec<Crossing>) {
    let cases: Vec<Case> = processes
        .iter()
        .enumerate()
        .map(|(position, process)| {
            Case::new(position, process, options, known_history(process.trace))
        })
        .collect();
    let mut causes: Vec<Cause> = cases.iter().flat_map(causes).collect();
    causes.sort_by_key(|cause| std::cmp::Reverse(cause.verdict));
    ranks::follow(&cases, causes)
}

fn causes(case: &Case) -> Vec<Cause> {
    let mut causes = Vec::new();
    let cycles = case.process.cycles();
    let deadlocks = cycles
        .iter()
        .filter_map(|cycle| stall::deadlock(case, cycle));
    causes.extend(deadlocks.take(MAX_CAUSES));
    for judge in [
        kernel::stuck_kernel,
        stall::wait_for_host,
        stall::unexplained_stall,
    ] {
        causes.extend(roots(case, judge));
    }
    causes
        .retain(|cause| concerns_chosen_work(case, cause) && !fault::follows_a_fault(case, cause));
    let faults = case.process.trace.faults.iter().take(MAX_CAUSES);
    faults
        .map(|it| fault::fault(case, it))
        .chain(causes)
        .collect()
}

/// The causes that `judge` finds among the nodes that wait for nothing, the oldest first.
fn roots(case: &Case, judge: fn(&Case, usize) -> Option<Cause>) -> Vec<Cause> {
    let nodes = &case.process.nodes;
    let mut roots: Vec<usize> = (0..nodes.len())
        .filter(|&node| nodes[node].on.is_empty())
        .collect();
    roots.sort_by_key(|&node| nodes[node].since_ns);
    roots
        .into_iter()
        .filter_map(|node| judge(case, node))
        .take(MAX_CAUSES)
        .collect()
}

fn concerns_chosen_work(case: &Case, cause: &Cause) -> bool {
    let own: Vec<usize> = cause.nodes.iter().map(|&(_, node)| node).collect();
    let behind = case.process.behind(&own);
    let mut chosen = own
        .iter()
        .chain(&behind)
        .filter_map(|&node| case.options.chooses(case.process, node))
        .peekable();
    chosen.peek().is_none() || chosen.any(|is_chosen| is_chosen)
}
