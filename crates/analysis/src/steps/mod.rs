//! The phases and steps of one process: finding them, and timing them in the same pass.

mod cut;
mod cycle;
mod evidence;
mod launch;
mod likeness;
mod meter;
mod submission;

use hsatap_trace::{RecordingChange, Trace};

use crate::model::{Phase, PhaseKind, Step, Steps};
use crate::scope::Scope;
use crate::timeline::{Call, Lane};
use cut::{Cutter, Piece};
use cycle::Window;
use evidence::{Marks, Witness};
use hsatap_trace::distribution::Times;
pub(crate) use launch::Launch;
use likeness::Vocabulary;
use meter::Meter;
use submission::SubmissionOrder;

/// How many kernels are cut into steps at a time.
const WINDOW: usize = 1 << 19;
/// Past this many steady phases, all further steps count as the last one's.
const MAX_PHASES: usize = 1_000;

/// Takes a process's kernels in the order of their starts.
pub(crate) struct StepFinder<'a> {
    witness: Witness<'a>,
    order: SubmissionOrder,
    window: Vec<Launch>,
    cutter: Cutter,
    phases: Phases,
}

#[derive(Default)]
struct Phases {
    lists_all: bool,
    /// When the recording was paused or resumed, in order.
    switches: Vec<u64>,
    ended: Vec<Phase>,
    /// With `lists_all`, the steps of each of those.
    listed: Vec<Vec<Step>>,
    current: Option<Meter>,
    /// The place among `ended` of the one with the most steps, with its meter.
    main: Option<(usize, Times, Meter)>,
    /// The first start and the last end of all kernels.
    span: Option<(u64, u64)>,
}

impl<'a> StepFinder<'a> {
    /// `anchors` says for each name whether it begins a step, or is empty. Steps during which the
    /// recording of `gpu` was paused are left out.
    pub fn new(trace: &'a Trace, gpu: u32, anchors: Vec<bool>) -> Self {
        let is_on = |change: &RecordingChange| change.gpu_mask.unbounded_shr(gpu) & 1 == 1;
        let pairs = trace.recording_changes.windows(2);
        let switches = pairs.filter(|pair| is_on(&pair[0]) != is_on(&pair[1]));
        Self {
            witness: Witness::new(trace),
            order: SubmissionOrder::default(),
            window: Vec::new(),
            cutter: Cutter::new(anchors),
            phases: Phases {
                switches: switches.map(|pair| pair[1].ns).collect(),
                ..Phases::default()
            },
        }
    }

    /// Makes the result list every step, not only the first ones.
    pub fn listing_all(mut self) -> Self {
        self.phases.lists_all = true;
        self
    }

    #[inline]
    pub fn add(&mut self, lane: &Lane, call: &Call) {
        let mut launch = Launch {
            submit: call.submit_ns,
            start: call.start_ns,
            end: call.end_ns,
            name: call.launch.name,
            gpu: lane.gpu as u16,
            is_runtime: call.launch.is_runtime,
            ..Launch::default()
        };
        self.witness
            .describe(&mut launch, call.context, lane.queue, call.index);
        if let Some(earliest) = self.order.push(call.lane as usize, launch) {
            self.window.push(earliest);
            if self.window.len() == WINDOW {
                self.cut_window(false);
            }
        }
    }

    /// The last steps may be unfinished, and so stay for the next window.
    fn cut_window(&mut self, is_last: bool) {
        let marks = self.witness.marks(&self.window);
        let mut pieces = self.cutter.cut(Window {
            launches: &self.window,
            marks: &marks,
        });
        let mut used = self.window.len();
        if !is_last {
            let is_late = |it: &mut Piece| it.kernels.start >= WINDOW / 2;
            let kept = Vec::from_iter(std::iter::from_fn(|| pieces.pop_if(is_late)).take(2));
            used = kept.last().map_or(used, |it| it.kernels.start);
        }
        self.phases.add(&self.window[..used], &pieces);
        self.window.drain(..used);
    }

    /// The duration of the last whole step among `launches`, given in the order of submission.
    pub fn latest_ns(mut self, launches: &[Launch]) -> Option<u64> {
        let pieces = self.cutter.cut(Window {
            launches,
            marks: &Marks::default(),
        });
        // A phase that is over says nothing of the present.
        let last = &pieces.last()?.kernels;
        (launches.len() - last.end <= last.len().max(2)).then_some(())?;
        self.phases.lists_all = true;
        self.phases.add(launches, &pieces);
        self.phases.current?.latest_ns()
    }

    fn cut_rest(&mut self) {
        self.window.extend(std::iter::from_fn(|| self.order.pop()));
        self.cut_window(true);
        self.phases.end_phase();
    }

    /// After [`Self::listing_all`], the steps of each steady phase, and the place of the one with the most.
    pub fn into_lists(mut self) -> Option<(Vec<Vec<Step>>, usize)> {
        self.cut_rest();
        Some((self.phases.listed, self.phases.main?.0))
    }

    /// The phases, and the steps of the one with the most. `focus` is the process and its main GPU.
    pub fn finish(mut self, scope: &Scope, focus: (usize, u32)) -> (Vec<Phase>, Option<Steps>) {
        self.cut_rest();
        let Phases {
            ended, main, span, ..
        } = self.phases;
        let Some(((place, times, meter), (first_ns, last_ns))) = main.zip(span) else {
            return (Vec::new(), None);
        };
        let steps = meter.into_steps((&ended[place], times), scope, focus);
        let view = &scope.processes[focus.0];
        let is_whole = view.first_ns() == 0 && !view.imported;
        let began_ns = if is_whole {
            view.trace.process.start_ns.min(first_ns)
        } else {
            first_ns
        };
        (with_those_between(ended, began_ns, last_ns), Some(steps))
    }
}

impl Phases {
    fn add(&mut self, launches: &[Launch], pieces: &[Piece]) {
        for launch in launches {
            let span = self.span.get_or_insert((launch.start, launch.end));
            *span = (span.0.min(launch.start), span.1.max(launch.end));
        }
        let vocabularies = Vec::from_iter(
            pieces
                .iter()
                .map(|it| Vocabulary::of(&launches[it.kernels.clone()])),
        );
        let mut done = 0;
        for (nth, (piece, own)) in pieces.iter().zip(&vocabularies).enumerate() {
            let kernels = &launches[piece.kernels.clone()];
            let is_usual = |meter: &Meter| meter.vocabulary.is_like(own);
            // A single odd step stays in its phase.
            let is_change = |meter: &Meter| {
                !is_usual(meter)
                    && vocabularies
                        .get(nth + 1)
                        .is_some_and(|it| it.is_like(own) && !meter.vocabulary.is_like(it))
            };
            if self.current.as_ref().is_some_and(is_change) && self.ended.len() < MAX_PHASES {
                self.end_phase();
            }
            let from_ns = self.ended.last().map_or(0, |it| it.end_ns);
            let meter = self
                .current
                .get_or_insert_with(|| Meter::new(piece, kernels, from_ns, self.lists_all));
            meter.extend_step(&launches[done..piece.kernels.start]);
            meter.add_step(kernels, &self.switches);
            done = piece.kernels.end;
        }
    }

    fn end_phase(&mut self) {
        let Some(mut meter) = self.current.take() else {
            return;
        };
        let (phase, times) = meter.finish();
        self.listed
            .extend(self.lists_all.then(|| std::mem::take(&mut meter.each)));
        if self
            .main
            .as_ref()
            .is_none_or(|main| self.ended[main.0].steps < phase.steps)
        {
            self.main = Some((self.ended.len(), times, meter));
        }
        self.ended.push(phase);
    }
}

fn with_those_between(steady: Vec<Phase>, from_ns: u64, until_ns: u64) -> Vec<Phase> {
    let other = |kind, start_ns, end_ns| {
        let phase = Phase {
            kind,
            start_ns,
            end_ns,
            steps: 0,
            kernels_per_step: None,
            layers: None,
            evidence: None,
            step_ns: None,
            warm_up_ns: 0,
            contents: Vec::new(),
            step_starts: Vec::new(),
        };
        (start_ns < end_ns).then_some(phase)
    };
    let (mut phases, mut reached_ns, mut kind) = (Vec::new(), from_ns, PhaseKind::StartUp);
    for phase in steady {
        phases.extend(other(kind, reached_ns, phase.start_ns));
        (reached_ns, kind) = (phase.end_ns, PhaseKind::Interlude);
        phases.push(phase);
    }
    phases.extend(other(PhaseKind::ShutDown, reached_ns, until_ns));
    phases
}
