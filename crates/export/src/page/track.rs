//! One row of the timeline, kept to a fixed number of bars however much work it stands for.

use base64::Engine;
use prost::encoding::encode_varint;

const LEAST_BARS: usize = 8;

/// A kernel, a copy, a gap, a call, a step or a phase.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Piece {
    pub start: u64,
    pub end: u64,
    pub label: u32,
    /// Places in the page's lists, from 1, or 0.
    pub origin: u32,
    pub shape: u32,
}

/// One piece, or several neighbours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Bar {
    start: u64,
    end: u64,
    longest: Piece,
    count: u64,
    total: u64,
}

impl Piece {
    pub fn new((start, end): (u64, u64), label: u32) -> Self {
        Self {
            start,
            end: end.max(start),
            label,
            ..Self::default()
        }
    }

    pub fn duration(&self) -> u64 {
        self.end - self.start
    }
}

impl Bar {
    /// Takes `next` in, if both together are no wider than `grain`.
    fn absorb(&mut self, next: &Self, grain: u64) -> bool {
        let (start, end) = (self.start.min(next.start), self.end.max(next.end));
        if end - start >= grain {
            return false;
        }
        if next.longest.duration() > self.longest.duration() {
            self.longest = next.longest;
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
    pub fn add(&mut self, piece: Piece) {
        let bar = Bar {
            start: piece.start,
            end: piece.end,
            longest: piece,
            count: 1,
            total: piece.duration(),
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

    /// Base64 of varints. Each bar has the step from the previous start (at first from `zero`), its
    /// width and count, and its longest piece's label, origin and shape. With a count above 1, the sum
    /// of the durations follows, and where in the bar the longest begins and how long it is.
    pub fn encode(&mut self, zero: u64) -> String {
        self.bars.sort_by_key(|bar| bar.start);
        let (mut bytes, mut previous) = (Vec::new(), zero);
        for bar in &self.bars {
            let step = bar.start.saturating_sub(previous);
            previous += step;
            let piece = bar.longest;
            let fields = [
                step,
                bar.end - bar.start,
                bar.count,
                piece.label.into(),
                piece.origin.into(),
                piece.shape.into(),
            ];
            let merged =
                (bar.count > 1).then_some([bar.total, piece.start - bar.start, piece.duration()]);
            for field in fields.into_iter().chain(merged.into_iter().flatten()) {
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
            track.add(Piece::new((start, start + duration), label));
        }
        assert!((25..=100).contains(&track.bars.len()));
        let sum = |field: fn(&Bar) -> u64| track.bars.iter().map(field).sum::<u64>();
        assert_eq!(sum(|bar| bar.count), 100_000);
        assert_eq!(sum(|bar| bar.total), 99_999 * 4 + 900_000);
        let long = track
            .bars
            .iter()
            .find(|bar| bar.longest.label == 7)
            .unwrap();
        assert_eq!((long.start, long.end, long.count), (5000, 905_000, 1));
    }
}
