//! A queue's packets, streamed.

use super::clock::{Clock, HostClock, Shortcut};
use super::index::{QueueIndex, Segment};
use super::inferred::Inference;
use super::progress::{Outcome, Progress};
use super::source::{Cursor, Source};
use crate::format::record::{self, Kind, Position, Words, outcome};
use crate::{Comparison, Packet, State, Waits, WhyUntimed};

/// The packets of one queue, in the order of submission. It holds one chunk at a time.
pub struct Packets<'a> {
    source: &'a Source,
    all: &'a [Segment],
    segments: Box<dyn Iterator<Item = &'a Segment> + 'a>,
    cursor: Cursor,
    progress: Progress,
    host: (&'a HostClock, Shortcut),
    gpu: (&'a Clock, Shortcut),
    inference: Option<Inference<'a>>,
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
        inference: Option<Inference<'a>>,
    ) -> Self {
        let all = queue.map_or(&[][..], |queue| &queue.segments);
        Self {
            source,
            all,
            segments: Box::new(all.iter()),
            cursor: Cursor::default(),
            progress: queue.map(|queue| queue.progress).unwrap_or_default(),
            host: (host, Shortcut::default()),
            gpu: (gpu, Shortcut::default()),
            inference,
            place: 0,
            index: 0,
            behind_unfinished: false,
        }
    }

    /// Gives the packets the contexts that the file has, with no inferred range.
    pub(super) fn without_inference(self) -> Self {
        Self {
            inference: None,
            ..self
        }
    }

    /// Skips the chunks in which everything is known to have finished.
    pub(super) fn open_chunks(self) -> Self {
        let finished_before = self.progress.finished_before;
        self.only(move |_, segment| segment.open_until > finished_before)
    }

    /// Skips, without reading them, the chunks that lie more than `count` packets before the
    /// queue's end, and are neither in its [`crate::Trace::tail`] nor that near to a part of it.
    /// Call it before taking the first packet.
    pub fn recent(self, count: u64) -> Self {
        let (all, progress) = (self.all, self.progress);
        let open = all
            .iter()
            .filter(|it| it.open_until > progress.finished_before);
        let marks = open.map(|segment| segment.packets_before);
        let marks = Vec::from_iter(marks.chain([progress.packets]));
        self.only(move |at, segment| {
            let end = all
                .get(at + 1)
                .map_or(progress.packets, |it| it.packets_before);
            let next = marks.partition_point(|&mark| mark + count < segment.packets_before);
            marks
                .get(next)
                .is_some_and(|&mark| mark < end.saturating_add(count))
        })
    }

    /// Skips the chunks for which `may_hold` refuses the range of their packets' indices.
    pub(super) fn with_indices(self, may_hold: impl Fn(std::ops::Range<u64>) -> bool + 'a) -> Self {
        let all = self.all;
        self.only(move |at, segment| {
            let next = all.get(at + 1).map(|it| it.first_index);
            let end = next.filter(|&next| next >= segment.first_index);
            may_hold(segment.first_index..end.map_or(u64::MAX, |end| end.saturating_add(1)))
        })
    }

    /// Keeps the segments that `is_wanted` takes, given each one's place among them.
    pub(super) fn only(mut self, is_wanted: impl Fn(usize, &Segment) -> bool + 'a) -> Self {
        let numbered = self.all.iter().enumerate();
        let wanted = numbered.filter_map(move |(at, it)| is_wanted(at, it).then_some(it));
        self.segments = Box::new(wanted);
        self
    }

    #[cold]
    fn next_segment(&mut self) -> Option<()> {
        let Some(segment) = self.segments.next() else {
            self.cursor = Cursor::default();
            return None;
        };
        self.cursor.load(self.source, &segment.stretch);
        self.place = segment.packets_before;
        Some(())
    }

    /// The next packet's record with its operands and the id of its arguments, given the record that
    /// the cursor just yielded.
    #[inline(never)]
    fn seek_packet(&mut self, mut first: Option<Words>) -> Option<(Kind, Words, [u64; 6], u32)> {
        let mut arguments = 0;
        loop {
            match first.and_then(|first| self.cursor.operands(first)) {
                Some((operands, record)) => match Kind::of(record[0]) {
                    Some(kind) if kind.is_packet() => {
                        return Some((kind, record, operands, arguments));
                    }
                    Some(Kind::Arguments) => arguments = record::id(record[1]),
                    Some(Kind::Position) => self.index = Position::decode(record).index,
                    _ => {}
                },
                None => {
                    arguments = 0;
                    self.next_segment()?
                }
            }
            first = self.cursor.record();
        }
    }

    #[inline(always)]
    fn packet(&mut self, kind: Kind, record: Words, operands: [u64; 6]) -> Packet {
        let (start, end) = (record[record::START], record[record::OUTCOME]);
        let submitted = record::Packet::decode(kind, record, self.index);
        self.index = submitted.index;
        let outcome = Outcome::of(record);
        let mut packet = Packet {
            kind,
            argument: submitted.argument,
            kernel_arguments: 0,
            context: submitted.context,
            index: submitted.index,
            submit_ns: self.host.0.ns_near(&mut self.host.1, submitted.host_tick),
            barrier_bit: submitted.flags & record::BARRIER_BIT != 0,
            serialized: submitted.flags & record::SERIALIZED != 0,
            why_untimed: None,
            tracked: outcome != Outcome::Untracked,
            state: outcome.state(),
            signal: operands[0],
            waits: waits(kind, operands),
            start_tick: 0,
            end_tick: 0,
            start_ns: 0,
            end_ns: 0,
        };
        if let Some(inference) = &mut self.inference {
            packet.context = inference.context(packet.context, packet.submit_ns);
        }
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
        if outcome != Outcome::Timed && !packet.state.is_unfinished() {
            packet.why_untimed = Some(why_untimed(end));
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
                let (kind, record, operands, kernel_arguments) = self.seek_packet(first)?;
                Some(Packet {
                    kernel_arguments,
                    ..self.packet(kind, record, operands)
                })
            }
        }
    }
}

fn why_untimed(outcome: u64) -> WhyUntimed {
    match outcome {
        outcome::NO_SIGNAL => WhyUntimed::NotSampled,
        outcome::SHARED_SIGNAL => WhyUntimed::SharedSignal,
        outcome::SIGNAL_LOST => WhyUntimed::SignalLost,
        outcome::PENDING | outcome::ABANDONED => WhyUntimed::NotCollected,
        _ => WhyUntimed::BadStamps,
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
