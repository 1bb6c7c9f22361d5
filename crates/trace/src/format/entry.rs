//! How any name is laid out: a [`Head`], ids of other names, values, and live words.
//!
//! An entry fills whole 32-byte slots, and its id is the number of its first slot among all chunks
//! of names. Since the ids come first and the head counts them, the writer can tell what a name
//! needs without knowing its kind. A later release may add ids and values at the end of either
//! list; those that an entry lacks read as 0.

use super::names::Kind;
use super::{CHUNK_SLOTS, Checksum, record};

/// The most chunks of names that ids can reach.
pub const MAX_PLACES: usize = (record::MAX_ID as usize + 1) / CHUNK_SLOTS;
/// The most bytes of text in one entry.
pub const MAX_BYTES: usize = 8000;

/// The place of an id's chunk among those of names, and its first word in that chunk.
pub fn locate(id: u32) -> (usize, usize) {
    let id = id as usize;
    (id / CHUNK_SLOTS, id % CHUNK_SLOTS * record::WORDS)
}

/// The reverse of [`locate`], from a slot.
pub fn id_at(place: usize, slot: usize) -> u32 {
    (place * CHUNK_SLOTS + slot) as u32
}

/// A kind of name.
pub trait Entry: Sized {
    const KIND: Kind;
    /// Words that are updated in place, and are left out of the check.
    const LIVE_WORDS: usize;

    fn encode(&self, to: &mut Encoder);
    fn decode(from: &mut Decoder) -> Self;
}

/// An entry's first word. A slot that begins with 0 is free.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// A [`Kind`], or 0 while the entry is being written or cleared; 7 bits.
    pub kind: u8,
    /// 4 bits.
    pub live_words: usize,
    /// How many of the fixed words' leading halves are ids; 7 bits.
    pub names: usize,
    /// 10 bits.
    pub fixed_words: usize,
    /// The low bits of [`super::header::COLLECTIONS`] when it was written.
    pub birth: u16,
}

impl Head {
    /// The word, whose top 20 bits check the rest of it and the `fixed` words.
    pub fn encode(self, fixed: impl IntoIterator<Item = u64>) -> u64 {
        let fields = u64::from(self.kind)
            | (self.live_words as u64) << 7
            | (self.names as u64) << 11
            | (self.fixed_words as u64) << 18
            | u64::from(self.birth) << 28;
        checked(fields, fixed)
    }

    /// The fields of `word`. It is intact if encoding them again gives the same word.
    pub fn decode(word: u64) -> Self {
        Self {
            kind: (word & 0x7F) as u8,
            live_words: (word >> 7 & 0xF) as usize,
            names: (word >> 11 & 0x7F) as usize,
            fixed_words: (word >> 18 & 0x3FF) as usize,
            birth: (word >> 28) as u16,
        }
    }

    pub fn words(self) -> usize {
        1 + self.fixed_words + self.live_words
    }

    pub fn slots(self) -> usize {
        self.words().div_ceil(record::WORDS)
    }

    /// The head that keeps an entry's room while its other words change.
    pub fn placeholder(self) -> u64 {
        (self.live_words as u64) << 7 | (self.fixed_words as u64) << 18
    }
}

/// The 44 bits of `fields`, under 20 bits that check them and the `fixed` words.
pub fn checked(fields: u64, fixed: impl IntoIterator<Item = u64>) -> u64 {
    let mut checksum = Checksum::default();
    checksum.add(fields);
    fixed.into_iter().for_each(|word| checksum.add(word));
    checksum.finish() >> 44 << 44 | fields
}

/// An id that does not keep its name alive. It holds the entry's birth and check, so a later name
/// with the same id is not taken for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weak(pub u64);

impl Weak {
    pub fn new(id: u32, head: u64) -> Self {
        Self(u64::from(id) | head >> 28 << 24)
    }

    /// The id, which may have come to mean another name.
    pub fn id(self) -> u32 {
        self.0 as u32 & record::MAX_ID
    }
}

/// Collects an entry's fixed part, as halves of words.
#[derive(Default)]
pub struct Encoder {
    halves: Vec<u32>,
    names: usize,
}

impl Encoder {
    /// The most ids in one entry.
    pub const MAX_NAMES: usize = 127;

    /// Replaces what it holds with `entry`, and returns that one's head.
    pub fn start<E: Entry>(&mut self, entry: &E, birth: u16) -> Head {
        self.halves.clear();
        self.names = 0;
        entry.encode(self);
        let fixed_words = self.halves.len().div_ceil(2);
        assert!(self.names <= Self::MAX_NAMES && fixed_words < 1 << 10);
        Head {
            kind: E::KIND as u8,
            live_words: E::LIVE_WORDS,
            names: self.names,
            fixed_words,
            birth,
        }
    }

    pub fn words(&self) -> impl Iterator<Item = u64> {
        let word = |pair: &[u32]| u64::from(pair[0]) | u64::from(*pair.get(1).unwrap_or(&0)) << 32;
        self.halves.chunks(2).map(word)
    }

    /// Adds the id of a name that this one needs. All come before the first value.
    pub fn name(&mut self, id: u32) {
        self.halves.push(id);
        self.names += 1;
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.halves.extend(bytes.chunks(4).map(|piece| {
            let mut half = [0; 4];
            half[..piece.len()].copy_from_slice(piece);
            u32::from_le_bytes(half)
        }));
    }
}

/// Takes an entry's fixed part apart.
pub struct Decoder<'a> {
    names: &'a [u8],
    values: &'a [u8],
}

impl<'a> Decoder<'a> {
    pub fn new(head: Head, fixed: &'a [u8]) -> Self {
        let (names, values) = fixed.split_at(fixed.len().min(head.names * 4));
        Self { names, values }
    }

    /// The next id, or nothing past the last.
    pub fn name(&mut self) -> Option<u32> {
        let (id, rest) = self.names.split_first_chunk()?;
        self.names = rest;
        Some(u32::from_le_bytes(*id))
    }

    /// As many of the next `length` bytes as there are.
    pub fn bytes(&mut self, length: usize) -> &'a [u8] {
        let all = self.values;
        self.values = all.get(length.next_multiple_of(4)..).unwrap_or_default();
        &all[..length.min(all.len())]
    }
}

/// A value in an entry.
pub trait Value {
    fn encode(&self, to: &mut Encoder);
    fn decode(from: &mut Decoder) -> Self;
}

impl Value for u32 {
    fn encode(&self, to: &mut Encoder) {
        to.halves.push(*self);
    }

    fn decode(from: &mut Decoder) -> Self {
        from.bytes(4).try_into().map_or(0, u32::from_le_bytes)
    }
}

impl Value for u64 {
    fn encode(&self, to: &mut Encoder) {
        [*self as u32, (self >> 32) as u32].encode(to);
    }

    fn decode(from: &mut Decoder) -> Self {
        let [low, high] = <[u32; 2]>::decode(from).map(u64::from);
        low | high << 32
    }
}

impl Value for bool {
    fn encode(&self, to: &mut Encoder) {
        u32::from(*self).encode(to);
    }

    fn decode(from: &mut Decoder) -> Self {
        u32::decode(from) != 0
    }
}

/// The number plus 1, or 0.
impl Value for Option<u32> {
    fn encode(&self, to: &mut Encoder) {
        self.map_or(0, |number| number.saturating_add(1)).encode(to);
    }

    fn decode(from: &mut Decoder) -> Self {
        u32::decode(from).checked_sub(1)
    }
}

impl<T: Value, const N: usize> Value for [T; N] {
    fn encode(&self, to: &mut Encoder) {
        self.iter().for_each(|value| value.encode(to));
    }

    fn decode(from: &mut Decoder) -> Self {
        std::array::from_fn(|_| T::decode(from))
    }
}

/// A length and that many bytes, cut to the room that the entry has left.
impl Value for Vec<u8> {
    fn encode(&self, to: &mut Encoder) {
        let kept = &self[..self
            .len()
            .min(MAX_BYTES.saturating_sub(to.halves.len() * 4))];
        (kept.len() as u32).encode(to);
        to.bytes(kept);
    }

    fn decode(from: &mut Decoder) -> Self {
        let length = u32::decode(from);
        from.bytes(length as usize).to_vec()
    }
}
