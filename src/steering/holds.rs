//! The gates at which one GPU's queues are held, and the collector's work of opening them.

use super::drain::Drain;
use crate::failure::has_failed;
use crate::lifecycle::settings;
use crate::session::signals::ProgramSignal;
use crate::session::{Gpu, Session};
use crate::sys::clock;
use crate::sys::runtime::Runtime;
use hsa_abi::{AmdSignal, Packet};
use hsatap_protocol::Signal;
use hsatap_protocol::gates::{Gates, Opening, Request};
use hsatap_protocol::tracker::Ticket;
use hsatap_settings::Serialize;
use hsatap_trace::NoteKind;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// Two packets before a kernel: the first shows that the queue is there, the second waits.
#[derive(Clone, Copy)]
pub struct Gate {
    pub arrival: Ticket<AmdSignal>,
    /// What the second packet waits for.
    pub signal: &'static AmdSignal,
    pub passage: Ticket<AmdSignal>,
}

/// How long a gate stays shut once its queue has arrived.
#[derive(Clone, Copy)]
pub enum Until {
    Delayed { ns: u64 },
    Admitted { kernel: u32, alone: bool, end: End },
}

/// How to tell that a kernel has ended.
#[derive(Clone, Copy)]
pub enum End {
    Tracked(Ticket<AmdSignal>),
    /// By a new stamp on the program's signal. That works for a shared signal too, since the
    /// other kernels on it are held.
    Stamped(&'static ProgramSignal),
}

struct Admission {
    queue: u32,
    gate: Gate,
    end: End,
    mark_at_start: Option<(u32, u64)>,
}

pub struct Holds {
    serialize: Serialize,
    /// Gates that their queues have not reached, in order, by the queue's serial number.
    ahead: BTreeMap<u32, VecDeque<(Gate, Until)>>,
    /// With the time at which each opens.
    delayed: Vec<(u64, Gate)>,
    admissions: Gates<Admission>,
    /// The last is the one that queues must join: it waits for all that the others wait for.
    drains: Vec<Drain>,
    /// Open gates whose signal is still named by a packet.
    retiring: Vec<Gate>,
    spare_signals: Vec<&'static AmdSignal>,
    all_signals: Vec<&'static AmdSignal>,
}

fn timeout_ns() -> u64 {
    settings().serialize_timeout.as_nanos() as u64
}

impl Default for Holds {
    fn default() -> Self {
        Self {
            serialize: Serialize::None,
            ahead: BTreeMap::new(),
            delayed: Vec::new(),
            admissions: Gates::new(timeout_ns()),
            drains: Vec::new(),
            retiring: Vec::new(),
            spare_signals: Vec::new(),
            all_signals: Vec::new(),
        }
    }
}

impl Holds {
    pub fn serialize(&self) -> &Serialize {
        &self.serialize
    }

    /// Changes which kernels run alone. Switching that on or off drains the GPU first.
    pub fn set_serialize(&mut self, session: &Session, gpu: &Gpu, serialize: &Serialize) {
        let switches = (self.serialize == Serialize::None) != (*serialize == Serialize::None);
        self.serialize.clone_from(serialize);
        // From here on submitters wait for our lock, so none gets past the count below unseen.
        crate::queue::revise_plans();
        if switches && let Some(signal) = self.take_signal(session.runtime) {
            self.drains.last().inspect(|drain| drain.supersede());
            self.drains
                .push(Drain::set(session, gpu, signal, clock::boot_ns()));
            session.collector.wake();
        }
    }

    pub fn is_draining(&self) -> bool {
        self.drains.last().is_some_and(|drain| !drain.is_complete())
    }

    pub fn join_drain(
        &mut self,
        queue: u32,
        send: impl FnOnce(Packet) -> Option<Ticket<AmdSignal>>,
    ) {
        if let Some(drain) = self.drains.last_mut() {
            drain.join(queue, send);
        }
    }

    /// A signal of value 1 that no packet names.
    pub fn take_signal(&mut self, runtime: Runtime) -> Option<&'static AmdSignal> {
        let create = || {
            runtime
                .create_signal()
                .inspect(|signal| self.all_signals.push(signal))
        };
        self.spare_signals
            .pop()
            .or_else(create)
            .inspect(|signal| signal.set_value(1))
    }

    pub fn add(&mut self, queue: u32, gate: Gate, until: Until) {
        self.ahead
            .entry(queue)
            .or_default()
            .push_back((gate, until));
    }

    /// Forgets a queue that the GPU has let go of.
    pub fn remove_queue(&mut self, queue: u32) {
        self.retiring.extend(
            self.ahead
                .remove(&queue)
                .into_iter()
                .flatten()
                .map(|(gate, _)| gate),
        );
        let retiring = &mut self.retiring;
        self.admissions.cancel(
            |admission| admission.queue == queue,
            |waiting| retiring.push(waiting.gate),
        );
        self.drains
            .iter_mut()
            .for_each(|drain| drain.remove_queue(queue));
    }

    /// Whether a queue is, or will be, waiting for [`Holds::poll`].
    pub fn is_busy(&self) -> bool {
        !(self.ahead.is_empty() && self.delayed.is_empty() && self.admissions.is_empty())
            || self.is_draining()
    }

    /// Opens the gates whose time has come. Says whether anything moved.
    pub fn poll(&mut self, session: &Session, gpu: &Gpu, now_ns: u64) -> bool {
        if has_failed() {
            self.all_signals
                .iter()
                .for_each(|signal| signal.set_value(0));
            return false;
        }
        self.retire();
        let mut moved = self.poll_drains(session, gpu, now_ns) | self.take_arrivals(now_ns);
        let mut open = |gate: Gate| {
            gate.signal.set_value(0);
            self.retiring.push(gate);
            moved = true;
        };
        self.delayed
            .extract_if(.., |(due_ns, _)| *due_ns <= now_ns)
            .for_each(|(_, gate)| open(gate));
        self.admissions.finish(Admission::has_ended);
        let opening = self.admissions.admit(now_ns, |admission| {
            admission.mark_at_start = admission.end_mark();
            open(admission.gate);
        });
        opening.inspect(|opening| warn_of_opening(session, gpu, opening));
        moved
    }

    /// Opens everything, and hands over every signal for the caller to destroy.
    pub fn dissolve(&mut self) -> impl Iterator<Item = &'static AmdSignal> + use<> {
        let signals = std::mem::take(self).all_signals;
        signals.into_iter().inspect(|signal| signal.set_value(0))
    }

    fn take_arrivals(&mut self, now_ns: u64) -> bool {
        let mut arrived = false;
        self.ahead.retain(|&queue, gates| {
            while let Some((gate, until)) = gates.pop_front_if(|(gate, _)| gate.arrival.has_ended())
            {
                arrived = true;
                match until {
                    // `now_ns` may be from before the arrival, which would shorten the delay.
                    Until::Delayed { ns } => self.delayed.push((clock::boot_ns() + ns, gate)),
                    Until::Admitted { kernel, alone, end } => {
                        let token = Admission {
                            queue,
                            gate,
                            end,
                            mark_at_start: None,
                        };
                        self.admissions.arrive(
                            Request {
                                kernel,
                                alone,
                                token,
                            },
                            now_ns,
                        );
                    }
                }
            }
            !gates.is_empty()
        });
        arrived
    }

    fn poll_drains(&mut self, session: &Session, gpu: &Gpu, now_ns: u64) -> bool {
        let mut moved = false;
        for drain in &mut self.drains {
            moved |= drain.poll(now_ns);
            if drain.time_out(now_ns, timeout_ns()) {
                let (number, timeout) = (gpu.number, settings().serialize_timeout);
                let text = format!(
                    "GPU {number} did not drain within {timeout:?} when serialising was switched, so its queues went on and kernels may overlap"
                );
                session.recorder.warn(NoteKind::GatesOpened, &text);
            }
        }
        moved
    }

    /// Takes back the signals that no packet names any more.
    fn retire(&mut self) {
        let passed = self
            .retiring
            .extract_if(.., |gate| gate.passage.has_ended());
        self.spare_signals.extend(passed.map(|gate| gate.signal));
        self.drains.retain_mut(|drain| {
            drain
                .free_signal()
                .map(|signal| self.spare_signals.push(signal))
                .is_none()
        });
    }
}

impl Admission {
    fn end_mark(&self) -> Option<(u32, u64)> {
        match self.end {
            End::Tracked(_) => None,
            End::Stamped(signal) => signal.end_mark(),
        }
    }

    fn has_ended(&self) -> bool {
        match self.end {
            End::Tracked(ticket) => ticket.has_ended(),
            End::Stamped(_) => self
                .end_mark()
                .is_none_or(|mark| Some(mark) != self.mark_at_start),
        }
    }
}

fn warn_of_opening(session: &Session, gpu: &Gpu, opening: &Opening) {
    log::debug!("the gates open on GPU {}: {opening:?}", gpu.number);
    let names = |kernels: &[u32]| {
        let names: BTreeSet<_> = kernels
            .iter()
            .map(|&kernel| session.kernels.display_name(session, kernel))
            .collect();
        Vec::from_iter(names).join(", ")
    };
    let (running, waiting) = (names(&opening.running), names(&opening.waiting));
    let (number, timeout) = (gpu.number, settings().serialize_timeout);
    let text = format!(
        "serialising opened the gates on GPU {number}: {running} ran for {timeout:?} while {waiting} waited, and may need it. These now run together; if the kernel is only slow, raise HSATAP_SERIALIZE_TIMEOUT"
    );
    session.recorder.warn(NoteKind::GatesOpened, &text);
}
