//! Members that wait for each other in different operations.

use super::habit;
use super::job::Job;
use super::meetings::{Absence, Hold, Meeting, Meetings};
use super::member::{Blame, MAX_RANKS, for_one};
use crate::Verdict;
use hsatap_trace::units::duration;
use std::collections::{BTreeSet, HashMap, VecDeque};

/// The most links whose members' habits are looked at.
const MAX_JUDGED: usize = 64;

/// A meeting waits for a member that is inside the next.
#[derive(Clone, Copy)]
struct Link<'a> {
    from: usize,
    absence: &'a Absence,
    to: usize,
}

/// A cycle among the meetings that `is_stuck` takes, if there is one.
pub fn find(job: &Job, meetings: &Meetings, is_stuck: impl Fn(&Meeting) -> bool) -> Option<Blame> {
    let links_of = |from: usize| {
        let absent = meetings.all[from]
            .absent
            .iter()
            .filter(|_| is_stuck(&meetings.all[from]));
        let links = absent.flat_map(|absence| {
            meetings
                .holding(job, absence)
                .map(move |to| Link { from, absence, to })
        });
        Vec::from_iter(links.filter(|link| link.to != from))
    };
    let links = Vec::from_iter((0..meetings.all.len()).map(links_of));
    let cycle = shortest_through(&links, on_a_cycle(&links)?);
    let (suspects, evidence) = judge(job, meetings, &cycle);

    let age_ns = cycle
        .iter()
        .map(|link| meetings.all[link.from].longest_ns)
        .min()?;
    let (who, age) = (job.who(suspects.iter().copied()), duration(age_ns));
    let first = cycle
        .iter()
        .position(|link| suspects.contains(&link.absence.member))
        .unwrap_or(0);
    let Link { from, absence, to } = cycle[first];
    let [awaited, entered] = [from, to].map(|it| job.describe(&meetings.all[it].entry));
    let waiting = meetings.all[from].waiting(job);
    let summary = match evidence {
        None => format!(
            "deadlock: {who} entered communicators in opposite orders, and have waited for each other for {age}"
        ),
        Some(_) if absence.queued.is_some() => format!(
            "deadlock by opposite orders: {who} entered {entered} before {awaited}, {waiting}"
        ),
        Some(_) => {
            format!("deadlock: {who} left out {awaited}, {waiting}, and went on to {entered}")
        }
    };
    let mut details = vec!["The cycle:".to_owned(), format!("  {awaited}")];
    for (nth, link) in cycle
        .iter()
        .cycle()
        .skip(first)
        .take(cycle.len().min(MAX_RANKS * MAX_RANKS))
        .enumerate()
    {
        let how = if link.absence.queued.is_some() {
            "has queued it behind"
        } else {
            "has not submitted it, and is in"
        };
        let back = if nth + 1 == cycle.len() {
            ", where the cycle began"
        } else {
            ""
        };
        let (member, next) = (
            job.who([link.absence.member]),
            job.describe(&meetings.all[link.to].entry),
        );
        details.push(format!("  → waits for {member}, which {how} {next}{back}"));
    }
    details.push(
        evidence.unwrap_or("Nothing on record says which of them has the right order.".into()),
    );
    let entered = meetings.all[to]
        .inside
        .iter()
        .find(|it| it.0 == absence.member);
    Some(Blame {
        verdict: Verdict::Deadlock,
        details,
        example: entered.map(|&(member, node)| (job.members[member].case.position, node)),
        meetings: cycle.iter().map(|link| link.from).collect(),
        ..Blame::new(summary, suspects)
    })
}

/// A meeting that waits for itself, by way of others.
fn on_a_cycle(links: &[Vec<Link>]) -> Option<usize> {
    let mut open = Vec::from_iter(links.iter().map(Vec::len));
    let mut waiters = vec![Vec::new(); links.len()];
    links
        .iter()
        .flatten()
        .for_each(|link| waiters[link.to].push(link.from));
    let mut free = Vec::from_iter((0..links.len()).filter(|&it| open[it] == 0));
    while let Some(meeting) = free.pop() {
        for &waiter in &waiters[meeting] {
            open[waiter] -= 1;
            free.extend((open[waiter] == 0).then_some(waiter));
        }
    }
    let (mut at, mut seen) = (open.iter().position(|&it| it != 0)?, BTreeSet::new());
    while seen.insert(at) {
        at = links[at].iter().find(|link| open[link.to] != 0)?.to;
    }
    Some(at)
}

fn shortest_through<'a>(links: &[Vec<Link<'a>>], start: usize) -> Vec<Link<'a>> {
    let (mut reached_by, mut open) = (HashMap::new(), VecDeque::from([start]));
    while let Some(meeting) = open
        .pop_front()
        .filter(|_| !reached_by.contains_key(&start))
    {
        for link in &links[meeting] {
            reached_by.entry(link.to).or_insert_with(|| {
                open.push_back(link.to);
                *link
            });
        }
    }
    let before = |link: &Link| {
        reached_by
            .get(&link.from)
            .filter(|_| link.from != start)
            .copied()
    };
    let mut cycle = Vec::from_iter(std::iter::successors(
        reached_by.get(&start).copied(),
        before,
    ));
    cycle.reverse();
    cycle
}

/// The members that are out of order, with the evidence for that. Without any, all in the cycle.
fn judge(job: &Job, meetings: &Meetings, cycle: &[Link]) -> (Vec<usize>, Option<String>) {
    // Any member that is in one meeting and missing from the one before closes the cycle as well.
    let members_of = |link: &Link| {
        let absent = meetings.all[link.from].absent.iter();
        let closing = absent.filter(|it| meetings.holding(job, it).any(|to| to == link.to));
        Vec::from_iter(closing.map(|it| it.member))
    };
    if let [a, b] = cycle {
        let mut sides = [members_of(a), members_of(b)];
        sides.sort_by_key(Vec::len);
        let [few, most] = sides;
        if few.len() < most.len() {
            let evidence = format!(
                "Of the ranks in both communicators, most have the other order: {}.",
                job.who(most)
            );
            return (few, Some(evidence));
        }
    }
    let with_habit = |link: &Link| {
        let [awaited, entered] = [link.from, link.to].map(|it| meetings.all[it].entry);
        let until = (entered.channel, entered.operation.sequence);
        let judge = |member| {
            (
                member,
                habit::is_kept(job, member, &[awaited.channel, entered.channel], until),
            )
        };
        Vec::from_iter(
            members_of(link)
                .into_iter()
                .take(MAX_JUDGED / cycle.len().min(MAX_JUDGED))
                .map(judge),
        )
    };
    let habits = Vec::from_iter(cycle.iter().take(MAX_JUDGED).flat_map(with_habit));
    let with = |habit| {
        Vec::from_iter(
            habits
                .iter()
                .filter(|it| it.1 == Some(habit))
                .map(|it| it.0),
        )
    };
    let (changed, unchanged) = (with(false), with(true));
    // If the others that wait with it have broken their pattern too, the job has moved on.
    let has_company = |link: &Link| {
        let (meeting, closing) = (&meetings.all[link.to], members_of(link));
        let until = (meeting.entry.channel, meeting.entry.operation.sequence);
        let others = meeting
            .inside
            .iter()
            .map(|it| it.0)
            .filter(|it| !closing.contains(it));
        let habits = Vec::from_iter(
            others
                .take(MAX_RANKS)
                .map(|it| habit::is_kept(job, it, &[], until)),
        );
        changed.contains(&link.absence.member)
            && !habits.is_empty()
            && habits.iter().all(|&it| it == Some(false))
    };
    if !unchanged.is_empty() && cycle.iter().take(MAX_JUDGED).any(has_company) {
        let evidence = "It has kept to the order of its earlier steps, while the other ranks have all moved on from that.";
        return (unchanged, Some(evidence.into()));
    }
    if !changed.is_empty() && changed.len() <= unchanged.len() {
        let (who, have) = (
            job.who(unchanged.iter().copied()),
            for_one(unchanged.len(), "has", "have"),
        );
        return (
            changed,
            Some(format!(
                "That breaks the order of its own earlier steps, which {who} {have} kept to."
            )),
        );
    }
    let is_unsubmitted = |link: &&Link| link.absence.queued.is_none();
    let is_unblocked =
        |link: &&Link| matches!(link.absence.hold, Hold::Inside { is_firm: false, .. });
    let only = |is_odd: &dyn Fn(&&Link) -> bool| match Vec::from_iter(cycle.iter().filter(is_odd))[..]
    {
        [link] => Some(members_of(link)),
        _ => None,
    };
    match (only(&is_unblocked), only(&is_unsubmitted)) {
        (Some(members), _) => (
            members,
            Some("No thread of its waits for the GPU, so look at its host code.".into()),
        ),
        (_, Some(members)) if unchanged.is_empty() => (
            members,
            Some("The others in the cycle have submitted both of their operations.".into()),
        ),
        _ => (cycle.iter().flat_map(members_of).collect(), None),
    }
}
