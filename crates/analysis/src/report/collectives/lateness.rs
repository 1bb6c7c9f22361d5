//! Who comes last to each meeting, and how much of that is its own doing.
//!
//! A member's *own time* is that in no collective. Members leave a meeting together, so one that
//! has had more own time than the others since their last is late by that much of its own accord.
//! `queries/stragglers.sql` does the same.

use super::member::{Member, Part, Visit};

/// Lateness under this part of the time between a member's collectives is jitter.
const JITTER: u64 = 20;
/// A straggler is late at least this often.
const FEWEST_TIMES: usize = 3;
/// Without its worst time, its lateness is at least this part of the run, and this many times the
/// median of the other members.
const NEGLIGIBLE: u64 = 33;
const STANDS_OUT: u64 = 4;

/// The last member's arrival at one meeting.
pub struct Arrival {
    member: u32,
    visit: u32,
    /// Its visit to the previous meeting of the same members.
    previous: Option<u32>,
    /// The mean wait of the others.
    late_ns: u64,
    /// How much more own time than they it has had since then, and since its previous visit.
    excess_ns: u64,
    fresh_ns: u64,
    /// How much longer than theirs its GPU has been idle since its previous visit.
    idle_ns: u64,
}

/// A visit to which a member came late of its own accord.
#[derive(Clone, Copy)]
pub struct Delay {
    pub visit: u32,
    pub ns: u64,
    /// The part of that in which its GPU was idle.
    pub idle_ns: u64,
    /// Start-up can delay the first meeting of some members.
    is_first: bool,
}

/// The last to arrive, with each member's wait for it. Across hosts starts cannot be compared, but
/// a collective ends at once on all its members.
pub fn waits(members: &[Member], meeting: &[Part], by_duration: bool) -> (usize, Vec<u64>) {
    let visits = Vec::from_iter(meeting.iter().map(|it| visit(members, it)));
    let arrival = |it: &Visit| {
        if by_duration {
            !it.duration_ns()
        } else {
            it.start_ns
        }
    };
    let last = (0..visits.len())
        .rev()
        .max_by_key(|&it| arrival(visits[it]))
        .unwrap_or(0);
    // A small send ends without its receiver.
    let wait = |it: &&Visit| (arrival(visits[last]) - arrival(it)).min(it.duration_ns());
    (last, visits.iter().map(wait).collect())
}

fn visit<'a>(members: &'a [Member], part: &Part) -> &'a Visit {
    &members[part.member as usize].visits[part.visit as usize]
}

impl Arrival {
    /// A meeting has at least two parts, and the one before it those of the same members.
    pub fn new(
        members: &[Member],
        meeting: &[Part],
        before: Option<&[Part]>,
        (last, waits): (usize, &[u64]),
    ) -> Self {
        let others = meeting.len() as u128 - 1;
        let excess = |own_ns: &dyn Fn(usize) -> u64| {
            let of_others: u128 = (0..meeting.len())
                .filter(|&it| it != last)
                .map(|it| u128::from(own_ns(it)))
                .sum();
            own_ns(last).saturating_sub((of_others / others) as u64)
        };
        let own_ns = |part: &Part| visit(members, part).own_ns;
        let since_before = |it: usize| {
            own_ns(&meeting[it]).saturating_sub(before.map_or(0, |before| own_ns(&before[it])))
        };
        let since_visit = |it: usize| {
            own_ns(&meeting[it])
                - own_ns(&Part {
                    visit: meeting[it].visit.saturating_sub(1),
                    ..meeting[it]
                })
        };
        let late_ns = (waits.iter().map(|&it| u128::from(it)).sum::<u128>() / others) as u64;
        Self {
            member: meeting[last].member,
            visit: meeting[last].visit,
            previous: before.map(|before| before[last].visit),
            late_ns,
            excess_ns: if meeting[last].visit == 0 {
                late_ns
            } else {
                excess(&since_before)
            },
            fresh_ns: excess(&since_visit),
            idle_ns: excess(&|it| visit(members, &meeting[it]).approach.idle_ns),
        }
    }

    fn own_ns(&self) -> u64 {
        self.late_ns.min(self.excess_ns)
    }
}

/// The members that are stragglers, each with its delays.
pub fn stragglers(members: &[Member], mut arrivals: Vec<Arrival>) -> Vec<(usize, Vec<Delay>)> {
    arrivals.sort_unstable_by_key(|it| (it.member, it.visit));
    let mut delays = vec![Vec::new(); members.len()];
    for own in arrivals.chunk_by(|a, b| a.member == b.member) {
        delays[own[0].member as usize] = delays_of(&members[own[0].member as usize], own);
    }
    let total = |delays: &[Delay]| {
        delays
            .iter()
            .fold(0u64, |sum, it| sum.saturating_add(it.ns))
    };
    let taking_part = members
        .iter()
        .zip(&delays)
        .filter(|it| !it.0.visits.is_empty());
    let mut totals = Vec::from_iter(taking_part.map(|it| total(it.1)));
    totals.sort_unstable();
    // A straggler is above the middle, so this is the lower median of the others.
    let usual_ns = totals
        .get(totals.len().saturating_sub(2) / 2)
        .copied()
        .unwrap_or(0);
    let stands_out = |(place, delays): &(usize, Vec<Delay>)| {
        let steady_ns =
            total(delays).saturating_sub(delays.iter().map(|it| it.ns).max().unwrap_or(0));
        delays.len() >= FEWEST_TIMES
            && steady_ns >= span_ns(&members[*place]) / NEGLIGIBLE
            && steady_ns / STANDS_OUT >= usual_ns
    };
    delays.into_iter().enumerate().filter(stands_out).collect()
}

/// From the first start to the last end of the visits in the chosen time.
fn span_ns(member: &Member) -> u64 {
    let covered = || member.visits.iter().filter(|it| it.is_covered);
    let end_ns = covered().map(|it| it.end_ns).max().unwrap_or(0);
    end_ns.saturating_sub(covered().next().map_or(0, |it| it.start_ns))
}

/// A delay counts once, at the first meeting that it holds up.
fn delays_of(member: &Member, arrivals: &[Arrival]) -> Vec<Delay> {
    let covered = member.visits.iter().filter(|it| it.is_covered).count();
    let jitter_ns = span_ns(member) / JITTER / covered.max(1) as u64;
    // For each visit at which it was last, all its own lateness up to and with that one.
    let (mut sums, mut delays) = (Vec::<(u32, u64)>::new(), Vec::new());
    for of_visit in arrivals.chunk_by(|a, b| a.visit == b.visit) {
        let sum_by = |visit: u32| {
            sums[..sums.partition_point(|it| it.0 <= visit)]
                .last()
                .map_or(0, |it| it.1)
        };
        let (visit, so_far) = (of_visit[0].visit, sum_by(u32::MAX));
        let delay = |it: &Arrival| {
            let counted_ns = so_far - it.previous.map_or(0, sum_by);
            let ns = it
                .own_ns()
                .min(it.fresh_ns.max(it.excess_ns.saturating_sub(counted_ns)));
            (ns > jitter_ns && ns >= it.late_ns / 2).then_some(Delay {
                visit,
                ns,
                idle_ns: it.idle_ns.min(ns),
                is_first: it.previous.is_none(),
            })
        };
        let worst = of_visit
            .iter()
            .filter_map(delay)
            .max_by_key(|it| (it.ns, it.is_first));
        delays.extend(worst.filter(|_| member.visits[visit as usize].is_covered));
        // One that a longer wait hides here, such as a pipeline's, may count at a later meeting.
        let counted = of_visit.iter().filter(|it| it.own_ns() >= it.late_ns / 2);
        let own_ns = counted.map(Arrival::own_ns).max().unwrap_or(0);
        sums.push((visit, so_far.saturating_add(own_ns)));
    }
    let later = delays.iter().filter(|it| !it.is_first);
    let usual_ns = later.map(|it| it.ns).max().unwrap_or(0);
    delays.retain(|it| it.ns / 2 <= usual_ns);
    delays
}
