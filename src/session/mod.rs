//! All that belongs to one start of the runtime. Its handles die when the runtime shuts down.

pub mod allocations;
pub mod copies;
pub mod faults;
mod gpu;
mod handles;
pub mod kernels;
pub mod signals;
pub mod waits;

use crate::collector::Collector;
use crate::failure::lock;
use crate::queue::{Lanes, tags::Tags};
use crate::record::{Recorder, thread};
use crate::steering::control;
use crate::sys::Published;
use crate::sys::runtime::Runtime;
pub use gpu::Gpu;
pub use handles::HandleMap;
use hsa_abi::Agent;
use hsa_abi::table::Layout;

static CURRENT: Published<Session> = Published::none();

pub struct Session {
    pub recorder: &'static Recorder,
    pub runtime: Runtime,
    pub layout: Layout,
    pub gpus: Vec<Gpu>,
    pub lanes: Lanes,
    pub signals: signals::Signals,
    pub waits: waits::Waits,
    pub kernels: kernels::Kernels,
    pub copies: copies::Copies,
    pub allocations: allocations::Allocations,
    pub tags: Tags,
    pub collector: Collector,
}

impl Session {
    #[inline]
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    /// Starts tracing a runtime. It fails only if the collector's thread cannot be started.
    pub fn begin(
        recorder: &'static Recorder,
        runtime: Runtime,
        layout: Layout,
    ) -> std::io::Result<()> {
        let gpus = (0..)
            .zip(runtime.gpus())
            .map(|(number, agent)| Gpu::new(recorder, runtime, number, agent));
        let session: &'static Self = Box::leak(Box::new(Self {
            recorder,
            runtime,
            layout,
            gpus: gpus.collect(),
            lanes: Lanes::default(),
            signals: signals::Signals::default(),
            waits: waits::Waits::default(),
            kernels: kernels::Kernels::default(),
            copies: copies::Copies::default(),
            allocations: allocations::Allocations::default(),
            tags: Tags::default(),
            collector: Collector::default(),
        }));
        session.collector.start(session)?;
        runtime.enable_copy_times();
        CURRENT.set(Some(session));
        thread::revise_contexts();
        control::begin_session(session);
        Ok(())
    }

    /// Takes the last outcomes and gives our signals back, while the runtime still works.
    pub fn end(&'static self) {
        self.collector.stop(self);
        Self::forget();
        for lane in self.lanes.all() {
            self.lanes.close(self, lane, || ());
            lane.pool
                .dissolve()
                .for_each(|signal| self.runtime.destroy_signal(signal));
        }
        self.copies.abandon(self);
        for gpu in &self.gpus {
            lock(&gpu.holds)
                .dissolve()
                .for_each(|signal| self.runtime.destroy_signal(signal));
        }
    }

    /// Makes all hooks pass through.
    pub fn forget() {
        CURRENT.set(None);
        crate::queue::revise_plans();
        thread::revise_contexts();
    }

    pub fn gpu_of(&self, agent: Agent) -> Option<&Gpu> {
        self.gpus.iter().find(|gpu| gpu.agent == agent)
    }
}
