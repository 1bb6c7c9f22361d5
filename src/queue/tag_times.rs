//! The times of the latest tags, for the program to ask for.

use once_cell::sync::OnceCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

const KEPT: u64 = 65_536;
/// In place of a tick: the tag will never get one.
const NO_TIME: u64 = u64::MAX;

/// Ids go on across starts of the runtime, so an old one is never taken for a new one.
static LAST_ID: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TagTime {
    Pending,
    Never,
    Tick(u64),
}

#[derive(Default)]
struct Kept {
    /// Released last by [`TagTimes::add`], for the acquire in [`TagTimes::kept`].
    id: AtomicU64,
    gpu: AtomicU32,
    /// 0 while the GPU has not come to it.
    tick: AtomicU64,
}

#[derive(Default)]
pub struct TagTimes(OnceCell<Box<[Kept]>>);

impl TagTimes {
    /// The id for a new tag on a GPU.
    pub fn add(&self, gpu: u32) -> u64 {
        let id = LAST_ID.fetch_add(1, Relaxed) + 1;
        let new = || (0..KEPT).map(|_| Kept::default()).collect();
        let kept = &self.0.get_or_init(new)[(id % KEPT) as usize];
        kept.tick.store(0, Relaxed);
        kept.gpu.store(gpu, Relaxed);
        kept.id.store(id, Release);
        id
    }

    /// The GPU has stamped the tag; with a `tick` of 0, it never will.
    pub fn ended(&self, id: u64, tick: u64) {
        if let Some(kept) = self.kept(id) {
            let tick = if tick == 0 { NO_TIME } else { tick };
            kept.tick.store(tick, Release);
        }
    }

    /// The tag's GPU and time, if it is among the latest.
    pub fn get(&self, id: u64) -> Option<(u32, TagTime)> {
        let kept = self.kept(id)?;
        let time = match kept.tick.load(Acquire) {
            0 => TagTime::Pending,
            NO_TIME => TagTime::Never,
            tick => TagTime::Tick(tick),
        };
        Some((kept.gpu.load(Relaxed), time))
    }

    fn kept(&self, id: u64) -> Option<&Kept> {
        let kept = self.0.get()?.get((id % KEPT) as usize)?;
        (id != 0 && kept.id.load(Acquire) == id).then_some(kept)
    }
}
