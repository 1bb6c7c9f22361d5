//! All that belongs to one start of the runtime. Its handles die when the runtime shuts down.

use crate::config::settings;
use crate::failure::{Inside, lock};
use crate::objects::allocations::Allocations;
use crate::objects::arguments::Arguments;
use crate::objects::copies::Copies;
use crate::objects::kernels::Kernels;
use crate::objects::signals::Signals;
use crate::objects::waits::Waits;
use crate::objects::{Gpu, Gpus};
use crate::queue::{GpuServices, Queues, TagTimes};
use crate::record::{Recorder, thread};
use crate::steering::{GateScheduler, InFlight, Plan, PlanCell, Trials, Waker};
use crate::sys::runtime::Runtime;
use crate::sys::{Published, leak};
use hsa_abi::{Agent, AmdSignal};
use std::sync::Mutex;

static CURRENT: Published<Session> = Published::none();

pub struct Session {
    pub recorder: &'static Recorder,
    pub runtime: Runtime,
    pub gpus: Gpus,
    /// By GPU number.
    pub services: &'static [GpuServices],
    pub queues: Queues,
    pub signals: &'static Signals,
    pub kernels: &'static Kernels,
    /// Nothing unless they are being recorded.
    pub arguments: Option<&'static Arguments>,
    pub trials: &'static Trials,
    pub tag_times: &'static TagTimes,
    pub collector: &'static Waker,
    pub waits: Waits,
    pub copies: Copies,
    pub allocations: Allocations,
}

impl Session {
    #[inline(always)]
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    /// With none, all hooks pass through.
    pub fn set_current(session: Option<&'static Self>) {
        CURRENT.set(session);
        thread::revise_contexts();
    }

    pub fn new(recorder: &'static Recorder, runtime: Runtime) -> &'static Self {
        let gpus = Gpus::find(recorder, runtime);
        let signals = leak(Signals::new(recorder.file, runtime, gpus));
        let kernels = leak(Kernels::new(recorder));
        let arguments = settings()
            .arguments
            .then(|| leak(Arguments::new(recorder, kernels)));
        let trials = leak(Trials::default());
        let (tag_times, collector) = (leak(TagTimes::default()), leak(Waker::default()));
        let services = |gpu: &'static Gpu| GpuServices {
            gpu,
            gpus,
            runtime,
            recorder,
            signals,
            kernels,
            arguments,
            trials,
            tag_times,
            collector,
            plan: PlanCell::new(Plan::of(settings())),
            gates: leak(Mutex::new(GateScheduler::new(
                gpu.number, runtime, recorder, signals, kernels,
            ))),
            cooperative_is_untraced: false.into(),
            spares: Default::default(),
        };
        leak(Self {
            recorder,
            runtime,
            gpus,
            services: Box::leak(gpus.0.iter().map(services).collect()),
            queues: Queues::default(),
            signals,
            kernels,
            arguments,
            trials,
            tag_times,
            collector,
            waits: Waits::new(recorder, signals),
            copies: Copies::new(recorder, runtime, gpus, signals),
            allocations: Allocations::default(),
        })
    }

    pub fn services_of(&self, agent: Agent) -> Option<&'static GpuServices> {
        self.services.get(self.gpus.of(agent)?.number as usize)
    }

    /// A kernel object's address may have come to mean another kernel.
    pub fn forget_launches(&self) {
        for services in self.services {
            services.plan.change(|plan| plan.code_generation += 1);
        }
    }

    /// Makes every kernel wait at a gate of the trials, or no longer.
    pub fn set_trials(&self, has_trials: bool) {
        for services in self
            .services
            .iter()
            .filter(|it| it.plan.get().has_trials != has_trials)
        {
            services.plan.change(|plan| plan.has_trials = has_trials);
        }
    }

    pub fn in_flight_on(&self, gpu: &Gpu) -> InFlight {
        let queues = self.queues.all();
        let on_gpu = queues.filter(|queue| queue.services.gpu.number == gpu.number);
        on_gpu
            .map(|queue| (queue.serial(), queue.in_flight().collect()))
            .collect()
    }

    /// Holds all forwarding before a shut-down, or lets it go on because the runtime does.
    pub fn set_closing(&self, is_closing: bool) {
        for services in self.services {
            services.plan.change(|plan| plan.is_closing = is_closing);
        }
    }

    /// Stops forwarding, gives up on all that is in flight, and hands over every signal of ours for
    /// the caller to destroy.
    pub fn dissolve(&self, inside: &Inside) -> Vec<&'static AmdSignal> {
        self.set_closing(true);
        self.trials.end();
        self.copies.abandon_all();
        let queues = self.queues.all();
        let mut signals = Vec::from_iter(queues.flat_map(|queue| queue.dissolve(inside)));
        for services in self.services {
            signals.extend(services.spares.dissolve());
            signals.extend(lock(services.gates).dissolve());
        }
        signals
    }
}
