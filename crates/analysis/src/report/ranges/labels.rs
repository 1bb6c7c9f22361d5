//! Which labels share a row: those that are each used once and differ only in numbers.

use std::hash::BuildHasher;

use hsatap_trace::Text;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::scope::Scope;

/// A label is seen to recur if it comes again within at least this many other numbered ones.
const REMEMBERED: usize = 50_000;
/// Past this many, recurring labels share rows too.
const MAX_RECURRING: usize = 10_000;

pub fn hash(label: &str) -> u64 {
    FxBuildHasher.hash_one(label)
}

/// The numbered labels that some process uses more than once in the chosen time.
pub struct Recurring(FxHashSet<u64>);

impl Recurring {
    pub fn find(scope: &Scope) -> Self {
        let mut recurring = FxHashSet::default();
        for view in &scope.processes {
            let (mut seen, mut seen_earlier) = (FxHashSet::default(), FxHashSet::default());
            let instances = view.trace.range_instances();
            let chosen =
                instances.filter(|it| view.overlaps(it.begin_ns, it.end_ns.unwrap_or(u64::MAX)));
            let ranges = chosen.filter_map(|it| view.trace.range(it.range));
            for label in ranges
                .filter(|it| has_number(&it.label))
                .map(|it| hash(&it.label))
            {
                let is_again = !seen.insert(label) || seen_earlier.contains(&label);
                if is_again && recurring.len() < MAX_RECURRING {
                    recurring.insert(label);
                }
                if seen.len() == REMEMBERED {
                    std::mem::swap(&mut seen, &mut seen_earlier);
                    seen.clear();
                }
            }
        }
        Self(recurring)
    }

    /// What the labels of one row have in common.
    pub fn key(&self, label: &Text) -> Text {
        if !has_number(label) || self.0.contains(&hash(label)) {
            return label.clone();
        }
        // No label has this character, since they come as C strings.
        let without_numbers = parts(label).map(|part| if has_number(part) { "\0" } else { part });
        String::from_iter(without_numbers).into()
    }
}

/// The labels of one row, as the first of them and the parts in which others have differed.
pub struct Labels {
    first: Text,
    varies: Vec<bool>,
}

impl Labels {
    pub fn new(first: Text) -> Self {
        let varies = Vec::new();
        Self { first, varies }
    }

    pub fn add(&mut self, label: &str) {
        if label == &*self.first {
            return;
        }
        self.varies.resize(parts(&self.first).count(), false);
        for (varies, (one, other)) in self
            .varies
            .iter_mut()
            .zip(parts(&self.first).zip(parts(label)))
        {
            *varies |= one != other;
        }
    }

    /// Such as `step N`.
    pub fn shown(&self) -> String {
        let varies = self.varies.iter().chain(std::iter::repeat(&false));
        let parts = parts(&self.first).zip(varies);
        parts
            .map(|(part, &varies)| if varies { "N" } else { part })
            .collect()
    }
}

/// Labels as the report shows them, for output that is not made from its rows.
pub struct RangeLabels {
    recurring: Recurring,
    shared: FxHashMap<Text, Labels>,
}

impl RangeLabels {
    pub fn new(scope: &Scope) -> Self {
        let (recurring, mut shared) = (Recurring::find(scope), FxHashMap::default());
        for trace in scope.processes.iter().map(|view| view.trace) {
            for range in trace.range_instances().flat_map(|it| trace.range(it.range)) {
                let key = recurring.key(&range.label);
                if key != range.label && (shared.len() < MAX_RECURRING || shared.contains_key(&key))
                {
                    let first = || Labels::new(range.label.clone());
                    shared.entry(key).or_insert_with(first).add(&range.label);
                }
            }
        }
        Self { recurring, shared }
    }

    /// Such as `step N` for `step 17`.
    pub fn shown(&self, label: &Text) -> String {
        let labels = self.shared.get(&self.recurring.key(label));
        labels.map_or_else(|| label.to_string(), Labels::shown)
    }
}

fn has_number(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

/// Runs of digits, and the text between them.
fn parts(mut label: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let is_number = label.bytes().next()?.is_ascii_digit();
        let end = label
            .bytes()
            .position(|it| it.is_ascii_digit() != is_number);
        let part;
        (part, label) = label.split_at(end.unwrap_or(label.len()));
        Some(part)
    })
}
