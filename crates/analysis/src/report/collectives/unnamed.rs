//! Collective kernels of which only the names are known. The Nth of all ranks belong together if
//! each rank has as many, and they run at the same time.

use hsatap_trace::ProcessState;

use super::member::{Member, Part, Visit};
use crate::scope::Scope;

/// A root can be through a small broadcast before a receiver has begun.
const ONE_MAY_MISS_IN: usize = 20;

/// The parts of their meetings, or why there are none. Times may be off by `tolerance_ns`.
pub fn meet(
    scope: &Scope,
    members: &[Member],
    channel: u32,
    tolerance_ns: u64,
) -> Result<Vec<Part>, String> {
    let places = Vec::from_iter((0..members.len()).filter(|&it| !members[it].unnamed.is_empty()));
    if places.len() < 2 {
        return Ok(Vec::new());
    }
    let times = |member: usize, visit: u32| {
        let Visit {
            start_ns, end_ns, ..
        } = members[member].visits[visit as usize];
        [start_ns, end_ns].map(|ns| {
            ns.saturating_add_signed(scope.processes[members[member].process].clock_offset)
        })
    };
    let is_cut = |&it: &usize| {
        let trace = scope.processes[members[it].process].trace;
        members[it].lacks_unnamed
            || trace.has_holes()
            || trace.process.state != ProcessState::Exited && !trace.process.is_imported()
    };
    // Of traces that begin or end at different places, only what they all cover can be counted.
    let (mut from_ns, mut until_ns) = (0, u64::MAX);
    if places.iter().any(is_cut) {
        for &place in &places {
            let visits = &members[place].unnamed;
            from_ns = from_ns.max(times(place, visits[0])[0].saturating_sub(tolerance_ns));
            until_ns = until_ns
                .min(times(place, visits[visits.len() - 1])[1].saturating_add(tolerance_ns));
        }
    }
    let within = |&place: &usize| {
        let is_within = |&visit: &u32| matches!(times(place, visit), [start, end] if end >= from_ns && start <= until_ns);
        Vec::from_iter(members[place].unnamed.iter().copied().filter(is_within))
    };
    let lists = Vec::from_iter(places.iter().map(within));
    let counts = || lists.iter().map(Vec::len);
    let (fewest, most) = (counts().min().unwrap_or(0), counts().max().unwrap_or(0));
    if fewest != most {
        return Err(format!("the ranks ran between {fewest} and {most} of them"));
    }
    let (mut parts, mut apart) = (Vec::new(), 0);
    for number in 0..most {
        let all = || {
            places
                .iter()
                .zip(&lists)
                .map(|(&member, list)| (member, list[number]))
        };
        let bounds = all().map(|(member, visit)| times(member, visit));
        let [start, end] = bounds.fold([0, u64::MAX], |[a, b], [start, end]| {
            [a.max(start), b.min(end)]
        });
        let overlap = start <= end.saturating_add(tolerance_ns);
        apart += usize::from(!overlap);
        let part = |(member, visit)| Part {
            channel,
            sequence: number as u64,
            member: member as u32,
            visit,
        };
        parts.extend(all().filter(|_| overlap).map(part));
    }
    match apart * ONE_MAY_MISS_IN > most {
        true => Err(format!(
            "in {apart} of {most} cases those with one number did not run at the same time"
        )),
        false => Ok(parts),
    }
}
