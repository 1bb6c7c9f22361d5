//! The names stream, split into checked entries, with its texts and properties.

use super::index::id;
use super::source::{Chunk, Source};
use crate::format::names::{Head, Kind, queue, thread};
use crate::{Table, Text};
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::Arc;

/// How many words may be checked in vain in one chunk, in search of the next intact entry.
const SEARCH_WORDS: usize = 1 << 18;
/// Longer keys are none of ours, and would make lookups slow.
const MAX_KEY_BYTES: usize = 256;

/// An entry that passed its check. Words that it lacks read as 0, and extra ones are ignored.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub id: u32,
    pub fixed: &'a [u64],
    live: &'a [u64],
}

impl Entry<'_> {
    pub fn fixed<const N: usize>(self) -> [u64; N] {
        std::array::from_fn(|position| self.fixed.get(position).copied().unwrap_or(0))
    }

    pub fn live(self, position: usize) -> u64 {
        self.live.get(position).copied().unwrap_or(0)
    }
}

#[derive(Default)]
pub struct Entries {
    /// The intact entries, one after another.
    words: Vec<u64>,
    /// In how many places something is damaged or missing.
    pub bad: u64,
}

impl Entries {
    /// Reads chunks of names, given in order.
    pub fn read(source: &Source, chunks: &[Chunk]) -> io::Result<Self> {
        let (mut entries, mut buffer) = (Self::default(), Vec::new());
        let mut next = 0;
        for &chunk in chunks {
            entries.bad += u64::from(chunk.sequence != next);
            next = chunk.sequence.wrapping_add(1);
            if let Some((_, body)) = source.read_chunk(chunk, &mut buffer)? {
                entries.add_chunk(body.as_chunks().0);
            }
        }
        Ok(entries)
    }

    fn add_chunk(&mut self, mut words: &[[u8; 8]]) {
        let value = |word: &[u8; 8]| u64::from_le_bytes(*word);
        let (mut searching, mut budget) = (false, SEARCH_WORDS);
        while let Some(first) = words
            .first()
            .map(value)
            .filter(|&first| first != 0 || searching)
        {
            let head = Head::decode(first);
            let intact = |entry: &&[[u8; 8]]| {
                head.id != 0
                    && length(head) > least_words(head.kind)
                    && head.encode(entry[1..=head.fixed_words].iter().map(value)) == first
            };
            if let Some(entry) = words.get(..length(head)).filter(intact) {
                self.words.extend(entry.iter().map(value));
                (words, searching) = (&words[entry.len()..], false);
                continue;
            }
            self.bad += u64::from(!searching);
            let Some(left) = budget.checked_sub(head.fixed_words) else {
                return;
            };
            (words, searching, budget) = (&words[1..], true, left);
        }
    }

    /// The entries of one kind, in the order in which they were written.
    pub fn of(&self, kind: Kind) -> impl Iterator<Item = Entry<'_>> {
        let mut rest = self.words.as_slice();
        let all = std::iter::from_fn(move || {
            let head = Head::decode(*rest.first()?);
            let (fixed, live) = rest.split_off(..length(head))?[1..].split_at(head.fixed_words);
            Some((
                head.kind,
                Entry {
                    id: head.id,
                    fixed,
                    live,
                },
            ))
        });
        all.filter_map(move |(found, entry)| (found == kind as u8).then_some(entry))
    }

    /// A table of the entries of one kind.
    pub fn table<T>(&self, kind: Kind, mut parse: impl FnMut(Entry) -> T) -> Table<T> {
        let mut table = Table::default();
        self.of(kind)
            .for_each(|entry| table.push(entry.id, parse(entry)));
        table
    }

    pub fn texts(&self) -> Texts {
        let pieces: Vec<Entry> = self.of(Kind::Text).collect();
        let mut texts = Texts::default();
        for pieces in pieces.chunk_by(|a, b| a.id == b.id) {
            let bytes = pieces.iter().flat_map(|piece| {
                let [length] = piece.fixed();
                piece
                    .fixed
                    .iter()
                    .skip(1)
                    .flat_map(|word| word.to_le_bytes())
                    .take(length as usize)
            });
            texts.bytes.push(pieces[0].id, bytes.collect());
        }
        texts
    }

    pub fn properties(&self, texts: &mut Texts) -> BTreeMap<Text, Text> {
        let mut properties = BTreeMap::new();
        for [key, value] in self.of(Kind::Property).map(Entry::fixed) {
            let key = texts.get(key);
            if (1..=MAX_KEY_BYTES).contains(&key.len()) {
                properties.insert(key, texts.get(value));
            }
        }
        properties
    }
}

/// The words after the head that every writer gives a kind. Shorter entries count as damaged:
/// a file full of them would take a hundred times its size in memory.
fn least_words(kind: u8) -> usize {
    const LEAST: [(Kind, usize); 10] = [
        (Kind::Text, 1),
        (Kind::Queue, 5 + queue::LIVE_WORDS),
        (Kind::Kernel, 9),
        (Kind::Launch, 10),
        (Kind::Thread, 3 + thread::LIVE_WORDS),
        (Kind::Context, 4),
        (Kind::Range, 3),
        (Kind::Module, 5),
        (Kind::Fault, 10),
        (Kind::Note, 3),
    ];
    let known = LEAST.iter().find(|known| known.0 as u8 == kind);
    known.map_or(0, |known| known.1)
}

fn length(head: Head) -> usize {
    1 + head.fixed_words + head.live_words
}

/// Texts by id. Each is converted once, however many entries name it.
#[derive(Default)]
pub struct Texts {
    pub bytes: Table<Arc<[u8]>>,
    converted: HashMap<u32, Text>,
}

impl Texts {
    /// The bytes of the text whose id is in `word`; none if there is no such text.
    pub fn raw(&self, word: u64) -> Arc<[u8]> {
        self.bytes.get(id(word)).cloned().unwrap_or_default()
    }

    pub fn get(&mut self, word: u64) -> Text {
        let raw = self.raw(word);
        let text = self.converted.entry(id(word));
        text.or_insert_with(|| String::from_utf8_lossy(&raw).into())
            .clone()
    }
}
