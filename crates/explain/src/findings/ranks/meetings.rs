//! The operations that members are inside, and what keeps their other members away.

use super::job::{Entry, Job, Standing};
use super::member::{Blame, for_one};
use crate::findings::cause::Crossing;
use crate::waits::Subject;
use hsatap_trace::Channel;
use hsatap_trace::units::duration;
use std::collections::{BTreeMap, BTreeSet, HashMap};

pub struct Meeting {
    /// As the first of those inside has it.
    pub entry: Entry,
    /// Members, each with the node of its kernel.
    pub inside: Vec<(usize, usize)>,
    /// Members that were inside until they gave up.
    pub aborted: Vec<usize>,
    pub absent: Vec<Absence>,
    /// The ranks in its communicator that have no trace.
    pub unread: Vec<u32>,
    /// The longest and the shortest that one has been inside.
    pub longest_ns: u64,
    pub shortest_ns: u64,
}

pub struct Absence {
    pub member: usize,
    /// The node that its kernel is queued in, if it has submitted one.
    pub queued: Option<usize>,
    pub hold: Hold,
}

/// What keeps a member away.
#[derive(Clone, PartialEq, Eq)]
pub enum Hold {
    /// It is idle, dead, or at work of its own.
    Itself,
    /// The kernels of these nodes, which are in other meetings. Its work or a thread of its is seen
    /// to wait for them if it `is_firm`.
    Inside {
        nodes: Vec<usize>,
        is_firm: bool,
    },
    /// It gave up in other meetings, and ended.
    Aborted,
    /// Its thread waits for the collective of another GPU.
    Sibling,
    Unknown,
}

#[derive(Default)]
pub struct Meetings {
    pub all: Vec<Meeting>,
    /// The places of those that a node's kernel is in, by process and node.
    of_node: HashMap<(usize, usize), Vec<usize>>,
    places: BTreeMap<(Channel, u64), usize>,
}

impl Meetings {
    pub fn of(job: &Job) -> Self {
        let mut meetings = Self::default();
        for (place, (member, history)) in job.members.iter().zip(&job.histories).enumerate() {
            for entry in history.unfinished().filter(|_| !member.has_faulted()) {
                let (channel, sequence) = (entry.channel, entry.operation.sequence);
                if let Standing::Inside(node) = job.standing(place, channel, sequence) {
                    let at = meetings.enter(entry, member.case.process.age_ns(node));
                    meetings.all[at].inside.push((place, node));
                    meetings
                        .of_node
                        .entry((member.case.position, node))
                        .or_default()
                        .push(at);
                }
            }
            for abort in &job.aborts[place] {
                let at = meetings.enter(&abort.entry, abort.waited_ns);
                meetings.all[at].aborted.push(place);
            }
        }
        let mut holds = HashMap::new();
        for at in 0..meetings.all.len() {
            (meetings.all[at].absent, meetings.all[at].unread) =
                meetings.absentees(job, &meetings.all[at].entry, &mut holds);
        }
        meetings
    }

    /// Notes one member's wait, and returns the place of its meeting.
    fn enter(&mut self, entry: &Entry, waited_ns: u64) -> usize {
        let key = (entry.channel, entry.operation.sequence);
        let at = *self.places.entry(key).or_insert_with(|| {
            self.all.push(Meeting::new(*entry));
            self.all.len() - 1
        });
        let meeting = &mut self.all[at];
        meeting.longest_ns = meeting.longest_ns.max(waited_ns);
        meeting.shortest_ns = meeting.shortest_ns.min(waited_ns);
        at
    }

    pub fn place(&self, channel: Channel, sequence: u64) -> Option<usize> {
        self.places.get(&(channel, sequence)).copied()
    }

    /// The highest sequence number among a channel's meetings. A group makes several at once.
    pub fn latest(&self, channel: Channel) -> u64 {
        let mut own = self.places.range((channel, 0)..=(channel, u64::MAX));
        own.next_back().map_or(0, |(key, _)| key.1)
    }

    fn absentees(
        &self,
        job: &Job,
        entry: &Entry,
        holds: &mut HashMap<(usize, Option<usize>), Hold>,
    ) -> (Vec<Absence>, Vec<u32>) {
        let (channel, group) = (entry.channel, &job.groups[&entry.channel.communicator]);
        let ranks = match (channel.route, group.size) {
            (Some((from, to)), _) => BTreeSet::from([from, to]),
            (None, Some(size)) => (0..size).collect(),
            (None, None) => group.seats.keys().copied().collect(),
        };
        let (mut absent, mut unread) = (Vec::new(), Vec::new());
        for rank in ranks {
            let Some(&member) = group.seats.get(&rank) else {
                unread.push(rank);
                continue;
            };
            let standing = job.standing(member, channel, entry.operation.sequence);
            let queued = if let Standing::Queued(node) = standing {
                Some(node)
            } else {
                None
            };
            let is_gone = job.members[member].has_faulted() || job.silent_ns(member).is_some();
            let hold = match standing {
                Standing::Through => continue,
                _ if is_gone => Hold::Itself,
                Standing::Inside(_) => continue,
                Standing::Unknown => Hold::Unknown,
                _ if !job.aborts[member].is_empty() => Hold::Aborted,
                _ => holds
                    .entry((member, queued))
                    .or_insert_with(|| self.hold(job, member, queued))
                    .clone(),
            };
            absent.push(Absence {
                member,
                queued,
                hold,
            });
        }
        (absent, unread)
    }

    /// What holds up a member's queued kernel, or else the thread that has yet to submit it.
    fn hold(&self, job: &Job, member: usize, queued: Option<usize>) -> Hold {
        let member = &job.members[member];
        let (position, process) = (member.case.position, member.case.process);
        let threads = (0..process.nodes.len())
            .filter(|&it| matches!(process.nodes[it].subject, Subject::Thread(_)));
        let awaited = process.ahead(&queued.map_or_else(|| threads.collect(), |node| vec![node]));
        let is_collective = |&node: &usize| {
            self.of_node.contains_key(&(position, node))
                || member.case.collective_at(node).is_some()
        };
        let is_own = |&node: &usize| queued.is_some() || process.gpu_of(node) == member.gpu;
        let (mut nodes, others): (Vec<usize>, Vec<usize>) = awaited
            .iter()
            .copied()
            .filter(is_collective)
            .partition(is_own);
        let is_firm = !nodes.is_empty();
        if !is_firm && queued.is_none() {
            nodes.extend(member.running().filter(is_collective));
        }
        match () {
            _ if member.has_trouble && awaited.iter().any(|node| member.trouble.contains(node)) => {
                Hold::Itself
            }
            _ if nodes
                .iter()
                .any(|&node| !self.of_node.contains_key(&(position, node))) =>
            {
                Hold::Unknown
            }
            _ if !nodes.is_empty() => Hold::Inside { nodes, is_firm },
            _ if !others.is_empty() => Hold::Sibling,
            _ if queued.is_none() && !member.has_trouble && member.is_unrecorded() => Hold::Unknown,
            _ => Hold::Itself,
        }
    }

    /// The places of the meetings that keep a member away.
    pub fn holding(&self, job: &Job, absence: &Absence) -> impl Iterator<Item = usize> {
        let position = job.members[absence.member].case.position;
        let nodes = if let Hold::Inside { nodes, .. } = &absence.hold {
            &nodes[..]
        } else {
            &[]
        };
        let aborts = job.aborts[absence.member].iter();
        let aborts = aborts.filter(|_| absence.hold == Hold::Aborted);
        nodes
            .iter()
            .flat_map(move |&node| self.of_node[&(position, node)].iter().copied())
            .chain(
                aborts.filter_map(|it| self.place(it.entry.channel, it.entry.operation.sequence)),
            )
    }

    /// The meetings as parts of the wait-for graph.
    pub fn crossings(&self, job: &Job, blames: &[Blame]) -> Vec<Crossing> {
        let suspects = BTreeSet::from_iter(blames.iter().flat_map(|it| &it.members));
        let at_fault = BTreeSet::from_iter(blames.iter().flat_map(|it| &it.meetings));
        let process = |member: usize| job.members[member].case.position;
        let crossing = |(place, meeting): (usize, &Meeting)| {
            let first = meeting
                .inside
                .first()
                .map_or_else(|| meeting.aborted[0], |it| it.0);
            let mut crossing = Crossing {
                process: process(first),
                label: job.describe(&meeting.entry),
                age_ns: meeting.longest_ns,
                is_cause: at_fault.contains(&place),
                waiters: meeting
                    .inside
                    .iter()
                    .map(|&(member, node)| (process(member), node))
                    .collect(),
                ..Crossing::default()
            };
            for Absence {
                member,
                queued,
                hold,
            } in &meeting.absent
            {
                let (it, is_suspect) = (&job.members[*member], suspects.contains(member));
                match (queued, hold) {
                    (Some(node), _) => crossing.awaited.push((process(*member), *node)),
                    (None, Hold::Inside { nodes, .. }) => crossing
                        .awaited
                        .extend(nodes.iter().map(|&node| (process(*member), node))),
                    (None, _) => {
                        crossing
                            .absent
                            .push((process(*member), it.gpu, it.label(), is_suspect))
                    }
                }
            }
            crossing
        };
        self.all.iter().enumerate().map(crossing).collect()
    }
}

impl Meeting {
    fn new(entry: Entry) -> Self {
        Self {
            entry,
            inside: Vec::new(),
            aborted: Vec::new(),
            absent: Vec::new(),
            unread: Vec::new(),
            longest_ns: 0,
            shortest_ns: u64::MAX,
        }
    }

    /// Those inside, less any that have died there, and then those that gave up.
    pub fn waiters(&self) -> Vec<usize> {
        let absent = BTreeSet::from_iter(self.absent.iter().map(|it| it.member));
        self.inside
            .iter()
            .map(|it| it.0)
            .filter(|it| !absent.contains(it))
            .chain(self.aborted.iter().copied())
            .collect()
    }

    /// The process and node of the first of those.
    pub fn example(&self, job: &Job) -> Option<(usize, usize)> {
        let first = *self.waiters().first()?;
        let &(member, node) = self.inside.iter().find(|it| it.0 == first)?;
        Some((job.members[member].case.position, node))
    }

    /// Such as `in which ranks 0-1 have waited for 12.0 s`.
    pub fn waiting(&self, job: &Job) -> String {
        let waiters = self.waiters();
        if waiters == self.aborted {
            let (who, wait) = (job.who(waiters), duration(self.longest_ns));
            return format!("in which {who} waited for {wait} and gave up");
        }
        let have = for_one(waiters.len(), "has", "have");
        format!(
            "in which {} {have} waited for {}",
            job.who(waiters),
            duration(self.longest_ns)
        )
    }
}
