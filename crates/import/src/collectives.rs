//! Decides which process groups' operations can be numbered alike on all ranks.
//!
//! The files have no sequence numbers, and each rank starts its profiler on its own. So the n-th
//! operations of two ranks count as one only if the ranks' whole lists agree, and lie in the same
//! marked steps or begin at the same time.

use crate::link::{Linked, Operation};
use crate::process::{About, Group};
use hsatap_trace::format::operation::Function;
use hsatap_trace::text::printable;
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};

/// What synchronised hosts' clocks may differ by.
const CLOCK_ERROR_NS: u64 = 1_000_000;

/// What is the same for all members of a group, and for no other group.
pub fn identity(group: &Group) -> (String, String) {
    (group.name.clone(), group.ranks.clone())
}

/// A process's rank within a group.
pub fn rank_in(group: &Group, about: &About) -> Option<u32> {
    let own = about.rank?;
    if about.world_size == Some(group.size) {
        return own.try_into().ok();
    }
    // A long list is cut short with dots.
    let members = group.ranks.trim_matches(['[', ']']).split(',');
    let mut members = members.map_while(|it| it.trim().parse::<u64>().ok());
    Some(members.position(|it| it == own)? as u32)
}

/// Drops the operations that cannot be numbered safely, and says so. Their kernels stay.
pub fn keep_those_that_match(processes: &mut [Linked]) -> Option<String> {
    let mut groups = BTreeMap::<_, Vec<Member>>::new();
    for process in processes.iter() {
        let operations = process.operations.iter();
        for (place, operations) in operations.into_group_map_by(|it| it.collective.group) {
            let group = &process.groups[place as usize];
            groups.entry(identity(group)).or_default().push(Member {
                process,
                group,
                operations,
            });
        }
    }
    groups.retain(|_, members| !members.iter().all(|it| it.matches(&members[0])));
    let doubtful = BTreeSet::from_iter(groups.into_keys());
    for process in processes {
        let groups = process.groups.iter();
        let are_kept = Vec::from_iter(groups.map(|it| !doubtful.contains(&identity(it))));
        (process.operations).retain(|it| are_kept[it.collective.group as usize]);
    }
    let (name, _) = doubtful.first()?;
    Some(format!(
        "the collectives of process group {}{} are left unnamed, because the files do not show \
         which of them belong together; profile the same steps on every rank",
        printable(name),
        if doubtful.len() > 1 {
            " and others"
        } else {
            ""
        },
    ))
}

struct Member<'a> {
    process: &'a Linked,
    group: &'a Group,
    operations: Vec<&'a Operation>,
}

impl Member<'_> {
    fn matches(&self, other: &Self) -> bool {
        let is_marked = self.list().any(|(step, ..)| step.is_some());
        let ([start, end], [other_start, other_end]) = (self.first_times(), other.first_times());
        let begin_together = start.max(other_start) <= end.min(other_end) + CLOCK_ERROR_NS;
        rank_in(self.group, &self.process.about).is_some()
            && self.list().eq(other.list())
            && (is_marked || begin_together)
    }

    /// Each operation's step, function and size. In an all-to-all, the ranks' sizes may differ.
    fn list(&self) -> impl Iterator<Item = (Option<&[u8]>, Function, Option<u64>)> {
        let process = self.process;
        self.operations.iter().map(move |it| {
            let step = process.contexts[it.context as usize].process_range;
            let label = step.map(|it| process.ranges.all[it as usize].label);
            let (function, count) = (it.collective.function, it.collective.count);
            let step = label.map(|it| &*process.texts[it as usize]);
            (
                step,
                function,
                (function != Function::Other).then_some(count),
            )
        })
    }

    fn first_times(&self) -> [u64; 2] {
        let epoch = self.process.about.epoch_ns.unwrap_or(0);
        <[u64; 2]>::from(self.operations[0].times).map(|ns| ns.saturating_add(epoch).min(1 << 63))
    }
}
