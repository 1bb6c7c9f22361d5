//! Which chunks a file has and what they hold. A later look reads only those that can have changed.

use super::source::{self, Chunk, SLOT_BYTES, Source};
use super::summary::{Launches, Summary};
use crate::Damage;
use crate::format::chunk::{self, StreamKind};
use crate::format::header;
use std::collections::BTreeMap;
use std::io;

/// How many of each stream's newest chunks are recent.
const RECENT_CHUNKS: usize = 10;

/// How much of a trace is read.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Extent {
    #[default]
    Whole,
    /// The newest chunks of each stream, and those that may have unfinished work.
    Recent,
}

#[derive(Default)]
pub struct Survey {
    pub extent: Extent,
    /// What each chunk of the file was last seen to be, and whether it had a seal.
    listed: Vec<(Chunk, bool)>,
    /// How many had been overwritten by then.
    overwritten: u64,
    /// The chunks of records in the order of their streams, each with whether it can still change.
    pub chunks: BTreeMap<Chunk, (Summary, bool)>,
    /// The chunks of names, in order.
    pub names: Vec<Chunk>,
    bad_chunks: u64,
    /// Chunks that were handed out and are empty.
    blanks: u64,
}

impl Survey {
    pub fn new(extent: Extent) -> Self {
        Self {
            extent,
            ..Self::default()
        }
    }

    /// Catches up with the file, which may be written meanwhile if it is `live`. Returns the
    /// launches in the chunks that were read.
    pub fn update(&mut self, source: &mut Source, live: bool) -> io::Result<Launches> {
        let (mut launches, mut buffer) = (Launches::default(), Vec::new());
        self.list(source, live)?;
        let chunks = self.sound_chunks(source, live)?;
        let mut earlier = std::mem::take(&mut self.chunks);
        let mut summaries = Vec::new();
        for stream in chunks.chunk_by(|a, b| a.tag == b.tag) {
            for (later_chunks, &chunk) in (0..stream.len()).rev().zip(stream) {
                let is_old = later_chunks >= RECENT_CHUNKS && self.listed[chunk.number as usize].1;
                if self.extent == Extent::Recent && is_old {
                    continue;
                }
                if let Some((summary, false)) = earlier.remove(&chunk) {
                    summaries.push((chunk, (summary, false)));
                } else if let Some((header, body)) = source.read_chunk(chunk, &mut buffer)? {
                    let summary = Summary::of(chunk, header, body, &mut launches);
                    if live && summary.has_pending {
                        source.freeze(chunk, &body[..summary.records * SLOT_BYTES]);
                    }
                    let can_change = later_chunks == 0 || summary.has_pending || summary.is_bad;
                    summaries.push((chunk, (summary, can_change)));
                }
            }
        }
        self.chunks = summaries.into_iter().collect();
        if live {
            // Listed again, so that the names cover every record that was read.
            self.list(source, live)?;
        }
        let listed = self.listed.iter().map(|&(chunk, _)| chunk);
        self.names = listed.filter(holds_names).collect();
        self.names.sort_unstable();
        Ok(launches)
    }

    /// A chunk changes hands only by being overwritten, so until then it is listed once.
    fn list(&mut self, source: &Source, live: bool) -> io::Result<()> {
        let overwritten = source.header_word(header::CHUNKS_OVERWRITTEN)?;
        if overwritten != 0 {
            self.listed.clear();
        }
        self.overwritten = overwritten;
        let count = match live {
            true => source.chunks_handed_out()?,
            false => source.chunks_in_file(),
        };
        self.listed.resize(count as usize, Default::default());
        for (number, listed) in (0..).zip(&mut self.listed) {
            if listed.0.tag == 0 || self.extent == Extent::Recent && !listed.1 {
                let header = source.chunk_header(number)?;
                *listed = (Chunk::new(number, header), header[chunk::SEAL] != 0);
            }
        }
        Ok(())
    }

    /// The chunks of records whose headers make sense, in order. Counts the others.
    fn sound_chunks(&mut self, source: &Source, live: bool) -> io::Result<Vec<Chunk>> {
        let (handed_out, mut chunks) = (source.header[header::CHUNKS], Vec::new());
        (self.bad_chunks, self.blanks) = (0, 0);
        for &(chunk, _) in &self.listed {
            match chunk.kind() {
                None if chunk.tag == 0 => {
                    self.blanks += u64::from(u64::from(chunk.number) < handed_out)
                }
                None => self.bad_chunks += u64::from(!chunk::is_tag(chunk.tag)),
                Some(kind) if kind.holds_names() => {
                    self.bad_chunks += u64::from(!holds_names(&chunk))
                }
                Some(_) => chunks.push(chunk),
            }
        }
        let in_file = handed_out.max(source.chunks_in_file().into());
        let (ever, listed) = (self.overwritten.saturating_add(in_file), chunks.len());
        chunks.retain(|chunk| live || chunk.sequence < ever);
        chunks.sort_unstable();
        chunks.dedup_by_key(|chunk| (chunk.tag, chunk.sequence));
        self.bad_chunks += (listed - chunks.len()) as u64;
        Ok(chunks)
    }

    pub fn has_wrapped(&self) -> bool {
        self.overwritten != 0
    }

    /// `skipped` is how many chunks the streams lack.
    pub fn damage(&self, source: &Source, skipped: u64, bad_records: u64) -> Vec<Damage> {
        let expected_bytes =
            source::offset(source.header[header::CHUNKS].try_into().unwrap_or(u32::MAX));
        let truncated = source.bytes < expected_bytes;
        let explained = truncated || self.has_wrapped() || self.extent == Extent::Recent;
        // A process can be killed between taking a chunk and tagging it.
        let blanks = self.blanks * u64::from(source.header[header::EXITED] == 1);
        let missing = skipped.saturating_sub(self.bad_chunks).max(blanks);
        let unsealed = self.chunks.values().filter(|(it, _)| it.is_bad).count();
        let bad_chunks = self.bad_chunks + unsealed as u64;
        let bytes = source.bytes;
        [
            truncated.then_some(Damage::Truncated {
                bytes,
                expected_bytes,
            }),
            (bad_chunks > 0).then_some(Damage::BadChunks(bad_chunks)),
            (missing > 0 && !explained).then_some(Damage::MissingChunks(missing)),
            (bad_records > 0).then_some(Damage::BadRecords(bad_records)),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

pub fn holds_names(chunk: &Chunk) -> bool {
    let streams = [StreamKind::Names, StreamKind::Details];
    streams.map(|it| chunk::tag(it, 0)).contains(&chunk.tag)
}
