//! A queue's packets, streamed.

use super::clock::{Clock, HostClock, Shortcut};
use super::index::{QueueIndex, Segment, is_packet};
use super::progress::{Outcome, Progress};
use super::source::{Cursor, Source, Words};
use crate::format::record::{self, Kind, MAX_ID};
use crate::{Comparison, Packet, State, Waits};

/// The packets of one queue, in the order of submission. It holds one chunk at a time.
pub struct Packets<'a> {
    source: &'a Source,
    segments: std::slice::Iter<'a, Segment>,
    /// Segments with no open packet at or after this place are skipped.
    open_from: Option<u64>,
    cursor: Cursor,
    progress: Progress,
    host: (&'a HostClock, Shortcut),
    gpu: (&'a Clock, Shortcut),
    place: u64,
    index: u64,
    behind_unfinished: bool,
}

impl<'a> Packets<'a> {
    pub(super) fn new(
        source: &'a Source,
        queue: Option<&'a QueueIndex>,
        host: &'a HostClock,
        gpu: &'a Clock,
    ) -> Self {
        Self {
            source,
            segments: queue.map(|queue| queue.segments.iter()).unwrap_or_default(),
            open_from: None,
            cursor: Cursor::default(),
            progress: queue.map(|queue| queue.progress).unwrap_or_default(),
            host: (host, Shortcut::default()),
            gpu: (gpu, Shortcut::default()),
            place: 0,
            index: 0,
            behind_unfinished: false,
        }
    }

    /// Skips the chunks in which everything is known to have finished.
    pub(super) fn open_chunks(mut self) -> Self {
        self.open_from = Some(self.progress.finished_before);
        self
    }

    /// Skips, without reading them, the chunks that lie more than `count` packets before both
    /// the queue's end and its [`crate::Trace::tail`]. Call it before taking the first packet.
    pub fn recent(mut self, count: u64) -> Self {
        let segments = self.segments.as_slice();
        let tail = segments
            .iter()
            .find(|segment| segment.open_until > self.progress.finished_before);
        let from = tail
            .map_or(self.progress.packets, |segment| segment.packets_before)
            .saturating_sub(count);
        let skipped = segments.partition_point(|segment| segment.packets_before <= from);
        self.segments = segments[skipped.saturating_sub(1)..].iter();
        self
    }

    #[cold]
    fn next_segment(&mut self) -> Option<()> {
        let from = self.open_from;
        let wanted = |segment: &&Segment| from.is_none_or(|from| segment.open_until > from);
        let Some(segment) = self.segments.find(wanted) else {
            self.cursor = Cursor::default();
            return None;
        };
        self.cursor.load(self.source, &segment.stretch);
        self.place = segment.packets_before;
        Some(())
    }

    /// The next packet's record with its operands, given the record that the cursor just yielded.
    #[inline(never)]
    fn seek_packet(&mut self, mut first: Option<Words>) -> Option<(Kind, Words, [u64; 6])> {
        loop {
            match first.and_then(|first| self.cursor.operands(first)) {
                Some((operands, record)) => match Kind::of(record[0]) {
                    Some(kind) if is_packet(kind) => return Some((kind, record, operands)),
                    Some(Kind::Position) => self.index = record[2],
                    _ => {}
                },
                None => self.next_segment()?,
            }
            first = self.cursor.record();
        }
    }

    #[inline(always)]
    fn packet(&mut self, kind: Kind, record: Words, operands: [u64; 6]) -> Packet {
        let [head, subject, end, start] = record;
        let rise = ((subject >> 48) as u16).wrapping_sub(self.index as u16);
        self.index = self.index.wrapping_add(rise.into());
        let outcome = Outcome::of(record);
        let mut packet = Packet {
            kind,
            argument: subject as u32 & MAX_ID,
            context: (subject >> 24) as u32 & MAX_ID,
            index: self.index,
            submit_ns: self.host.0.ns_near(&mut self.host.1, head >> 8),
            barrier_bit: head as u8 & record::BARRIER_BIT != 0,
            serialized: head as u8 & record::SERIALIZED != 0,
            tracked: outcome != Outcome::Untracked,
            state: outcome.state(),
            signal: operands[0],
            waits: waits(kind, operands),
            start_tick: 0,
            end_tick: 0,
            start_ns: 0,
            end_ns: 0,
        };
        match outcome {
            Outcome::Timed => {
                let (clock, line) = &mut self.gpu;
                (packet.start_tick, packet.end_tick) = (start, end);
                (packet.start_ns, packet.end_ns) =
                    (clock.ns_near(line, start), clock.ns_near(line, end));
            }
            Outcome::InvalidTimes => (packet.start_tick, packet.end_tick) = (start, end),
            Outcome::NoStamps => {}
            open => {
                packet.state = self.progress.infer(
                    self.place,
                    open,
                    packet.is_barrier(),
                    self.behind_unfinished,
                );
                self.behind_unfinished |= State::is_unfinished(packet.state);
            }
        }
        self.place += 1;
        packet
    }
}

impl Iterator for Packets<'_> {
    type Item = Packet;

    #[inline(always)]
    fn next(&mut self) -> Option<Packet> {
        match self.cursor.record() {
            Some(record) if record[0] & record::KIND_MASK == Kind::Kernel as u64 => {
                Some(self.packet(Kind::Kernel, record, [0; 6]))
            }
            first => {
                let (kind, record, operands) = self.seek_packet(first)?;
                Some(self.packet(kind, record, operands))
            }
        }
    }
}

#[inline]
fn waits(kind: Kind, operands: [u64; 6]) -> Waits {
    let [_, dependencies @ ..] = operands;
    let [signal, value, mask, condition, _] = dependencies;
    match kind {
        _ if dependencies.iter().all(|&handle| handle == 0) => Waits::Nothing,
        Kind::BarrierValue => Waits::Value {
            signal,
            until: Comparison::from_words(condition, value, mask),
        },
        Kind::BarrierOr => Waits::Any(dependencies),
        _ => Waits::All(dependencies),
    }
}
