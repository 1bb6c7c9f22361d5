//! Stuck collectives of which only the kernels' names are known.
//!
//! Two ranks in kernels of one name may be in different operations, so this never clears a rank.

use super::job::Job;
use super::member::{Blame, MAX_RANKS, Member, for_one, numbered};
use crate::Suspect;
use crate::findings::cause::capitalized;
use crate::waits::Subject;
use hsatap_trace::ProcessState;
use hsatap_trace::units::duration;
use std::collections::{BTreeMap, BTreeSet};

const WHAT_WOULD_TELL: &str = "Which operation each rank is in is unknown. RCCL says so from ROCm 7.0 on, unless it has another profiler plugin or HSATAP_CONTEXT leaves it out.";
const OUT_OF_STEP: &str = "Which operation each rank is in is unknown, since RCCL reports graphs that need the network differently on each rank.";

/// How many kernels a member has run, if its trace has them all.
#[derive(Clone, Copy)]
struct Counts {
    finished: u64,
    submitted: u64,
    /// Those that are not collectives.
    others: u64,
    /// Whether it is known which of the collectives have finished.
    is_exact: bool,
}

pub fn blame(job: &Job) -> Blame {
    let places = taking_part(job);
    let is_waiting = |&it: &usize| {
        let member = &job.members[it];
        member.in_collectives().next().is_some()
            && !member.has_faulted()
            && job.silent_ns(it).is_none()
    };
    let (waiting, away): (Vec<usize>, Vec<usize>) = places.into_iter().partition(is_waiting);
    let age_of = |&it: &usize| job.members[it].waited_ns();
    let age = duration(waiting.iter().filter_map(age_of).max().unwrap_or(0));
    let (waiters, have) = (
        job.who(waiting.iter().copied()),
        for_one(waiting.len(), "has", "have"),
    );
    let kernels = kernels_by_name(job, &waiting);
    let collective = match Vec::from_iter(kernels.keys())[..] {
        [only] => format!("the collective {only}, in which {waiters} {have} waited for {age}"),
        _ => format!("the collectives in which {waiters} {have} waited for up to {age}"),
    };
    let (suspects, unread) = (likeliest(job, &waiting, &away), job.unread_ranks());
    let who = job.who(suspects.iter().copied());
    let ended_inside = |&it: &usize| {
        job.members[it].in_collectives().next().is_some() && job.silent_ns(it).is_some()
    };
    let mut blame = match left_one_out(job, &waiting)
        .filter(|_| away.is_empty() && unread.is_empty())
    {
        _ if waiting.is_empty() => Blame::new(
            "collective kernels were unfinished when their processes ended".into(),
            Vec::new(),
        ),
        Some(member) => Blame::new(
            format!(
                "{} seems to have left out a collective: it has submitted as many other kernels as each other rank and one collective fewer, and all have waited for up to {age}",
                job.who([member])
            ),
            vec![member],
        ),
        None if !suspects.is_empty() && suspects.iter().all(ended_inside) => {
            let lives = |&it: &usize| job.members[it].state() == ProcessState::Running;
            let ended = if suspects.iter().any(lives) {
                "stopped"
            } else {
                "died"
            };
            Blame::new(format!("{who} {ended} inside {collective}"), suspects)
        }
        None if !suspects.is_empty() => {
            Blame::new(format!("{who} never reached {collective}"), suspects)
        }
        None if !unread.is_empty() => Blame::new(
            format!(
                "{} may never have reached {collective}",
                numbered("rank", unread.clone())
            ),
            Vec::new(),
        ),
        None => Blame::new(
            format!("the trace does not tell who is missing from {collective}"),
            Vec::new(),
        ),
    };
    let described = if blame.members.is_empty() {
        &away
    } else {
        &blame.members
    };
    blame.details = job.whereabouts(&Vec::from_iter(
        described.iter().copied().filter(|it| away.contains(it)),
    ));
    if kernels.len() > 1 {
        let line = |(name, members): (&String, &Vec<usize>)| {
            format!(
                "{} {} in {name}.",
                capitalized(&job.who(members.iter().copied())),
                for_one(members.len(), "is", "are")
            )
        };
        blame
            .details
            .extend(kernels.iter().take(MAX_RANKS).map(line));
    }
    if !unread.is_empty() {
        blame.details.push(format!(
            "No trace was read for {}.",
            numbered("rank", unread.clone())
        ));
    }
    if blame.members.is_empty() && away.is_empty() && unread.len() == 1 && !job.is_partly_traced() {
        blame.unread.push(Suspect {
            rank: Some(unread[0]),
            ..Suspect::default()
        });
    }
    let has_doubt = |&it: &usize| {
        let member = &job.members[it];
        member.in_collectives().any(|node| {
            member
                .case
                .process
                .running(node)
                .is_some_and(|it| it.suspects.kernels > 1)
        })
    };
    if blame.members.is_empty() && waiting.iter().any(has_doubt) {
        blame.details.push(
            "A rank may be stuck in an untimed kernel before it; HSATAP_MODE=full tells.".into(),
        );
    }
    blame.details.push(match job.groups.is_empty() {
        true => WHAT_WOULD_TELL.into(),
        false if !job.out_of_step.is_empty() => OUT_OF_STEP.into(),
        false => "RCCL has not said which operation some of these kernels run.".into(),
    });
    blame
}

/// A rank may have helper processes; the one with the most kernels stands for it.
fn taking_part(job: &Job) -> Vec<usize> {
    let kernels = |it: &Member| it.case.process.trace.accounting.submitted;
    let has_ranks = job
        .members
        .iter()
        .any(|it| it.has_collective_kernels() && it.rank.is_some());
    let taken = BTreeSet::from_iter(
        job.members
            .iter()
            .filter(|it| it.has_collective_kernels())
            .map(|it| it.rank),
    );
    let (mut places, mut quiet) = (Vec::new(), BTreeMap::new());
    for (place, member) in job.members.iter().enumerate() {
        match member.rank {
            _ if member.has_collective_kernels() => places.push(place),
            Some(_) if !taken.contains(&member.rank) => {
                let chosen = quiet.entry(member.rank).or_insert(place);
                *chosen = std::cmp::max_by_key(*chosen, place, |&it| kernels(&job.members[it]));
            }
            None if !has_ranks && kernels(member) > 0 => places.push(place),
            _ => {}
        }
    }
    places.extend(quiet.into_values());
    places
}

fn kernels_by_name(job: &Job, waiting: &[usize]) -> BTreeMap<String, Vec<usize>> {
    let mut names = BTreeMap::<_, Vec<usize>>::new();
    for &place in waiting {
        let member = &job.members[place];
        let launch = member
            .in_collectives()
            .find_map(|node| member.case.collective_at(node));
        names
            .entry(member.case.process.kernel_name(launch.unwrap_or(0)))
            .or_default()
            .push(place);
    }
    names
}

/// Those of the members in no collective that the others may be waiting for.
fn likeliest(job: &Job, waiting: &[usize], away: &[usize]) -> Vec<usize> {
    let is_broken = |&it: &usize| {
        let member = &job.members[it];
        member.has_trouble || job.silent_ns(it).is_some() && member.state() != ProcessState::Exited
    };
    let broken = Vec::from_iter(away.iter().copied().filter(is_broken));
    if !broken.is_empty() || away.is_empty() {
        return broken;
    }
    let mut idle = not_through(job, waiting, away);
    idle.retain(|&it| !job.members[it].is_unrecorded());
    idle
}

/// One that has finished more collectives than those that wait may be waiting for them on the host.
fn not_through(job: &Job, waiting: &[usize], away: &[usize]) -> Vec<usize> {
    let reached = |&it: &usize| {
        counts(&job.members[it]).map(|it| {
            if it.is_exact {
                it.finished
            } else {
                it.submitted - 1
            }
        })
    };
    let Some(reached) = waiting
        .iter()
        .map(reached)
        .collect::<Option<BTreeSet<u64>>>()
    else {
        return away.into();
    };
    let lead = |it: usize| {
        Some(
            counts(&job.members[it])?
                .submitted
                .saturating_sub(*reached.last()?),
        )
    };
    match away {
        [only] if reached.len() > 1 || lead(*only) != Some(1) => away.into(),
        _ => Vec::from_iter(
            away.iter()
                .copied()
                .filter(|&it| lead(it).is_none_or(|lead| lead == 0)),
        ),
    }
}

/// The member that is one collective short of all others, if they have run the same otherwise.
fn left_one_out(job: &Job, waiting: &[usize]) -> Option<usize> {
    let all: Vec<Counts> = waiting
        .iter()
        .map(|&it| counts(&job.members[it]))
        .collect::<Option<_>>()?;
    let (place, own) = all.iter().enumerate().min_by_key(|it| it.1.submitted)?;
    let others = || {
        all.iter()
            .enumerate()
            .filter(|it| it.0 != place)
            .map(|it| it.1)
    };
    let is_alone = others().all(|it| (it.submitted, it.others) == (own.submitted + 1, own.others));
    // A rank that is no further shows that the program would have submitted the other one by now.
    let would_have = others().any(|it| it.is_exact && it.finished <= own.finished);
    let process = job.members[waiting[place]].case.process;
    let is_blocked = process
        .nodes
        .iter()
        .any(|it| matches!(it.subject, Subject::Thread(_)))
        || !process.trace.open_calls.is_empty();
    (all.len() > 2 && is_alone && would_have && is_blocked && own.is_exact)
        .then_some(waiting[place])
}

fn counts(member: &Member) -> Option<Counts> {
    let trace = member.case.process.trace;
    let is_whole = trace.accounting.overwritten == 0
        && trace.accounting.filtered == 0
        && trace.damage.is_empty();
    let tails = trace.queues.ids().iter().flat_map(|&it| trace.tail(it));
    let is_collective = |launch| trace.kernel_of(launch).is_some_and(|it| it.is_collective);
    let open = Vec::from_iter(
        tails
            .filter(|it| it.is_kernel() && is_collective(it.argument))
            .map(|it| it.tracked),
    );
    (is_whole && !member.has_siblings).then(|| {
        let finished = member.case.history().collectives_finished;
        let submitted = finished + open.len() as u64;
        Counts {
            finished,
            submitted,
            others: trace.accounting.submitted.saturating_sub(submitted),
            is_exact: !open.contains(&false),
        }
    })
}
