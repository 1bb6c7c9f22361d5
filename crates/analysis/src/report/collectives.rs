//! Matches the ranks' collective kernels, to find the rank that the others wait for.
//!
//! The Nth of each rank belong together. Where a trace lacks some, those of one host are matched by
//! time instead, since all ranks are in a collective at once.

use std::cmp::Reverse;

use hsatap_trace::State;
use rustc_hash::FxHashMap;

use super::{Collectives, Straggler};
use crate::Scope;
use crate::busy::Busy;
use crate::listing;
use crate::timeline::{Call, Lane};

/// How many collectives of each rank are matched.
pub(super) const MAX_COLLECTIVES: usize = 1_000_000;

/// How many collectives that began before another ended are considered as its partner.
const NEIGHBOURS: usize = 4;

/// What a rank did between two collectives.
#[derive(Clone, Copy, Default)]
struct Approach {
    previous: Option<u32>,
    /// The duration and name of its longest kernel.
    longest: Option<(u64, u32)>,
    idle_ns: u64,
}

/// One GPU of one process.
struct Rank {
    process: usize,
    gpu: u32,
    collectives: usize,
    /// The meeting that it was last matched with.
    latest: Option<usize>,
    busy: Busy,
    approach: Approach,
}

/// The ranks' Nth collective.
#[derive(Clone, Copy, Default)]
struct Meeting {
    arrived: u32,
    last_rank: u32,
    /// Arrivals are comparable numbers of nanoseconds, of which a greater one is later.
    last_arrival: i64,
    sum_of_arrivals: i128,
    approach: Approach,
}

pub(super) struct Matcher<'a> {
    scope: &'a Scope<'a>,
    /// Across hosts starts cannot be compared, but a collective ends at once on all ranks.
    by_duration: bool,
    is_needed: bool,
    has_holes: bool,
    /// If some trace of a single host has holes, the starts and ends of one rank's collectives.
    timetable: Option<Vec<(u64, u64)>>,
    ranks: Vec<Rank>,
    /// For each lane of the current sweep, a place in `ranks`.
    rank_of_lane: Vec<usize>,
    meetings: Vec<Meeting>,
}

impl<'a> Matcher<'a> {
    pub fn new(scope: &'a Scope<'a>, several_hosts: bool) -> Self {
        let mut kernels = scope
            .processes
            .iter()
            .flat_map(|view| view.trace.kernels.values());
        let views = scope.processes.iter().enumerate();
        let mut gpus = views.flat_map(|(at, view)| view.queues().map(move |(_, gpu)| (at, gpu)));
        let first = gpus.next();
        let is_needed =
            gpus.any(|gpu| Some(gpu) != first) && kernels.any(|kernel| kernel.is_collective);
        let has_holes = scope.processes.iter().any(|view| view.trace.has_holes());
        Self {
            scope,
            by_duration: several_hosts,
            is_needed,
            has_holes,
            timetable: (is_needed && has_holes && !several_hosts).then(|| timetable(scope)),
            ranks: Vec::new(),
            rank_of_lane: Vec::new(),
            meetings: Vec::new(),
        }
    }

    /// Whether the run has a collective kernel and more than one GPU to run it.
    #[inline]
    pub fn is_needed(&self) -> bool {
        self.is_needed
    }

    pub fn begin_sweep(&mut self, lanes: &[Lane]) {
        let mut places = FxHashMap::default();
        let place = |&Lane { process, gpu, .. }: &Lane| {
            *places.entry((process, gpu)).or_insert_with(|| {
                let (busy, approach) = Default::default();
                self.ranks.push(Rank {
                    process,
                    gpu,
                    collectives: 0,
                    latest: None,
                    busy,
                    approach,
                });
                self.ranks.len() - 1
            })
        };
        self.rank_of_lane = lanes.iter().map(place).collect();
    }

    /// Takes every kernel, so that the numbering holds whatever the filters hide.
    #[inline]
    pub fn add(&mut self, call: &Call) {
        let (place, launch) = (self.rank_of_lane[call.lane as usize], call.launch);
        let rank = &mut self.ranks[place];
        if call.is_timed() {
            if rank.busy.until != 0 {
                rank.approach.idle_ns += call.start_ns.saturating_sub(rank.busy.until);
            }
            rank.busy.add(call.start_ns, call.end_ns);
        }
        if !launch.collective {
            rank.approach.previous = Some(launch.name);
            rank.approach.longest = rank
                .approach
                .longest
                .max(Some((call.duration_ns(), launch.name)));
            return;
        }
        let (number, approach) = (rank.collectives, std::mem::take(&mut rank.approach));
        rank.collectives += 1;
        let number = match &self.timetable {
            Some(timetable) => at_once_with(timetable, call),
            None => Some(number),
        };
        let is_new = |&number: &usize| number < MAX_COLLECTIVES && Some(number) > rank.latest;
        let Some(number) = number
            .filter(is_new)
            .filter(|_| call.is_timed() && call.covered)
        else {
            return;
        };
        rank.latest = Some(number);
        if number >= self.meetings.len() {
            self.meetings.resize(number + 1, Meeting::default());
        }
        let arrival = match self.by_duration {
            true => (call.duration_ns() as i64).wrapping_neg(),
            false => call.start_ns as i64,
        };
        let meeting = &mut self.meetings[number];
        if meeting.arrived == 0 || arrival > meeting.last_arrival {
            (meeting.last_arrival, meeting.last_rank, meeting.approach) =
                (arrival, place as u32, approach);
        }
        meeting.arrived += 1;
        meeting.sum_of_arrivals += i128::from(arrival);
    }

    /// The result, if at least two ranks ran collectives. Doubts about it go to `notes`.
    pub fn finish(self, notes: &mut Vec<String>) -> Option<Collectives> {
        let counts = self
            .ranks
            .iter()
            .map(|rank| rank.collectives)
            .filter(|&count| count > 0);
        let ranks = counts.clone().count() as u32;
        let (fewest, most) = (counts.clone().min()?, counts.max()?);
        if ranks < 2 {
            return None;
        }
        let mut traces = self.scope.processes.iter().map(|view| view.trace);
        if self.by_duration && traces.any(|trace| trace.accounting.overwritten > 0) {
            notes.push("Collectives are not matched across hosts, since some kernels were overwritten; choose one host's ranks with --rank, or raise HSATAP_MAX_SIZE.".into());
            return None;
        }
        if self.timetable.is_some() {
            notes.push("Collectives are matched by their times, since some kernels were overwritten or recording was paused.".into());
        } else if self.has_holes {
            notes.push("Recording was paused, so the hosts' collectives belong together only if all ranks paused and resumed at the same place in the program.".into());
        } else if fewest != most {
            notes.push(format!(
                "The ranks ran between {fewest} and {most} collective kernels, so those with one number may not belong together."
            ));
        }
        if most > MAX_COLLECTIVES {
            notes.push(format!(
                "Only the first {MAX_COLLECTIVES} collectives are matched across ranks."
            ));
        }
        let mut last_at: FxHashMap<u32, Vec<&Meeting>> = FxHashMap::default();
        for meeting in self
            .meetings
            .iter()
            .filter(|meeting| meeting.arrived == ranks)
        {
            last_at.entry(meeting.last_rank).or_default().push(meeting);
        }
        let mut stragglers: Vec<_> = last_at
            .iter()
            .map(|(&rank, at)| self.straggler(rank, at))
            .collect();
        stragglers.sort_by_key(|row| (Reverse(row.late_ns), row.rank, row.pid, row.gpu));
        Some(Collectives {
            matched: stragglers.iter().map(|row| row.times_last).sum(),
            ranks: ranks.into(),
            method: if self.by_duration {
                "duration"
            } else {
                "start"
            },
            stragglers,
        })
    }

    fn straggler(&self, rank: u32, meetings: &[&Meeting]) -> Straggler {
        let rank = &self.ranks[rank as usize];
        let process = &self.scope.processes[rank.process].trace.process;
        // Weighting by lateness names what came before the waits that matter.
        let usual = |name_of: fn(&Approach) -> Option<u32>| {
            let mut weights: FxHashMap<Option<u32>, u128> = FxHashMap::default();
            for meeting in meetings {
                *weights.entry(name_of(&meeting.approach)).or_default() +=
                    u128::from(meeting.late_ns());
            }
            let (name, _) = weights
                .into_iter()
                .max_by_key(|&(name, weight)| (weight, name))?;
            Some(self.scope.short_name(name?).to_owned())
        };
        let sum = |part: fn(&Meeting) -> u64| {
            meetings
                .iter()
                .map(|m| part(m))
                .fold(0, u64::saturating_add)
        };
        Straggler {
            rank: process.rank,
            pid: process.pid,
            host: process.host.to_string(),
            gpu: rank.gpu,
            times_last: meetings.len() as u64,
            late_ns: sum(Meeting::late_ns),
            ran_before: usual(|approach| approach.previous),
            longest_before: usual(|approach| Some(approach.longest?.1)),
            idle_before_ns: sum(|meeting| meeting.approach.idle_ns),
        }
    }
}

/// The starts and ends of the timed collectives of the first rank that has any.
fn timetable(scope: &Scope) -> Vec<(u64, u64)> {
    let of_process = |process: usize| {
        let (view, mut first_gpu) = (&scope.processes[process], None);
        let collectives = listing::kernels(scope, process).filter(|(gpu, _, packet)| {
            packet.state == State::Timed
                && view.launch(packet.argument).collective
                && scope.filter.gpus.contains(*gpu)
                && first_gpu.get_or_insert(*gpu) == gpu
        });
        let times = collectives.map(|(_, _, packet)| (packet.start_ns, packet.end_ns));
        times.take(MAX_COLLECTIVES).collect::<Vec<_>>()
    };
    let mut all = (0..scope.processes.len()).map(of_process);
    all.find(|times| !times.is_empty()).unwrap_or_default()
}

/// The place of the collective that overlaps `call` and ends closest to it.
fn at_once_with(timetable: &[(u64, u64)], call: &Call) -> Option<usize> {
    let begun = timetable.partition_point(|&(start, _)| start < call.end_ns);
    (begun.saturating_sub(NEIGHBOURS)..begun)
        .filter(|&place| timetable[place].1 > call.start_ns)
        .min_by_key(|&place| timetable[place].1.abs_diff(call.end_ns))
}

impl Meeting {
    /// How much later than the mean of the others the last rank arrived.
    fn late_ns(&self) -> u64 {
        let last = i128::from(self.last_arrival);
        (last - (self.sum_of_arrivals - last) / i128::from(self.arrived - 1)) as u64
    }
}
