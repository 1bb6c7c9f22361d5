//! Ranks that are stuck in collectives, and who is at fault.
//!
//! `job` says who has come how far, `meetings` what each stuck operation waits for, and `roots`
//! follows that to its end. `unnamed` says what little can be said without RCCL's communicators.

mod abort;
mod cycle;
mod habit;
mod job;
mod meetings;
mod member;
mod mismatch;
mod roots;
mod unnamed;

use crate::Verdict;
use crate::findings::case::Case;
use crate::findings::cause::{Cause, Crossing, capitalized};
use hsatap_trace::Collectives;
use job::Job;
use meetings::Meetings;
use member::{Blame, MAX_RANKS};

/// Replaces the causes that are stuck collectives with those that say whom they wait for. Those
/// ranks' own causes follow, and the gravest gives the verdict.
pub(super) fn follow(cases: &[Case], causes: Vec<Cause>) -> (Vec<Cause>, Vec<Crossing>) {
    let is_stuck_collective = |cause: &Cause| {
        let mut nodes = cause.nodes.iter();
        cause.verdict == Verdict::StuckKernel
            && nodes.any(|&(process, node)| cases[process].collective_at(node).is_some())
    };
    let (mut stuck, mut own): (Vec<Cause>, Vec<Cause>) =
        causes.into_iter().partition(is_stuck_collective);
    stuck.iter_mut().for_each(|cause| cause.suspects.clear());
    let is_whole = cases.first().is_some_and(|case| case.options.whole_run);
    let long_waits = Vec::from_iter(cases.iter().filter(|_| is_whole).map(abort::long_waits));
    let may_hang = !stuck.is_empty() || long_waits.iter().any(|it| !it.is_empty());
    let job =
        (is_whole && may_hang).then(|| Job::new(cases, &own, |job| abort::find(job, &long_waits)));
    let job = job.filter(|job| !stuck.is_empty() || job.aborts.iter().any(|it| !it.is_empty()));
    let Some(job) = job.filter(|job| job.members.len() > 1 || !job.groups.is_empty()) else {
        stuck
            .iter_mut()
            .for_each(|cause| name_operations(cases, cause));
        own.extend(stuck);
        own.sort_by_key(|cause| std::cmp::Reverse(cause.verdict));
        return (own, Vec::new());
    };
    let meetings = Meetings::of(&job);
    let mut blames = roots::find(&job, &meetings);
    if blames.is_empty() && !stuck.is_empty() {
        blames.push(unnamed::blame(&job));
    }
    let crossings = meetings.crossings(&job, &blames);
    let is_suspects = |cause: &Cause| {
        let mut suspects = blames.iter().flat_map(|blame| &blame.members);
        suspects.any(|&it| Some(job.members[it].case.position) == cause.process)
    };
    own.sort_by_cached_key(|cause| (cause.verdict != Verdict::Fault, !is_suspects(cause)));
    let gravest = own
        .first()
        .filter(|it| it.verdict == Verdict::Fault || is_suspects(it));
    let verdict = gravest.map(|cause| cause.verdict);
    let leads = blames.into_iter().enumerate();
    let leads = leads.map(|(nth, blame)| lead(&job, blame, &stuck, nth, verdict));
    (
        Vec::from_iter(leads).into_iter().chain(own).collect(),
        crossings,
    )
}

/// Says which operations a kernel runs, where the other ranks' traces are not at hand.
fn name_operations(cases: &[Case], cause: &mut Cause) {
    let (process, node) = (cases[cause.nodes[0].0].process, cause.nodes[0].1);
    let kernel = process.queue_of(node).zip(process.running(node));
    let collectives = Collectives::of(process.trace);
    let found =
        kernel.and_then(|(queue, running)| collectives.of_kernel(queue.id, running.witness.index));
    let lines = found
        .into_iter()
        .flat_map(|it| it.operations)
        .take(MAX_RANKS)
        .map(|it| {
            let own = &process.trace.communicators[it.communicator as usize];
            let peer = it
                .function
                .is_point_to_point()
                .then(|| format!(" with its rank {}", it.peer));
            format!(
                "Operation: {}, number {} in communicator {}{}, as its rank {}",
                job::call(it),
                it.sequence,
                own.id,
                peer.unwrap_or_default(),
                own.rank
            )
        });
    let hint = found
        .map(|_| "`hsatap explain` on the folder of all ranks tells whom it waits for.".to_owned());
    cause.details.splice(..0, lines.chain(hint));
}

fn lead(job: &Job, blame: Blame, stuck: &[Cause], nth: usize, verdict: Option<Verdict>) -> Cause {
    let example = stuck
        .iter()
        .find(|cause| cause.nodes.first() == blame.example.as_ref());
    let mut details = blame.details;
    if let Some(example) = example.or(stuck.first()) {
        details.push(format!("One of those that wait: {}", example.summary));
        details.extend(example.details.iter().map(|line| format!("  {line}")));
    }
    let identity = stuck.first().map_or(0, |it| it.identity);
    let suspects = blame.members.iter().map(|&it| job.members[it].suspect());
    Cause {
        identity: identity.wrapping_add(nth as u64),
        verdict: verdict.filter(|_| nth == 0).unwrap_or(blame.verdict),
        summary: format!("{}.", capitalized(&blame.summary)),
        details,
        nodes: stuck
            .iter()
            .flat_map(|cause| &cause.nodes)
            .copied()
            .collect(),
        process: None,
        suspects: suspects.chain(blame.unread).collect(),
    }
}
