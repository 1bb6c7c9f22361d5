//! A job's members and communicators, and how far each member has come in each.

use super::member::{Member, numbered, who};
use crate::Suspect;
use crate::findings::case::Case;
use crate::findings::cause::Cause;
use crate::waits::name;
use hsatap_trace::members::Ranks;
use hsatap_trace::{Channel, Collectives, CommunicatorId, Operation, ProcessState, Text, units};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// How many finished operations are kept of the whole job, and at least of each process.
const KEPT_OF_JOB: usize = 2_000_000;
const KEPT_OF_PROCESS: usize = 256;
/// More ranks than this is a damaged number.
const MAX_WORLD: u32 = 1 << 20;
/// Processes that are killed together end within this time.
const TOGETHER_NS: u64 = 1_000_000_000;
/// Live traces are read one after another, so their heartbeats may be this far apart.
const STOPPED_NS: u64 = 5_000_000_000;

pub struct Job<'a> {
    pub members: Vec<Member<'a>>,
    /// For each member, its latest operations in the order of submission.
    pub histories: Vec<History>,
    /// For each member, the operations that it gave up.
    pub aborts: Vec<Vec<Abort>>,
    pub groups: BTreeMap<CommunicatorId, Group>,
    /// The communicators whose operations are left out, since their numbers cannot be compared.
    pub out_of_step: BTreeSet<CommunicatorId>,
    /// The longest that a collective kernel has run.
    longest_wait_ns: u64,
    /// The last sign of life of a member that is in a collective, and whether one lives.
    waited_until: (u64, bool),
}

/// A communicator.
#[derive(Default)]
pub struct Group {
    pub size: Option<u32>,
    name: Text,
    /// The members, by their ranks in it.
    pub seats: BTreeMap<u32, usize>,
}

#[derive(Default)]
pub struct History {
    pub entries: Vec<Entry>,
    channels: HashMap<Channel, Progress>,
}

#[derive(Default)]
struct Progress {
    submitted: u64,
    /// Places among the entries, by rising sequence number.
    entries: Vec<u32>,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub channel: Channel,
    pub operation: Operation,
    pub kernel: Option<(u32, u64)>,
    is_finished: bool,
}

/// An operation that a member waited in until it gave up.
#[derive(Clone, Copy)]
pub struct Abort {
    pub entry: Entry,
    pub waited_ns: u64,
}

/// Where a member stands with an operation. Numbers are nodes of its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Through,
    Inside(usize),
    Queued(usize),
    NotSubmitted,
    Unknown,
}

impl<'a> Job<'a> {
    /// `causes` are all but the stuck collectives. `find_aborts` gets the job without its aborts.
    pub fn new(
        cases: &'a [Case<'a>],
        causes: &[Cause],
        find_aborts: impl FnOnce(&Self) -> Vec<Vec<Abort>>,
    ) -> Self {
        let mut job = Self {
            members: Vec::new(),
            histories: Vec::new(),
            aborts: Vec::new(),
            groups: BTreeMap::new(),
            out_of_step: Collectives::out_of_step(cases.iter().map(|it| it.process.trace)),
            longest_wait_ns: 0,
            waited_until: (0, false),
        };
        let (mut ranks, kept) = (
            Ranks::default(),
            KEPT_OF_PROCESS.max(KEPT_OF_JOB / cases.len()),
        );
        for case in cases {
            let collectives = Collectives::comparable(case.process.trace, &job.out_of_step);
            ranks.add(case.position, case.process.trace, collectives.gpus());
            job.add(case, &collectives, kept);
        }
        let (rank_of, mut troubles) = (ranks.settle(), HashMap::<_, Vec<&Cause>>::new());
        causes
            .iter()
            .for_each(|it| troubles.entry(it.process).or_default().push(it));
        for member in &mut job.members {
            let position = member.case.position;
            member.rank = member.gpu.map_or(member.rank, |gpu| rank_of(position, gpu));
            for cause in troubles.get(&Some(position)).into_iter().flatten() {
                let is_own = |it: &Suspect| it.gpu.is_none() || it.gpu == member.gpu;
                member.has_trouble |= !member.has_siblings || cause.suspects.iter().any(is_own);
                member.trouble.extend(cause.nodes.iter().map(|it| it.1));
            }
        }
        job.aborts = find_aborts(&job);
        for (member, aborts) in job.members.iter().zip(&job.aborts) {
            let given_up_ns = aborts.iter().map(|it| it.waited_ns).max();
            if let Some(age_ns) = member.waited_ns().max(given_up_ns) {
                let (until, lives) = job.waited_until;
                job.longest_wait_ns = job.longest_wait_ns.max(age_ns);
                job.waited_until = (
                    until.max(member.end_unix_ns()),
                    lives || member.state() == ProcessState::Running,
                );
            }
        }
        job
    }

    /// Adds a member for each GPU on which a process communicates, or else one for the process.
    fn add(&mut self, case: &'a Case<'a>, collectives: &Collectives, kept: usize) {
        let trace = case.process.trace;
        let used = trace
            .queues
            .values()
            .iter()
            .filter(|it| it.accounting.submitted > 0);
        let used = BTreeSet::from_iter(used.map(|it| it.gpu));
        let collective = trace.kernels.values().iter().filter(|it| it.is_collective);
        let mut gpus =
            BTreeSet::from_iter(collective.map(|it| it.gpu).filter(|it| used.contains(it)));
        gpus.extend(collectives.gpus().iter().flatten());
        if gpus.is_empty() {
            gpus.extend(used.first());
        }
        let gpus = Vec::from_iter(
            gpus.iter()
                .copied()
                .map(Some)
                .chain(gpus.is_empty().then_some(None)),
        );
        let first = self.members.len();
        for &gpu in &gpus {
            self.histories.push(History::default());
            self.members.push(Member {
                case,
                gpu,
                rank: trace.process.rank,
                has_siblings: gpus.len() > 1,
                trouble: Vec::new(),
                has_trouble: false,
            });
        }
        let member_at = |communicator: usize| {
            let gpu = collectives.gpus()[communicator];
            first + gpus.iter().position(|&it| it == gpu).unwrap_or(0)
        };
        for (place, it) in trace.communicators.iter().enumerate() {
            let group = self.groups.entry(it.id).or_default();
            (group.size, group.name) = (it.size.filter(|&size| size <= MAX_WORLD), it.name.clone());
            group.seats.insert(it.rank, member_at(place));
            let channel = Channel {
                communicator: it.id,
                route: None,
            };
            let channels = &mut self.histories[member_at(place)].channels;
            channels.entry(channel).or_default().submitted = it.submitted;
        }
        let mut all = Vec::from_iter(collectives.iter());
        all.sort_by_key(|it| it.reported_ns);
        let mut left: usize = all.iter().map(|it| it.operations.len()).sum();
        for collective in all {
            for &operation in collective.operations {
                let place = operation.communicator as usize;
                let entry = Entry {
                    channel: operation.channel(&trace.communicators[place]),
                    operation,
                    kernel: collective.kernel,
                    is_finished: collective.is_finished,
                };
                let is_open = entry.kernel.is_some() && !entry.is_finished;
                self.histories[member_at(place)].add(entry, left <= kept || is_open);
                left -= 1;
            }
        }
    }

    /// Those of a channel that have a trace.
    pub fn members_of(&self, channel: Channel) -> Vec<usize> {
        let seats = &self.groups[&channel.communicator].seats;
        match channel.route {
            Some((from, to)) => {
                Vec::from_iter([from, to].iter().filter_map(|it| seats.get(it).copied()))
            }
            None => seats.values().copied().collect(),
        }
    }

    pub fn standing(&self, member: usize, channel: Channel, sequence: u64) -> Standing {
        let (history, process) = (&self.histories[member], self.members[member].case.process);
        let submitted = history.channels.get(&channel).map_or(0, |it| it.submitted);
        // Only collectives are counted in the file during a pause.
        let is_counted = || channel.route.is_none() || !self.members[member].is_unrecorded();
        match history
            .find(channel, sequence)
            .map(|it| &history.entries[it])
        {
            Some(entry) if entry.is_finished => Standing::Through,
            Some(entry) => match entry
                .kernel
                .and_then(|(queue, index)| process.node_of_kernel(queue, index))
            {
                Some(node) if process.running(node).is_some() => Standing::Inside(node),
                Some(node) => Standing::Queued(node),
                None => Standing::Unknown,
            },
            None if sequence > submitted && is_counted() => Standing::NotSubmitted,
            None => Standing::Unknown,
        }
    }

    /// For how long the others have waited on since a member died or was stopped. Nothing for one
    /// that gave up, or had itself been waiting for most of the time.
    pub fn silent_ns(&self, place: usize) -> Option<u64> {
        let (member, (until_ns, one_lives)) = (&self.members[place], self.waited_until);
        let since_ns = until_ns.saturating_sub(member.end_unix_ns());
        let is_silent = match member.state() {
            ProcessState::Running => {
                since_ns
                    > member
                        .case
                        .options
                        .stuck_after_ns()
                        .clamp(TOGETHER_NS, STOPPED_NS)
            }
            _ => one_lives || since_ns > TOGETHER_NS,
        };
        let is_early = || {
            member
                .waited_ns()
                .is_none_or(|ns| ns < self.longest_wait_ns / 2)
        };
        (is_silent && self.aborts[place].is_empty() && is_early()).then_some(since_ns)
    }

    pub fn who(&self, members: impl IntoIterator<Item = usize>) -> String {
        who(members.into_iter().map(|it| &self.members[it]))
    }

    pub fn whereabouts(&self, members: &[usize]) -> Vec<String> {
        let shown = members.iter().take(super::member::MAX_RANKS);
        shown
            .flat_map(|&it| self.members[it].whereabouts(self.silent_ns(it)))
            .collect()
    }

    /// The ranks that the launcher or RCCL has counted, and of which there is no trace.
    pub fn unread_ranks(&self) -> Vec<u32> {
        let read = BTreeSet::from_iter(self.members.iter().filter_map(|it| it.rank));
        let launched = self
            .members
            .iter()
            .filter_map(|it| it.case.process.trace.process.world_size);
        let sizes = launched.chain(self.groups.values().filter_map(|it| it.size));
        let world = sizes
            .max()
            .filter(|_| !read.is_empty())
            .unwrap_or(0)
            .min(MAX_WORLD);
        // A process without a number may be any of them.
        let is_known = self
            .members
            .iter()
            .all(|it| it.rank.is_some() || !it.has_collective_kernels());
        (0..world)
            .filter(|rank| is_known && !read.contains(rank))
            .collect()
    }

    /// Whether the user chose to trace only some ranks.
    pub fn is_partly_traced(&self) -> bool {
        let mut variables = self.members[0].case.process.trace.process.environment();
        variables.any(|(name, _)| name == "HSATAP_RANKS")
    }

    /// Such as `AllReduce 7 of communicator 0x5c1d (ranks 2-3)`.
    pub fn describe(&self, entry: &Entry) -> String {
        let (id, sequence) = (entry.channel.communicator, entry.operation.sequence);
        let group = &self.groups[&id];
        let mut communicator = format!("communicator {id}");
        if !group.name.is_empty() {
            communicator += &format!(" \"{}\"", name(&group.name));
        }
        let seated = |rank: u32| match group.seats.get(&rank) {
            Some(&member) => self.who([member]),
            None => format!("its {}", numbered("member", vec![rank])),
        };
        match entry.channel.route {
            Some((from, to)) => format!(
                "transfer {sequence} from {} to {} in {communicator}",
                seated(from),
                seated(to)
            ),
            None => {
                let untraced = group
                    .size
                    .map_or(0, |size| (size as usize).saturating_sub(group.seats.len()));
                let more = if untraced == 0 {
                    String::new()
                } else {
                    format!(", and {untraced} without a trace")
                };
                let (function, members) = (
                    entry.operation.function.as_str(),
                    self.who(group.seats.values().copied()),
                );
                format!("{function} {sequence} of {communicator} ({members}{more})")
            }
        }
    }
}

impl History {
    fn add(&mut self, entry: Entry, is_kept: bool) {
        let progress = self.channels.entry(entry.channel).or_default();
        // A member that sends to itself has each number twice.
        let is_new = progress.entries.last().is_none_or(|&last| {
            self.entries[last as usize].operation.sequence < entry.operation.sequence
        });
        progress.submitted = progress.submitted.max(entry.operation.sequence);
        if is_kept && is_new {
            progress.entries.push(self.entries.len() as u32);
            self.entries.push(entry);
        }
    }

    /// The place of an operation among the entries.
    pub fn find(&self, channel: Channel, sequence: u64) -> Option<usize> {
        let places = &self.channels.get(&channel)?.entries;
        let found = places.binary_search_by_key(&sequence, |&it| {
            self.entries[it as usize].operation.sequence
        });
        Some(places[found.ok()?] as usize)
    }

    pub fn of_channel(&self, channel: Channel) -> impl Iterator<Item = &Entry> {
        let places = self
            .channels
            .get(&channel)
            .into_iter()
            .flat_map(|it| &it.entries);
        places.map(|&it| &self.entries[it as usize])
    }

    pub fn unfinished(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|it| !it.is_finished)
    }
}

/// Such as `AllReduce of 1,024 × Float32 (4.00 KiB)`.
pub fn call(operation: &Operation) -> String {
    let (function, element) = (operation.function.as_str(), operation.element.as_str());
    let bytes = operation
        .bytes()
        .map(|bytes| format!(" ({})", units::bytes(bytes)));
    let root = operation
        .function
        .has_root()
        .then(|| format!(" with root {}", operation.peer));
    let count = units::count(operation.count);
    format!(
        "{function} of {count} × {element}{}{}",
        bytes.unwrap_or_default(),
        root.unwrap_or_default()
    )
}
