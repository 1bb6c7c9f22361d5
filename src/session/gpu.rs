//! One GPU.

use crate::failure::lock;
use crate::record::Recorder;
use crate::steering::Holds;
use crate::sys::runtime::Runtime;
use hsa_abi::{Agent, agent_info};
use hsatap_trace::format::names::Kind;
use hsatap_trace::write::Priority;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

pub struct Gpu {
    /// Its place in the runtime's list, CPUs left out.
    pub number: u32,
    pub agent: Agent,
    /// Whether the runtime states the rate of its clock. Otherwise the collector estimates it.
    pub knows_tick_rate: bool,
    /// The word in the trace that holds that rate.
    pub ticks_per_second: &'static AtomicU64,
    /// A recent end stamp, for the collector to translate: there is no other way to read its clock.
    pub recent_tick: AtomicU64,
    pub holds: Mutex<Holds>,
}

impl Gpu {
    pub fn new(recorder: &Recorder, runtime: Runtime, number: u32, agent: Agent) -> Self {
        let info = |attribute| runtime.agent_number(agent, attribute);
        let text = |attribute| {
            recorder
                .file
                .define_text(&runtime.agent_text(agent, attribute), Priority::Vital)
                .into()
        };
        let define = || {
            let words = [
                number.into(),
                text(agent_info::NAME),
                text(agent_info::PRODUCT_NAME),
                info(agent_info::PCI_DOMAIN),
                info(agent_info::PCI_BDF),
                info(agent_info::COMPUTE_UNITS),
            ];
            recorder
                .file
                .define_live(Kind::Gpu, &words, 1, Priority::Vital)
                .1
        };
        let ticks_per_second = &lock(&recorder.gpus).entry(number).or_insert_with(define)[0];
        let rate = info(agent_info::TICKS_PER_SECOND);
        ticks_per_second.fetch_max(rate, Relaxed);
        Self {
            number,
            agent,
            knows_tick_rate: rate != 0,
            ticks_per_second,
            recent_tick: AtomicU64::new(0),
            holds: Mutex::default(),
        }
    }

    /// Whether its bit is set in a mask of GPUs. GPUs past the 64th share the last bit.
    pub fn is_in(&self, mask: u64) -> bool {
        mask >> self.number.min(63) & 1 != 0
    }
}
