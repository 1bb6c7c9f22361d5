//! Following the meetings to whoever they wait for in the end.

use super::job::Job;
use super::meetings::{Absence, Hold, Meeting, Meetings};
use super::member::{Blame, MAX_RANKS, for_one, numbered};
use super::{cycle, mismatch};
use crate::Suspect;
use hsatap_trace::ProcessState;
use hsatap_trace::units::duration;
use std::collections::{BTreeSet, HashSet};

/// A meeting that began within this time may be one of a job that is running well.
const MOMENT_NS: u64 = 1_000_000_000;

/// Nothing if the communicators do not tell.
pub fn find(job: &Job, meetings: &Meetings) -> Vec<Blame> {
    let limit_ns = job.members[0].case.options.stuck_after_ns();
    let is_overdue = |it: &Meeting| it.longest_ns >= limit_ns && !it.waiters().is_empty();
    let is_old = |it: &Meeting| it.longest_ns >= MOMENT_NS.min(limit_ns / 2);

    // What the overdue wait for, directly or not. A mismatch is an end of its own.
    let mut reached =
        Vec::from_iter((0..meetings.all.len()).filter(|&it| is_overdue(&meetings.all[it])));
    let (mut seen, mut compared) = (BTreeSet::from_iter(reached.iter().copied()), HashSet::new());
    let (mut blames, mut followed, mut next) = (Vec::new(), Vec::new(), 0);
    while let Some(&place) = reached.get(next) {
        let meeting = &meetings.all[place];
        next += 1;
        // Collectives are compared all at once, and transfers one by one until one differs.
        let channel = meeting.entry.channel;
        let mismatch = (!compared.contains(&channel))
            .then(|| mismatch::find(job, meetings, place))
            .flatten();
        if channel.route.is_none() || mismatch.is_some() {
            compared.insert(channel);
        }
        match mismatch {
            Some(blame) => blames.push(blame),
            None => {
                let holding = meeting
                    .absent
                    .iter()
                    .flat_map(|it| meetings.holding(job, it));
                reached.extend(holding.filter(|&it| seen.insert(it)));
                followed.push(meeting);
            }
        }
    }
    blames.truncate(MAX_RANKS);
    let is_busy = |it: &Absence| {
        let mut holding = meetings.holding(job, it).peekable();
        holding.peek().is_some() && holding.all(|it| !is_old(&meetings.all[it]))
    };
    blames.extend(absent(job, &followed, |it| it.hold == Hold::Itself));
    let is_complete = followed
        .iter()
        .all(|it| it.absent.iter().all(|it| it.hold != Hold::Unknown));
    if blames.is_empty() {
        let blame = cycle::find(job, meetings, is_old)
            .or_else(|| absent(job, &followed, |it| it.hold == Hold::Sibling))
            .or_else(|| absent(job, &followed, is_busy))
            .or_else(|| unread(job, &followed).filter(|_| is_complete))
            .or_else(|| all_present(job, meetings, &reached).filter(|_| is_complete))
            .or_else(|| unrecorded(job, &followed));
        blames.extend(blame);
    }
    if let Some(first) = blames.first_mut() {
        let unseen = BTreeSet::from_iter(followed.iter().flat_map(|it| unrecorded_in(job, it)));
        first
            .details
            .extend(job.whereabouts(&Vec::from_iter(unseen)));
        let others = reached
            .iter()
            .filter(|it| !first.meetings.contains(it))
            .map(|&it| &meetings.all[it]);
        let others = Vec::from_iter(others.filter(|it| {
            !it.absent.is_empty() && !it.waiters().is_empty() && it.example(job) != first.example
        }));
        first.details.extend(waiting_in_turn(job, &others));
    }
    blames
}

fn waiting_in_turn(job: &Job, meetings: &[&Meeting]) -> Vec<String> {
    let line = |it: &&Meeting| {
        let absent = job.who(it.absent.iter().map(|it| it.member));
        format!(
            "  {}, for {absent} in {}",
            job.who(it.waiters()),
            job.describe(&it.entry)
        )
    };
    let heading = (!meetings.is_empty()).then(|| "Also waiting:".to_owned());
    let more = (meetings.len() > MAX_RANKS).then(|| {
        format!(
            "  and those in {} more operations",
            meetings.len() - MAX_RANKS
        )
    });
    heading
        .into_iter()
        .chain(meetings.iter().take(MAX_RANKS).map(line))
        .chain(more)
        .collect()
}

/// The members whose absence `is_root` takes, told by the meeting that waits for the fewest others.
fn absent(job: &Job, meetings: &[&Meeting], is_root: impl Fn(&Absence) -> bool) -> Option<Blame> {
    let roots_of = |it: &Meeting| {
        Vec::from_iter(
            it.absent
                .iter()
                .filter(|it| is_root(it))
                .map(|it| it.member),
        )
    };
    let roots = Vec::from_iter(BTreeSet::from_iter(
        meetings.iter().flat_map(|it| roots_of(it)),
    ));
    let waiting = meetings
        .iter()
        .filter(|it| !it.waiters().is_empty())
        .map(|it| (it, roots_of(it)));
    let closeness = |(it, roots): &(&&Meeting, Vec<usize>)| {
        (
            it.absent.len() - roots.len(),
            std::cmp::Reverse(it.longest_ns),
        )
    };
    let (meeting, named) = waiting
        .filter(|it| !it.1.is_empty())
        .min_by_key(closeness)?;
    let inside = BTreeSet::from_iter(meeting.inside.iter().map(|it| it.0));
    let has_died = |&it: &usize| {
        job.silent_ns(it).is_some() && job.members[it].state() == ProcessState::CutShort
    };
    let is_stopped = |it: &usize| {
        job.members[*it].state() == ProcessState::Running && job.silent_ns(*it).is_some()
    };
    let did = match (
        named.iter().all(has_died),
        named.iter().all(|it| inside.contains(it)),
    ) {
        (_, true) if named.iter().any(is_stopped) => "stopped inside",
        (true, true) => "died inside",
        (true, false) => "died before it reached",
        (false, true) => "exited inside",
        (false, false) => "never reached",
    };
    let did = if named.len() == 1 {
        did.into()
    } else {
        did.replace(" it ", " they ")
    };
    let summary = format!(
        "{} {did} {}, {}",
        job.who(named),
        job.describe(&meeting.entry),
        meeting.waiting(job)
    );
    Some(Blame {
        details: job.whereabouts(&roots),
        example: meeting.example(job),
        ..Blame::new(summary, roots)
    })
}

/// The members that are missing from a meeting, and may be waiting in one that is not on record.
fn unrecorded_in(job: &Job, meeting: &Meeting) -> Vec<usize> {
    let unknown = meeting.absent.iter().filter(|it| it.hold == Hold::Unknown);
    let members = unknown.map(|it| it.member);
    members
        .filter(|&it| job.members[it].is_unrecorded())
        .collect()
}

fn unrecorded(job: &Job, meetings: &[&Meeting]) -> Option<Blame> {
    let waiting = meetings.iter().filter(|it| !it.waiters().is_empty());
    let (meeting, members) = waiting
        .map(|it| (it, unrecorded_in(job, it)))
        .find(|it| !it.1.is_empty())?;
    let summary = format!(
        "recording was off for {}, so the trace does not tell who holds up {}, {}",
        job.who(members),
        job.describe(&meeting.entry),
        meeting.waiting(job)
    );
    Some(Blame {
        example: meeting.example(job),
        ..Blame::new(summary, Vec::new())
    })
}

/// Members without a trace are suspects when nobody else is, unless they are most of the job.
fn unread(job: &Job, meetings: &[&Meeting]) -> Option<Blame> {
    let waiting = meetings
        .iter()
        .filter(|it| !it.unread.is_empty() && !it.waiters().is_empty());
    let meeting = waiting.min_by_key(|it| (it.absent.len(), it.unread.len()))?;
    let (ranks, count) = (job.unread_ranks(), meeting.unread.len());
    let is_named = ranks.len() == count;
    let who = match is_named {
        true => numbered("rank", ranks.clone()),
        false => format!(
            "the communicator's {}",
            numbered("member", meeting.unread.clone())
        ),
    };
    let (operation, waiting) = (job.describe(&meeting.entry), meeting.waiting(job));
    let is_suspect =
        !job.is_partly_traced() && ranks.len() <= job.members.len() && count <= job.members.len();
    let advice = match job.is_partly_traced() {
        true => "HSATAP_RANKS left ranks out; trace them all to see which one is missing.",
        false => "Its host may be down, or its trace may be in a folder that was not read.",
    };
    let missing = (!is_named && !ranks.is_empty())
        .then(|| format!("No trace was read for {}.", numbered("rank", ranks.clone())));
    let suspect = |nth: usize| Suspect {
        rank: ranks.get(nth).copied().filter(|_| is_named),
        ..Suspect::default()
    };
    Some(Blame {
        details: missing.into_iter().chain([advice.into()]).collect(),
        unread: (0..count).filter(|_| is_suspect).map(suspect).collect(),
        example: meeting.example(job),
        ..Blame::new(
            format!("{who} left no trace, and may never have reached {operation}, {waiting}"),
            Vec::new(),
        )
    })
}

/// A meeting that nobody is missing from.
fn all_present(job: &Job, meetings: &Meetings, reached: &[usize]) -> Option<Blame> {
    let full = reached
        .iter()
        .filter(|&&it| meetings.all[it].absent.is_empty() && meetings.all[it].unread.is_empty());
    let place = *full.max_by_key(|&&it| meetings.all[it].shortest_ns)?;
    let meeting = &meetings.all[place];
    let (operation, age) = (job.describe(&meeting.entry), duration(meeting.shortest_ns));
    let has_doubt = |&&(member, node): &&(usize, usize)| {
        job.members[member]
            .case
            .process
            .running(node)
            .is_some_and(|it| it.suspects.kernels > 1)
    };
    let doubtful = Vec::from_iter(meeting.inside.iter().filter(has_doubt).map(|it| it.0));
    let (group, entry) = (
        &job.groups[&meeting.entry.channel.communicator],
        meeting.entry,
    );
    let members = entry
        .channel
        .route
        .map_or(group.seats.len(), |(from, to)| 1 + usize::from(from != to));
    // A member shows only once it has reported an operation, if RCCL does not give the size.
    let are_all_known = group.size.is_some()
        || entry.channel.route.is_some()
        || entry.operation.sequence > 1 && job.unread_ranks().is_empty();
    let is_fresh = meeting.shortest_ns
        < job.members[0]
            .case
            .options
            .stuck_after_ns()
            .min(meeting.longest_ns)
            / 2;
    let summary = match () {
        _ if !are_all_known => return None,
        _ if !doubtful.is_empty() => format!(
            "every member has submitted {operation}, but {}{} may be stuck in an untimed kernel before it; HSATAP_MODE=full tells",
            for_one(doubtful.len(), "", "one of "),
            job.who(doubtful.iter().copied())
        ),
        _ if meeting.inside.len() < members => format!(
            "{} still inside {operation} after {age}, although the other members are through it",
            still(job, meeting)
        ),
        _ if is_fresh => {
            format!("every member is now inside {operation}, but the last came only {age} ago")
        }
        _ => format!(
            "every member has been alive inside {operation} for {age}, with the same arguments: look at the network"
        ),
    };
    Some(Blame {
        example: meeting.example(job),
        meetings: vec![place],
        ..Blame::new(summary, Vec::new())
    })
}

fn still(job: &Job, meeting: &Meeting) -> String {
    let waiters = meeting.waiters();
    let are = for_one(waiters.len(), "is", "are");
    format!("{} {are}", job.who(waiters))
}
