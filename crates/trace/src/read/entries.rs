//! Entries as the file holds them: checked, one at a time or a chunk at a time.

use super::source::SLOT_BYTES;
use crate::format::entry::{Decoder, Entry, Head, Weak};

/// How many words may be checked in vain in one chunk, in search of the next intact entry.
pub const SEARCH_WORDS: usize = 1 << 18;

/// The words in `bytes`.
pub fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let words = bytes.as_chunks().0.iter();
    words.map(|word| u64::from_le_bytes(*word))
}

/// An entry that has passed its check.
#[derive(Clone, Copy)]
pub struct Raw<'a> {
    pub id: u32,
    pub head: Head,
    bytes: &'a [u8],
}

impl<'a> Raw<'a> {
    /// The entry with which `bytes` begin, if it is intact.
    pub fn at(id: u32, bytes: &'a [u8]) -> Option<Self> {
        let first = words(bytes).next()?;
        let head = Head::decode(first);
        let bytes = bytes.get(..head.words() * 8)?;
        let is_intact = head.encode(words(&bytes[8..]).take(head.fixed_words)) == first;
        (head.kind != 0 && is_intact).then_some(Self { id, head, bytes })
    }

    /// What it says, if it is of this kind.
    pub fn decode<E: Entry>(self) -> Option<E> {
        let fixed = &self.bytes[8..][..self.head.fixed_words * 8];
        (self.head.kind == E::KIND as u8).then(|| E::decode(&mut Decoder::new(self.head, fixed)))
    }

    /// A word that its writer did not have yet reads as 0.
    pub fn live(self, position: usize) -> u64 {
        let word = words(self.bytes).nth(1 + self.head.fixed_words + position);
        word.unwrap_or(0)
    }

    pub fn weak(self) -> Weak {
        Weak::new(self.id, words(self.bytes).next().unwrap_or(0))
    }
}

/// Shows `visit` each intact entry of a chunk's body, whose first slot has the id `first_id`.
/// Returns in how many places the chunk is damaged.
pub fn each_in_chunk(first_id: u32, body: &[u8], visit: &mut impl FnMut(Raw)) -> u64 {
    let (mut slot, mut bad, mut is_searching, mut budget) = (0, 0, false, SEARCH_WORDS);
    while let Some(rest) = body.get(slot * SLOT_BYTES..)
        && let Some(first) = words(rest).next()
    {
        let head = Head::decode(first);
        if first == head.placeholder() && (first == 0 || !is_searching) {
            slot += head.slots();
        } else if let Some(entry) = Raw::at(first_id + slot as u32, rest) {
            visit(entry);
            (slot, is_searching) = (slot + head.slots(), false);
        } else {
            bad += u64::from(!is_searching);
            let Some(left) = budget.checked_sub(head.fixed_words) else {
                break;
            };
            (slot, is_searching, budget) = (slot + 1, true, left);
        }
    }
    bad
}
