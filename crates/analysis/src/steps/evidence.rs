//! What a trace tells of the edges of steps, beside its kernels' names.

use std::hash::BuildHasher;
use std::iter::Peekable;

use hsatap_trace::{Activity, RangeInstance, Trace};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::launch::Launch;

const PROFILER_MARK: &str = "ProfilerStep#";
const STEP_WORDS: [&str; 5] = ["step", "iter", "iteration", "timestep", "trainstep"];
/// With this many contexts or ranges worked out, all are forgotten.
const KNOWN: usize = 1 << 13;

/// What the host did just before it submitted some of a window's kernels, by their rising places.
#[derive(Default)]
pub(super) struct Marks {
    pub synchronized: Vec<usize>,
    /// Each with a hash of the range's label, less any numbers at its end.
    pub range_begins: Vec<(usize, u64)>,
    /// Where a range that is called a step begins, and whether those are a profiler's.
    pub step_begins: Vec<usize>,
    pub are_profilers: bool,
}

type Begins<'a> = Peekable<Box<dyn Iterator<Item = RangeInstance> + Send + 'a>>;

pub(super) struct Witness<'a> {
    trace: &'a Trace,
    begins: Vec<Begins<'a>>,
    /// The times and ids of the ranges that began during the kernels of the latest window.
    begun: Vec<(u64, u32)>,
    /// By context: whether it is a graph's, and its step's range.
    contexts: FxHashMap<u32, (bool, u32)>,
    last: (u32, (bool, u32)),
    labels: FxHashMap<u32, u64>,
}

impl<'a> Witness<'a> {
    pub fn new(trace: &'a Trace) -> Self {
        let begins = |edges| {
            Box::new(Iterator::filter(edges, |it: &RangeInstance| {
                it.end_ns.is_none()
            })) as Box<_>
        };
        Self {
            trace,
            begins: trace
                .range_edges()
                .map(|edges| Iterator::peekable(begins(edges)))
                .collect(),
            begun: Vec::new(),
            contexts: FxHashMap::default(),
            last: Default::default(),
            labels: FxHashMap::default(),
        }
    }

    /// Fills in what a kernel's context says.
    #[inline]
    pub fn describe(&mut self, launch: &mut Launch, context: u32, queue: u32, index: u64) {
        if self.last.0 != context {
            self.last = (context, self.look_up(context));
        }
        let (is_graphs, step_range) = self.last.1;
        (launch.is_in_graph, launch.step_range) = (is_graphs, step_range);
        if is_graphs && let Some(role) = self.trace.role(queue, index).filter(|it| it.ordinal == 1)
        {
            launch.graph = self.trace.submissions()[role.submission].signature as u32 | 1;
        }
    }

    fn look_up(&mut self, id: u32) -> (bool, u32) {
        if self.contexts.len() == KNOWN {
            self.contexts.clear();
        }
        *self.contexts.entry(id).or_insert_with(|| {
            let context = self.trace.context(id).unwrap_or_default();
            let ranges = [context.range, context.process_range]
                .into_iter()
                .flat_map(|it| self.trace.enclosing_ranges(it));
            let steps = ranges.filter(|(_, range)| names_a_step(&range.label));
            // The last is the outermost.
            let step = steps.max_by_key(|(_, range)| range.label.starts_with(PROFILER_MARK));
            (context.graph != 0, step.map_or(0, |it| it.0))
        })
    }

    /// Windows come in order, and may begin with the end of the one before.
    pub fn marks(&mut self, window: &[Launch]) -> Marks {
        let (Some(first), Some(last)) = (window.first(), window.last()) else {
            return Marks::default();
        };
        let place = |ns: u64| window.partition_point(|it| it.submit < ns);
        let blocks = |context| {
            matches!(
                self.trace.context(context).and_then(|it| it.activity),
                Some(Activity::Synchronizing | Activity::Copying)
            )
        };
        let calls = self
            .trace
            .host_calls(first.submit..last.submit)
            .filter(|it| blocks(it.context));
        let mut synchronized = Vec::from_iter(
            calls
                .map(|it| place(it.end_ns))
                .filter(|&it| it < window.len()),
        );
        synchronized.sort_unstable();
        synchronized.dedup();

        self.begun.retain(|it| it.0 >= first.submit);
        for begins in &mut self.begins {
            while let Some(begin) = begins.next_if(|it| it.begin_ns <= last.submit) {
                self.begun.extend(
                    (self.begun.len() < 4 * window.len()).then_some((begin.begin_ns, begin.range)),
                );
            }
        }
        self.begun.sort_unstable();
        let (mut range_begins, mut step_begins) = (Vec::new(), Vec::new());
        for nth in 0..self.begun.len() {
            let (at, range) = (place(self.begun[nth].0), self.begun[nth].1);
            if at < window.len() {
                range_begins.push((at, self.label(range)));
                step_begins.extend((window[at].step_range == range).then_some(at));
            }
        }
        range_begins.dedup();
        let mut current = 0;
        let mut is_new = |it: &Launch| {
            it.step_range != 0 && std::mem::replace(&mut current, it.step_range) != it.step_range
        };
        step_begins.extend((0..window.len()).filter(|&at| is_new(&window[at])));
        let is_profilers = |&at: &usize| {
            self.trace
                .range(window[at].step_range)
                .is_some_and(|it| it.label.starts_with(PROFILER_MARK))
        };
        step_begins.sort_unstable();
        step_begins.dedup();
        let are_profilers = step_begins.iter().take(KNOWN).any(is_profilers);
        step_begins.retain(|at| !are_profilers || is_profilers(at));
        Marks {
            synchronized,
            range_begins,
            step_begins,
            are_profilers,
        }
    }

    fn label(&mut self, range: u32) -> u64 {
        if self.labels.len() == KNOWN {
            self.labels.clear();
        }
        *self.labels.entry(range).or_insert_with(|| {
            let label = self
                .trace
                .range(range)
                .map(|it| it.label)
                .unwrap_or_default();
            FxBuildHasher.hash_one(label.trim_end_matches(|letter: char| letter.is_ascii_digit()))
        })
    }
}

/// Whether a label is such as `step 7` or `train_step`. An optimiser's step is only a part of one.
fn names_a_step(label: &str) -> bool {
    let mut words = label.split(|letter: char| !letter.is_ascii_alphabetic());
    let has = |all: &[&str], word: &str| all.iter().any(|it| it.eq_ignore_ascii_case(word));
    label.starts_with(PROFILER_MARK)
        || !words.clone().any(|it| has(&["optimizer", "optimiser"], it))
            && words.any(|it| has(&STEP_WORDS, it))
}
