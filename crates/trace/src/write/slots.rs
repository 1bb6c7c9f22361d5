//! Reading records that other threads may be writing.

use crate::format::chunk;
use crate::format::record::{self, Words, outcome};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

pub type Record = [AtomicU64; record::WORDS];

/// The record slots of a chunk.
pub fn records(chunk: &[AtomicU64]) -> &[Record] {
    chunk[chunk::HEADER_WORDS..].as_chunks().0
}

/// A record, or a chunk's header. Its first word vouches for the rest, and its outcome for its start.
pub fn load(record: &Record) -> Words {
    record.each_ref().map(|word| word.load(Acquire))
}

/// The records that have been written.
pub fn written(records: &[Record]) -> impl Iterator<Item = Words> {
    records.iter().map(load).take_while(|record| record[0] != 0)
}

pub fn is_pending(record: &Record) -> bool {
    // Acquire pairs with the release in `TraceFile::complete`: the start is there too.
    record[record::OUTCOME].load(Acquire) == outcome::PENDING && {
        let head = record[0].load(Relaxed);
        head != 0 && record::has_outcome(head)
    }
}
