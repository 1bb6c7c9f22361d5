//! What is to be done with the packets of one GPU.

use crate::failure::lock;
use hsatap_settings::{Markers, Mode, Serialize, Settings};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};

/// A plan never changes. A queue follows one until it sees that its cell has a newer.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub recording: bool,
    /// Only a sample of the kernels is timed.
    pub light: bool,
    pub markers: Markers,
    pub shuffle: Option<u64>,
    pub arguments: bool,
    /// Every kernel waits at a gate of the trials.
    pub has_trials: bool,
    /// Nothing while the GPU is not being recorded.
    pub serialize: Serialize,
    /// Even unrecorded kernels must be seen to end, for the drain when serialising resumes.
    pub follows_all: bool,
    /// The runtime is about to shut down, so nothing may be forwarded.
    pub is_closing: bool,
    /// Rises whenever a kernel object's address may have come to mean another kernel.
    pub code_generation: u64,
}

impl Plan {
    /// One that records nothing yet.
    pub fn of(settings: &Settings) -> Self {
        Self {
            light: settings.mode == Mode::Light,
            markers: settings.markers,
            shuffle: settings.shuffle,
            arguments: settings.arguments,
            ..Self::default()
        }
    }

    pub fn serializes(&self) -> bool {
        self.serialize != Serialize::None
    }

    /// Whether markers or gates may go with a recorded kernel.
    pub fn injects(&self) -> bool {
        let marks = self.markers.every_kernels.is_some() || self.markers.every.is_some();
        marks || self.shuffle.is_some() || self.serializes() || self.has_trials
    }
}

pub struct PlanCell {
    /// Never 0. [`PlanCell::change`] releases it, and [`PlanCell::revision`] acquires it.
    revision: AtomicU64,
    plan: Mutex<Arc<Plan>>,
}

impl PlanCell {
    pub fn new(plan: Plan) -> Self {
        Self {
            revision: AtomicU64::new(1),
            plan: Mutex::new(Arc::new(plan)),
        }
    }

    #[inline(always)]
    pub fn revision(&self) -> u64 {
        self.revision.load(Acquire)
    }

    /// The plan of the last [`PlanCell::revision`], or a newer one.
    pub fn get(&self) -> Arc<Plan> {
        Arc::clone(&lock(&self.plan))
    }

    /// Replaces the plan with an edited copy.
    pub fn change(&self, edit: impl FnOnce(&mut Plan)) {
        edit(Arc::make_mut(&mut lock(&self.plan)));
        self.revision.fetch_add(1, Release);
    }
}
