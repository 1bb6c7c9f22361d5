//! The bytes of a trace. They are read and never mapped, since a live file shrinks at exit.

use super::error::Cause;
use crate::format::record::{self, Words};
use crate::format::{self, CHUNK_BYTES, HEADER_BYTES, VERSION, chunk, header};
use crate::lock;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

/// Bytes in a record, and in a chunk's header.
pub const SLOT_BYTES: usize = record::WORDS * 8;
/// Records in a chunk.
pub const RECORDS: usize = CHUNK_BYTES / SLOT_BYTES - 1;
/// The most chunks of a live file that are kept as they were when it was opened.
const MAX_FROZEN: usize = 256;
const HEADER_WORDS: usize = header::UNWRITTEN + 1;
/// A file that ends before this is of no use.
const LEAST_BYTES: usize = (header::EVENTS_LOST + 1) * 8;

/// The words of the record in `slot`.
#[inline]
pub fn words(slot: &[u8; SLOT_BYTES]) -> Words {
    let words = slot.as_chunks().0;
    std::array::from_fn(|position| u64::from_le_bytes(words[position]))
}

/// The whole records in `bytes`.
pub fn records(bytes: &[u8]) -> impl ExactSizeIterator<Item = Words> {
    bytes.as_chunks().0.iter().map(words)
}

/// A chunk, as it was when its header was read. The order is that of streams and sequences.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Chunk {
    pub tag: u64,
    pub sequence: u64,
    pub number: u32,
}

impl Chunk {
    pub fn new(number: u32, header: Words) -> Self {
        Self {
            tag: header[chunk::TAG],
            sequence: header[chunk::SEQUENCE],
            number,
        }
    }

    pub fn kind(self) -> Option<chunk::StreamKind> {
        Some(chunk::parse_tag(self.tag)?.0)
    }
}

/// Consecutive records of a chunk.
#[derive(Clone, Debug)]
pub struct Stretch {
    pub chunk: Chunk,
    pub records: Range<usize>,
}

enum Backing {
    File(File),
    Memory(Vec<u8>),
    /// This process's own trace, as it is being written.
    Buffer(&'static [AtomicU64]),
}

/// An open trace whose header has been accepted.
pub struct Source {
    backing: Backing,
    /// Whether the writer holds its lock; unknown where locks do not work.
    pub locked: Option<bool>,
    pub header: [u64; HEADER_WORDS],
    pub bytes: u64,
    frozen: HashMap<u32, (Chunk, Box<[u8]>)>,
    /// Stretches that could not be read again.
    pub missed: AtomicU64,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self, Cause> {
        // Opening a pipe would wait for its other end.
        if !path.metadata()?.is_file() {
            return Err(Cause::Foreign);
        }
        Self::new(Backing::File(File::open(path)?))
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Cause> {
        Self::new(Backing::Memory(bytes))
    }

    pub fn from_buffer(words: &'static [AtomicU64]) -> Result<Self, Cause> {
        Self::new(Backing::Buffer(words))
    }

    fn new(backing: Backing) -> Result<Self, Cause> {
        let mut source = Self {
            backing,
            locked: None,
            header: [0; _],
            bytes: 0,
            frozen: HashMap::new(),
            missed: AtomicU64::new(0),
        };
        source.look_again()?;
        Ok(source)
    }

    /// Reads the header, and forgets all that was read before.
    pub fn look_again(&mut self) -> Result<(), Cause> {
        // Asked first: a writer that exits in between is then seen as exited, not as cut short.
        self.locked = match &self.backing {
            Backing::File(file) => lock::is_held(file, lock::WRITER).ok(),
            Backing::Memory(_) => Some(false),
            Backing::Buffer(_) => Some(true),
        };
        let mut start = [0; HEADER_WORDS * 8];
        let length = self.backing.read(&mut start, 0)?;
        let header = std::array::from_fn(|at| u64::from_le_bytes(start.as_chunks().0[at]));
        if length > 0 && !start.starts_with(b"HSATAP") {
            return Err(Cause::Foreign);
        }
        match (header[header::MAGIC], header[header::VERSION]) {
            (header::MAGIC_VALUE, 1..=VERSION) if length >= LEAST_BYTES => self.header = header,
            (header::MAGIC_VALUE, newer) if newer > VERSION => return Err(Cause::Newer(newer)),
            _ => return Err(Cause::Ruined),
        }
        self.bytes = self.backing.length()?;
        self.frozen.clear();
        *self.missed.get_mut() = 0;
        Ok(())
    }

    /// How many chunks the file holds now, as far as its header knows of them.
    pub fn chunks_handed_out(&self) -> io::Result<u32> {
        let handed_out = self.header_word(header::CHUNKS)?;
        Ok(handed_out.min(chunks_in(self.backing.length()?).into()) as u32)
    }

    /// How many chunks begin within the file.
    pub fn chunks_in_file(&self) -> u32 {
        chunks_in(self.bytes)
    }

    /// The present value of a word of the file's header.
    pub fn header_word(&self, position: usize) -> io::Result<u64> {
        let mut word = [0; 8];
        self.backing.read(&mut word, position as u64 * 8)?;
        Ok(u64::from_le_bytes(word))
    }

    /// The header of the chunk with this number. Past the end of the file, it is 0.
    pub fn chunk_header(&self, number: u32) -> io::Result<Words> {
        let mut slot = [0; SLOT_BYTES];
        self.backing.read(&mut slot, offset(number))?;
        Ok(words(&slot))
    }

    /// What the chunk with this number holds now.
    pub fn chunk(&self, number: u32) -> io::Result<Chunk> {
        Ok(Chunk::new(number, self.chunk_header(number)?))
    }

    /// Reads as much of a chunk as the file has. Returns its header and what follows, or nothing
    /// if the chunk has been reused.
    pub fn read_chunk<'a>(
        &self,
        chunk: Chunk,
        buffer: &'a mut Vec<u8>,
    ) -> io::Result<Option<(Words, &'a [u8])>> {
        let unchanged = self.read_slots(chunk, 0..RECORDS + 1, buffer)?;
        let parts = buffer.split_first_chunk().filter(|_| unchanged);
        Ok(parts.map(|(header, body)| (words(header), body)))
    }

    /// Makes later reads of a chunk's records return these, so that all passes agree.
    pub fn freeze(&mut self, chunk: Chunk, records: &[u8]) {
        if self.frozen.len() < MAX_FROZEN {
            self.frozen.insert(chunk.number, (chunk, records.into()));
        }
    }

    /// Lets go of the frozen chunks that have been overwritten since, whose names may be gone too.
    pub fn thaw_overwritten(&mut self) {
        let mut frozen = std::mem::take(&mut self.frozen);
        frozen.retain(|&number, (chunk, _)| self.chunk(number).is_ok_and(|now| now == *chunk));
        self.frozen = frozen;
    }

    /// Reads records again. If they are gone, `buffer` is left empty and the loss is counted.
    pub fn read_stretch(&self, stretch: &Stretch, buffer: &mut Vec<u8>) {
        let Range { start, end } = stretch.records;
        if let Some((_, frozen)) = self.frozen.get(&stretch.chunk.number) {
            frozen[start * SLOT_BYTES..end * SLOT_BYTES].clone_into(buffer);
        } else if !self
            .read_slots(stretch.chunk, start + 1..end + 1, buffer)
            .unwrap_or(false)
        {
            buffer.clear();
            self.missed.fetch_add(1, Relaxed);
        }
    }

    /// Reads some of a chunk's slots, and says whether it is still the same chunk.
    pub fn read_slots(
        &self,
        chunk: Chunk,
        slots: Range<usize>,
        buffer: &mut Vec<u8>,
    ) -> io::Result<bool> {
        buffer.resize(slots.len() * SLOT_BYTES, 0);
        let at = offset(chunk.number) + (slots.start * SLOT_BYTES) as u64;
        let length = self.backing.read(buffer, at)?;
        buffer.truncate(length);
        // Reuse clears the tag first, so a header that is still the same vouches for the rest.
        Ok(self.chunk(chunk.number)? == chunk)
    }
}

impl Backing {
    fn length(&self) -> io::Result<u64> {
        Ok(match self {
            Self::File(file) => file.metadata()?.len(),
            Self::Memory(bytes) => bytes.len() as u64,
            Self::Buffer(words) => words.len() as u64 * 8,
        })
    }

    /// Fills `buffer` as far as the file goes, and returns how far that is.
    fn read(&self, buffer: &mut [u8], at: u64) -> io::Result<usize> {
        let file = match self {
            Self::File(file) => file,
            Self::Memory(bytes) => {
                return io::Read::read(&mut bytes.get(at as usize..).unwrap_or_default(), buffer);
            }
            Self::Buffer(words) => {
                let words = words.get(at as usize / 8..).unwrap_or_default();
                let pairs = buffer.as_chunks_mut().0.iter_mut().zip(words);
                let copied = pairs.map(|(to, word)| *to = word.load(Acquire).to_le_bytes());
                return Ok(copied.count() * 8);
            }
        };
        let mut filled = 0;
        while filled < buffer.len() {
            match file.read_at(&mut buffer[filled..], at + filled as u64) {
                Ok(0) => break,
                Ok(length) => filled += length,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(filled)
    }
}

/// Where a chunk begins.
pub fn offset(chunk: u32) -> u64 {
    format::offset(chunk) as u64
}

fn chunks_in(bytes: u64) -> u32 {
    let body = bytes.saturating_sub(HEADER_BYTES as u64);
    let chunks = body.div_ceil(CHUNK_BYTES as u64);
    chunks.try_into().unwrap_or(u32::MAX)
}

/// Goes through the records of one stretch after another, with room for only one.
#[derive(Default)]
pub struct Cursor {
    buffer: Vec<u8>,
    next: usize,
}

impl Cursor {
    pub fn load(&mut self, source: &Source, stretch: &Stretch) {
        source.read_stretch(stretch, &mut self.buffer);
        self.next = 0;
    }

    /// The next record of the loaded stretch.
    #[inline]
    pub fn record(&mut self) -> Option<Words> {
        let slot = self.buffer.as_chunks().0.get(self.next)?;
        self.next += 1;
        Some(words(slot))
    }

    /// Reads the operands that begin with the record `first`, and the record that they belong to.
    pub fn operands<O: Default + AsMut<[u64]>>(&mut self, first: Words) -> Option<(O, Words)> {
        let (mut operands, mut record) = (O::default(), first);
        let mut places = operands.as_mut().iter_mut();
        while record::Kind::of(record[0]) == Some(record::Kind::Operands) {
            record[1..]
                .iter()
                .zip(&mut places)
                .for_each(|(word, place)| *place = *word);
            record = self.record()?;
        }
        Some((operands, record))
    }
}
