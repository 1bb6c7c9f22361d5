//! Clock pairs, from which the reader turns host and GPU ticks into nanoseconds.

use crate::objects::Gpu;
use crate::session::Session;
use crate::sys::clock;
use hsatap_trace::format::event::{GpuClock, HostClock};
use std::sync::atomic::Ordering::Relaxed;

/// Pairs begin close together, since a process may die early, and end this far apart.
const HOST_PERIOD_NS: u64 = 1_000_000_000;
const GPU_PERIOD_NS: u64 = 250_000_000;
/// The distance over which a GPU's rate is estimated: a few milliseconds.
const PROBE_TICKS: u64 = 250_000;

/// When the next pair of one clock is due.
#[derive(Clone, Copy, Default)]
struct Schedule {
    due_ns: u64,
    last_tick: u64,
}

pub struct Clocks {
    began_ns: u64,
    host_due_ns: u64,
    gpus: Vec<Schedule>,
}

impl Clocks {
    pub fn new(session: &Session) -> Self {
        let gpus = vec![Schedule::default(); session.gpus.0.len()];
        let clocks = Self {
            began_ns: clock::boot_ns(),
            host_due_ns: 0,
            gpus,
        };
        record_host(session);
        clocks
    }

    pub fn record(&mut self, session: &Session, now_ns: u64, even_if_early: bool) {
        let age_ns = now_ns.saturating_sub(self.began_ns);
        if even_if_early || now_ns >= self.host_due_ns {
            self.host_due_ns = now_ns + age_ns.min(HOST_PERIOD_NS);
            record_host(session);
        }
        for (gpu, schedule) in session.gpus.0.iter().zip(&mut self.gpus) {
            let tick = gpu.recent_tick.load(Relaxed);
            if tick != schedule.last_tick && (even_if_early || now_ns >= schedule.due_ns) {
                *schedule = Schedule {
                    due_ns: now_ns + age_ns.min(GPU_PERIOD_NS),
                    last_tick: tick,
                };
                record_gpu(session, gpu, tick);
            }
        }
    }
}

fn record_host(session: &Session) {
    let (host_tick, ns) = clock::pair();
    session.recorder.lasting_event(&HostClock { host_tick, ns });
}

fn record_gpu(session: &Session, gpu: &Gpu, tick: u64) -> Option<()> {
    let translate = |tick| session.runtime.tick_to_ns(gpu.agent, tick);
    // The later tick goes first: it may make the runtime refit its line, and the earlier one cannot.
    let later_ns = (!gpu.knows_tick_rate)
        .then(|| translate(tick + PROBE_TICKS))
        .flatten();
    let ns = translate(tick)?;
    if let Some(rate) = later_ns
        .and_then(|later_ns| (PROBE_TICKS * 1_000_000_000).checked_div(later_ns.checked_sub(ns)?))
    {
        gpu.ticks_per_second.store(rate, Relaxed);
    }
    session.recorder.lasting_event(&GpuClock {
        host_tick: clock::tick(),
        gpu: gpu.number,
        tick,
        ns,
    });
    Some(())
}
