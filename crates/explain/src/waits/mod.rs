//! The wait-for graph of one process.

mod cycles;
mod labels;
mod queue;
mod signals;

pub use labels::{list, name};
pub use queue::{Group, Running, Standing};
pub use signals::Signals;

use hsatap_trace::{Comparison, Context, MemoryCopy, Packet, ProcessState, Text, Trace};
use signals::QueueOrCopy;
use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap};

/// How many packets before a queue's unfinished ones are looked at.
const HISTORY: u64 = 16_384;

/// A queue's latest packets, each with its place among them.
pub fn recent_packets(trace: &Trace, queue: u32) -> impl Iterator<Item = (usize, Packet)> {
    trace.packets(queue).recent(HISTORY).enumerate()
}

/// What a node stands for. Queues and copies are given by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Subject {
    Running(usize),
    Barrier(usize),
    Backlog(usize),
    Copy(usize),
    Signal(u64),
    Thread(u32),
}

pub struct Wait {
    pub subject: Subject,
    pub since_ns: u64,
    /// Positions of the nodes that it waits for.
    pub on: Vec<usize>,
    /// One of them is enough.
    pub any: bool,
    /// Positions of the nodes that wait for it.
    pub waiters: Vec<usize>,
}

pub struct Process<'a> {
    pub trace: &'a Trace,
    /// Whether sentences must say which process they are about.
    pub one_of_many: bool,
    pub signals: Signals,
    pub queues: Vec<Standing>,
    pub nodes: Vec<Wait>,
    /// For each node, whether submitted work is not enough to end it.
    pub needs_help: Vec<bool>,
    /// By name and code.
    short_names: OnceCell<HashMap<(Text, u64), String>>,
}

/// The nodes of one queue.
#[derive(Clone, Copy, Default)]
struct QueueNodes {
    position: usize,
    running: Option<usize>,
    barrier: Option<usize>,
    backlog: Option<usize>,
}

#[derive(Default)]
struct Lookup {
    queues: HashMap<u32, QueueNodes>,
    copies: Vec<usize>,
    signals: BTreeMap<u64, usize>,
}

impl<'a> Process<'a> {
    pub fn new(trace: &'a Trace, one_of_many: bool) -> Self {
        let signals = Signals::gather(trace);
        let queues = trace
            .queues
            .iter()
            .map(|(id, queue)| Standing::of(trace, id, queue.gpu, &signals))
            .collect();
        let mut process = Self {
            trace,
            one_of_many,
            signals,
            queues,
            nodes: Vec::new(),
            needs_help: Vec::new(),
            short_names: OnceCell::new(),
        };
        let mut lookup = Lookup::default();
        for position in 0..process.queues.len() {
            process.add_queue(position, &mut lookup);
        }
        process.add_copies(&mut lookup);
        process.add_threads(&mut lookup);
        process.link_signals(&lookup);
        process.needs_help = process.doomed(false);
        process
    }

    /// For how long a node has stood still, up to the last heartbeat or its queue's end, and
    /// while the process ran.
    pub fn age_ns(&self, node: usize) -> u64 {
        let destroyed_ns = self
            .queue_of(node)
            .and_then(|queue| self.destroyed_ns(queue));
        let until_ns = destroyed_ns.unwrap_or(self.trace.end_ns());
        self.trace.running_ns(self.nodes[node].since_ns, until_ns)
    }

    /// What tells a node from all others, in this look at a live trace and in later ones.
    pub fn lasting_name(&self, node: usize) -> (u32, u64) {
        let Some(queue) = self.queue_of(node) else {
            return match self.nodes[node].subject {
                Subject::Signal(handle) => (0, handle),
                _ => (0, self.copy(node).map_or(0, |copy| !copy.signal)),
            };
        };
        let running = self.running(node).map(|it| it.witness);
        let packet = running.or(queue.blocked.as_ref().map(|it| it.packet));
        (queue.id, packet.map_or(0, |packet| packet.index))
    }

    pub fn queue_of(&self, node: usize) -> Option<&Standing> {
        match self.nodes[node].subject {
            Subject::Running(at) | Subject::Barrier(at) | Subject::Backlog(at) => {
                Some(&self.queues[at])
            }
            _ => None,
        }
    }

    pub fn running(&self, node: usize) -> Option<&Running> {
        match self.nodes[node].subject {
            Subject::Running(at) => self.queues[at].running.as_ref(),
            _ => None,
        }
    }

    /// The one packet that a node stands for, if it stands for one.
    pub fn packet(&self, node: usize) -> Option<Packet> {
        let queue = self.queue_of(node)?;
        match self.nodes[node].subject {
            Subject::Running(_) => queue.running.as_ref()?.only_suspect(),
            Subject::Barrier(_) => Some(queue.blocked.as_ref()?.packet),
            _ => None,
        }
    }

    /// The context of a node's packet or copy, or of the HIP call that its thread is in.
    pub fn context(&self, node: usize) -> Option<Context> {
        let id = match self.nodes[node].subject {
            Subject::Thread(id) => self.trace.thread(id)?.call?.context,
            Subject::Copy(_) => self.copy(node)?.context,
            _ => self.packet(node)?.context,
        };
        self.trace.context(id)
    }

    pub fn copy(&self, node: usize) -> Option<&MemoryCopy> {
        match self.nodes[node].subject {
            Subject::Copy(at) => self.signals.unfinished_copies.get(at),
            _ => None,
        }
    }

    pub fn gpu_of(&self, node: usize) -> Option<u32> {
        let of_copy = || {
            self.copy(node)
                .and_then(|copy| copy.destination.or(copy.source))
        };
        self.queue_of(node).map(|queue| queue.gpu).or_else(of_copy)
    }

    pub fn destroyed_ns(&self, queue: &Standing) -> Option<u64> {
        self.trace.queues.get(queue.id)?.destroyed_ns
    }

    /// Whether a queue's unfinished work still matters. A live program that destroyed the queue
    /// has moved on, unless it is the queue that failed.
    pub fn matters(&self, queue: &Standing) -> bool {
        self.destroyed_ns(queue).is_none()
            || self.trace.process.state != ProcessState::Running
            || !self.trace.faults.is_empty()
    }

    /// All that waits for `nodes`, directly or not, the nearest first.
    pub fn behind(&self, nodes: &[usize]) -> Vec<usize> {
        self.reached(nodes, |wait| &wait.waiters)
    }

    /// All that `nodes` wait for, directly or not, the nearest first.
    pub fn ahead(&self, nodes: &[usize]) -> Vec<usize> {
        self.reached(nodes, |wait| &wait.on)
    }

    fn reached(&self, nodes: &[usize], neighbours: fn(&Wait) -> &[usize]) -> Vec<usize> {
        let mut seen = vec![false; self.nodes.len()];
        nodes.iter().for_each(|&node| seen[node] = true);
        let (mut found, mut next) = (nodes.to_vec(), 0);
        while let Some(&node) = found.get(next) {
            let neighbours = neighbours(&self.nodes[node]).iter();
            found.extend(neighbours.filter(|&&it| !std::mem::replace(&mut seen[it], true)));
            next += 1;
        }
        found.split_off(nodes.len())
    }

    /// The node that holds the unfinished kernel of this queue and index.
    pub fn node_of_kernel(&self, queue: u32, index: u64) -> Option<usize> {
        let at = self.queues.iter().position(|it| it.id == queue)?;
        let Standing {
            running, blocked, ..
        } = &self.queues[at];
        let last_running = running
            .as_ref()
            .map(|it| it.alongside.last_kernel.unwrap_or(it.witness).index);
        let subject = match blocked {
            _ if last_running.is_some_and(|last| index <= last) => Subject::Running(at),
            Some(blocked) if blocked.packet.is_kernel() && blocked.packet.index == index => {
                Subject::Barrier(at)
            }
            _ => Subject::Backlog(at),
        };
        self.nodes.iter().position(|it| it.subject == subject)
    }

    fn add(&mut self, subject: Subject, since_ns: u64) -> usize {
        self.nodes.push(Wait {
            subject,
            since_ns,
            on: Vec::new(),
            any: false,
            waiters: Vec::new(),
        });
        self.nodes.len() - 1
    }

    fn link(&mut self, from: usize, to: usize) {
        if self.nodes[from].on.last() != Some(&to) {
            self.nodes[from].on.push(to);
            self.nodes[to].waiters.push(from);
        }
    }

    fn wait_for_signal(&mut self, waiter: usize, handle: u64, lookup: &mut Lookup) {
        let changed_ns = self.signals.of(handle).changed_ns();
        let signal = *lookup
            .signals
            .entry(handle)
            .or_insert_with(|| self.add(Subject::Signal(handle), changed_ns));
        self.link(waiter, signal);
    }

    fn add_queue(&mut self, position: usize, lookup: &mut Lookup) {
        let queue = &self.queues[position];
        if !self.matters(queue) {
            return;
        }
        let (id, holds_back, blocked) = (queue.id, queue.holds_back, queue.blocked.clone());
        let mut nodes = QueueNodes {
            position,
            ..QueueNodes::default()
        };
        let running_since_ns = queue.running.as_ref().map(|running| running.since_ns);
        nodes.running =
            running_since_ns.map(|since_ns| self.add(Subject::Running(position), since_ns));
        if let Some(blocked) = blocked {
            let barrier = self.add(Subject::Barrier(position), blocked.since_ns);
            self.nodes[barrier].any = matches!(blocked.packet.waits, hsatap_trace::Waits::Any(_));
            blocked
                .signals
                .iter()
                .for_each(|&handle| self.wait_for_signal(barrier, handle, lookup));
            nodes.barrier = Some(barrier);
        }
        if let Some(front) = nodes.barrier.or(nodes.running).filter(|_| holds_back) {
            let backlog = self.add(Subject::Backlog(position), self.nodes[front].since_ns);
            [nodes.running, nodes.barrier]
                .into_iter()
                .flatten()
                .for_each(|front| self.link(backlog, front));
            nodes.backlog = Some(backlog);
        }
        lookup.queues.insert(id, nodes);
    }

    fn add_copies(&mut self, lookup: &mut Lookup) {
        let mut last_on_route = HashMap::new();
        for (position, copy) in self
            .signals
            .unfinished_copies
            .clone()
            .into_iter()
            .enumerate()
        {
            let dependencies = copy.dependencies.into_iter();
            let outstanding =
                self.signals
                    .outstanding(dependencies.clone(), Comparison::ZERO, false);
            let mut since_ns = copy.submit_ns;
            if outstanding.is_empty() {
                since_ns = since_ns
                    .max(self.signals.released_ns(dependencies))
                    .max(self.signals.last_copy_end_ns);
            }
            let node = self.add(Subject::Copy(position), since_ns);
            outstanding
                .iter()
                .for_each(|&handle| self.wait_for_signal(node, handle, lookup));
            // An engine takes its copies in order.
            let earlier = last_on_route.insert((copy.source, copy.destination), node);
            if let Some(earlier) = earlier.filter(|_| outstanding.is_empty()) {
                self.link(node, earlier);
            }
            lookup.copies.push(node);
        }
    }

    fn add_threads(&mut self, lookup: &mut Lookup) {
        let trace = self.trace;
        for &(id, wait) in &trace.waits {
            // The runtime's idle workers wait for ever, and that means nothing.
            let is_worker = trace.thread(id).is_some_and(|it| it.is_runtime_worker);
            if !is_worker || !self.signals.of(wait.signal).setters.is_empty() {
                let call = trace.thread(id).and_then(|it| it.call);
                let since_ns = call.map_or(wait.since_ns, |it| it.begin_ns.min(wait.since_ns));
                let node = self.add(Subject::Thread(id), since_ns);
                self.wait_for_signal(node, wait.signal, lookup);
            }
        }
    }

    /// Makes each signal wait for the work that sets it.
    fn link_signals(&mut self, lookup: &Lookup) {
        for (&handle, &node) in &lookup.signals {
            let facts = self.signals.of(handle);
            let count: u64 = facts.setters.values().map(|setters| setters.count).sum();
            // Unless its value shows that every decrement is needed, the first may be enough.
            let any = count > 1 && facts.value().is_none_or(|value| value < count as i64);
            let setter = |(&source, setters): (&QueueOrCopy, &signals::Setters)| match source {
                QueueOrCopy::Copy(position) => lookup.copies.get(position).copied(),
                QueueOrCopy::Queue(id) => self.node_at(
                    lookup.queues.get(&id)?,
                    if any { setters.first } else { setters.last },
                ),
            };
            let setters: Vec<usize> = facts.setters.iter().filter_map(setter).collect();
            self.nodes[node].any = any;
            setters
                .into_iter()
                .for_each(|setter| self.link(node, setter));
        }
    }

    /// The node that holds the packet at a place of a queue.
    fn node_at(&self, nodes: &QueueNodes, place: usize) -> Option<usize> {
        let queue = &self.queues[nodes.position];
        if queue
            .running
            .as_ref()
            .is_some_and(|running| place < running.until_place)
        {
            nodes.running
        } else if queue
            .blocked
            .as_ref()
            .is_some_and(|blocked| place <= blocked.place)
        {
            nodes.barrier.filter(|_| {
                queue
                    .blocked
                    .as_ref()
                    .is_some_and(|blocked| place == blocked.place)
            })
        } else {
            nodes.backlog
        }
    }
}
