//! The repeating step of a program: finding it, then timing each one in the same pass.

mod meter;
mod pattern;
mod submission;

use hsatap_trace::{RecordingChange, Trace};

use crate::Scope;
use crate::report::Steps;
use crate::timeline::Call;
use meter::Meter;
use submission::SubmissionOrder;

/// How many kernels are searched for a cycle at a time.
const WINDOW: usize = 1 << 20;

/// A timed kernel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Launch {
    pub submit: u64,
    pub name: u32,
    pub start: u64,
    pub end: u64,
}

/// Takes one GPU's kernels in the order of their starts.
#[derive(Default)]
pub(crate) struct StepFinder {
    /// For each name, whether the user said that it begins a step. Empty if they did not say.
    anchors: Vec<bool>,
    order: SubmissionOrder,
    window: Vec<Launch>,
    windows_filled: u64,
    meter: Option<Meter>,
    lists_all: bool,
    /// When the recording of the GPU was paused or resumed, in order.
    switches: Vec<u64>,
}

impl StepFinder {
    pub fn new(anchors: Vec<bool>) -> Self {
        Self {
            anchors,
            ..Self::default()
        }
    }

    /// Makes it leave out the steps during which the recording of this GPU was paused.
    pub fn of_gpu(self, trace: &Trace, gpu: u32) -> Self {
        let is_on = |change: &RecordingChange| change.gpu_mask.unbounded_shr(gpu) & 1 == 1;
        let pairs = trace.recording_changes.windows(2);
        let switches = pairs.filter(|pair| is_on(&pair[0]) != is_on(&pair[1]));
        Self {
            switches: switches.map(|pair| pair[1].ns).collect(),
            ..self
        }
    }

    /// Makes the result list every step, not only the first ones.
    pub fn listing_all(self) -> Self {
        Self {
            lists_all: true,
            ..self
        }
    }

    #[inline]
    pub fn add(&mut self, call: &Call) {
        let launch = Launch {
            name: call.launch.name,
            submit: call.submit_ns,
            start: call.start_ns,
            end: call.end_ns,
        };
        if let Some(earliest) = self.order.push(call.lane as usize, launch) {
            self.add_in_order(earliest);
        }
    }

    #[inline]
    fn add_in_order(&mut self, launch: Launch) {
        if let Some(meter) = &mut self.meter {
            return meter.add(launch);
        }
        self.window.push(launch);
        if self.window.len() == WINDOW {
            self.windows_filled += 1;
            // Ever rarer searches keep a long trace without a cycle cheap.
            if self.windows_filled.is_power_of_two() {
                self.search();
            }
            self.window.clear();
        }
    }

    fn search(&mut self) {
        let names: Vec<u32> = self.window.iter().map(|launch| launch.name).collect();
        let pattern = if self.anchors.is_empty() {
            pattern::find(&names)
        } else {
            let anchor = names.iter().find(|&&name| self.anchors[name as usize]);
            anchor.and_then(|&anchor| pattern::starting_at(&names, anchor))
        };
        if let Some(pattern) = pattern {
            let meter =
                self.meter
                    .insert(Meter::new(pattern, self.lists_all, self.switches.clone()));
            std::mem::take(&mut self.window)
                .into_iter()
                .for_each(|launch| meter.add(launch));
        }
    }

    /// The duration of the last whole step among `launches`, given in the order of submission.
    pub fn latest_ns(mut self, mut launches: &[Launch]) -> Option<u64> {
        self.lists_all = true;
        loop {
            self.window = launches.into();
            self.search();
            let meter = self.meter.take()?;
            // A phase that is over says nothing of the present, so the search goes on after it.
            match meter.kernels_after_the_cycle() {
                0 => return meter.latest_ns(),
                rest => launches = &launches[launches.len() - rest.min(launches.len() / 2)..],
            }
        }
    }

    pub fn finish(mut self, scope: &Scope, process: usize, gpu: u32) -> Option<Steps> {
        while let Some(launch) = self.order.pop() {
            self.add_in_order(launch);
        }
        if self.meter.is_none() {
            self.search();
        }
        Some(self.meter?.finish(scope, process, gpu))
    }
}
