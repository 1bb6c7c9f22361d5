//! Matches the ranks' collective kernels, to tell waiting from transfer and to find stragglers.

mod lateness;
mod member;
mod operations;
mod unnamed;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use hsatap_trace::members::Ranks;
use hsatap_trace::{Channel, Collective, CommunicatorId, Mode, units};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Collectives, Report, Straggler};
use crate::numbering::Numbering;
use crate::scope::Scope;
use crate::timeline::{Call, Lane};
use lateness::{Arrival, Delay};
use member::{Approach, Member, Part};
use operations::Operations;

/// How many operations are matched, over all ranks.
const MAX_PARTS: usize = 2_000_000;

pub(super) struct Matcher<'a> {
    scope: &'a Scope<'a>,
    is_needed: bool,
    members: Vec<Member>,
    /// For each member, how many more parts there is room for.
    room: Vec<usize>,
    /// For each lane of the current sweep, a place in `members` and its queue.
    lanes: Vec<(usize, u32)>,
    /// Those of the current sweep's processes.
    tables: FxHashMap<usize, hsatap_trace::Collectives>,
    out_of_step: BTreeSet<CommunicatorId>,
    ranks: Ranks,
    channels: Numbering<Channel>,
    /// Each communicator's size, and the ranks in it that are in the scope.
    seats: FxHashMap<CommunicatorId, (Option<u32>, FxHashSet<u32>)>,
    parts: Vec<Part>,
    operations: Operations,
}

impl<'a> Matcher<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Self {
        let mut kernels = scope
            .processes
            .iter()
            .flat_map(|view| view.trace.kernels.values());
        Self {
            scope,
            is_needed: kernels.any(|kernel| kernel.is_collective),
            members: Vec::new(),
            room: Vec::new(),
            lanes: Vec::new(),
            tables: FxHashMap::default(),
            out_of_step: hsatap_trace::Collectives::out_of_step(
                scope.processes.iter().map(|view| view.trace),
            ),
            ranks: Ranks::default(),
            channels: Numbering::new(),
            seats: FxHashMap::default(),
            parts: Vec::new(),
            operations: Operations::new(),
        }
    }

    /// Whether the run has a collective kernel.
    #[inline]
    pub fn is_needed(&self) -> bool {
        self.is_needed
    }

    pub fn begin_sweep(&mut self, lanes: &[Lane]) {
        let mut places = FxHashMap::default();
        self.tables.clear();
        self.lanes.clear();
        for &Lane {
            process,
            gpu,
            queue,
        } in lanes.iter().filter(|_| self.is_needed)
        {
            let place = *places.entry((process, gpu)).or_insert_with(|| {
                self.members.push(Member::new(process, gpu));
                self.room.push(MAX_PARTS / self.scope.processes.len());
                self.members.len() - 1
            });
            self.lanes.push((place, queue));
            self.tables.entry(process).or_insert_with(|| {
                let trace = self.scope.processes[process].trace;
                let table = hsatap_trace::Collectives::comparable(trace, &self.out_of_step);
                self.ranks.add(process, trace, table.gpus());
                let is_chosen = |it: &(_, &Option<u32>)| {
                    it.1.is_none_or(|gpu| self.scope.filter.gpus.contains(gpu))
                };
                for (it, _) in trace
                    .communicators
                    .iter()
                    .zip(table.gpus())
                    .filter(is_chosen)
                {
                    self.seats
                        .entry(it.id)
                        .or_insert((it.size, FxHashSet::default()))
                        .1
                        .insert(it.rank);
                }
                table
            });
        }
    }

    /// Takes every kernel, so that the matching holds whatever the filters hide.
    #[inline]
    pub fn add(&mut self, call: &Call) {
        let (place, queue) = self.lanes[call.lane as usize];
        match call.launch.collective {
            true => self.add_collective(place, queue, call),
            false => self.members[place].add_computing(call),
        }
    }

    fn add_collective(&mut self, place: usize, queue: u32, call: &Call) {
        let (member, room) = (&mut self.members[place], &mut self.room[place]);
        let collective = self.tables[&member.process].of_kernel(queue, call.index);
        let visit = (call.is_timed() && *room > 0).then(|| member.add_visit(call));
        *room = room.saturating_sub(collective.map_or(1, |it| it.operations.len()));
        let Some(collective @ Collective { operations, .. }) = collective else {
            member.lacks_unnamed |= visit.is_none();
            return member.unnamed.extend(visit);
        };
        let trace = self.scope.processes[member.process].trace;
        let own = &trace.communicators[operations[0].communicator as usize];
        if call.chosen {
            self.operations.add(own, collective, place as u32, visit);
        }
        let (Some(visit), first) = (visit, self.parts.len()) else {
            return;
        };
        for operation in operations {
            let channel = operation.channel(own);
            if channel.route.is_none_or(|(from, to)| from != to) {
                let channel = self.channels.number(channel);
                self.parts.push(Part {
                    channel,
                    sequence: operation.sequence,
                    member: place as u32,
                    visit,
                });
            }
        }
        // A group's operations in one channel meet together.
        let mut new = self.parts.split_off(first);
        new.sort_unstable();
        new.dedup_by_key(|it| it.channel);
        self.parts.extend(new);
    }

    pub fn finish(mut self, report: &mut Report) {
        self.members
            .iter_mut()
            .for_each(|it| it.close_visits(u64::MAX));
        let by_duration = report.disturbance.hosts > 1;
        let tolerance_ns = report
            .disturbance
            .host_clock_error_ns
            .filter(|_| by_duration)
            .unwrap_or(0);
        let has_identity = !self.channels.values.is_empty();
        match unnamed::meet(
            self.scope,
            &self.members,
            self.channels.values.len() as u32,
            tolerance_ns,
        ) {
            Ok(parts) => self.parts.extend(parts),
            Err(why) => report.notes.push(format!(
                "{} are not matched across ranks, since their communicators are unknown and {why}.",
                if has_identity {
                    "Some collective kernels"
                } else {
                    "Collective kernels"
                }
            )),
        }
        if !self.out_of_step.is_empty() {
            report.notes.push(format!(
                "The operations of {} count as unknown, since RCCL reports graphs that need the network differently on each rank.",
                hsatap_trace::text::count(self.out_of_step.len() as u64, "communicator")
            ));
        }
        if self.room.contains(&0) {
            let most = units::count((MAX_PARTS / self.scope.processes.len()) as u64);
            report.notes.push(format!(
                "Only each rank's first {most} collectives are timed and matched."
            ));
        }
        let (matched, arrivals) = self.meet(by_duration);
        let stragglers = lateness::stragglers(&self.members, arrivals);
        let rank_of = std::mem::take(&mut self.ranks).settle();
        let row = |(place, delays): &(usize, Vec<Delay>)| {
            self.straggler(&self.members[*place], delays, &rank_of)
        };
        let mut stragglers = Vec::from_iter(stragglers.iter().map(row));
        stragglers.sort_by_key(|row| (Reverse(row.late_ns), row.rank, row.pid, row.gpu));
        let ranks = self
            .members
            .iter()
            .filter(|it| !it.visits.is_empty())
            .count() as u64;
        let operations = self
            .operations
            .finish(&self.members, !report.disturbance.sampled);
        report.collectives = (ranks > 1 || !operations.is_empty()).then_some(Collectives {
            matched,
            ranks,
            method: if by_duration { "duration" } else { "start" },
            stragglers,
            operations,
        });
    }

    /// Gives the visits their waits. Returns the number of meetings, and who came last to each.
    fn meet(&mut self, by_duration: bool) -> (u64, Vec<Arrival>) {
        let mut parts = std::mem::take(&mut self.parts);
        parts.sort_unstable();
        let (mut matched, mut arrivals, mut before) = (0, Vec::new(), None::<&[Part]>);
        for meeting in parts.chunk_by(|a, b| (a.channel, a.sequence) == (b.channel, b.sequence)) {
            let (in_scope, all) = match self.channels.values.get(meeting[0].channel as usize) {
                None => (meeting.len(), meeting.len()),
                Some(Channel { route: Some(_), .. }) => (2, 2),
                Some(channel) => {
                    let (size, seats) = self
                        .seats
                        .get(&channel.communicator)
                        .map_or((None, 0), |it| (it.0, it.1.len()));
                    (seats, size.map_or(seats, |size| size as usize))
                }
            };
            let (last, waits) = lateness::waits(&self.members, meeting, by_duration);
            let mut is_covered = true;
            for (part, &wait_ns) in meeting.iter().zip(&waits) {
                let visit = &mut self.members[part.member as usize].visits[part.visit as usize];
                visit.wait_ns = visit.wait_ns.max(Some(wait_ns));
                visit.lacks_a_partner |= meeting.len() != all || all < 2;
                is_covered &= visit.is_covered;
            }
            if meeting.len() == in_scope && in_scope > 1 {
                let is_alike =
                    |it: &&[Part]| it[0].channel == meeting[0].channel && it.len() == meeting.len();
                let before = before.replace(meeting).filter(is_alike);
                arrivals.push(Arrival::new(&self.members, meeting, before, (last, &waits)));
                matched += u64::from(is_covered);
            }
        }
        (matched, arrivals)
    }

    fn straggler(
        &self,
        member: &Member,
        delays: &[Delay],
        rank_of: &impl Fn(usize, u32) -> Option<u32>,
    ) -> Straggler {
        let process = &self.scope.processes[member.process].trace.process;
        let approach = |delay: &Delay| member.visits[delay.visit as usize].approach;
        // Weighting by lateness names what came before the waits that matter.
        let usual = |name_of: fn(Approach) -> Option<u32>| {
            let mut weights: FxHashMap<Option<u32>, u128> = FxHashMap::default();
            for delay in delays {
                *weights.entry(name_of(approach(delay))).or_default() += u128::from(delay.ns);
            }
            let (name, _) = weights
                .into_iter()
                .max_by_key(|&(name, weight)| (weight, name))?;
            Some(self.scope.short_name(name?).to_owned())
        };
        let sum =
            |part: &dyn Fn(&Delay) -> u64| delays.iter().map(part).fold(0, u64::saturating_add);
        let is_full = process.mode == Mode::Full;
        Straggler {
            rank: rank_of(member.process, member.gpu),
            pid: process.pid,
            host: process.host.to_string(),
            gpu: member.gpu,
            times_last: delays.len() as u64,
            late_ns: sum(&|delay| delay.ns),
            ran_before: usual(|approach| approach.previous),
            longest_before: usual(|approach| Some(approach.longest?.1)).filter(|_| is_full),
            idle_before_ns: is_full.then(|| sum(&|delay| delay.idle_ns)),
        }
    }
}
