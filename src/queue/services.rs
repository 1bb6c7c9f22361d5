//! What the queues of one GPU share, and the services that it gives their rewrite.

use super::tag_times::TagTimes;
use crate::failure::lock;
use crate::objects::arguments::Arguments;
use crate::objects::kernels::{Kernels, LaunchInfo};
use crate::objects::signals::{Interest, Signals, Subject};
use crate::objects::{Gpu, Gpus};
use crate::planted;
use crate::record::Recorder;
use crate::rewrite::Services;
use crate::steering::{Arrival, Gate, GateScheduler, PlanCell, Trials, Until, Waker};
use crate::sys::clock;
use crate::sys::runtime::Runtime;
use hsa_abi::{AmdSignal, Packet, SignalHandle};
use hsatap_protocol::tracker::{BATCH, Harvester, Spares, Ticket, Work};
use hsatap_protocol::watch::Progress;
use hsatap_settings::Serialize;
use hsatap_trace::format::record::outcome;
use hsatap_trace::write::{Outcomes, RecordRef};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};

pub struct GpuServices {
    pub gpu: &'static Gpu,
    pub gpus: Gpus,
    pub runtime: Runtime,
    pub recorder: &'static Recorder,
    pub signals: &'static Signals,
    pub kernels: &'static Kernels,
    /// Nothing unless they are being recorded.
    pub arguments: Option<&'static Arguments>,
    pub trials: &'static Trials,
    pub tag_times: &'static TagTimes,
    pub collector: &'static Waker,
    pub plan: PlanCell,
    pub gates: &'static Mutex<GateScheduler>,
    /// Whether its cooperative queue has been handed out without a proxy.
    pub cooperative_is_untraced: AtomicBool,
    pub spares: Spares<AmdSignal>,
}

impl GpuServices {
    pub fn is_recorded(&self) -> bool {
        self.gpu.is_in(self.recorder.recorded_gpus())
    }

    /// Records that tracked work will never end.
    pub(super) fn abandon(&self, work: Work) {
        match work {
            Work::Watched { signal, turn } => {
                if let Some(signal) = self.signals.get(signal) {
                    signal.watch.abandon(turn, self.signals);
                }
            }
            Work::Timed { record } | Work::Tag { record, .. } => {
                let file = self.recorder.file;
                file.resolve(RecordRef(record), outcome::ABANDONED);
            }
        }
        if let Work::Tag { tag, .. } = work {
            self.tag_lost(tag);
        }
    }
}

impl Services for GpuServices {
    fn now_ns(&self) -> u64 {
        clock::boot_ns()
    }

    fn describe(&self, packet: &Packet, serialize: &Serialize, hold: &AtomicU32) -> LaunchInfo {
        planted::Site::here().reach();
        self.kernels
            .describe(self.gpu.number, packet, serialize, hold)
    }

    fn arguments(&self, packet: &Packet, hold: &AtomicU32) -> u32 {
        let Some((arguments, values)) = self
            .arguments
            .and_then(|it| Some((it, it.of_dispatch(packet)?)))
        else {
            return 0;
        };
        let naming = self.recorder.naming();
        let id = arguments.name(&naming, values);
        hold.store(id, Release);
        id
    }

    fn new_signals(&self) -> Option<[&'static AmdSignal; BATCH]> {
        let signals = std::iter::from_fn(|| self.runtime.create_signal(1));
        Vec::from_iter(signals.take(BATCH)).try_into().ok()
    }

    fn harvester(&self) -> impl Harvester {
        Harvest {
            services: self,
            outcomes: self.recorder.file.outcomes(),
            last_end: 0,
        }
    }

    fn watch(&self, signal: SignalHandle, record: RecordRef) -> Option<u64> {
        let Some(signal) = self.signals.get(signal) else {
            self.recorder.file.resolve(record, outcome::SIGNAL_LOST);
            return None;
        };
        let gpu = Some(self.gpu.number);
        let subject = Subject { record, gpu }.pack();
        signal.watch.arm(subject, self.signals, |_| ())
    }

    fn awaited(&self, signal: SignalHandle, interest: Interest) {
        if let Some(signal) = self.signals.get(signal) {
            self.signals.awaited(signal, interest);
        }
    }

    fn gate_signal(&self) -> Option<&'static AmdSignal> {
        lock(self.gates).take_signal()
    }

    fn hold(&self, queue: u32, gate: Gate, until: Until) {
        lock(self.gates).add(queue, gate, until);
        self.collector.wake();
    }

    fn hold_for_trials(&self, arrival: Arrival, packet: &Packet) {
        let values = || self.arguments?.of_dispatch(packet);
        self.trials.add(arrival, self.gates, self.signals, values);
        self.collector.wake();
    }

    fn join_drain(&self, queue: u32, send: impl FnOnce(Packet) -> Option<Ticket<AmdSignal>>) {
        lock(self.gates).join_drain(queue, send);
    }

    fn tag_lost(&self, id: u64) {
        self.tag_times.ended(id, 0);
    }
}

/// Writes what a harvest finds to the trace.
struct Harvest<'a> {
    services: &'a GpuServices,
    outcomes: Outcomes,
    last_end: u64,
}

impl Harvester for Harvest<'_> {
    #[inline]
    fn ended(&mut self, record: u64, start: u64, end: u64) {
        planted::Site::here().reach();
        self.outcomes.complete(RecordRef(record), start, end);
        self.last_end = end;
    }

    fn tag_ended(&mut self, tag: u64, end: u64) {
        self.services.tag_times.ended(tag, end);
    }

    fn poll(&mut self, signal: u64, turn: u64) -> Progress {
        let signals = self.services.signals;
        let watched = signals.get(signal);
        watched.map_or(Progress::Done, |signal| signal.watch.poll(turn, signals))
    }
}

impl Drop for Harvest<'_> {
    fn drop(&mut self) {
        if self.last_end != 0 {
            self.services.gpu.recent_tick.store(self.last_end, Relaxed);
        }
    }
}
