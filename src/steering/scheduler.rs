//! The gates at which one GPU's queues are held, and the collector's work of opening them.

use super::drain::{Drain, InFlight};
use crate::config::settings;
use crate::objects::kernels::Kernels;
use crate::objects::signals::Signals;
use crate::record::Recorder;
use crate::sys::clock;
use crate::sys::runtime::Runtime;
use hsa_abi::{AmdSignal, Packet, SignalHandle};
use hsatap_protocol::Signal;
use hsatap_protocol::gates::{Gates, Opening, Request};
use hsatap_protocol::tracker::Ticket;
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
    Stamped(SignalHandle),
}

struct Admission {
    queue: u32,
    gate: Gate,
    end: End,
    mark_at_start: Option<(u32, u64)>,
}

pub struct GateScheduler {
    gpu: u32,
    runtime: Runtime,
    recorder: &'static Recorder,
    signals: &'static Signals,
    kernels: &'static Kernels,
    is_serializing: bool,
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

impl GateScheduler {
    pub fn new(
        gpu: u32,
        runtime: Runtime,
        recorder: &'static Recorder,
        signals: &'static Signals,
        kernels: &'static Kernels,
    ) -> Self {
        Self {
            gpu,
            runtime,
            recorder,
            signals,
            kernels,
            is_serializing: false,
            ahead: BTreeMap::new(),
            delayed: Vec::new(),
            admissions: Gates::new(timeout_ns()),
            drains: Vec::new(),
            retiring: Vec::new(),
            spare_signals: Vec::new(),
            all_signals: Vec::new(),
        }
    }

    /// Switching serialising on or off first drains the GPU of all that is `in_flight`.
    pub fn set_serializing(&mut self, is_on: bool, in_flight: impl FnOnce() -> InFlight) {
        if std::mem::replace(&mut self.is_serializing, is_on) != is_on
            && let Some(signal) = self.take_signal()
        {
            if let Some(earlier) = self.drains.last() {
                earlier.supersede();
            }
            let drain = Drain::set(self.gpu, in_flight(), signal, clock::boot_ns());
            self.drains.push(drain);
        }
    }

    fn is_draining(&self) -> bool {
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
    pub fn take_signal(&mut self) -> Option<&'static AmdSignal> {
        let create = || {
            self.runtime
                .create_signal(1)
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

    /// Whether a queue is, or will be, waiting for [`GateScheduler::poll`].
    pub fn is_busy(&self) -> bool {
        !(self.ahead.is_empty() && self.delayed.is_empty() && self.admissions.is_empty())
            || self.is_draining()
    }

    /// Opens the gates whose time has come. Says whether anything moved.
    pub fn poll(&mut self, now_ns: u64) -> bool {
        self.retire();
        let mut moved = self.poll_drains(now_ns) | self.take_arrivals(now_ns);
        let mut open = |gate: Gate| {
            gate.signal.set_value(0);
            self.retiring.push(gate);
            moved = true;
        };
        self.delayed
            .extract_if(.., |(due_ns, _)| *due_ns <= now_ns)
            .for_each(|(_, gate)| open(gate));
        self.admissions.finish(|admission| {
            admission
                .end
                .has_come(self.signals, admission.mark_at_start)
        });
        let opening = self.admissions.admit(now_ns, |admission| {
            admission.mark_at_start = admission.end.mark(self.signals);
            open(admission.gate);
        });
        if let Some(opening) = opening {
            self.warn_of(&opening);
        }
        moved
    }

    /// Opens a gate that another has kept.
    pub fn open(&mut self, gate: Gate) {
        gate.signal.set_value(0);
        self.retiring.push(gate);
    }

    /// Lets every queue through, whatever state the gates are in.
    pub fn open_all(&self) {
        for signal in &self.all_signals {
            signal.set_value(0);
        }
    }

    /// Opens everything, hands over every signal for the caller to destroy, and starts again.
    pub fn dissolve(&mut self) -> Vec<&'static AmdSignal> {
        self.open_all();
        let mut empty = Self::new(
            self.gpu,
            self.runtime,
            self.recorder,
            self.signals,
            self.kernels,
        );
        empty.is_serializing = self.is_serializing;
        std::mem::replace(self, empty).all_signals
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

    fn poll_drains(&mut self, now_ns: u64) -> bool {
        let mut moved = false;
        for drain in &mut self.drains {
            moved |= drain.poll(now_ns);
            if drain.time_out(now_ns, timeout_ns()) {
                let (number, timeout) = (self.gpu, settings().serialize_timeout);
                let text = format!(
                    "GPU {number} did not drain within {timeout:?} when serialising was switched, so its queues went on and kernels may overlap"
                );
                self.recorder.warn(NoteKind::GatesOpened, &text);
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

    fn warn_of(&self, opening: &Opening) {
        log::debug!("the gates open on GPU {}: {opening:?}", self.gpu);
        let names = |kernels: &[u32]| {
            let names: BTreeSet<_> = kernels
                .iter()
                .map(|&kernel| self.kernels.display_name(kernel))
                .collect();
            Vec::from_iter(names).join(", ")
        };
        let (running, waiting) = (names(&opening.running), names(&opening.waiting));
        let (number, timeout) = (self.gpu, settings().serialize_timeout);
        let text = format!(
            "serialising opened the gates on GPU {number}: {running} ran for {timeout:?} while {waiting} waited, and may need it. These now run together; if the kernel is only slow, raise HSATAP_SERIALIZE_TIMEOUT"
        );
        self.recorder.warn(NoteKind::GatesOpened, &text);
    }
}

impl End {
    /// To be taken just before the kernel's gate opens.
    pub(super) fn mark(self, signals: &Signals) -> Option<(u32, u64)> {
        match self {
            Self::Tracked(_) => None,
            Self::Stamped(handle) => signals.get(handle)?.end_mark(),
        }
    }

    pub(super) fn has_come(self, signals: &Signals, mark_at_start: Option<(u32, u64)>) -> bool {
        match self {
            Self::Tracked(ticket) => ticket.has_ended(),
            Self::Stamped(_) => self
                .mark(signals)
                .is_none_or(|mark| Some(mark) != mark_at_start),
        }
    }
}
