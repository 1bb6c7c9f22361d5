//! Finds the cycle in a sequence of kernel names.
//!
//! A step has an anchor: a kernel, or failing that a short run of kernels, that occurs once in it.
//! Anchors recur at an even distance, counted in kernels, so that the result does not depend on
//! timing. Where cycles nest, as layers do in a training step, the outermost is the step.

use rustc_hash::FxHashMap;

/// Lengths of the runs that are tried as anchors, in order.
const ANCHOR_LENGTHS: [usize; 4] = [1, 2, 4, 16];

/// How to recognise the start of a step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    /// Consecutive names that occur once in a step.
    pub anchor: Vec<u32>,
    /// How many kernels of the step come before the anchor's last.
    pub lead: usize,
    /// The usual number of kernels in a step.
    pub length: usize,
}

/// The outermost cycle that covers at least half of `names`.
pub fn find(names: &[u32]) -> Option<Pattern> {
    // A pass through a model may have no kernel that its layers lack, only a run of them.
    let found = ANCHOR_LENGTHS
        .iter()
        .filter_map(|&length| find_with(names, length));
    found.reduce(|inner, other| {
        if other.length >= 2 * inner.length {
            other
        } else {
            inner
        }
    })
}

/// The cycle that begins wherever `anchor` occurs.
pub fn starting_at(names: &[u32], anchor: u32) -> Option<Pattern> {
    let places: Vec<usize> = (0..names.len()).filter(|&at| names[at] == anchor).collect();
    Some(Pattern {
        anchor: vec![anchor],
        lead: 0,
        length: median(&mut distances(&places))?,
    })
}

fn find_with(names: &[u32], run_length: usize) -> Option<Pattern> {
    let mut places: FxHashMap<&[u32], Vec<usize>> = FxHashMap::default();
    for (at, run) in names.windows(run_length).enumerate() {
        places.entry(run).or_default().push(at);
        // This many different runs means that there is no cycle, and bounds the memory.
        if places.len() > names.len() / 8 + 1024 {
            return None;
        }
    }
    // There are many different runs, so that some would look roughly even by chance.
    let strict = run_length > 1;
    let mut even: Vec<(usize, &Vec<usize>)> = places
        .values()
        .filter_map(|places| Some((even_distance(places, names.len(), strict)?, places)))
        .collect();
    let longest = even.iter().map(|&(distance, _)| distance).max()?;
    even.retain(|&(distance, _)| distance * 10 >= longest * 9);
    let usual_count = median(&mut even.iter().map(|(_, at)| at.len()).collect::<Vec<_>>())?;
    let with_usual_count = even.into_iter().filter(|(_, at)| at.len() == usual_count);
    let (length, places) = with_usual_count.min_by_key(|(_, at)| at[0])?;
    Some(Pattern {
        anchor: names[places[0]..][..run_length].to_vec(),
        lead: common_lead(names, places, length.saturating_sub(run_length)) + run_length - 1,
        length,
    })
}

/// The usual distance between `places`, if they are even and span half of the `total` kernels.
fn even_distance(places: &[usize], total: usize, strict: bool) -> Option<usize> {
    if places.len() < if strict { 5 } else { 3 } {
        return None;
    }
    let mut distances = distances(places);
    let usual = median(&mut distances)?;
    let tolerance = if strict { 0 } else { usual / 4 };
    distances.retain(|distance| distance.abs_diff(usual) <= tolerance);
    let mostly_even = distances.len() * 5 >= (places.len() - 1) * 4;
    let covered = distances.iter().sum::<usize>() + usual;
    (usual >= 2 && mostly_even && covered * 2 >= total).then_some(usual)
}

/// How many kernels before the first anchor also stand before nearly all the others.
fn common_lead(names: &[u32], places: &[usize], limit: usize) -> usize {
    let agrees = |back: &usize| {
        let first = names[places[0] - back];
        let equal = places.iter().filter(|&at| names[at - back] == first);
        equal.count() * 5 >= places.len() * 4
    };
    (1..=limit.min(places[0])).take_while(agrees).count()
}

fn distances(places: &[usize]) -> Vec<usize> {
    places.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

fn median(values: &mut [usize]) -> Option<usize> {
    let middle = values.len() / 2;
    (!values.is_empty()).then(|| *values.select_nth_unstable(middle).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(text: &str) -> Option<(usize, usize)> {
        let names: Vec<u32> = text.bytes().map(u32::from).collect();
        find(&names).map(|pattern| (pattern.length, pattern.lead))
    }

    #[test]
    fn the_step_begins_before_its_anchor_if_the_first_one_does() {
        assert_eq!(pattern(&format!("xyz{}", "abac".repeat(9))), Some((4, 1)));
    }

    #[test]
    fn layers_are_not_taken_for_steps() {
        let step = format!("e{}o", "abc".repeat(32));
        assert_eq!(pattern(&step.repeat(4)), Some((98, 0)));
    }

    #[test]
    fn a_step_needs_no_kernel_that_occurs_only_once() {
        assert_eq!(pattern(&"aaabbb".repeat(20)), Some((6, 3)));
    }

    #[test]
    fn one_kernel_repeated_and_random_kernels_have_no_step() {
        assert_eq!(pattern(&"a".repeat(100)), None);
        let mut state = 1u64;
        let random = std::iter::repeat_with(|| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
            (state >> 61) as u32
        });
        assert_eq!(find(&random.take(20_000).collect::<Vec<_>>()), None);
    }
}
