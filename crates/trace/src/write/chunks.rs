//! The supply of empty chunks: fresh ones while the file may grow, then the oldest finished ones.

use super::disk::{Disk, DiskTrouble};
use super::lock;
use super::memory::Memory;
use super::open_ranges::{OpenRanges, loose_edges};
use super::slots::{self, is_pending, records};
use crate::format::chunk::{self, StreamKind};
use crate::format::event::RangeEdge;
use crate::format::record::{self, Words};
use crate::format::{CHUNK_BYTES, CHUNK_WORDS, Checksum, HEADER_BYTES, header, offset, seal};
use crossbeam_queue::ArrayQueue;
use std::collections::{HashMap, VecDeque};
use std::io;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, fence};

/// The least and the most disk room kept in reserve, in chunks.
const RESERVE: std::ops::RangeInclusive<u32> = 64..=1024;
/// The most chunks kept ready to be written without page faults.
const READY: u32 = 128;
/// Room for full chunks that maintenance has not seen yet: more than all the reserves together.
const FILLED: usize = 4096;

/// What stands behind the memory.
pub enum Backing {
    /// It is the mapped file.
    File(Disk),
    /// A thread copies it. There is a bit for each chunk that was opened or wiped since it looked.
    Buffer(Box<[AtomicU64]>),
}

pub struct Chunks {
    memory: Memory,
    backing: Backing,
    /// The whole trace.
    pub words: &'static [AtomicU64],
    /// The next fresh chunk in the low half; in the high half, how many the file holds.
    fresh: AtomicU64,
    /// How many chunks the file may hold. It falls when the disk is full.
    limit: AtomicU32,
    recycled: ArrayQueue<u32>,
    filled: ArrayQueue<u32>,
    /// Set while nothing can be had, so that appenders give up without a lock.
    exhausted: AtomicBool,
    /// Set once chunks are sealed that may still be appended to.
    is_trimmed: AtomicBool,
    last_stream: AtomicU32,
    inventory: Mutex<Inventory>,
}

#[derive(Default)]
struct Inventory {
    prefaulted: u32,
    fresh_at_last_visit: u32,
    /// Full chunks with pending records, each with the first record that was pending.
    unfinished: VecDeque<(u32, usize)>,
    /// Chunks that may be overwritten, oldest first.
    finished: VecDeque<u32>,
    /// Wiped chunks that are not ready yet.
    empty: Vec<u32>,
    /// Finished chunks that are on the disk and no longer in the buffer.
    shed: HashMap<u32, Digest>,
    open_ranges: OpenRanges,
    trouble: Option<DiskTrouble>,
}

/// All that the writer still needs of a finished chunk.
struct Digest {
    names: Box<[u32]>,
    loose_edges: Vec<RangeEdge>,
}

impl Backing {
    pub fn buffer(bytes: usize) -> Self {
        let words = (bytes / CHUNK_BYTES).div_ceil(64);
        Self::Buffer((0..words).map(|_| AtomicU64::new(0)).collect())
    }
}

/// How many chunks of disk to keep ahead of the `used` ones.
pub fn reserve_for(used: u32) -> u32 {
    (used * 2).clamp(*RESERVE.start(), *RESERVE.end())
}

/// Reserves disk for the `wanted` chunks, or for the first of them. Returns where that ends, or an
/// error if there is no room for one.
pub fn reserve(disk: &Disk, wanted: Range<u32>) -> io::Result<u32> {
    let mut more = wanted.len() as u32;
    loop {
        match disk.reserve(offset(wanted.start)..offset(wanted.start + more)) {
            Err(_) if more > 1 => more /= 2,
            result => return result.map(|()| wanted.start + more),
        }
    }
}

impl Chunks {
    pub fn new(memory: Memory, backing: Backing) -> Self {
        let words = memory.words();
        let limit = ((words.len() * 8 - HEADER_BYTES) / CHUNK_BYTES) as u32;
        Self {
            memory,
            backing,
            words,
            fresh: AtomicU64::new(0),
            recycled: ArrayQueue::new(READY as usize),
            filled: ArrayQueue::new(FILLED),
            exhausted: AtomicBool::new(false),
            is_trimmed: AtomicBool::new(false),
            limit: AtomicU32::new(limit),
            last_stream: AtomicU32::new(0),
            inventory: Mutex::default(),
        }
    }

    /// How many chunks the file may hold now.
    pub fn limit(&self) -> u32 {
        self.limit.load(Relaxed)
    }

    /// How many chunks have ever been handed out.
    pub fn in_use(&self) -> u32 {
        self.words[header::CHUNKS].load(Acquire) as u32
    }

    /// Whether anything has been overwritten.
    pub fn has_wrapped(&self) -> bool {
        self.words[header::CHUNKS_OVERWRITTEN].load(Relaxed) != 0
    }

    pub fn is_trimmed(&self) -> bool {
        self.is_trimmed.load(Acquire)
    }

    pub fn words_of(&self, chunk: u32) -> &'static [AtomicU64] {
        &self.words[offset(chunk) / 8..][..CHUNK_WORDS]
    }

    pub fn header_of(&self, chunk: u32) -> Words {
        slots::load(&self.words_of(chunk).as_chunks().0[0])
    }

    /// Adds to one of the header's counters.
    pub fn count(&self, header_word: usize, amount: u64) {
        self.words[header_word].fetch_add(amount, Relaxed);
    }

    pub fn new_stream_tag(&self, kind: StreamKind) -> u64 {
        chunk::tag(kind, self.last_stream.fetch_add(1, Relaxed) + 1)
    }

    /// Takes an empty chunk and makes it the next one of a stream.
    pub fn open(&self, tag: u64, sequence: u64, kernels_before: u64) -> Option<u32> {
        let is_for_names = chunk::parse_tag(tag).is_some_and(|(kind, _)| kind.holds_names());
        let chunk = self.take(is_for_names)?;
        self.begin(chunk, tag, sequence, kernels_before);
        Some(chunk)
    }

    /// Allows a full chunk to be overwritten once none of its records is pending.
    pub fn retire(&self, chunk: u32) {
        if let Err(chunk) = self.filled.push(chunk) {
            lock(&self.inventory).unfinished.push_back((chunk, 0));
        }
        self.exhausted.store(false, Relaxed);
    }

    /// Takes back a chunk of names that nothing needs.
    pub fn give_back(&self, chunk: u32) {
        let mut inventory = lock(&self.inventory);
        self.wipe(chunk);
        inventory.empty.push(chunk);
        self.exhausted.store(false, Relaxed);
    }

    /// Overwrites the oldest quarter of the finished records now, so that their names can go.
    pub fn overwrite_oldest(&self) {
        let mut inventory = lock(&self.inventory);
        for _ in 0..inventory.finished.len().div_ceil(4) {
            self.overwrite_next(&mut inventory);
        }
    }

    /// Prepares chunks ahead of the appenders. Returns any trouble, once.
    pub fn maintain(&self) -> Option<DiskTrouble> {
        let mut inventory = lock(&self.inventory);
        self.replenish(&mut inventory);
        self.prefault(&mut inventory);
        inventory.trouble.take()
    }

    pub fn tell(&self, trouble: DiskTrouble) {
        lock(&self.inventory).trouble = Some(trouble);
    }

    /// Hands out no further chunk from `chunks` on, since the disk has no room for them.
    pub fn stop_growing(&self, chunks: u32, error: io::Error) {
        let mut inventory = lock(&self.inventory);
        self.give_up_reserve();
        self.limit.fetch_min(chunks, Relaxed);
        inventory.trouble = Some(DiskTrouble::CannotGrow(error));
    }

    /// Seals what is settled and gives back the unused reserve. Appending stays possible.
    pub fn trim(&self) {
        let inventory = lock(&self.inventory);
        self.is_trimmed.store(true, Release);
        let used = self.give_up_reserve();
        if let Backing::File(disk) = &self.backing {
            let _ = disk.file().and_then(|it| it.set_len(offset(used) as u64));
        }
        let mut skipped = vec![false; used as usize];
        for &chunk in inventory
            .finished
            .iter()
            .chain(&inventory.open_ranges.chunks)
        {
            skipped[chunk as usize] = true;
        }
        (0..used)
            .filter(|&chunk| !skipped[chunk as usize] && self.holds_records(chunk))
            .for_each(|chunk| self.seal(chunk));
    }

    /// Shows `keep` the id of every name that the records in these chunks need.
    pub fn show_names(&self, chunks: Range<u32>, mut keep: impl FnMut(u32)) {
        for chunk in chunks.clone() {
            self.show_names_of(&lock(&self.inventory), chunk, &mut keep);
        }
        if let Backing::File(_) = self.backing {
            self.memory
                .release(offset(chunks.start)..offset(chunks.end));
        }
    }

    /// The same for the beginnings of ranges that have outlived their chunks.
    pub fn show_names_of_open_ranges(&self, mut keep: impl FnMut(u32)) {
        let inventory = lock(&self.inventory);
        for &chunk in &inventory.open_ranges.chunks {
            self.show_names_of(&inventory, chunk, &mut keep);
        }
    }

    /// The chunks of a buffer that have been opened or wiped since the last call.
    pub fn take_changed(&self) -> Vec<u32> {
        let Backing::Buffer(changed) = &self.backing else {
            return Vec::new();
        };
        let mut chunks = Vec::new();
        for (first, bits) in (0..).step_by(64).zip(changed) {
            if bits.load(Relaxed) != 0 {
                let bits = bits.swap(0, Acquire);
                chunks.extend(
                    (0..64)
                        .filter(|bit| bits >> bit & 1 == 1)
                        .map(|bit| first + bit),
                );
            }
        }
        chunks
    }

    /// Whether a chunk's records can change although none is pending.
    pub fn is_rewritten(&self, chunk: u32) -> bool {
        lock(&self.inventory).open_ranges.chunks.contains(&chunk)
    }

    /// Frees the memory of a finished chunk that is on the disk, if it still has this header.
    pub fn shed(&self, chunk: u32, header: Words) {
        let mut inventory = lock(&self.inventory);
        if self.header_of(chunk) != header {
            return;
        }
        let mut names = Vec::new();
        self.show_names_of(&inventory, chunk, &mut |id| names.push(id));
        names.sort_unstable();
        names.dedup();
        let digest = Digest {
            names: names.as_slice().into(),
            loose_edges: self.loose_edges(chunk),
        };
        inventory.shed.insert(chunk, digest);
        self.words_of(chunk)[chunk::TAG].store(0, Release);
        self.memory.release(offset(chunk)..offset(chunk + 1));
    }

    fn show_names_of(&self, inventory: &Inventory, chunk: u32, keep: &mut impl FnMut(u32)) {
        if let Some(digest) = inventory.shed.get(&chunk) {
            digest.names.iter().copied().for_each(keep);
        } else if self.holds_records(chunk) {
            let mut previous = [0; 2];
            for ids in slots::written(records(self.words_of(chunk))).map(record::names) {
                let new = ids
                    .into_iter()
                    .zip(previous)
                    .filter(|&(id, last)| id != last);
                new.for_each(|(id, _)| keep(id));
                previous = ids;
            }
        }
    }

    fn kind_of(&self, chunk: u32) -> Option<StreamKind> {
        Some(chunk::parse_tag(self.header_of(chunk)[chunk::TAG])?.0)
    }

    fn holds_records(&self, chunk: u32) -> bool {
        self.kind_of(chunk).is_some_and(|kind| !kind.holds_names())
    }

    fn loose_edges(&self, chunk: u32) -> Vec<RangeEdge> {
        match self.kind_of(chunk) {
            Some(StreamKind::Events) => loose_edges(records(self.words_of(chunk))),
            _ => Vec::new(),
        }
    }

    fn begin(&self, chunk: u32, tag: u64, sequence: u64, kernels_before: u64) {
        let words = self.words_of(chunk);
        words[chunk::SEQUENCE].store(sequence, Relaxed);
        words[chunk::KERNELS_BEFORE].store(kernels_before, Relaxed);
        words[chunk::TAG].store(tag, Release);
        self.words[header::CHUNKS].fetch_max(u64::from(chunk) + 1, Release);
        self.note_change(chunk);
    }

    fn note_change(&self, chunk: u32) {
        if let Backing::Buffer(changed) = &self.backing {
            changed[chunk as usize / 64].fetch_or(1 << (chunk % 64), Release);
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

    /// Streams can keep their newest chunks from being overwritten, so they leave some for names.
    fn kept_for_names(&self) -> usize {
        (self.limit() / 16).min(READY / 4) as usize
    }

    fn take(&self, is_for_names: bool) -> Option<u32> {
        let may_take = || is_for_names || self.recycled.len() > self.kept_for_names();
        let recycled = || may_take().then(|| self.recycled.pop())?;
        let ready = || self.take_fresh().or_else(recycled);
        ready().or_else(|| {
            while !self.exhausted.load(Relaxed) {
                self.replenish(&mut lock(&self.inventory));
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

    /// Returns how many chunks have been taken.
    fn give_up_reserve(&self) -> u32 {
        let no_reserve = |fresh: u64| Some(fresh << 32 | u64::from(fresh as u32));
        let (Ok(fresh) | Err(fresh)) = self.fresh.fetch_update(AcqRel, Acquire, no_reserve);
        fresh as u32
    }

    fn replenish(&self, inventory: &mut Inventory) {
        self.grow(inventory);
        self.settle(inventory);
        let (next, held) = self.fresh();
        let is_full = held >= self.limit();
        let wanted = (self.limit() / 8).clamp(1, READY);
        while is_full && self.recycled.len() < wanted.saturating_sub(held - next) as usize {
            match inventory.empty.pop() {
                // Only the inventory pushes, and `wanted` is within the capacity.
                Some(chunk) if chunk < self.limit() => _ = self.recycled.push(chunk),
                Some(_beyond_the_disk) => {}
                None if inventory.finished.is_empty() => break,
                None => self.overwrite_next(inventory),
            }
        }
        let is_empty = is_full && next == held && self.recycled.len() <= self.kept_for_names();
        let can_refill = !inventory.finished.is_empty() || !inventory.empty.is_empty();
        self.exhausted.store(is_empty && !can_refill, Relaxed);
    }

    fn grow(&self, inventory: &mut Inventory) {
        let (next, held) = self.fresh();
        let end = (next + reserve_for(next)).min(self.limit());
        if held - next >= reserve_for(next) * 3 / 4 || end <= held {
            return;
        }
        let reserved = match &self.backing {
            Backing::File(disk) => reserve(disk, held..end),
            Backing::Buffer(_) => Ok(end),
        };
        match reserved {
            Ok(end) => _ = self.fresh.fetch_add(u64::from(end - held) << 32, Release),
            Err(error) => {
                self.limit.store(held, Relaxed);
                inventory.trouble = Some(DiskTrouble::CannotGrow(error));
            }
        }
    }

    /// Moves the full chunks whose records have all finished to the list of overwritable ones.
    fn settle(&self, inventory: &mut Inventory) {
        inventory
            .unfinished
            .extend(std::iter::from_fn(|| self.filled.pop()).map(|chunk| (chunk, 0)));
        let finished = &mut inventory.finished;
        let settled_before = finished.len();
        inventory.unfinished.retain_mut(|(chunk, checked)| {
            let rest = &records(self.words_of(*chunk))[*checked..];
            if let Some(pending) = rest.iter().position(is_pending) {
                *checked += pending;
                return true;
            }
            self.seal(*chunk);
            finished.push_back(*chunk);
            false
        });
        if let Backing::Buffer(_) = self.backing {
            return;
        }
        // Each release interrupts every core that runs the program, so neighbours go together.
        let mut settled: Vec<u32> = finished.range(settled_before..).copied().collect();
        settled.sort_unstable();
        for run in settled.chunk_by(|chunk, next| chunk + 1 == *next) {
            self.memory
                .release(offset(run[0])..offset(run[0] + run.len() as u32));
        }
    }

    fn overwrite_next(&self, inventory: &mut Inventory) {
        let Some(chunk) = inventory.finished.pop_front() else {
            return;
        };
        self.memory.prefault(offset(chunk)..offset(chunk + 1));
        let digest = inventory.shed.remove(&chunk);
        let edges = digest.map_or_else(|| self.loose_edges(chunk), |it| it.loose_edges);
        self.wipe(chunk);
        let ranges = &mut inventory.open_ranges;
        // A program that never closes its ranges must not fill the file with them.
        if ranges.has_room_for(&edges) || ranges.chunks.len() > self.limit() as usize / 32 {
            inventory.empty.push(chunk);
        } else {
            self.begin(chunk, self.new_stream_tag(StreamKind::Events), 0, 0);
            ranges.add_chunk(chunk, records(self.words_of(chunk)));
        }
        self.count(header::EVENTS_LOST, ranges.take_in(&edges));
    }

    fn wipe(&self, chunk: u32) {
        self.count(header::CHUNKS_OVERWRITTEN, 1);
        let words = self.words_of(chunk);
        words[chunk::TAG].store(0, Release);
        // A reader must never find the tag on a half-wiped chunk.
        fence(Release);
        for line in words.as_chunks::<8>().0 {
            line.iter().for_each(|word| word.store(0, Relaxed));
        }
        self.note_change(chunk);
    }

    /// Faults in somewhat more than was used since the last visit, so an idle job pays nothing.
    fn prefault(&self, inventory: &mut Inventory) {
        let (next, held) = self.fresh();
        let used = next - std::mem::replace(&mut inventory.fresh_at_last_visit, next);
        let (from, to) = (
            inventory.prefaulted.max(next),
            held.min(next + (used * 3 / 2).min(READY)),
        );
        if from < to {
            self.memory.prefault(offset(from)..offset(to));
            inventory.prefaulted = to;
        }
    }
}
