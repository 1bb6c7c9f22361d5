//! The kernels of a run, told apart by name and code, and their names in narrow places.

use hsatap_settings::Pattern;
use hsatap_trace::short_names::{distinct, spellings};
use hsatap_trace::{Text, Trace};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::numbering::Numbering;

pub use hsatap_trace::short_names::clip;

/// One kernel, in all the processes and on all the GPUs that have loaded it.
pub(crate) struct Named {
    pub name: Text,
    symbol: Text,
    pub code: u64,
    /// Where it first comes in the order of a process's first launches.
    place: u32,
}

/// Numbers kernels from 0.
pub(crate) struct KernelNames {
    pub values: Vec<Named>,
    numbers: Numbering<(Text, u64)>,
}

impl KernelNames {
    pub fn new() -> Self {
        Self {
            values: Vec::new(),
            numbers: Numbering::new(),
        }
    }

    /// The number of a launch's kernel.
    pub fn number(&mut self, trace: &Trace, launch: u32) -> u32 {
        let kernel = trace.kernel_of(launch);
        let name = kernel.map_or(Trace::UNKNOWN_KERNEL.into(), |it| it.name.clone());
        let (code, place) = kernel.map_or((0, 0), |it| (it.code, it.place));
        let number = self.numbers.number((name.clone(), code));
        match self.values.get_mut(number as usize) {
            Some(known) => known.place = known.place.min(place),
            None => self.values.push(Named {
                symbol: kernel.map_or(name.clone(), |it| it.raw_name.clone()),
                name,
                code,
                place,
            }),
        }
        number
    }

    pub fn short_names(&self) -> Vec<String> {
        distinct(&self.numbers.values)
    }

    /// For each kernel, whether `pattern` names it. A whole short name means that kernel alone.
    pub fn named_by(&self, pattern: &Pattern) -> Vec<bool> {
        let is_spelt = |it: &Named| {
            spellings(&it.name, it.code)
                .iter()
                .any(|it| pattern.spells(it))
        };
        let spelt = Vec::from_iter(self.values.iter().map(is_spelt));
        let matches = |it: &Named| pattern.is_match(&it.name) || pattern.is_match(&it.symbol);
        match spelt.contains(&true) {
            true => spelt,
            false => self.values.iter().map(matches).collect(),
        }
    }

    /// Short names for the kernels of two runs, equal for those that correspond. Among kernels of
    /// one name, those do whose code is the same, and the rest in the order of their first launches.
    pub fn shared_short_names(&self, other: &Self) -> [Vec<String>; 2] {
        let mut changed = FxHashMap::<&str, Vec<usize>>::default();
        for at in self.missing_from(other).into_iter().rev() {
            changed.entry(&self.values[at].name).or_default().push(at);
        }
        let mut all = self.numbers.values.clone();
        let unchanged = other.numbers.values.iter().map(|it| self.numbers.get(it));
        let mut partners = Vec::from_iter(unchanged.map(|it| it.unwrap_or(0) as usize));
        for at in other.missing_from(self) {
            let partner = changed.get_mut(&*other.values[at].name).and_then(Vec::pop);
            partners[at] = partner.unwrap_or_else(|| {
                all.push(other.numbers.values[at].clone());
                all.len() - 1
            });
        }
        let mut own = distinct(&all);
        let others = partners.iter().map(|&at| own[at].clone()).collect();
        own.truncate(self.values.len());
        [own, others]
    }

    /// The numbers of the kernels that `other` lacks, in the order of their first launches.
    fn missing_from(&self, other: &Self) -> Vec<usize> {
        let is_missing = |&at: &usize| other.numbers.get(&self.numbers.values[at]).is_none();
        let mut missing = Vec::from_iter((0..self.values.len()).filter(is_missing));
        missing.sort_by_key(|&at| self.values[at].place);
        missing
    }
}

/// Names cut to about `limit` characters. Those that differed still differ, and each still serves
/// as a pattern.
pub fn narrow(names: &[&str], limit: usize) -> Vec<String> {
    let limit = limit.max(12);
    let mut alike = FxHashMap::<String, FxHashSet<&str>>::default();
    for &name in names {
        alike.entry(clip(name, limit)).or_default().insert(name);
    }
    let cut = |name: &&str| {
        let others = alike[&clip(name, limit)]
            .iter()
            .filter(|&other| other != name);
        let common = others.map(|other| {
            other
                .chars()
                .zip(name.chars())
                .take_while(|(a, b)| a == b)
                .count()
        });
        match common.max() {
            Some(common) => around(name, common, limit),
            None => clip(name, limit),
        }
    };
    names.iter().map(cut).collect()
}

/// The beginning of a name, and its characters around the one at `place`.
fn around(name: &str, place: usize, limit: usize) -> String {
    let (head, window) = (limit / 2 - 1, limit - limit / 2 - 1);
    let from = place.saturating_sub(window / 2).max(head);
    let rest = (name.chars().count() > from + window).then_some('…');
    let middle = name.chars().skip(from).take(window);
    name.chars()
        .take(head)
        .chain((from > head).then_some('…'))
        .chain(middle)
        .chain(rest)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn narrowed_names_stay_distinct_and_spell_their_kernels() {
        let (a, b) = (
            "elementwise_for_1_kernel_manual",
            "elementwise_for_2_kernel_manual",
        );
        let names = [a, b, a, "fill", "a_long_kernel[with_a_word]#k3x9"];
        let narrowed = narrow(&names, 16);
        let expected = [
            "element…or_1_ke…",
            "element…or_2_ke…",
            "element…or_1_ke…",
            "fill",
            "a_long_ker…#k3x9",
        ];
        assert_eq!(narrowed, expected);
        for (narrow, name) in narrowed.iter().zip(names) {
            let pattern: Pattern = narrow.parse().unwrap();
            assert!(
                names
                    .iter()
                    .all(|&other| pattern.spells(other) == (other == name))
            );
        }
    }
}
