//! Members that do not agree on what an operation is.

use super::habit;
use super::job::{Job, call};
use super::meetings::Meetings;
use super::member::{Blame, MAX_RANKS, for_one};
use crate::findings::cause::capitalized;
use hsatap_trace::{Element, Function, Operation};
use std::collections::{BTreeMap, HashMap};

/// What must be equal. A send and its receive need only the same size.
pub fn terms(it: &Operation) -> (Function, Element, u64, u32) {
    match it.function.is_point_to_point() {
        true => (
            Function::Send,
            Element::Other,
            it.bytes().unwrap_or(it.count),
            0,
        ),
        false => (it.function, it.element, it.count, it.peer),
    }
}

/// The first mismatch on record in a meeting's channel, up to the last operation that has begun.
pub fn find(job: &Job, meetings: &Meetings, place: usize) -> Option<Blame> {
    let meeting = &meetings.all[place];
    let (channel, last) = (meeting.entry.channel, meeting.entry.operation.sequence);
    let members = job.members_of(channel);
    // A transfer that has ended left nothing behind, but collectives may be out of step for good.
    let looked_at = match channel.route {
        Some(_) => last..=last,
        None => 0..=meetings.latest(channel),
    };
    let entries = members
        .iter()
        .flat_map(|&it| job.histories[it].of_channel(channel));
    let operations = entries
        .map(|it| &it.operation)
        .filter(|it| looked_at.contains(&it.sequence));
    let mut seen = HashMap::new();
    let odd = operations.filter(|it| *seen.entry(it.sequence).or_insert(terms(it)) != terms(it));
    let sequence = odd.map(|it| it.sequence).min()?;

    let at = |member: usize, sequence| {
        Some(&job.histories[member].entries[job.histories[member].find(channel, sequence)?])
    };
    let mut sides = BTreeMap::<_, (_, Vec<usize>)>::new();
    for (member, entry) in members
        .iter()
        .filter_map(|&it| Some((it, at(it, sequence)?)))
    {
        sides
            .entry(terms(&entry.operation))
            .or_insert((entry, Vec::new()))
            .1
            .push(member);
    }
    let mut sides = Vec::from_iter(sides.into_values());
    let is_usual =
        |members: &[usize]| habit::is_kept(job, members[0], &[channel], (channel, sequence));
    let weight = |side: &(_, Vec<usize>)| (side.1.len(), is_usual(&side.1) == Some(true));
    sides.truncate(MAX_RANKS);
    sides.sort_by_cached_key(|side| std::cmp::Reverse(weight(side)));
    let has_norm = weight(&sides[0]) > weight(&sides[1]);
    let suspects = Vec::from_iter(
        sides[usize::from(has_norm)..]
            .iter()
            .flat_map(|it| it.1.iter().copied()),
    );

    let [(usual, most), (odd, few)] = [&sides[0], &sides[1]];
    let summary = format!(
        "mismatch in {}: {} called {}, but {} called {}",
        job.describe(usual),
        job.who(few.iter().copied()),
        call(&odd.operation),
        job.who(most.iter().copied()),
        call(&usual.operation)
    );
    let further = sides[2..].iter().map(|(entry, members)| {
        format!(
            "{} called {}.",
            capitalized(&job.who(members.iter().copied())),
            call(&entry.operation)
        )
    });
    let mut details = Vec::from_iter(further);
    if at(most[0], sequence + 1).is_some_and(|next| terms(&next.operation) == terms(&odd.operation))
    {
        let have = for_one(most.len(), "has", "have");
        details.push(format!(
            "That is what {} {have} next, so one may have been left out.",
            job.who(most.iter().copied())
        ));
    }
    details.push(match (has_norm, most.len() > few.len()) {
        (false, _) => "Nothing on record says which of them is right.".into(),
        (true, true) => format!(
            "Most members agree, so look at {}.",
            job.who(suspects.iter().copied())
        ),
        (true, false) => format!(
            "Its earlier operations were as {}'s is now, so look at {}.",
            job.who([most[0]]),
            job.who(suspects.iter().copied())
        ),
    });
    if sequence < last {
        details.push(format!(
            "The job went on until {}, {}.",
            job.describe(&meeting.entry),
            meeting.waiting(job)
        ));
    }
    let odd_one = meeting.inside.iter().find(|it| it.0 == few[0]);
    Some(Blame {
        details,
        example: odd_one
            .map(|&(member, node)| (job.members[member].case.position, node))
            .or(meeting.example(job)),
        meetings: vec![meetings.place(channel, sequence).unwrap_or(place)],
        ..Blame::new(summary, suspects)
    })
}
