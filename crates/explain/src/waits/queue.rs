//! Where a queue stands: what it runs, what it waits at, and what it holds back.

use super::recent_packets;
use super::signals::{QueueOrCopy, Signals};
use hsatap_trace::{Kind, Packet, State, Trace};
use std::collections::BTreeMap;

const SECOND_NS: u64 = 1_000_000_000;
const MAX_CONTEXTS: usize = 4096;

/// Packets, counted by launch so that any number of them takes little room.
#[derive(Clone, Debug, Default)]
pub struct Group {
    /// The first kernel of each launch, and how many there are.
    launches: BTreeMap<u32, (Packet, u64)>,
    pub kernels: u64,
    /// The program's packets other than kernels.
    pub others: u64,
    pub last_kernel: Option<Packet>,
    /// The first kernel of each of the first contexts.
    pub by_context: BTreeMap<u32, Packet>,
}

impl Group {
    fn add(&mut self, packet: &Packet) {
        if packet.is_kernel() {
            self.launches
                .entry(packet.argument)
                .or_insert((*packet, 0))
                .1 += 1;
            (self.kernels, self.last_kernel) = (self.kernels + 1, Some(*packet));
            if self.by_context.len() < MAX_CONTEXTS {
                self.by_context.entry(packet.context).or_insert(*packet);
            }
        } else {
            self.others += u64::from(!packet.is_injected());
        }
    }

    /// Takes in a group of later packets.
    fn absorb(&mut self, later: Self) {
        for (launch, (first, count)) in later.launches {
            self.launches.entry(launch).or_insert((first, 0)).1 += count;
        }
        self.kernels += later.kernels;
        self.others += later.others;
        self.last_kernel = later.last_kernel.or(self.last_kernel);
    }

    /// The first kernel of each launch with their number, in the order of submission.
    pub fn launches(&self) -> Vec<(Packet, u64)> {
        let mut launches: Vec<_> = self.launches.values().copied().collect();
        launches.sort_by_key(|(first, _)| first.index);
        launches
    }

    pub fn is_empty(&self) -> bool {
        self.kernels == 0 && self.others == 0
    }
}

/// Work that nothing holds back and that has not all finished.
#[derive(Clone, Debug)]
pub struct Running {
    /// The first packet that is known not to have finished: a kernel, or a barrier that has
    /// nothing to wait for but the packets before it.
    pub witness: Packet,
    /// The witness, and the untimed packets before it that may not have finished either.
    pub suspects: Group,
    /// Later kernels that may run beside them.
    pub alongside: Group,
    /// When the queue last moved: the latest time at which this work can have started.
    pub since_ns: u64,
    /// The place after the last of these packets.
    pub until_place: usize,
}

impl Running {
    pub fn only_suspect(&self) -> Option<Packet> {
        match self.suspects.kernels {
            0 => Some(self.witness),
            1 => self.suspects.last_kernel,
            _ => None,
        }
    }
}

/// A barrier that waits, or a kernel whose packet has a dependency of its own.
#[derive(Clone, Debug)]
pub struct Blocked {
    pub packet: Packet,
    pub place: usize,
    /// Empty for a gate of the shim's.
    pub signals: Vec<u64>,
    pub since_ns: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Standing {
    pub id: u32,
    pub gpu: u32,
    pub running: Option<Running>,
    pub blocked: Option<Blocked>,
    /// What cannot start yet.
    pub backlog: Group,
    /// Whether anything at all is held back, packets of the shim's included.
    pub holds_back: bool,
    /// Untimed packets since the last finished one that nothing casts suspicion on.
    pub unknown: Group,
    /// The launch of the last finished kernel.
    pub last_finished: Option<u32>,
    /// The latest submission or end.
    pub active_ns: u64,
    pub kernels_per_second: u64,
}

impl Standing {
    pub fn of(trace: &Trace, id: u32, gpu: u32, signals: &Signals) -> Self {
        let standing = Self {
            id,
            gpu,
            ..Self::default()
        };
        let mut walk = Walk {
            signals,
            standing,
            overtaken: Group::default(),
            moved_ns: 0,
        };
        let now_ns = trace.end_ns();
        let (mut first_ns, mut lately) = (now_ns, 0u64);
        for (place, packet) in recent_packets(trace, id) {
            let ns = packet.submit_ns.max(packet.end_ns);
            walk.standing.active_ns = walk.standing.active_ns.max(ns);
            if packet.state.is_finished() {
                first_ns = first_ns.min(packet.submit_ns);
                lately += u64::from(packet.is_kernel() && ns.saturating_add(SECOND_NS) > now_ns);
                walk.finished(&packet);
            } else {
                walk.open(place, &packet);
            }
        }
        let span_ns = (now_ns - first_ns).clamp(1_000_000, SECOND_NS);
        Self {
            kernels_per_second: lately.saturating_mul(SECOND_NS) / span_ns,
            ..walk.standing
        }
    }

    pub fn has_work(&self) -> bool {
        self.running.is_some() || self.blocked.is_some()
    }

    fn blocked_kernel(&self) -> Option<Packet> {
        let blocked = self.blocked.as_ref();
        blocked.map(|it| it.packet).filter(Packet::is_kernel)
    }

    /// The launch of the first kernel that is known not to have finished.
    pub fn first_unfinished(&self) -> Option<u32> {
        let first = |group: &Group| group.launches().first().map(|(packet, _)| *packet);
        let running = self
            .running
            .as_ref()
            .and_then(|running| running.suspects.last_kernel.or(first(&running.alongside)));
        running
            .or(self.blocked_kernel())
            .or(first(&self.backlog))
            .map(|packet| packet.argument)
    }

    /// How many kernels are known not to have finished, and of how many nothing is known.
    pub fn open_kernels(&self) -> (u64, u64) {
        let (suspects, alongside) = self.running.as_ref().map_or((0, 0), |running| {
            (running.suspects.kernels, running.alongside.kernels)
        });
        let certain = suspects.min(1);
        (
            certain + alongside + u64::from(self.blocked_kernel().is_some()) + self.backlog.kernels,
            suspects - certain + self.unknown.kernels,
        )
    }
}

struct Walk<'a> {
    signals: &'a Signals,
    standing: Standing,
    /// Untimed packets that a later kernel has finished beside, which proves nothing about them.
    overtaken: Group,
    moved_ns: u64,
}

impl Walk<'_> {
    fn finished(&mut self, packet: &Packet) {
        let standing = &mut self.standing;
        if packet.is_kernel() {
            standing.last_finished = Some(packet.argument);
        }
        if let Some(running) = &mut standing.running {
            // Packets start in order.
            if packet.state == State::Timed {
                running.since_ns = running.since_ns.min(packet.start_ns);
            }
            return;
        }
        self.moved_ns = self.moved_ns.max(packet.end_ns);
        if packet.state != State::Timed {
            self.moved_ns = self
                .moved_ns
                .max(self.signals.released_ns(packet.waits.signals()));
        }
        if !packet.is_barrier() && !standing.unknown.is_empty() {
            self.overtaken.absorb(std::mem::take(&mut standing.unknown));
        }
    }

    fn open(&mut self, place: usize, packet: &Packet) {
        let standing = &mut self.standing;
        let waits_its_turn = |running: &Running| packet.barrier_bit || running.witness.is_barrier();
        if standing.holds_back
            || standing.blocked.is_some()
            || standing.running.as_ref().is_some_and(waits_its_turn)
        {
            standing.holds_back = true;
            return standing.backlog.add(packet);
        }
        // Behind a running kernel, an untracked barrier without the barrier bit may have passed.
        let unfinished = packet.tracked || self.is_awaited(place, packet);
        // An unfinished kernel may be past its dependency, so that needs firm evidence.
        if self.blocks(place, packet, unfinished && packet.is_barrier()) {
            return;
        }
        match &mut self.standing.running {
            Some(running) => {
                running.alongside.add(packet);
                running.until_place = place + 1;
            }
            None if unfinished => self.run(place, packet),
            None if packet.is_barrier() => {}
            None => self.standing.unknown.add(packet),
        }
    }

    /// Whether it is the queue's last untracked packet on a signal that is still waited for.
    fn is_awaited(&self, place: usize, packet: &Packet) -> bool {
        let facts = self.signals.of(packet.signal);
        let setters = facts.setters.get(&QueueOrCopy::Queue(self.standing.id));
        facts.awaited && setters.is_some_and(|setters| setters.last == place)
    }

    fn blocks(&mut self, place: usize, barrier: &Packet, unfinished: bool) -> bool {
        let signals = self.signals.blocking(barrier, unfinished);
        let is_gate = unfinished && matches!(barrier.kind, Kind::Gate | Kind::Delay | Kind::Drain);
        let signals = if is_gate { Vec::new() } else { signals };
        if signals.is_empty() && !is_gate {
            self.moved_ns = self
                .moved_ns
                .max(self.signals.released_ns(barrier.waits.signals()));
            return false;
        }
        let since_ns = self.moved_ns.max(barrier.submit_ns);
        self.standing.blocked = Some(Blocked {
            packet: *barrier,
            place,
            signals,
            since_ns,
        });
        true
    }

    fn run(&mut self, place: usize, witness: &Packet) {
        let mut suspects = Group::default();
        if witness.barrier_bit {
            suspects = std::mem::take(&mut self.overtaken);
        }
        suspects.absorb(std::mem::take(&mut self.standing.unknown));
        if !witness.is_barrier() {
            suspects.add(witness);
        }
        self.standing.running = Some(Running {
            witness: *witness,
            suspects,
            alongside: Group::default(),
            since_ns: self.moved_ns.max(witness.submit_ns),
            until_place: place + 1,
        });
    }
}
