//! One row of the timeline, kept to a fixed number of bars however much work it stands for.

use base64::Engine;
use prost::encoding::encode_varint;

const LEAST_BARS: usize = 8;

/// One piece of work, or several neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Bar {
    start: u64,
    end: u64,
    /// What its longest piece is called, where that comes from (or 0), and how long it took.
    label: u32,
    origin: u32,
    longest: u64,
    count: u64,
    total: u64,
}

impl Bar {
    /// Takes `next` in, if both together are no wider than `grain`.
    fn absorb(&mut self, next: &Self, grain: u64) -> bool {
        let (start, end) = (self.start.min(next.start), self.end.max(next.end));
        if end - start >= grain {
            return false;
        }
        if next.longest > self.longest {
            (self.label, self.origin, self.longest) = (next.label, next.origin, next.longest);
        }
        (self.start, self.end) = (start, end);
        self.count += next.count;
        self.total = self.total.saturating_add(next.total);
        true
    }
}

/// Bars are exact while they fit. After that, neighbours merge at a grain that grows as needed,
/// so long kernels and long gaps stay exact.
pub struct Track {
    bars: Vec<Bar>,
    capacity: usize,
    grain: u64,
}

impl Track {
    pub fn new(capacity: usize) -> Self {
        Self {
            bars: Vec::new(),
            capacity: capacity.max(LEAST_BARS),
            grain: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bars.is_empty()
    }

    /// Adds work. It should come roughly in the order of its starts.
    #[inline]
    pub fn add(&mut self, start: u64, end: u64, label: u32) {
        self.add_from(0, start, end, label);
    }

    /// The same, with the number of its origin.
    #[inline]
    pub fn add_from(&mut self, origin: u32, start: u64, end: u64, label: u32) {
        let total = end.saturating_sub(start);
        let bar = Bar {
            start,
            end: start + total,
            label,
            origin,
            longest: total,
            count: 1,
            total,
        };
        if !(self.bars.last_mut()).is_some_and(|last| last.absorb(&bar, self.grain)) {
            self.bars.push(bar);
            if self.bars.len() > self.capacity {
                self.coarsen();
            }
        }
    }

    /// Lowers the capacity, and merges bars if they no longer fit.
    pub fn shrink_to(&mut self, capacity: usize) {
        self.capacity = capacity.clamp(LEAST_BARS, self.capacity);
        if self.bars.len() > self.capacity {
            self.coarsen();
        }
    }

    #[cold]
    fn coarsen(&mut self) {
        self.bars.sort_by_key(|bar| bar.start);
        while self.bars.len() > self.capacity * 3 / 4 {
            self.grain = self.grain.saturating_add(self.grain / 2).max(64);
            let grain = self.grain;
            self.bars.dedup_by(|next, bar| bar.absorb(next, grain));
        }
    }

    /// Base64 of up to six varints a bar: the step from the previous start (at first from `zero`),
    /// width, label, twice the count plus 1 if it has an origin, for a count above 1 the sum of the
    /// durations, and any origin.
    pub fn encode(&mut self, zero: u64) -> String {
        self.bars.sort_by_key(|bar| bar.start);
        let (mut bytes, mut previous) = (Vec::new(), zero);
        for bar in &self.bars {
            let step = bar.start.saturating_sub(previous);
            previous += step;
            let origin = (bar.origin != 0).then_some(bar.origin.into());
            let count = 2 * bar.count + u64::from(origin.is_some());
            let fields = [step, bar.end - bar.start, bar.label.into(), count];
            let total = (bar.count > 1).then_some(bar.total);
            for field in fields.into_iter().chain(total).chain(origin) {
                encode_varint(field, &mut bytes);
            }
        }
        base64::prelude::BASE64_STANDARD.encode(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_merged_without_losing_counts_time_or_the_long_kernel() {
        let mut track = Track::new(100);
        for number in 0..100_000 {
            let start = number * 10 + if number > 500 { 1_000_000 } else { 0 };
            let (duration, label) = if number == 500 { (900_000, 7) } else { (4, 1) };
            track.add(start, start + duration, label);
        }
        assert!((25..=100).contains(&track.bars.len()));
        let sum = |field: fn(&Bar) -> u64| track.bars.iter().map(field).sum::<u64>();
        assert_eq!(sum(|bar| bar.count), 100_000);
        assert_eq!(sum(|bar| bar.total), 99_999 * 4 + 900_000);
        let long = track.bars.iter().find(|bar| bar.label == 7).unwrap();
        assert_eq!((long.start, long.end, long.count), (5000, 905_000, 1));
    }
}
