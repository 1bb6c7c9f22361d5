//! Single-writer streams of records.

use super::file::{RecordRef, TraceFile};
use super::slots::Record;
use crate::format::chunk::{self, StreamKind};
use crate::format::event::Event;
use crate::format::record::{self, Kind, Packet, Position};
use crate::format::{CHUNK_SLOTS, header, offset};
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, Release};

const RECORDS_PER_CHUNK: usize = CHUNK_SLOTS - 1;

struct Stream {
    file: &'static TraceFile,
    /// The file's records up to the end of the current chunk, and the number of the first unused.
    records: &'static [Record],
    next: usize,
    tag: u64,
    sequence: u64,
    kernels: u64,
    /// The newest chunks, which may not be overwritten yet.
    kept: VecDeque<u32>,
    keep: usize,
}

impl Stream {
    fn new(file: &'static TraceFile, kind: StreamKind) -> Self {
        let (tag, kept) = (file.chunks.new_stream_tag(kind), VecDeque::new());
        let mut stream = Self {
            file,
            records: &[],
            next: 0,
            tag,
            sequence: 0,
            kernels: 0,
            kept,
            keep: 0,
        };
        stream.keep_records(0);
        stream
    }

    fn keep_records(&mut self, count: usize) {
        self.keep = 1 + count.div_ceil(RECORDS_PER_CHUNK - 1);
        self.kept.reserve(self.keep + 1);
    }

    fn next_chunk(&mut self) -> Option<()> {
        let chunks = self.file.chunks;
        // The new chunk carries the stream's kernel count, so it comes before an old one may go.
        let chunk = loop {
            match chunks.open(self.tag, self.sequence, self.kernels) {
                Some(chunk) => break chunk,
                // Kept chunks are let go only when a new one comes, so a file of them would stay full.
                None if self.kept.len() > 2 => {
                    chunks.retire(self.kept.pop_front()?);
                    self.keep = self.kept.len();
                }
                None => return None,
            }
        };
        self.sequence += 1;
        self.next = (offset(chunk) / 8 + chunk::HEADER_WORDS) / record::WORDS;
        self.records = &self.file.records()[..self.next + RECORDS_PER_CHUNK];
        self.kept.push_back(chunk);
        while self.kept.len() > self.keep {
            chunks.retire(self.kept.pop_front()?);
        }
        Some(())
    }

    fn room(&self) -> usize {
        self.records.len() - self.next
    }

    #[inline(always)]
    fn put(&mut self, words: [u64; record::WORDS]) -> Option<RecordRef> {
        let at = self.free_record(0)?.write(words);
        self.next += 1;
        Some(at)
    }

    #[inline(always)]
    fn free_record(&self, nth: usize) -> Option<FreeRecord> {
        let at = self.next + nth;
        Some(FreeRecord(self.records.get(at)?, RecordRef(at as u64)))
    }

    fn put_operands(&mut self, operands: &[u64]) {
        for three in operands.chunks(3) {
            let mut words = [record::head(Kind::Operands, 0, 0), 0, 0, 0];
            words[1..=three.len()].copy_from_slice(three);
            self.put(words);
        }
    }
}

/// Room for one record, which has never been written and so is zero.
pub struct FreeRecord(&'static Record, RecordRef);

impl FreeRecord {
    #[inline(always)]
    pub fn write_packet(self, packet: Packet) -> RecordRef {
        self.write(packet.encode())
    }

    #[inline(always)]
    fn write(self, words: [u64; record::WORDS]) -> RecordRef {
        let Self(record, at) = self;
        record[1].store(words[1], Relaxed);
        for position in [record::OUTCOME, record::START] {
            if words[position] != 0 {
                record[position].store(words[position], Relaxed);
            }
        }
        record[0].store(words[0], Release);
        at
    }
}

fn without_trailing_zeroes(operands: &[u64]) -> &[u64] {
    &operands[..operands
        .iter()
        .rposition(|&operand| operand != 0)
        .map_or(0, |last| last + 1)]
}

/// The packets of one queue, and after it is gone, of another.
pub struct PacketStream {
    stream: Stream,
    /// The queue's number and the id of its entry.
    queue: (u32, u32),
    /// The kernels of the stream's earlier queues.
    earlier_kernels: u64,
    /// An index that a reader has reached or passed, or [`Self::NOWHERE`].
    index: u64,
}

impl PacketStream {
    /// Far from every real index, so the next packet gets a position record.
    const NOWHERE: u64 = 1 << 63;

    pub fn new(file: &'static TraceFile) -> Self {
        Self {
            stream: Stream::new(file, StreamKind::Packets),
            queue: (0, 0),
            earlier_kernels: 0,
            index: Self::NOWHERE,
        }
    }

    /// Makes the following packets those of the queue with this number and entry. At least the last
    /// `keep` records will not be overwritten, which protects untracked packets in flight.
    pub fn begin_queue(&mut self, number: u32, entry: u32, keep: usize) {
        (self.queue, self.index) = ((number, entry), Self::NOWHERE);
        self.earlier_kernels = self.stream.kernels;
        self.stream.keep_records(keep);
    }

    /// How many of the queue's kernels have got a record.
    pub fn kernels(&self) -> u64 {
        self.stream.kernels - self.earlier_kernels
    }

    /// Appends a packet, unless the file has no room.
    #[inline]
    pub fn append(&mut self, packet: Packet, operands: &[u64]) -> Option<RecordRef> {
        if !operands.is_empty() || self.stream.room() == 0 || self.is_jump(packet.index) {
            self.prepare(packet.index, 0, operands)?;
        }
        self.index = packet.index;
        let at = self.stream.put(packet.encode())?;
        self.stream.kernels += u64::from(packet.kind == Kind::Kernel);
        Some(at)
    }

    /// The same for a kernel, with the id of its arguments.
    pub fn append_with_arguments(
        &mut self,
        kernel: Packet,
        arguments: u32,
        operands: &[u64],
    ) -> Option<RecordRef> {
        self.prepare(kernel.index, arguments, operands)?;
        self.index = kernel.index;
        self.append(kernel, &[])
    }

    /// The `nth` free record of the current chunk, for a kernel without operands. No packet of the
    /// queue may have been left out since the last one that was appended.
    #[inline(always)]
    pub fn free_record(&self, nth: usize) -> Option<FreeRecord> {
        self.stream.free_record(nth)
    }

    /// Moves past the first `count` free records, to which kernels have been written.
    #[inline(always)]
    pub fn take_kernel_records(&mut self, count: usize) {
        self.stream.next += count;
        self.stream.kernels += count as u64;
    }

    #[inline]
    fn is_jump(&self, index: u64) -> bool {
        index.wrapping_sub(self.index) > 0xFFFF
    }

    /// Writes all that stands before a packet's own record, and makes sure that it fits too.
    #[inline(never)]
    fn prepare(&mut self, index: u64, arguments: u32, operands: &[u64]) -> Option<()> {
        let operands = without_trailing_zeroes(operands);
        let needed = usize::from(self.is_jump(index))
            + usize::from(arguments != 0)
            + operands.len().div_ceil(3)
            + 1;
        if self.stream.room() < needed {
            self.stream.next_chunk()?;
            self.index = Self::NOWHERE;
        }
        if self.is_jump(index) {
            let position = Position {
                queue: self.queue.0,
                entry: self.queue.1,
                index,
                kernels_before: self.kernels(),
            };
            self.stream.put(position.encode());
        }
        if arguments != 0 {
            self.stream
                .put([record::head(Kind::Arguments, 0, 0), arguments.into(), 0, 0]);
        }
        self.stream.put_operands(operands);
        Some(())
    }
}

/// Records that belong to no queue.
pub struct EventStream(Stream);

impl EventStream {
    pub fn new(file: &'static TraceFile) -> Self {
        Self(Stream::new(file, StreamKind::Events))
    }

    /// A stream whose previous chunk outlives the rest, for clock pairs that all times depend on.
    pub fn lasting(file: &'static TraceFile) -> Self {
        let mut stream = Self::new(file);
        stream.0.keep_records(1);
        stream
    }

    /// Appends an event, or counts it as lost.
    pub fn append(&mut self, event: &impl Event) -> RecordRef {
        let (record, operands) = event.encode();
        let (stream, operands) = (&mut self.0, without_trailing_zeroes(operands.as_ref()));
        if stream.room() <= operands.len().div_ceil(3) && stream.next_chunk().is_none() {
            stream.file.chunks.count(header::EVENTS_LOST, 1);
            return RecordRef::NONE;
        }
        stream.put_operands(operands);
        stream.put(record).unwrap_or(RecordRef::NONE)
    }
}
