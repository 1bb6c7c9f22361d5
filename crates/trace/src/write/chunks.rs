//! The supply of empty chunks: fresh ones while the file may grow, then the oldest finished ones.

use super::mapping::Mapping;
use crate::format::record::{self, outcome};
use crate::format::{CHUNK_BYTES, CHUNK_WORDS, Checksum, HEADER_BYTES, chunk, header, seal};
use crossbeam_queue::ArrayQueue;
use std::collections::VecDeque;
use std::io;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, fence};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The least and the most disk room kept in reserve, in chunks.
const RESERVE: std::ops::RangeInclusive<u32> = 64..=1024;
/// The most chunks kept ready to be written without page faults.
const READY: u32 = 128;
/// Room for full chunks that maintenance has not seen yet: more than all the reserves together.
const FILLED: usize = 4096;

pub struct Chunks {
    mapping: Mapping,
    words: &'static [AtomicU64],
    /// The next fresh chunk in the low half; in the high half, how many the file holds.
    fresh: AtomicU64,
    /// How many chunks the file may hold. It falls when the disk is full.
    limit: AtomicU32,
    recycled: ArrayQueue<u32>,
    filled: ArrayQueue<u32>,
    /// Set while nothing can be had, so that appenders give up without a lock.
    exhausted: AtomicBool,
    keeper: Mutex<Keeper>,
}

#[derive(Default)]
struct Keeper {
    prefaulted: u32,
    fresh_at_last_visit: u32,
    /// Full chunks with pending records, each with the first record that was pending.
    unfinished: VecDeque<(u32, usize)>,
    /// Chunks that may be overwritten, oldest first.
    finished: VecDeque<u32>,
    disk_error: Option<io::Error>,
}

fn offset(chunk: u32) -> usize {
    HEADER_BYTES + chunk as usize * CHUNK_BYTES
}

impl Chunks {
    pub fn new(mapping: Mapping) -> Self {
        let words = mapping.words();
        let limit = ((words.len() * 8 - HEADER_BYTES) / CHUNK_BYTES) as u32;
        Self {
            mapping,
            words,
            fresh: AtomicU64::new(0),
            recycled: ArrayQueue::new(READY as usize),
            filled: ArrayQueue::new(FILLED),
            exhausted: AtomicBool::new(false),
            limit: AtomicU32::new(limit),
            keeper: Mutex::default(),
        }
    }

    /// How many chunks the file may hold now.
    pub fn limit(&self) -> u32 {
        self.limit.load(Relaxed)
    }

    /// The position of a chunk's first word in the file.
    pub fn first_word(chunk: u32) -> usize {
        offset(chunk) / 8
    }

    pub fn words_of(&self, chunk: u32) -> &'static [AtomicU64] {
        &self.words[Self::first_word(chunk)..][..CHUNK_WORDS]
    }

    /// Takes an empty chunk and makes it the next one of a stream.
    pub fn open(&self, tag: u64, sequence: u64, kernels_before: u64) -> Option<u32> {
        let chunk = self.take()?;
        let words = self.words_of(chunk);
        words[chunk::SEQUENCE].store(sequence, Relaxed);
        words[chunk::KERNELS_BEFORE].store(kernels_before, Relaxed);
        words[chunk::TAG].store(tag, Release);
        self.words[header::CHUNKS].fetch_max(u64::from(chunk) + 1, Relaxed);
        Some(chunk)
    }

    /// Allows a full chunk to be overwritten once none of its records is pending.
    pub fn retire(&self, chunk: u32) {
        if let Err(chunk) = self.filled.push(chunk) {
            self.keeper().unfinished.push_back((chunk, 0));
        }
        self.exhausted.store(false, Relaxed);
    }

    /// Prepares chunks ahead of the appenders. Returns the error that stopped growth, once.
    pub fn maintain(&self) -> Option<io::Error> {
        let mut keeper = self.keeper();
        self.replenish(&mut keeper);
        self.prefault(&mut keeper);
        keeper.disk_error.take()
    }

    /// Seals what is settled and gives back the unused reserve. Appending stays possible.
    pub fn trim(&self) {
        let keeper = self.keeper();
        let no_reserve = |fresh: u64| Some(fresh << 32 | u64::from(fresh as u32));
        let (Ok(fresh) | Err(fresh)) = self.fresh.fetch_update(AcqRel, Acquire, no_reserve);
        let _ = self.mapping.shrink(offset(fresh as u32));
        let mut sealed = vec![false; fresh as u32 as usize];
        keeper
            .finished
            .iter()
            .for_each(|&chunk| sealed[chunk as usize] = true);
        for chunk in (0..fresh as u32).filter(|&chunk| !sealed[chunk as usize]) {
            let tag = chunk::parse_tag(self.words_of(chunk)[chunk::TAG].load(Acquire));
            if tag.is_some_and(|(kind, _)| kind != chunk::StreamKind::Names) {
                self.seal(chunk);
            }
        }
    }

    /// Checksums the leading records of a chunk that can no longer change.
    fn seal(&self, chunk: u32) {
        let words = self.words_of(chunk);
        let mut checksum = Checksum::default();
        let mut count = 0;
        for record in records(words) {
            if record[0].load(Acquire) == 0 || is_pending(record) {
                break;
            }
            record
                .iter()
                .for_each(|word| checksum.add(word.load(Relaxed)));
            count += 1;
        }
        words[chunk::SEAL].store(seal(count, checksum), Release);
    }

    fn take(&self) -> Option<u32> {
        let ready = || self.take_fresh().or_else(|| self.recycled.pop());
        ready().or_else(|| {
            while !self.exhausted.load(Relaxed) {
                self.replenish(&mut self.keeper());
                if let Some(chunk) = ready() {
                    return Some(chunk);
                }
            }
            None
        })
    }

    fn take_fresh(&self) -> Option<u32> {
        let next = |fresh: u64| (u64::from(fresh as u32) < fresh >> 32).then_some(fresh + 1);
        // Acquire pairs with the release in `grow`: the chunk has its disk blocks.
        self.fresh
            .fetch_update(Acquire, Relaxed, next)
            .ok()
            .map(|fresh| fresh as u32)
    }

    /// The next fresh chunk, and how many the file holds.
    fn fresh(&self) -> (u32, u32) {
        let fresh = self.fresh.load(Relaxed);
        (fresh as u32, (fresh >> 32) as u32)
    }

    fn keeper(&self) -> MutexGuard<'_, Keeper> {
        self.keeper.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn replenish(&self, keeper: &mut Keeper) {
        self.grow(keeper);
        self.settle(keeper);
        let (next, held) = self.fresh();
        if held >= self.limit() {
            let wanted = (self.limit() / 8)
                .clamp(1, READY)
                .saturating_sub(held - next);
            while self.recycled.len() < wanted as usize
                && let Some(chunk) = keeper.finished.pop_front()
            {
                self.wipe(chunk);
                // Only the keeper pushes, and `wanted` is within the capacity.
                let _ = self.recycled.push(chunk);
            }
        }
        let empty = next == held && held >= self.limit() && self.recycled.is_empty();
        self.exhausted
            .store(empty && keeper.finished.is_empty(), Relaxed);
    }

    fn grow(&self, keeper: &mut Keeper) {
        let (next, held) = self.fresh();
        let reserve = (next * 2).clamp(*RESERVE.start(), *RESERVE.end());
        if held - next >= reserve * 3 / 4 {
            return;
        }
        let mut more = (next + reserve).min(self.limit()).saturating_sub(held);
        while more > 0 {
            match self.mapping.grow(offset(held)..offset(held + more)) {
                Ok(()) => {
                    self.fresh.fetch_add(u64::from(more) << 32, Release);
                    return;
                }
                Err(error) if more == 1 => {
                    self.limit.store(held, Relaxed);
                    keeper.disk_error = Some(error);
                    return;
                }
                Err(_) => more /= 2,
            }
        }
    }

    /// Moves the full chunks whose records have all finished to the list of overwritable ones.
    fn settle(&self, keeper: &mut Keeper) {
        keeper
            .unfinished
            .extend(std::iter::from_fn(|| self.filled.pop()).map(|chunk| (chunk, 0)));
        let finished = &mut keeper.finished;
        let settled_before = finished.len();
        keeper.unfinished.retain_mut(|(chunk, checked)| {
            let rest = &records(self.words_of(*chunk))[*checked..];
            if let Some(pending) = rest.iter().position(is_pending) {
                *checked += pending;
                return true;
            }
            self.seal(*chunk);

            finished.push_back(*chunk);
            false
        });
        // Each release interrupts every core that runs the program, so neighbours go together.
        let mut settled: Vec<u32> = finished.range(settled_before..).copied().collect();
        settled.sort_unstable();
        for run in settled.chunk_by(|chunk, next| chunk + 1 == *next) {
            self.mapping
                .release(offset(run[0])..offset(run[0] + run.len() as u32));
        }
    }

    fn wipe(&self, chunk: u32) {
        self.words[header::CHUNKS_OVERWRITTEN].fetch_add(1, Relaxed);
        self.mapping.prefault(offset(chunk)..offset(chunk + 1));
        let words = self.words_of(chunk);
        words[chunk::TAG].store(0, Release);
        // A reader must never find the tag on a half-wiped chunk.
        fence(Release);
        for line in words.as_chunks::<8>().0 {
            line.iter().for_each(|word| word.store(0, Relaxed));
        }
    }

    /// Faults in somewhat more than was used since the last visit, so an idle job pays nothing.
    fn prefault(&self, keeper: &mut Keeper) {
        let (next, held) = self.fresh();
        let used = next - std::mem::replace(&mut keeper.fresh_at_last_visit, next);
        let (from, to) = (
            keeper.prefaulted.max(next),
            held.min(next + (used * 3 / 2).min(READY)),
        );
        if from < to {
            self.mapping.prefault(offset(from)..offset(to));
            keeper.prefaulted = to;
        }
    }
}

pub type Record = [AtomicU64; record::WORDS];

/// The record slots of a chunk.
pub fn records(chunk: &[AtomicU64]) -> &[Record] {
    chunk[chunk::HEADER_WORDS..].as_chunks().0
}

fn is_pending(record: &Record) -> bool {
    // Acquire pairs with the release in `TraceFile::complete`: the start is there too.
    record[record::OUTCOME].load(Acquire) == outcome::PENDING && {
        let head = record[0].load(Relaxed);
        head != 0 && record::has_outcome(head)
    }
}
