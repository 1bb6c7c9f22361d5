//! Each GPU's 100 MHz counter, as a function of the host's clock.

use std::time::Duration;

use crate::os::boottime_ns;

const NS_PER_TICK: u64 = 10;
const MILLION: i128 = 1_000_000;
/// Distance between the GPUs' counters: about 20 minutes, so mixing two of them up shows.
const OFFSET_TICKS: u64 = 123_456_789_012;

/// How many ticks a GPU counts in `time`, by its own clock.
pub fn ticks_in(time: Duration) -> u64 {
    time.as_nanos() as u64 / NS_PER_TICK
}

/// Converts between `CLOCK_BOOTTIME` and one GPU's ticks.
#[derive(Clone, Copy)]
pub struct Clock {
    offset: u64,
    drift_ppm: i64,
}

impl Clock {
    pub fn new(gpu: usize, drift_ppm: i64) -> Self {
        Self {
            offset: (gpu as u64 + 1) * OFFSET_TICKS,
            drift_ppm,
        }
    }

    pub fn now(&self) -> u64 {
        self.tick_at(boottime_ns())
    }

    pub fn tick_at(&self, ns: u64) -> u64 {
        let own_ns = match self.drift_ppm {
            0 => ns,
            ppm => (i128::from(ns) * (MILLION + i128::from(ppm)) / MILLION) as u64,
        };
        self.offset + own_ns / NS_PER_TICK
    }

    pub fn ns_at(&self, tick: u64) -> u64 {
        let own_ns = i128::from((tick - self.offset) * NS_PER_TICK);
        (own_ns * MILLION / (MILLION + i128::from(self.drift_ppm))) as u64
    }
}

/// Hands out one GPU's timestamps. They rise strictly, so they also give an order.
pub struct Stamper {
    pub clock: Clock,
    last: u64,
}

impl Stamper {
    pub fn new(clock: Clock) -> Self {
        Self { clock, last: 0 }
    }

    pub fn stamp(&mut self) -> u64 {
        self.last = self.clock.now().max(self.last + 1);
        self.last
    }

    /// Takes note of a tick that has passed and is used as a stamp, so that later ones exceed it.
    pub fn stamp_at(&mut self, tick: u64) -> u64 {
        self.last = self.last.max(tick);
        tick
    }

    /// The tick after the last stamp: the end of work that takes no time, without a clock read.
    pub fn next_tick(&mut self) -> u64 {
        self.last += 1;
        self.last
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY_NS: u64 = 86_400_000_000_000;

    #[test]
    fn ticks_convert_back_to_within_one_tick() {
        for ppm in [0, 250, -250] {
            let clock = Clock::new(3, ppm);
            let ns = 400 * DAY_NS + 7;
            assert!(ns - clock.ns_at(clock.tick_at(ns)) <= NS_PER_TICK + 1);
        }
    }

    #[test]
    fn drift_changes_the_rate() {
        let clock = Clock::new(0, 100);
        let second = clock.tick_at(DAY_NS + 1_000_000_000) - clock.tick_at(DAY_NS);
        assert_eq!(second, 100_010_000);
    }

    #[test]
    fn stamps_rise_even_when_ahead_of_the_clock() {
        let mut stamper = Stamper::new(Clock::new(0, 0));
        stamper.last = u64::MAX / 2;
        let first = stamper.next_tick();
        assert_eq!(stamper.stamp(), first + 1);
    }
}
