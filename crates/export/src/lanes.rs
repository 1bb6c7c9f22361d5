//! Spreads overlapping intervals over lanes, since viewers require one track's slices to nest.

use std::collections::BTreeMap;

/// Lanes of one track, each with the caller's id for it. Times are never changed.
#[derive(Default)]
pub struct Lanes {
    /// By the time from which the lane is free, then by age, oldest last.
    free_from: BTreeMap<(u64, usize), u64>,
}

impl Lanes {
    /// The id of a lane that is free from `start` on; `new_lane` gets the count so far.
    pub fn place<E>(
        &mut self,
        start: u64,
        end: u64,
        new_lane: impl FnOnce(usize) -> Result<u64, E>,
    ) -> Result<u64, E> {
        let count = self.free_from.len();
        let oldest_free = (self.free_from.range(..=(start, usize::MAX)).rev())
            .take(8)
            .max_by_key(|((_, age), _)| age);
        let (age, id) = match oldest_free.map(|(&key, &id)| (key, id)) {
            Some((key, id)) => {
                self.free_from.remove(&key);
                (key.1, id)
            }
            None => (usize::MAX - count, new_lane(count)?),
        };
        self.free_from.insert((end, age), id);
        Ok(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lanes_of(intervals: &[(u64, u64)]) -> Vec<u64> {
        let mut lanes = Lanes::default();
        let place = |&(start, end)| lanes.place(start, end, |count| Ok::<_, ()>(count as u64));
        intervals.iter().map(place).map(Result::unwrap).collect()
    }

    #[test]
    fn touching_and_empty_intervals_share_a_lane() {
        assert_eq!(lanes_of(&[(0, 5), (5, 5), (5, 9)]), [0, 0, 0]);
    }

    #[test]
    fn overlaps_move_aside_and_the_first_lane_is_preferred_again() {
        let intervals = [(0, 10), (2, 4), (3, 12), (9, 13), (20, 21)];
        assert_eq!(lanes_of(&intervals), [0, 1, 2, 1, 0]);
    }
}
