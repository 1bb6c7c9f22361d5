//! Names by their ids. They stay in the file, of which a few pages are kept.

use super::entries::{self, Raw};
use super::format1::Migrated;
use super::source::{Chunk, SLOT_BYTES, Source};
use crate::format::chunk::StreamKind;
use crate::format::entry::{self, Entry, Head, MAX_BYTES, MAX_PLACES};
use crate::format::names::Bytes;
use crate::format::{CHUNK_SLOTS, header};
use rustc_hash::FxHashMap;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

const PAGE_SLOTS: usize = 128;
/// With this many pages, all are forgotten.
const MAX_PAGES: usize = 512;

pub struct Names {
    store: Store,
    /// How often a name was asked for that should have been there.
    pub missed: AtomicU64,
}

enum Store {
    Migrated(Box<Migrated>),
    InFile(InFile),
}

struct InFile {
    /// The chunk at each place.
    chunks: Vec<Option<Chunk>>,
    /// How many collections there had been once all records were read. A name that was born
    /// later has taken the id of one that those records may have.
    collections: u64,
    pages: Mutex<Pages>,
}

#[derive(Default)]
struct Pages {
    by_number: FxHashMap<usize, Vec<u8>>,
    /// How many collections there had been once the last of them was read.
    collections: u64,
    entry: Vec<u8>,
}

impl Names {
    /// `chunks` are those of names, in order, as they were after the last record was read.
    pub fn new(source: &Source, chunks: &[Chunk]) -> io::Result<Self> {
        let store = if source.header[header::VERSION] == 1 {
            Store::Migrated(Migrated::read(source, chunks)?.into())
        } else {
            let mut places = Vec::new();
            for &chunk in chunks.iter().filter(|it| it.sequence < MAX_PLACES as u64) {
                let place = chunk.sequence as usize;
                places.resize(places.len().max(place + 1), None);
                places[place] = Some(chunk);
            }
            Store::InFile(InFile {
                chunks: places,
                collections: source.header_word(header::COLLECTIONS)?,
                pages: Mutex::default(),
            })
        };
        let missed = AtomicU64::new(0);
        Ok(Self { store, missed })
    }

    /// Shows `visit` all entries in the chunks of one kind. Returns in how many places they are
    /// damaged.
    pub fn each(
        &self,
        source: &Source,
        stream: StreamKind,
        mut visit: impl FnMut(Raw),
    ) -> io::Result<u64> {
        let file = match &self.store {
            Store::InFile(file) => file,
            Store::Migrated(_) if stream == StreamKind::Details => return Ok(0),
            Store::Migrated(names) => {
                names.listed().for_each(visit);
                return Ok(names.bad);
            }
        };
        let (mut bad, mut buffer) = (0, Vec::new());
        for &chunk in file.chunks.iter().flatten() {
            if chunk.kind() == Some(stream)
                && let Some((_, body)) = source.read_chunk(chunk, &mut buffer)?
            {
                let first_id = entry::id_at(chunk.sequence as usize, 1);
                bad += entries::each_in_chunk(first_id, body, &mut visit);
            }
        }
        Ok(bad)
    }

    /// The entry with this id. Its lack is counted, unless the id is 0.
    pub fn get<E: Entry>(&self, source: &Source, id: u32) -> Option<E> {
        self.with(source, id, |entry, _| Some(entry))
    }

    /// The same, for a caller that needs more of the entry.
    pub fn with<E: Entry, T>(
        &self,
        source: &Source,
        id: u32,
        take: impl FnOnce(E, Raw) -> Option<T>,
    ) -> Option<T> {
        let found = self.peek(source, id, take);
        if found.is_none() && id != 0 {
            self.missed.fetch_add(1, Relaxed);
        }
        found
    }

    /// The same, for a name that may be gone.
    pub fn peek<E: Entry, T>(
        &self,
        source: &Source,
        id: u32,
        take: impl FnOnce(E, Raw) -> Option<T>,
    ) -> Option<T> {
        let take = |raw: Raw| take(raw.decode()?, raw);
        match &self.store {
            _ if id == 0 => None,
            Store::Migrated(names) => take(names.get(E::KIND, id)?),
            Store::InFile(file) => file.with(source, id, take),
        }
    }

    /// All pieces of a text or of other bytes, if they are all there and at most `most` bytes.
    pub fn bytes(&self, source: &Source, id: u32, most: usize) -> Option<Vec<u8>> {
        let first: Bytes = self.get(source, id)?;
        let (length, mut rest, mut bytes) = (first.length as usize, first.rest, first.piece);
        while bytes.len() < length {
            let fits = |it: &Bytes| it.length as usize == length - bytes.len();
            let is_full = !bytes.is_empty() && bytes.len().is_multiple_of(MAX_BYTES);
            let next = self.get(source, rest).filter(fits);
            let next = next.filter(|it| is_full && length <= most && !it.piece.is_empty())?;
            rest = next.rest;
            bytes.extend(next.piece);
        }
        Some(bytes)
    }
}

impl InFile {
    fn with<T>(&self, source: &Source, id: u32, take: impl FnOnce(Raw) -> Option<T>) -> Option<T> {
        let pages = &mut *self.pages.lock().unwrap_or_else(PoisonError::into_inner);
        let chunk = (*self.chunks.get(entry::locate(id).0)?)?;
        pages.entry.clear();
        pages.append(source, chunk, id as usize)?;
        let head = Head::decode(entries::words(&pages.entry).next()?);
        for slot in (id as usize + 1..).take(head.slots() - 1) {
            pages.append(source, chunk, slot)?;
        }
        let raw = Raw::at(id, &pages.entry)?;
        let since = |count: u16| count.wrapping_sub(self.collections as u16);
        let is_newer = (1..=since(pages.collections as u16)).contains(&since(head.birth));
        (!is_newer).then(|| take(raw))?
    }
}

impl Pages {
    /// Adds to the entry the slot of `chunk` that has this id.
    fn append(&mut self, source: &Source, chunk: Chunk, slot: usize) -> Option<()> {
        let number = slot / PAGE_SLOTS;
        if slot.is_multiple_of(CHUNK_SLOTS) {
            return None;
        }
        if !self.by_number.contains_key(&number) {
            if self.by_number.len() == MAX_PAGES {
                self.by_number.clear();
            }
            let (first, mut page) = (number * PAGE_SLOTS % CHUNK_SLOTS, Vec::new());
            let slots = first..first + PAGE_SLOTS;
            if !source.read_slots(chunk, slots, &mut page).ok()? {
                page.clear();
            }
            self.collections = source.header_word(header::COLLECTIONS).ok()?;
            self.by_number.insert(number, page);
        }
        let page = self.by_number[&number].as_chunks::<SLOT_BYTES>().0;
        self.entry.extend(page.get(slot % PAGE_SLOTS)?);
        Some(())
    }
}
