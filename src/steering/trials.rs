//! The trials of `hsatap races`: tells the conductor which kernels are which, and keeps the host away
//! from the memory while that is being compared.

use super::scheduler::{End, Gate, GateScheduler};
use super::stage::Memory;
use crate::failure::{has_failed, lock};
use crate::objects::arguments::Values;
use crate::objects::signals::Signals;
use crate::sys::clock;
use crate::sys::runtime::Runtime;
use hsatap_trace::Kernel;
use hsatap_trials::{Conductor, Exchange, Held, Role};
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

#[derive(Default)]
pub struct Trials(Mutex<Option<Active>>);

struct Active {
    conductor: Conductor<Gated>,
    memory: Memory,
    /// By stream and call.
    roles: HashMap<(u32, u32), Vec<Role>>,
    calls: Vec<Call>,
}

/// A call that is a side of a trial, or that has one among its nodes.
struct Call {
    context: u32,
    ticks: std::ops::RangeInclusive<u64>,
    roles: Vec<Role>,
    kernels: u32,
}

/// A kernel that has been put behind a gate.
pub struct Arrival {
    pub queue: u32,
    pub gate: Gate,
    pub end: End,
    pub context: u32,
    pub host_tick: u64,
}

struct Gated {
    gate: Gate,
    end: End,
    mark_at_start: Option<(u32, u64)>,
    gates: &'static Mutex<GateScheduler>,
    signals: &'static Signals,
}

impl Held for Gated {
    fn has_arrived(&self) -> bool {
        self.gate.arrival.has_ended()
    }

    fn open(&mut self) {
        self.mark_at_start = self.end.mark(self.signals);
        lock(self.gates).open(self.gate);
    }

    fn has_ended(&self) -> bool {
        self.end.has_come(self.signals, self.mark_at_start)
    }
}

impl Trials {
    /// Returns whether there are any.
    pub fn begin(&self, runtime: Runtime, exchange: Exchange) -> bool {
        let (memory, mut roles) = (Memory::new(runtime, exchange), HashMap::<_, Vec<_>>::new());
        for (trial, it) in memory.trials.iter().enumerate() {
            for (side, choice) in it.sides.iter().enumerate() {
                roles
                    .entry((choice.stream, choice.call))
                    .or_default()
                    .push(Role { trial, side });
            }
        }
        let conductor = Conductor::new(memory.trials.iter().map(|it| it.patience_ns).collect());
        let active = Active {
            conductor,
            memory,
            roles,
            calls: Vec::new(),
        };
        let mut current = lock(&self.0);
        *current = Some(active).filter(|it| !it.conductor.is_done());
        current.is_some()
    }

    /// The runtime is going, and with it the gates.
    pub fn end(&self) {
        lock(&self.0).take();
    }

    /// The `nth` launch, copy or free of a stream begins. A copy of one piece has `values`.
    pub fn begin_call(
        &self,
        (stream, nth): (u32, u32),
        context: u32,
        tick: u64,
        mut values: Option<Values>,
    ) {
        if let Some(active) = &mut *lock(&self.0)
            && let Some(roles) = active.roles.remove(&(stream, nth))
        {
            roles
                .iter()
                .for_each(|&role| active.memory.locate(role, values.take()));
            active.calls.push(Call {
                context,
                ticks: tick..=u64::MAX,
                roles,
                kernels: 0,
            });
        }
    }

    pub fn end_call(&self, context: u32, begin_tick: u64, tick: u64) {
        if let Some(active) = &mut *lock(&self.0)
            && let Some(call) = active
                .calls
                .iter_mut()
                .rfind(|it| (it.context, *it.ticks.start()) == (context, begin_tick))
        {
            call.ticks = begin_tick..=tick;
            let is_whole = |role: &&Role| {
                active.memory.trials[role.trial].sides[role.side]
                    .node
                    .is_none()
            };
            call.roles
                .iter()
                .filter(is_whole)
                .for_each(|&role| active.conductor.complete(role));
            // The program may end before the collector comes by.
            active.conductor.poll(clock::boot_ns(), &mut active.memory);
        }
    }

    pub fn add(
        &self,
        arrival: Arrival,
        gates: &'static Mutex<GateScheduler>,
        signals: &'static Signals,
        values: impl FnOnce() -> Option<Values>,
    ) {
        let Arrival {
            queue, gate, end, ..
        } = arrival;
        let mut kernel = Gated {
            gate,
            end,
            mark_at_start: None,
            gates,
            signals,
        };
        match &mut *lock(&self.0) {
            Some(active) => {
                let role = active.role_of(&arrival, values);
                active.conductor.add(queue, kernel, role);
                if let Some(role) =
                    role.filter(|it| active.memory.trials[it.trial].sides[it.side].node.is_some())
                {
                    active.conductor.complete(role);
                }
            }
            None => kernel.open(),
        }
    }

    /// Opens the gates whose time has come. Nothing if there are no trials.
    pub fn poll(&self, now_ns: u64) -> Option<Progress> {
        let mut active = lock(&self.0);
        let Active {
            conductor, memory, ..
        } = active.as_mut()?;
        Some(Progress {
            has_moved: conductor.poll(now_ns, memory),
            is_awaited: conductor.holds_kernels(),
            is_done: conductor.is_done(),
        })
    }

    /// Keeps the program from learning that a side has ended, and so from touching its memory.
    pub fn wait_while_comparing(&self) {
        self.wait_while(|_, _| true);
    }

    pub fn wait_to_free(&self, address: u64, bytes: u64) {
        self.wait_while(|memory, trial| {
            memory
                .regions(trial)
                .flatten()
                .any(|it| it.start < address + bytes && address < it.end)
        });
    }

    /// The conductor's deadlines end this.
    fn wait_while(&self, matters: impl Fn(&Memory, usize) -> bool) {
        let is_needed = |it: &Active| {
            it.conductor
                .comparing()
                .is_some_and(|trial| matters(&it.memory, trial))
        };
        while lock(&self.0).as_ref().is_some_and(is_needed) && !has_failed() {
            std::thread::sleep(Duration::from_micros(200));
        }
    }
}

pub struct Progress {
    pub has_moved: bool,
    /// The program waits for the next poll.
    pub is_awaited: bool,
    pub is_done: bool,
}

impl Active {
    fn role_of(
        &mut self,
        arrival: &Arrival,
        values: impl FnOnce() -> Option<Values>,
    ) -> Option<Role> {
        let is_its =
            |it: &&mut Call| it.context == arrival.context && it.ticks.contains(&arrival.host_tick);
        let (call, values) = (self.calls.iter_mut().rfind(is_its)?, values());
        let symbol = values.as_ref().map(|it| &it.layout.symbol);
        if symbol.is_some_and(|it| it == Kernel::HEAP_SET_UP) {
            return None;
        }
        call.kernels += 1;
        let role = *call.roles.iter().find(|role| {
            let choice = &self.memory.trials[role.trial].sides[role.side];
            choice.node.is_none_or(|it| it + 1 == call.kernels)
                && choice.symbol.as_ref().is_none_or(|it| Some(it) == symbol)
        })?;
        self.memory.locate(role, values);
        Some(role)
    }
}
