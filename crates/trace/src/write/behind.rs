//! The thread that copies a buffered trace to its file.
//!
//! The process may die between any two writes, and a reader may come at any time. So a pass writes
//! names before the records that need them, a chunk's header after its body, and the times in the
//! file's header last. A chunk that was overwritten in memory is cancelled on the disk before
//! anything takes the room of its names.

use super::chunks::{self, Chunks};
use super::disk::{Disk, DiskTrouble, file_size_limit};
use super::heap::Heap;
use super::passes::Passes;
use super::slots::{self, records};
use crate::format::chunk::{self, StreamKind};
use crate::format::record::{self, Words, outcome};
use crate::format::{
    CHUNK_BYTES, CHUNK_SLOTS, CHUNK_WORDS, Checksum, HEADER_BYTES, header, offset,
};
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const PAGE_WORDS: usize = 512;
const PAGES: usize = CHUNK_WORDS / PAGE_WORDS;
/// Finished chunks that stay in memory after they are written, for the watchdog to read.
const KEPT_CHUNKS: usize = 64;
/// How many chunks of names are searched for changed live words in one pass, beside those that
/// have had any lately.
const SEARCHED_CHUNKS: u64 = 16;
/// One pass fails when the program closes our descriptor, which is no trouble to tell of.
const FAILURES_TO_TELL: u64 = 3;

/// A chunk that may still change.
struct Open {
    /// Its tag and sequence, which tell it from what the chunk holds before and after.
    identity: [u64; 2],
    /// The header that is on the disk, if any is.
    header: Option<Words>,
    content: Content,
}

enum Content {
    Records {
        /// The leading records that are on the disk as they will stay.
        settled: usize,
        /// The checksum of the others there.
        rest: u64,
        is_rewritten: bool,
    },
    Names {
        has_live_words: bool,
        revision: u32,
        /// The checksums of the pages on the disk.
        pages: [u64; PAGES],
        changed_in_pass: u64,
    },
}

pub struct Copier {
    chunks: &'static Chunks,
    heap: &'static Heap,
    requests: &'static Passes,
    disk: Disk,
    path: PathBuf,
    open: BTreeMap<u32, Open>,
    /// For each chunk of the file, whether it has a tag there.
    tagged: Vec<bool>,
    finished: VecDeque<(u32, Words)>,
    /// The chunks that have disk blocks; nothing once no more can be had.
    reserved: Option<u32>,
    /// What the disk has of the header's counts: overwritten chunks, collections, and unwritten.
    counts: [u64; 3],
    answered: u64,
    passes: u64,
}

impl Copier {
    pub fn new(
        (chunks, heap): (&'static Chunks, &'static Heap),
        requests: &'static Passes,
        disk: Disk,
        path: PathBuf,
    ) -> Self {
        Self {
            chunks,
            heap,
            requests,
            disk,
            path,
            open: BTreeMap::new(),
            tagged: Vec::new(),
            finished: VecDeque::new(),
            reserved: Some(0),
            counts: [0; 3],
            answered: 0,
            passes: 0,
        }
    }

    /// Makes the file whole enough to be opened.
    pub fn start(&mut self) -> io::Result<()> {
        self.disk.reserve(0..offset(1))?;
        self.write(0, &load(&self.chunks.words[..HEADER_BYTES / 8]))?;
        self.pass(true)
    }

    /// Copies for as long as the process lives. What fails is tried again in the next pass.
    pub fn run(mut self) {
        let mut failures = 0u64;
        self.requests.serve(|is_thorough| {
            if self.disk.file().is_err()
                && let Ok(disk) = Disk::open(&self.path)
            {
                self.disk = disk;
            }
            match self.pass(is_thorough) {
                Ok(()) => failures = 0,
                Err(error) if is_full(&error) => {
                    self.stop_growing(self.reserved.unwrap_or(0), error)
                }
                Err(error) => {
                    failures += 1;
                    if failures == FAILURES_TO_TELL {
                        self.chunks.tell(DiskTrouble::CannotWrite(error));
                    }
                }
            }
        })
    }

    fn pass(&mut self, is_thorough: bool) -> io::Result<()> {
        self.passes += 1;
        self.reserve();
        // The times are read first, so that all that they vouch for is in this pass.
        let mut start = load(&self.chunks.words[..header::COLLECTIONS]);
        self.follow_chunks()?;
        let filled = self.filled_chunks();
        self.follow_chunks()?;
        let mut result = self.write_names(is_thorough);
        for (chunk, header, fill) in filled {
            result = result.and(self.write_records(chunk, header, fill));
        }
        start[header::CHUNKS] = self.tagged.len() as u64;
        start[header::CHUNKS_OVERWRITTEN] = self.counts[0];
        self.write_count(2, header::UNWRITTEN, result.is_err().into())?;
        match result {
            Ok(()) => self.write(0, &start)?,
            // With newer times, work that only seems unfinished would be taken for stuck.
            Err(_) => self.write(header::EXITED, &start[header::EXITED..][..1])?,
        }
        while self.finished.len() > KEPT_CHUNKS
            && let Some((chunk, header)) = self.finished.pop_front()
        {
            self.chunks.shed(chunk, header);
        }
        result.and(self.pass_on_control())
    }

    /// Keeps disk blocks ahead, so that the trace can wrap within them when the disk fills up.
    fn reserve(&mut self) {
        let (Some(reserved), used) = (self.reserved, self.chunks.in_use()) else {
            return;
        };
        if self.chunks.is_trimmed() {
            let cut = |file: &std::fs::File| file.set_len(offset(used) as u64);
            if reserved > used && self.disk.file().and_then(cut).is_ok() {
                self.reserved = Some(used);
            }
            return;
        }
        let end = (used + chunks::reserve_for(used)).min(self.chunks.limit());
        if reserved < end && reserved < used + chunks::reserve_for(used) * 3 / 4 {
            match chunks::reserve(&self.disk, reserved..end) {
                Ok(got) => {
                    self.reserved = Some(got);
                    self.reserve();
                }
                Err(error) if is_full(&error) => self.stop_growing(reserved, error),
                Err(_may_pass) => {}
            }
        }
    }

    fn stop_growing(&mut self, chunks: u32, error: io::Error) {
        if self.reserved.take().is_some() {
            let allowed =
                file_size_limit().saturating_sub(HEADER_BYTES as u64) / CHUNK_BYTES as u64;
            self.chunks
                .stop_growing(allowed.min(chunks.into()) as u32, error);
        }
    }

    /// Cancels the chunks that have been wiped, and begins to follow those that have been opened.
    fn follow_chunks(&mut self) -> io::Result<()> {
        let word = |position: usize| self.chunks.words[position].load(Acquire);
        let collections = word(header::COLLECTIONS);
        for chunk in self.chunks.take_changed() {
            let header = self.chunks.header_of(chunk);
            if self.open.get(&chunk).is_none_or(|it| !it.is(header)) {
                self.open.insert(chunk, self.new_open(chunk, header));
            }
        }
        // A reader must know why chunks are missing before they are.
        self.write_count(
            0,
            header::CHUNKS_OVERWRITTEN,
            word(header::CHUNKS_OVERWRITTEN),
        )?;
        let unwritten = self.open.iter().filter(|(_, open)| open.header.is_none());
        for chunk in Vec::from_iter(unwritten.map(|(&chunk, _)| chunk)) {
            if self.tagged.get(chunk as usize) == Some(&true) {
                self.write(offset(chunk) / 8, &[0])?;
                self.tagged[chunk as usize] = false;
            }
        }
        self.open.retain(|_, open| open.identity[0] != 0);
        self.write_count(1, header::COLLECTIONS, collections)
    }

    fn write_count(&mut self, which: usize, position: usize, count: u64) -> io::Result<()> {
        if self.counts[which] != count {
            self.write(position, &[count])?;
            self.counts[which] = count;
        }
        Ok(())
    }

    fn new_open(&self, chunk: u32, header: Words) -> Open {
        let content = match chunk::parse_tag(header[chunk::TAG]) {
            Some((stream, _)) if stream.holds_names() => Content::Names {
                has_live_words: stream == StreamKind::Names,
                revision: 0,
                pages: [0; PAGES],
                changed_in_pass: 0,
            },
            _ => Content::Records {
                settled: 0,
                rest: 0,
                is_rewritten: self.chunks.is_rewritten(chunk),
            },
        };
        Open {
            identity: [header[chunk::TAG], header[chunk::SEQUENCE]],
            header: None,
            content,
        }
    }

    /// The chunks of records, each with its header and its number of records. Each stream's are in
    /// order, so that the file has no gap at any time.
    fn filled_chunks(&self) -> Vec<(u32, Words, usize)> {
        let filled = self.open.iter().filter_map(|(&chunk, open)| {
            let Content::Records { .. } = open.content else {
                return None;
            };
            let header = self.chunks.header_of(chunk);
            let slots = records(self.chunks.words_of(chunk));
            let fill = slots.partition_point(|record| record[0].load(Acquire) != 0);
            Some((chunk, header, fill))
        });
        let mut filled = Vec::from_iter(filled);
        filled.sort_unstable_by_key(|&(_, header, _)| header);
        filled
    }

    fn write_names(&mut self, is_thorough: bool) -> io::Result<()> {
        let is_live = |open: &&Open| {
            matches!(
                open.content,
                Content::Names {
                    has_live_words: true,
                    ..
                }
            )
        };
        let turns = (self.open.values().filter(is_live).count() as u64).div_ceil(SEARCHED_CHUNKS);
        let is_due = |open: &Open| match open.content {
            Content::Records { .. } => false,
            Content::Names {
                has_live_words,
                revision,
                changed_in_pass,
                ..
            } => {
                let place = open.identity[1];
                let is_turn = (place + self.passes).is_multiple_of(turns);
                let is_lively = self.passes - changed_in_pass < 100;
                open.header.is_none()
                    || revision != self.heap.revision(place as usize)
                    || has_live_words && (is_thorough || is_turn || is_lively)
            }
        };
        let due = self.open.iter().filter(|(_, open)| is_due(open));
        let due = Vec::from_iter(due.map(|(&chunk, open)| (chunk, open.identity[1])));
        let written = due.into_iter().map(|(chunk, place)| {
            let revision = self.heap.revision(place as usize);
            let words = load(self.chunks.words_of(chunk));
            self.follow_chunks()?;
            self.write_pages(chunk, revision, &words)
        });
        written.fold(Ok(()), Result::and)
    }

    /// The last page goes first, so that no entry's head is on the disk before its other words.
    fn write_pages(&mut self, chunk: u32, new_revision: u32, words: &[u64]) -> io::Result<()> {
        let header = words.as_chunks().0[0];
        let is_current = |open: &&Open| open.is(header) && open.is(self.chunks.header_of(chunk));
        let Some(&Open {
            header: on_disk,
            content: Content::Names { pages: old, .. },
            ..
        }) = self.open.get(&chunk).filter(is_current)
        else {
            return Ok(());
        };
        let page = |at: usize| &words[at * PAGE_WORDS..][..PAGE_WORDS];
        let new: [u64; PAGES] = std::array::from_fn(|at| checksum(page(at)));
        if on_disk.is_none() {
            self.write_whole(chunk, header, &words[chunk::HEADER_WORDS..])?;
        } else {
            for at in (0..PAGES).rev().filter(|&at| new[at] != old[at]) {
                self.write(offset(chunk) / 8 + at * PAGE_WORDS, page(at))?;
            }
        }
        if let Some(open) = self.open.get_mut(&chunk)
            && let Content::Names {
                revision,
                pages,
                changed_in_pass,
                ..
            } = &mut open.content
        {
            (open.header, *revision, *pages) = (Some(header), new_revision, new);
            if new != old {
                *changed_in_pass = self.passes;
            }
        }
        Ok(())
    }

    fn write_records(&mut self, chunk: u32, header: Words, fill: usize) -> io::Result<()> {
        let Some(&Open {
            header: on_disk,
            content:
                Content::Records {
                    settled,
                    rest,
                    is_rewritten,
                },
            identity,
        }) = self.open.get(&chunk).filter(|open| open.is(header))
        else {
            return Ok(());
        };
        let slots = records(self.chunks.words_of(chunk)).get(settled..fill);
        let copied = Vec::from_iter(slots.unwrap_or_default().iter().map(slots::load));
        if self.chunks.header_of(chunk)[..2] != identity {
            return Ok(());
        }
        if on_disk.is_none() {
            let mut body = copied.as_flattened().to_vec();
            body.resize((CHUNK_SLOTS - 1) * record::WORDS, 0);
            self.write_whole(chunk, header, &body)?;
        } else {
            if checksum(copied.as_flattened()) != rest {
                let first = offset(chunk) / 8 + (1 + settled) * record::WORDS;
                self.write(first, copied.as_flattened())?;
            }
            if on_disk != Some(header) {
                self.write(offset(chunk) / 8, &header)?;
            }
        }
        if header[chunk::SEAL] != 0 && !self.chunks.is_trimmed() {
            self.open.remove(&chunk);
            self.finished.push_back((chunk, header));
            return Ok(());
        }
        let can_change = |record: &Words| {
            is_rewritten
                || record::has_outcome(record[0]) && record[record::OUTCOME] == outcome::PENDING
        };
        let unchanging = copied.iter().position(can_change).unwrap_or(copied.len());
        let content = Content::Records {
            settled: settled + unchanging,
            rest: checksum(copied[unchanging..].as_flattened()),
            is_rewritten,
        };
        let header = Some(header);
        let open = Open {
            identity,
            header,
            content,
        };
        self.open.insert(chunk, open);
        Ok(())
    }

    fn write_whole(&mut self, chunk: u32, header: Words, body: &[u64]) -> io::Result<()> {
        self.write(offset(chunk) / 8 + chunk::HEADER_WORDS, body)?;
        self.write(offset(chunk) / 8, &header)?;
        let chunk = chunk as usize;
        self.tagged.resize(self.tagged.len().max(chunk + 1), false);
        self.tagged[chunk] = true;
        Ok(())
    }

    /// Controllers write to the file, and the job answers in memory.
    fn pass_on_control(&mut self) -> io::Result<()> {
        const COMMAND: Range<usize> =
            header::CONTROL_LENGTH..header::CONTROL_TEXT + header::CONTROL_TEXT_BYTES / 8;
        let words = self.chunks.words;
        let answered = words[header::CONTROL_ANSWERED].load(Acquire);
        if answered != self.answered {
            let answer = load(&words[header::CONTROL_REFUSED..COMMAND.end]);
            self.write(header::CONTROL_REFUSED, &answer)?;
            self.write(header::CONTROL_ANSWERED, &[answered])?;
            self.answered = answered;
        }
        let request = self.read(header::CONTROL_REQUEST..header::CONTROL_ANSWERED)?[0];
        if request != words[header::CONTROL_REQUEST].load(Relaxed) {
            for (word, value) in words[COMMAND].iter().zip(self.read(COMMAND)?) {
                word.store(value, Relaxed);
            }
            words[header::CONTROL_REQUEST].store(request, Release);
        }
        Ok(())
    }

    fn read(&self, words: Range<usize>) -> io::Result<Vec<u64>> {
        let (mut bytes, at) = (vec![[0; 8]; words.len()], words.start as u64 * 8);
        self.disk
            .file()?
            .read_exact_at(bytes.as_flattened_mut(), at)?;
        Ok(bytes.into_iter().map(u64::from_le_bytes).collect())
    }

    fn write(&self, first_word: usize, words: &[u64]) -> io::Result<()> {
        let bytes = Vec::from_iter(words.iter().map(|word| word.to_le_bytes()));
        let at = first_word as u64 * 8;
        self.disk.file()?.write_all_at(bytes.as_flattened(), at)?;
        self.requests.note_write();
        Ok(())
    }
}

impl Open {
    fn is(&self, header: Words) -> bool {
        self.identity == [header[chunk::TAG], header[chunk::SEQUENCE]]
    }
}

fn is_full(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge)
}

fn load(words: &[AtomicU64]) -> Vec<u64> {
    words.iter().map(|word| word.load(Acquire)).collect()
}

fn checksum(words: &[u64]) -> u64 {
    let mut checksum = Checksum::default();
    words.iter().for_each(|&word| checksum.add(word));
    checksum.finish()
}
