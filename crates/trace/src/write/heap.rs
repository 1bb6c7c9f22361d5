//! The room for names. An entry never moves, and its slots are used again once it is swept away.

use super::chunks::Chunks;
use super::lock;
use crate::format::chunk::{self, StreamKind};
use crate::format::entry::{self, Decoder, Encoder, Entry, Head, Weak};
use crate::format::names::{self, Kind, gpu, queue};
use crate::format::{CHUNK_SLOTS, header, record};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};

/// The most chunks of names. Tests reach it sooner.
pub const PLACES: usize = if cfg!(test) { 64 } else { entry::MAX_PLACES };
const PLACES_IN_GROUP: usize = 16;
/// An entry of up to this many slots passes over smaller holes for good.
const SMALL_SLOTS: usize = 4;

/// The live words of an entry. They may be written only while something holds the name.
pub type Live = &'static [AtomicU64];

/// A new name.
#[derive(Clone, Copy)]
pub struct Defined {
    /// 0 if the file had no room.
    pub id: u32,
    pub weak: Weak,
    /// They start at 0. If the file had no room, they are ordinary memory.
    pub live: Live,
}

/// One chunk of names.
#[derive(Default)]
struct Place {
    /// The chunk plus 1, or 0.
    chunk: AtomicU32,
    /// Rises with each entry that comes or goes.
    revision: AtomicU32,
    /// A bit for each slot at which an entry begins that the current collection keeps.
    marks: [AtomicU64; CHUNK_SLOTS / 64],
}

pub struct Heap {
    chunks: &'static Chunks,
    groups: Box<[OnceLock<Box<[Place; PLACES_IN_GROUP]>>]>,
    /// Slots that have been taken since the last collection began.
    pub new_slots: AtomicUsize,
    /// Slots that hold entries.
    pub used_slots: AtomicUsize,
    allocator: Mutex<Allocator>,
}

#[derive(Default)]
struct Allocator {
    encoder: Encoder,
    /// Places that may have a hole.
    with_room: BTreeMap<(StreamKind, usize), Room>,
    /// How many places have ever had a chunk, and those of them that have none now.
    places: usize,
    vacant: BTreeSet<usize>,
    permanent: Vec<u32>,
}

/// Where to look for a hole in a place, and how many slots it can have at most.
struct Room {
    from: usize,
    largest: usize,
}

impl Room {
    fn from(from: usize) -> Self {
        let largest = CHUNK_SLOTS;
        Self { from, largest }
    }
}

impl Heap {
    pub fn new(chunks: &'static Chunks) -> Self {
        Self {
            chunks,
            groups: (0..PLACES / PLACES_IN_GROUP)
                .map(|_| OnceLock::new())
                .collect(),
            new_slots: AtomicUsize::new(0),
            used_slots: AtomicUsize::new(0),
            allocator: Mutex::default(),
        }
    }

    /// How many places have ever had a chunk.
    pub fn places(&self) -> usize {
        lock(&self.allocator).places
    }

    pub fn permanent(&self) -> Vec<u32> {
        lock(&self.allocator).permanent.clone()
    }

    /// Changes whenever an entry of this place comes or goes.
    pub fn revision(&self, place: usize) -> u32 {
        self.place(place).map_or(0, |it| it.revision.load(Acquire))
    }

    /// Writes an entry, or counts it as lost. With `is_marked` the current collection keeps it.
    pub fn define<E: Entry>(&self, entry: &E, is_marked: bool) -> Defined {
        let allocator = &mut *lock(&self.allocator);
        let birth = self.chunks.words[header::COLLECTIONS].load(Relaxed) as u16;
        let head = allocator.encoder.start(entry, birth);
        let id = self.allocate(allocator, E::KIND.stream(), head.slots());
        let Some((id, words)) = id.and_then(|id| Some((id, self.words_from(id)?))) else {
            self.chunks.count(header::NAMES_LOST, 1);
            let live = Box::leak((0..E::LIVE_WORDS).map(|_| AtomicU64::new(0)).collect());
            let (id, weak) = Default::default();
            return Defined { id, weak, live };
        };
        words[0].store(head.placeholder(), Release);
        for (word, value) in words[1..].iter().zip(allocator.encoder.words()) {
            word.store(value, Release);
        }
        let first = head.encode(allocator.encoder.words());
        words[0].store(first, Release);
        self.revise(entry::locate(id).0);
        if is_marked {
            self.set_mark(id);
        }
        allocator
            .permanent
            .extend(E::KIND.is_permanent().then_some(id));
        self.new_slots.fetch_add(head.slots(), Relaxed);
        self.used_slots.fetch_add(head.slots(), Relaxed);
        Defined {
            id,
            weak: Weak::new(id, first),
            live: &words[1 + head.fixed_words..head.words()],
        }
    }

    /// Whether the name is still there.
    pub fn holds(&self, name: Weak) -> bool {
        let head = self
            .words_from(name.id())
            .map(|words| words[0].load(Acquire));
        head.is_some_and(|head| name.id() != 0 && Weak::new(name.id(), head) == name)
    }

    pub fn clear_marks(&self) {
        let places = self.groups.iter().filter_map(OnceLock::get);
        let marks = places
            .flat_map(|group| group.iter())
            .flat_map(|it| &it.marks);
        marks.for_each(|bits| bits.store(0, Relaxed));
    }

    pub fn is_marked(&self, id: u32) -> bool {
        self.mark_of(id)
            .is_some_and(|(bits, bit)| bits.load(Relaxed) & bit != 0)
    }

    /// Makes the current collection keep a name, and all that it needs.
    pub fn mark(&self, id: u32) {
        let (mut next, mut later) = (Some(id), Vec::new());
        while let Some(id) = next.take().or_else(|| later.pop()) {
            if id == 0 || self.is_marked(id) || !self.set_mark(id) {
                continue;
            }
            let words = self.words_from(id).unwrap_or_default();
            let names = words
                .first()
                .map_or(0, |it| Head::decode(it.load(Acquire)).names);
            let pairs = words.iter().skip(1).map(|word| word.load(Relaxed));
            let needed = pairs.flat_map(|pair| [pair as u32, (pair >> 32) as u32]);
            for needed in needed
                .take(names)
                .filter(|&it| it != 0 && !self.is_marked(it))
            {
                later.extend(next.replace(needed));
            }
        }
    }

    /// Frees the unmarked entries of a place, and its chunk if none is left.
    pub fn sweep(&self, place: usize) {
        let allocator = &mut *lock(&self.allocator);
        let Some(chunk) = self.chunk_at(place) else {
            return;
        };
        let words = self.chunks.words_of(chunk);
        let (mut slot, mut kept, mut freed) = (1, 0, 0);
        while slot < CHUNK_SLOTS {
            let entry = &words[slot * record::WORDS..];
            let first = entry[0].load(Relaxed);
            let head = Head::decode(first);
            if first != 0 && self.is_marked(entry::id_at(place, slot)) {
                kept += head.slots();
            } else if first != 0 {
                self.free(head, &entry[..head.words()]);
                freed += head.slots();
            }
            slot += head.slots();
        }
        self.used_slots.fetch_sub(freed, Relaxed);
        let Some((stream, _)) = chunk::parse_tag(words[chunk::TAG].load(Relaxed)) else {
            return;
        };
        if kept == 0 {
            allocator.with_room.remove(&(stream, place));
            allocator.vacant.insert(place);
            if let Some(vacated) = self.place(place) {
                vacated.chunk.store(0, Release);
            }
            self.chunks.give_back(chunk);
        } else if freed > 0 {
            allocator.with_room.insert((stream, place), Room::from(1));
            self.revise(place);
        }
    }

    fn free(&self, head: Head, entry: &[AtomicU64]) {
        entry[0].store(head.placeholder(), Release);
        if head.kind == Kind::Queue as u8 {
            self.hand_counts_to_gpu(head, entry);
        }
        entry.iter().rev().for_each(|word| word.store(0, Release));
    }

    /// A queue's counts belong to the whole job's, so they outlive it.
    fn hand_counts_to_gpu(&self, head: Head, entry: &[AtomicU64]) -> Option<()> {
        let (fixed, counters) = entry[1..].split_at(head.fixed_words);
        let fixed = Vec::from_iter(fixed.iter().flat_map(|it| it.load(Relaxed).to_le_bytes()));
        let id = names::Queue::decode(&mut Decoder::new(head, &fixed)).gpu_entry;
        let gpu = self.words_from(id).filter(|_| id != 0)?;
        let live = &gpu[1 + Head::decode(gpu[0].load(Relaxed)).fixed_words..];
        for (at, counter) in counters.iter().enumerate().skip(queue::DESTROYED_NS + 1) {
            live[gpu::FORMER_QUEUES + at].fetch_add(counter.load(Relaxed), Relaxed);
        }
        Some(())
    }

    /// Takes the lowest hole, so that the highest places empty out when there are fewer names.
    fn allocate(&self, allocator: &mut Allocator, stream: StreamKind, slots: usize) -> Option<u32> {
        let (with_room, mut rest) = (&mut allocator.with_room, (stream, 0)..(stream, PLACES));
        while let Some((&key, room)) = with_room
            .range_mut(rest.clone())
            .find(|it| it.1.largest >= slots)
        {
            match (
                self.find_hole(key.1, room.from, slots),
                slots <= SMALL_SLOTS,
            ) {
                (Some(slot), is_small) => {
                    if is_small {
                        room.from = slot + slots;
                    }
                    return Some(entry::id_at(key.1, slot));
                }
                (None, true) => _ = with_room.remove(&key),
                (None, false) => room.largest = slots - 1,
            }
            rest.start = key;
        }
        let place = self.open_place(allocator, stream)?;
        allocator
            .with_room
            .insert((stream, place), Room::from(1 + slots));
        Some(entry::id_at(place, 1))
    }

    fn find_hole(&self, place: usize, from: usize, slots: usize) -> Option<usize> {
        let words = self.chunks.words_of(self.chunk_at(place)?);
        let (mut start, mut end) = (from, from);
        while end - start < slots {
            match words.get(end * record::WORDS)?.load(Relaxed) {
                0 => end += 1,
                head => {
                    end += Head::decode(head).slots();
                    start = end;
                }
            }
        }
        Some(start)
    }

    fn open_place(&self, allocator: &mut Allocator, stream: StreamKind) -> Option<usize> {
        let place = allocator.vacant.first().copied();
        let place = place.unwrap_or(allocator.places);
        let group = self.groups.get(place / PLACES_IN_GROUP)?;
        let chunk = self.chunks.open(chunk::tag(stream, 0), place as u64, 0)?;
        let entry = &group.get_or_init(Box::default)[place % PLACES_IN_GROUP];
        entry.chunk.store(chunk + 1, Release);
        allocator.vacant.remove(&place);
        allocator.places = allocator.places.max(place + 1);
        Some(place)
    }

    fn place(&self, place: usize) -> Option<&Place> {
        Some(&self.groups.get(place / PLACES_IN_GROUP)?.get()?[place % PLACES_IN_GROUP])
    }

    fn chunk_at(&self, place: usize) -> Option<u32> {
        self.place(place)?.chunk.load(Acquire).checked_sub(1)
    }

    fn revise(&self, place: usize) {
        self.place(place)
            .map(|place| place.revision.fetch_add(1, Release));
    }

    /// The words from an entry's head to the end of its chunk.
    fn words_from(&self, id: u32) -> Option<&'static [AtomicU64]> {
        let (place, word) = entry::locate(id);
        Some(&self.chunks.words_of(self.chunk_at(place)?)[word..])
    }

    fn mark_of(&self, id: u32) -> Option<(&AtomicU64, u64)> {
        let (place, slot) = (id as usize / CHUNK_SLOTS, id as usize % CHUNK_SLOTS);
        Some((&self.place(place)?.marks[slot / 64], 1 << (slot % 64)))
    }

    /// Returns whether it is this call that has set it.
    fn set_mark(&self, id: u32) -> bool {
        self.mark_of(id)
            .is_some_and(|(bits, bit)| bits.fetch_or(bit, Relaxed) & bit == 0)
    }
}
