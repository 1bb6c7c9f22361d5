//! The one pass over the file that checks every chunk and notes where things are.

use super::clock::Pair;
use super::progress::{Outcome, Progress};
use super::source::{self, Chunk, RECORDS, SLOT_BYTES, Source, Stretch, Words};
use crate::Damage;
use crate::format::chunk::{self, StreamKind};
use crate::format::record::{self, Kind, outcome};
use crate::format::{Checksum, header, seal};
use std::collections::BTreeMap;
use std::io;

/// GPU numbers are cut to this, so that they are safe as positions in a vector.
const MAX_GPU: u64 = 1023;

/// The GPU number in a word of the file.
pub fn gpu_number(word: u64) -> u32 {
    word.min(MAX_GPU) as u32
}

/// The GPU in a word that holds its number plus 1, or 0.
pub fn optional_gpu(word: u64) -> Option<u32> {
    word.checked_sub(1).map(gpu_number)
}

/// The id in a word of the file, or 0 if it holds none.
pub fn id(word: u64) -> u32 {
    if word <= record::MAX_ID.into() {
        word as u32
    } else {
        0
    }
}

/// Records of one queue, starting with a position record.
pub struct Segment {
    pub stretch: Stretch,
    /// How many of the queue's packets come before it.
    pub packets_before: u64,
    /// One past the place of its last packet whose own outcome does not say that it finished.
    pub open_until: u64,
}

#[derive(Default)]
pub struct QueueIndex {
    pub segments: Vec<Segment>,
    pub progress: Progress,
    pub kernels: u64,
    pub timed_kernels: u64,
}

/// A chunk of events.
pub struct EventChunk {
    pub stretch: Stretch,
    /// A bit for each [`Kind`] in it.
    pub kinds: u32,
}

#[derive(Default)]
pub struct Index {
    pub queues: BTreeMap<u32, QueueIndex>,
    pub events: Vec<EventChunk>,
    /// Kernels that the streams once held and now lack.
    pub kernels_gone: u64,
}

/// What the pass finds besides the index. Host ticks are still raw.
#[derive(Default)]
pub struct Findings {
    pub host_pairs: Vec<Pair>,
    pub gpu_pairs: BTreeMap<u32, Vec<Pair>>,
    pub recording_changes: Vec<Words>,
    pub names: Vec<Chunk>,
    bad_chunks: u64,
    bad_records: u64,
    /// Chunks that streams skip.
    gaps: u64,
    /// Chunks that were handed out and are empty.
    blanks: u64,
}

impl Findings {
    pub fn damage(&self, source: &Source) -> Vec<Damage> {
        let expected_bytes =
            source::offset(source.header[header::CHUNKS].try_into().unwrap_or(u32::MAX));
        let truncated = source.bytes < expected_bytes;
        let explained = truncated || source.header_word(header::CHUNKS_OVERWRITTEN).ok() != Some(0);
        // A process can be killed between taking a chunk and tagging it.
        let blanks = if source.header[header::EXITED] == 1 {
            self.blanks
        } else {
            0
        };
        let missing = self.gaps.saturating_sub(self.bad_chunks).max(blanks);
        [
            (
                truncated,
                Damage::Truncated {
                    bytes: source.bytes,
                    expected_bytes,
                },
            ),
            (self.bad_chunks > 0, Damage::BadChunks(self.bad_chunks)),
            (missing > 0 && !explained, Damage::MissingChunks(missing)),
            (self.bad_records > 0, Damage::BadRecords(self.bad_records)),
        ]
        .into_iter()
        .filter_map(|(present, damage)| present.then_some(damage))
        .collect()
    }
}

/// Reads every chunk of records once. A `live` file may be written meanwhile.
pub fn scan(source: &mut Source, live: bool) -> io::Result<(Index, Findings)> {
    let mut scan = Scan {
        source,
        live,
        index: Index::default(),
        found: Findings::default(),
    };
    let chunks = scan.list_chunks()?;
    let mut buffer = Vec::new();
    for stream in chunks.chunk_by(|a, b| a.tag == b.tag) {
        scan.stream(stream, &mut buffer)?;
    }
    if live {
        // Listed again, so that the names cover every record that was read.
        let handed_out = scan.source.header_word(header::CHUNKS)?;
        let limit = scan.source.chunks_in_file().saturating_mul(4);
        scan.found.names.clear();
        for number in 0..handed_out.min(limit.into()) as u32 {
            let chunk = scan.source.chunk(number)?;
            scan.found
                .names
                .extend(holds_names(&chunk).then_some(chunk));
        }
        scan.found.names.sort_unstable();
    }
    Ok((scan.index, scan.found))
}

pub fn holds_names(chunk: &Chunk) -> bool {
    chunk.tag == chunk::tag(StreamKind::Names, 0)
}

struct Scan<'a> {
    source: &'a mut Source,
    live: bool,
    index: Index,
    found: Findings,
}

impl Scan<'_> {
    fn list_chunks(&mut self) -> io::Result<Vec<Chunk>> {
        let handed_out = self.source.header[header::CHUNKS];
        let in_file = u64::from(self.source.chunks_in_file());
        let (count, mut chunks) = (
            if self.live {
                handed_out.min(in_file)
            } else {
                in_file
            },
            Vec::new(),
        );
        for number in 0..count as u32 {
            let chunk = self.source.chunk(number)?;
            match chunk::parse_tag(chunk.tag) {
                None if chunk.tag == 0 => {
                    self.found.blanks += u64::from(u64::from(number) < handed_out)
                }
                None => self.found.bad_chunks += 1,
                Some((StreamKind::Names, _)) if !holds_names(&chunk) => self.found.bad_chunks += 1,
                Some(_) => chunks.push(chunk),
            }
        }
        let ever = self
            .source
            .header_word(header::CHUNKS_OVERWRITTEN)?
            .saturating_add(handed_out.max(in_file));
        let listed = chunks.len();
        chunks.retain(|chunk| self.live || chunk.sequence < ever);
        chunks.sort_unstable();
        chunks.dedup_by_key(|chunk| (chunk.tag, chunk.sequence));
        self.found.bad_chunks += (listed - chunks.len()) as u64;
        Ok(chunks)
    }

    fn stream(&mut self, chunks: &[Chunk], buffer: &mut Vec<u8>) -> io::Result<()> {
        let (Some(last), Some((kind, _))) = (chunks.last(), chunk::parse_tag(chunks[0].tag)) else {
            return Ok(());
        };
        self.found.gaps = self
            .found
            .gaps
            .saturating_add(last.sequence - (chunks.len() as u64 - 1));
        if kind == StreamKind::Names {
            self.found.names = chunks.to_vec();
            return Ok(());
        }
        // `kernels` counts those of the stream's chunks before `counted_to`, gone or not.
        let (mut kernels, mut counted_to) = (0u64, 0);
        for &chunk in chunks {
            let Some((header, body)) = self.source.read_chunk(chunk, buffer)? else {
                continue;
            };
            let most = (chunk.sequence - counted_to).saturating_mul(RECORDS as u64);
            match header[chunk::KERNELS_BEFORE]
                .checked_sub(kernels)
                .filter(|&gone| gone <= most)
            {
                Some(gone) => {
                    self.index.kernels_gone = self.index.kernels_gone.saturating_add(gone);
                    (kernels, counted_to) = (kernels + gone, chunk.sequence);
                }
                None => self.found.bad_records += 1,
            }
            if !seal_holds(header[chunk::SEAL], body) {
                self.found.bad_chunks += 1;
                continue;
            }
            let bad_before = self.found.bad_records;
            let contents = match kind {
                StreamKind::Packets => self.packets(chunk, body),
                _ => self.events(chunk, body),
            };
            if self.live && contents.pending {
                self.source
                    .freeze(chunk, &body[..contents.records * SLOT_BYTES]);
            }
            kernels = kernels.saturating_add(contents.kernels);
            if bad_before == self.found.bad_records
                && body.len() == RECORDS * SLOT_BYTES
                && counted_to == chunk.sequence
            {
                counted_to = counted_to.saturating_add(1);
            }
        }
        Ok(())
    }

    fn packets(&mut self, chunk: Chunk, body: &[u8]) -> Contents {
        let slots = body.as_chunks().0;
        let mut contents = Contents::default();
        while let Some(record) = slots
            .get(contents.records)
            .map(source::words)
            .filter(|record| record[0] != 0)
        {
            if Kind::of(record[0]) == Some(Kind::Position) && id(record[1]) != 0 {
                self.segment(chunk, id(record[1]), slots, &mut contents);
            } else {
                self.found.bad_records += 1;
                contents.records += 1;
            }
        }
        contents
    }

    /// Takes in the records from a position record on, as long as they are the same queue's.
    fn segment(
        &mut self,
        chunk: Chunk,
        queue_id: u32,
        slots: &[[u8; SLOT_BYTES]],
        contents: &mut Contents,
    ) {
        let queue = self.index.queues.entry(queue_id).or_default();
        let (first, mut progress) = (contents.records, queue.progress);
        let (mut length, mut kernels, mut timed, mut open_until) = (0, 0, 0, 0);
        for record in slots[first..].iter().map(source::words) {
            match Kind::of(record[0]) {
                Some(kind) if is_packet(kind) => {
                    let outcome = Outcome::of(record);
                    progress.add(record[0] as u8 & record::BARRIER_BIT != 0, outcome);
                    kernels += u64::from(kind == Kind::Kernel);
                    timed += u64::from(kind == Kind::Kernel && outcome == Outcome::Timed);
                    if !outcome.is_finished() {
                        open_until = progress.packets;
                        contents.pending |= outcome == Outcome::Pending;
                    }
                }
                Some(Kind::Position) if id(record[1]) != queue_id => break,
                Some(Kind::Position | Kind::Operands) => {}
                _ if record[0] == 0 => break,
                _ => self.found.bad_records += 1,
            }
            length += 1;
        }
        queue.segments.push(Segment {
            stretch: Stretch {
                chunk,
                records: first..first + length,
            },
            packets_before: queue.progress.packets,
            open_until,
        });
        queue.progress = progress;
        queue.kernels += kernels;
        queue.timed_kernels += timed;
        contents.kernels += kernels;
        contents.records += length;
    }

    fn events(&mut self, chunk: Chunk, body: &[u8]) -> Contents {
        let (mut contents, mut kinds) = (Contents::default(), 0);
        for record in source::records(body).take_while(|record| record[0] != 0) {
            let (kind, found) = (Kind::of(record[0]), &mut self.found);
            match kind {
                Some(Kind::HostClock) => found.host_pairs.push(Pair {
                    tick: record[0] >> 8,
                    ns: record[3],
                }),
                Some(Kind::GpuClock) => {
                    let pairs = found.gpu_pairs.entry(gpu_number(record[1])).or_default();
                    pairs.push(Pair {
                        tick: record[2],
                        ns: record[3],
                    });
                }
                Some(Kind::Recording) => found.recording_changes.push(record),
                Some(Kind::Copy) => contents.pending |= record[record::OUTCOME] == outcome::PENDING,
                Some(Kind::Operands | Kind::RangeBegin | Kind::RangeEnd | Kind::Mark) => {}
                _ => found.bad_records += 1,
            }
            kinds |= kind.map_or(0, |kind| 1 << kind as u32);
            contents.records += 1;
        }
        let stretch = Stretch {
            chunk,
            records: 0..contents.records,
        };
        self.index.events.push(EventChunk { stretch, kinds });
        contents
    }
}

#[derive(Default)]
struct Contents {
    records: usize,
    kernels: u64,
    pending: bool,
}

#[inline]
pub fn is_packet(kind: Kind) -> bool {
    (kind as u8) < Kind::Copy as u8
}

/// Whether the sealed records are unchanged. Those of a truncated chunk cannot be checked.
fn seal_holds(expected: u64, body: &[u8]) -> bool {
    let count = expected as u16;
    let Some(sealed) = body.get(..usize::from(count) * SLOT_BYTES) else {
        return usize::from(count) <= RECORDS;
    };
    let mut checksum = Checksum::default();
    for record in source::records(sealed) {
        record.into_iter().for_each(|word| checksum.add(word));
    }
    expected == 0 || expected == seal(count, checksum)
}
