//! What the host was doing while the GPU waited for it.
//!
//! The late part of a gap is laid over the calls of the thread that ended the gap. Gaps are gathered
//! into batches, and each batch reads the calls of its stretch of time.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use hsatap_trace::{Activity, Context, Trace};
use rustc_hash::FxHashMap;

use crate::model::{HostLateRow, LatePlace, Relation};
use crate::scope::Scope;
use crate::sites::Sites;

const BATCH: usize = 1 << 17;
const LISTED_PLACES: usize = 1_000;

/// A call's function and stacks, and where time lies from there.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    relation: Relation,
    function: u32,
    site: u32,
    frame: u32,
}

impl Place {
    fn new(relation: Relation, context: &Context) -> Self {
        Self {
            relation,
            function: context.function,
            site: context.site,
            frame: context.frame,
        }
    }
}

/// Late time that no call has been found for yet.
#[derive(Clone, Copy)]
struct Late {
    from: u64,
    to: u64,
    place: Place,
    /// When its gap began.
    idle_since: u64,
}

/// For each thread and each GPU that it kept waiting, in order.
type Batch = FxHashMap<u32, Vec<(u32, Vec<Late>)>>;

pub(super) struct HostLate<'a> {
    scope: &'a Scope<'a>,
    has_calls: Vec<bool>,
    batches: BTreeMap<usize, Batch>,
    waiting: usize,
    sums: FxHashMap<(usize, Activity, Place), u64>,
    unknown_ns: u64,
}

impl<'a> HostLate<'a> {
    pub fn new(scope: &'a Scope<'a>) -> Self {
        Self {
            scope,
            has_calls: scope
                .processes
                .iter()
                .map(|it| it.trace.has_host_calls())
                .collect(),
            batches: BTreeMap::new(),
            waiting: 0,
            sums: FxHashMap::default(),
            unknown_ns: 0,
        }
    }

    /// Takes the time from a gap's beginning until a kernel was submitted in `context`.
    #[inline]
    pub fn add(&mut self, process: usize, gpu: u32, context: u32, late: Range<u64>) {
        let known =
            self.has_calls[process].then(|| self.scope.processes[process].trace.context(context));
        let Some(context) = known.flatten().filter(|it| it.function != 0) else {
            self.unknown_ns = self.unknown_ns.saturating_add(late.end - late.start);
            return;
        };
        let gpus = self
            .batches
            .entry(process)
            .or_default()
            .entry(context.thread)
            .or_default();
        let known = gpus.iter().position(|it| it.0 == gpu);
        let list = match known {
            Some(at) => &mut gpus[at],
            None => gpus.push_mut((gpu, Vec::new())),
        };
        let place = Place::new(Relation::Before, &context);
        list.1.push(Late {
            from: late.start,
            to: late.end,
            place,
            idle_since: late.start,
        });
        self.waiting += 1;
        if self.waiting == BATCH {
            self.settle();
        }
    }

    fn settle(&mut self) {
        self.waiting = 0;
        for (process, mut batch) in std::mem::take(&mut self.batches) {
            let trace = self.scope.processes[process].trace;
            let all = || batch.values().flatten().flat_map(|it| &it.1);
            let span = all().map(|it| it.from).min().unwrap_or(0)
                ..all().map(|it| it.to).max().unwrap_or(0);
            let mut charge = |activity, place, ns: u64| {
                if ns > 0 {
                    let sum = self.sums.entry((process, activity, place)).or_default();
                    *sum = sum.saturating_add(ns);
                }
            };
            take_out_calls(trace, &mut batch, span.clone(), &mut charge);
            share_out_rest(trace, &batch, span, &mut charge);
        }
    }

    pub fn finish(mut self, sites: &mut Sites) -> Vec<HostLateRow> {
        self.settle();
        let mut activities = BTreeMap::<_, BTreeMap<_, u64>>::new();
        for (
            (
                process,
                activity,
                Place {
                    relation,
                    function,
                    site,
                    frame,
                },
            ),
            ns,
        ) in self.sums
        {
            let trace = self.scope.processes[process].trace;
            let site = sites.of(
                process,
                trace,
                &Context {
                    site,
                    frame,
                    ..Context::default()
                },
            );
            let sum = activities.entry(activity).or_default().entry((
                relation,
                trace.text(function),
                site,
            ));
            sum.and_modify(|sum| *sum = sum.saturating_add(ns))
                .or_insert(ns);
        }
        let rows = activities.into_iter().map(|(activity, places)| {
            let total_ns = places.values().copied().fold(0, u64::saturating_add);
            let places = places
                .into_iter()
                .map(|((relation, call, site), total_ns)| LatePlace {
                    relation,
                    call: call.to_string(),
                    site: site.as_deref().cloned(),
                    total_ns,
                });
            let mut places = Vec::from_iter(places);
            places.sort_by_key(|place| Reverse(place.total_ns));
            places.truncate(LISTED_PLACES);
            HostLateRow {
                activity: Some(activity),
                total_ns,
                places,
            }
        });
        let mut rows = Vec::from_iter(rows);
        if !rows.is_empty() && self.unknown_ns > 0 {
            rows.push(HostLateRow {
                activity: None,
                total_ns: self.unknown_ns,
                places: Vec::new(),
            });
        }
        rows.sort_by_key(|row| Reverse(row.total_ns));
        rows
    }
}

/// The places in a list of those that reach into a stretch of time.
fn overlapping(list: &[Late], begin: u64, end: u64) -> Range<usize> {
    let first = list.partition_point(|late| late.to <= begin);
    first
        ..first
            + list[first..]
                .iter()
                .take_while(|late| late.from < end)
                .count()
}

/// Charges the time in recorded calls, and leaves the pieces between them in the batch.
fn take_out_calls(
    trace: &Trace,
    batch: &mut Batch,
    span: Range<u64>,
    charge: &mut impl FnMut(Activity, Place, u64),
) {
    let mut pieces = FxHashMap::<(u32, u32), Vec<Late>>::default();
    for call in trace.host_calls(span) {
        let context = trace.context(call.context).unwrap_or_default();
        let activity = call.activity(&context);
        for (gpu, list) in batch.get_mut(&context.thread).into_iter().flatten() {
            let met = overlapping(list, call.begin_ns, call.end_ns);
            for late in &mut list[met] {
                let [begin, end] =
                    [call.begin_ns, call.end_ns].map(|it| it.clamp(late.from, late.to));
                if late.from < begin {
                    pieces
                        .entry((context.thread, *gpu))
                        .or_default()
                        .push(Late { to: begin, ..*late });
                }
                charge(activity, Place::new(Relation::In, &context), end - begin);
                late.from = end;
                let waits = !matches!(activity, Activity::Launching | Activity::LoadingCode);
                if waits && call.begin_ns <= late.idle_since {
                    late.place = Place::new(Relation::After, &context);
                }
            }
        }
    }
    for (&thread, lists) in batch {
        for (gpu, list) in lists {
            list.retain(|late| late.from < late.to);
            list.extend(pieces.remove(&(thread, *gpu)).unwrap_or_default());
            list.sort_by_key(|late| late.from);
        }
    }
}

/// Divides the time outside recorded calls between short calls and the program.
fn share_out_rest(
    trace: &Trace,
    batch: &Batch,
    span: Range<u64>,
    charge: &mut impl FnMut(Activity, Place, u64),
) {
    let mut in_calls = FxHashMap::<Place, u64>::default();
    for mut calls in trace.short_calls(span) {
        let ns = calls.end_ns - calls.begin_ns;
        if calls.polling_ns > ns / 2 {
            // A loop that does little but ask is waiting, also between its calls.
            calls.polling_ns = ns.saturating_sub(calls.launching_ns);
        }
        for (_, list) in batch.get(&calls.thread).into_iter().flatten() {
            for late in &list[overlapping(list, calls.begin_ns, calls.end_ns)] {
                let common = late
                    .to
                    .min(calls.end_ns)
                    .saturating_sub(late.from.max(calls.begin_ns));
                let share = common as f64 / ns.max(1) as f64;
                for (activity, ns) in [
                    (Activity::Launching, calls.launching_ns),
                    (Activity::Synchronizing, calls.polling_ns),
                ] {
                    let (ns, sum) = (
                        (ns as f64 * share) as u64,
                        in_calls.entry(late.place).or_default(),
                    );
                    *sum = sum.saturating_add(ns);
                    charge(activity, late.place, ns);
                }
            }
        }
    }
    let mut all = FxHashMap::<Place, u64>::default();
    for late in batch.values().flatten().flat_map(|it| &it.1) {
        let sum = all.entry(late.place).or_default();
        *sum = sum.saturating_add(late.to - late.from);
    }
    for (place, ns) in all {
        charge(
            Activity::Program,
            place,
            ns.saturating_sub(in_calls.get(&place).copied().unwrap_or(0)),
        );
    }
}
