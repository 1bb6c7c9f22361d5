//! The GPUs.

use crate::failure::lock;
use crate::record::Recorder;
use crate::sys::runtime::{GpuAgent, Runtime};
use hsa_abi::Agent;
use hsatap_trace::format::names::{self, gpu};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub struct Gpu {
    /// Its place in the runtime's list, CPUs left out.
    pub number: u32,
    /// The id of its entry in the trace.
    pub entry: u32,
    pub agent: GpuAgent,
    /// Whether the runtime states the rate of its clock. Otherwise the collector estimates it.
    pub knows_tick_rate: bool,
    /// The word in the trace that holds that rate.
    pub ticks_per_second: &'static AtomicU64,
    /// A recent end stamp, for the collector to translate: there is no other way to read its clock.
    pub recent_tick: AtomicU64,
}

/// All of them, by number.
#[derive(Clone, Copy)]
pub struct Gpus(pub &'static [Gpu]);

impl Gpus {
    pub fn find(recorder: &Recorder, runtime: Runtime) -> Self {
        let new = |(number, agent)| Gpu::new(recorder, number, agent);
        Self(Box::leak((0..).zip(runtime.gpus()).map(new).collect()))
    }

    pub fn of(self, agent: Agent) -> Option<&'static Gpu> {
        self.0.iter().find(|gpu| gpu.agent.handle() == agent)
    }

    /// A mask with a bit for each.
    pub fn mask(self) -> u64 {
        !u64::MAX.unbounded_shl(self.0.len() as u32)
    }
}

impl Gpu {
    fn new(recorder: &Recorder, number: u32, agent: GpuAgent) -> Self {
        let facts = agent.facts();
        let define = || {
            recorder.naming().define(&names::Gpu {
                number,
                pci_domain: facts.pci_domain as u32,
                pci_location: facts.pci_address as u32,
                compute_units: facts.compute_units as u32,
                architecture: facts.architecture,
                product: facts.product,
            })
        };
        let entry = *lock(&recorder.gpus).entry(number).or_insert_with(define);
        let ticks_per_second = &entry.live[gpu::TICKS_PER_SECOND];
        ticks_per_second.fetch_max(facts.ticks_per_second, Relaxed);
        Self {
            number,
            entry: entry.id,
            agent,
            knows_tick_rate: facts.ticks_per_second != 0,
            ticks_per_second,
            recent_tick: AtomicU64::new(0),
        }
    }

    /// Whether its bit is set in a mask of GPUs. GPUs past the 64th share the last bit.
    pub fn is_in(&self, mask: u64) -> bool {
        mask >> self.number.min(63) & 1 != 0
    }
}
