//! Appending to the names stream. This takes a lock, so callers cache the ids they get.

use super::file::TraceFile;
use crate::format::names::{Head, Kind, MAX_TEXT_BYTES};
use crate::format::record::MAX_ID;
use crate::format::{chunk, header};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{MutexGuard, PoisonError};

/// Names are never overwritten, so they get a share of the file, and the less needed a smaller one.
#[derive(Clone, Copy)]
pub enum Priority {
    /// What a program can produce without end, such as labels and launch sites: 3/8 of the file.
    Detail = 3,
    /// Kernels, launches, queues and threads: half of the file.
    Normal = 4,
    /// Properties, notes and faults: 5/8 of the file.
    Vital = 5,
}

/// The live words of an entry. If it found no room, they are ordinary memory.
pub type Live = &'static [AtomicU64];

pub(super) struct Names {
    room: &'static [AtomicU64],
    chunks: u64,
    last_id: [u32; 64],
}

impl Default for Names {
    fn default() -> Self {
        Self {
            room: &[],
            chunks: 0,
            last_id: [0; 64],
        }
    }
}

impl TraceFile {
    /// Adds an entry without live words and returns its id, or 0 if there is no room.
    pub fn define(&self, kind: Kind, fixed: &[u64], priority: Priority) -> u32 {
        self.define_live(kind, fixed, 0, priority).0
    }

    /// Adds an entry whose live words start at 0. Returns its id, or 0 if there is no room.
    pub fn define_live(
        &self,
        kind: Kind,
        fixed: &[u64],
        live: usize,
        priority: Priority,
    ) -> (u32, Live) {
        let mut names = self.lock_names();
        let id = names.next_id(kind);
        match self.append_name(&mut names, kind, id, fixed, live, priority) {
            Some(words) => (id, words),
            None => (0, Box::leak((0..live).map(|_| AtomicU64::new(0)).collect())),
        }
    }

    /// Adds a text, cut to [`MAX_TEXT_BYTES`], and returns its id, or 0 if there is no room.
    pub fn define_text(&self, text: &[u8], priority: Priority) -> u32 {
        let mut names = self.lock_names();
        let id = names.next_id(Kind::Text);
        let mut rest = &text[..text.len().min(MAX_TEXT_BYTES)];
        loop {
            let (piece, after) = rest.split_at(rest.len().min((Head::MAX_FIXED_WORDS - 1) * 8));
            let fixed: Vec<u64> = [piece.len() as u64]
                .into_iter()
                .chain(pack(piece))
                .collect();
            if self
                .append_name(&mut names, Kind::Text, id, &fixed, 0, priority)
                .is_none()
            {
                return 0;
            }
            if after.is_empty() {
                return id;
            }
            rest = after;
        }
    }

    /// Adds a fact about the process; see [`crate::format::names::property`].
    pub fn set_property(&self, key: &str, value: &[u8]) {
        let texts =
            [key.as_bytes(), value].map(|text| self.define_text(text, Priority::Vital).into());
        self.define(Kind::Property, &texts, Priority::Vital);
    }

    /// Makes the next entry of `kind` get `id`, unless that id has been given out.
    pub fn skip_ids(&self, kind: Kind, id: u32) {
        let last = &mut self.lock_names().last_id[kind as usize];
        *last = id.saturating_sub(1).max(*last);
    }

    fn lock_names(&self) -> MutexGuard<'_, Names> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn append_name(
        &self,
        names: &mut Names,
        kind: Kind,
        id: u32,
        fixed: &[u64],
        live_words: usize,
        priority: Priority,
    ) -> Option<Live> {
        let length = 1 + fixed.len() + live_words;
        if id > MAX_ID || !self.make_room(names, length, priority) {
            self.count(header::NAMES_LOST);
            return None;
        }
        let entry = names.room.split_off(..length)?;
        for (word, &value) in entry[1..].iter().zip(fixed) {
            word.store(value, Relaxed);
        }
        let head = Head {
            kind: kind as u8,
            live_words,
            fixed_words: fixed.len(),
            id,
        };
        entry[0].store(head.encode(fixed.iter().copied()), Release);
        Some(&entry[1 + fixed.len()..])
    }

    fn make_room(&self, names: &mut Names, words: usize, priority: Priority) -> bool {
        let share = (self.chunks.limit() as u64 * priority as u64 / 8).max(1);
        if names.room.len() >= words {
            return names.chunks <= share;
        }
        let tag = chunk::tag(chunk::StreamKind::Names, 0);
        let open = || self.chunks.open(tag, names.chunks, 0);
        let Some(chunk) = (names.chunks < share).then(open).flatten() else {
            return false;
        };
        names.chunks += 1;
        names.room = &self.chunks.words_of(chunk)[chunk::HEADER_WORDS..];
        true
    }
}

impl Names {
    fn next_id(&mut self, kind: Kind) -> u32 {
        let last = &mut self.last_id[kind as usize];
        *last = last.saturating_add(1);
        *last
    }
}

/// Bytes as words, padded with zeroes.
pub(super) fn pack(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.chunks(8).map(|piece| {
        let mut word = [0; 8];
        word[..piece.len()].copy_from_slice(piece);
        u64::from_le_bytes(word)
    })
}
