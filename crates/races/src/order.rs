//! The order that a program has asked for, as vector clocks.
//!
//! Work is spread over *lanes*, within each of which it is ordered. A stream mostly keeps to one
//! lane, and a lane that the host has seen end is used again. So a clock is only as long as the
//! number of things that are unordered at once, however many streams and branches come and go.

use rustc_hash::FxHashMap;
use std::fmt;

const MOST_LANES: usize = 1024;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stream {
    /// 0 is the default stream.
    pub number: u32,
    pub device: u32,
    /// Whether it and the default stream wait for each other.
    pub is_blocking: bool,
}

/// One piece of work, as its lane and its place there, from 1.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    pub lane: usize,
    pub tick: u32,
}

/// For each lane, the last work that comes before some point.
#[derive(Clone, Default)]
pub struct Clock(Vec<u32>);

#[derive(Debug)]
pub struct TooWide;

struct Lane {
    tick: u32,
    owner: Stream,
    /// When the host learnt that its work up to a tick had ended.
    ends: Vec<(u32, u64)>,
}

#[derive(Default)]
pub struct Order {
    lanes: Vec<Lane>,
    /// By number and device.
    streams: FxHashMap<(u32, u32), Clock>,
    /// By device: all its work, and that of its blocking streams.
    devices: FxHashMap<u32, [Clock; 2]>,
    /// Shared by all threads, since the trace does not show how they wait for each other.
    pub host: Clock,
}

impl Clock {
    pub fn covers(&self, mark: Mark) -> bool {
        self.0.get(mark.lane).is_some_and(|&tick| tick >= mark.tick)
    }

    pub fn covers_all(&self, other: &Self) -> bool {
        let mut ticks = other.0.iter().enumerate();
        ticks.all(|(lane, &tick)| tick == 0 || self.covers(Mark { lane, tick }))
    }

    pub fn include(&mut self, mark: Mark) {
        self.0.resize(self.0.len().max(mark.lane + 1), 0);
        self.0[mark.lane] = self.0[mark.lane].max(mark.tick);
    }

    pub fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        for (own, &other) in self.0.iter_mut().zip(&other.0) {
            *own = other.max(*own);
        }
    }
}

impl Order {
    /// Takes out the clock for what the stream does next. [`Order::end`] puts it back.
    pub fn begin(&mut self, stream: Stream) -> Clock {
        let mut clock = self
            .streams
            .remove(&(stream.number, stream.device))
            .unwrap_or_default();
        let others = match stream.number {
            0 => self.devices.get(&stream.device).map(|it| &it[1]),
            _ => self
                .streams
                .get(&(0, stream.device))
                .filter(|_| stream.is_blocking),
        };
        others
            .into_iter()
            .chain([&self.host])
            .for_each(|it| clock.join(it));
        clock
    }

    pub fn end(&mut self, stream: Stream, clock: Clock) {
        let [all, blocking] = self.devices.entry(stream.device).or_default();
        all.join(&clock);
        if stream.is_blocking {
            blocking.join(&clock);
        }
        self.streams.insert((stream.number, stream.device), clock);
    }

    /// Puts new work after all that the clock covers.
    pub fn advance(&mut self, stream: Stream, clock: &mut Clock) -> Result<Mark, TooWide> {
        let last = |(lane, it): (usize, &Lane)| {
            (
                Mark {
                    lane,
                    tick: it.tick,
                },
                it.owner,
            )
        };
        let lanes = || self.lanes.iter().enumerate().map(last);
        let own = lanes().find(|&(mark, owner)| owner == stream && clock.covers(mark));
        let free = own.or_else(|| lanes().find(|&(mark, _)| self.host.covers(mark)));
        let lane = free.map_or(self.lanes.len(), |it| it.0.lane);
        if lane == MOST_LANES {
            return Err(TooWide);
        } else if lane == self.lanes.len() {
            self.lanes.push(Lane {
                tick: 0,
                owner: stream,
                ends: Vec::new(),
            });
        }
        let it = &mut self.lanes[lane];
        (it.tick, it.owner) = (it.tick + 1, stream);
        let mark = Mark {
            lane,
            tick: it.tick,
        };
        clock.include(mark);
        Ok(mark)
    }

    /// The host has learnt that all which the clock covers has ended.
    pub fn learn(&mut self, clock: &Clock, ns: u64) {
        for (lane, &tick) in self.lanes.iter_mut().zip(&clock.0) {
            if lane.ends.last().map_or(0, |it| it.0) < tick {
                lane.ends.push((tick, ns));
            }
        }
        self.host.join(clock);
    }

    /// That of one device's work, or of all.
    pub fn of_device(&self, device: Option<u32>) -> Clock {
        let mut clock = Clock::default();
        let chosen = self
            .devices
            .iter()
            .filter(|it| device.is_none_or(|device| device == *it.0));
        chosen.for_each(|it| clock.join(&it.1[0]));
        clock
    }

    /// When the host learnt that this work had ended, if it ever did.
    pub fn known_ns(&self, mark: Mark) -> Option<u64> {
        let ends = &self.lanes[mark.lane].ends;
        Some(ends.get(ends.partition_point(|it| it.0 < mark.tick))?.1)
    }

    pub fn forget_idle_streams(&mut self) {
        let is_pending =
            |(lane, &tick): (usize, &u32)| tick != 0 && !self.host.covers(Mark { lane, tick });
        self.streams
            .retain(|_, clock| clock.0.iter().enumerate().any(is_pending));
    }
}

impl fmt::Display for TooWide {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "more than {MOST_LANES} streams and branches of graphs are unordered at once; try a smaller case"
        )
    }
}

impl std::error::Error for TooWide {}
