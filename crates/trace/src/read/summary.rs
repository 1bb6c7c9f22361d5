//! What one chunk of records holds, learnt by reading it once.

use super::progress::{Outcome, Progress};
use super::source::{self, Chunk, RECORDS, SLOT_BYTES, Stretch};
use crate::format::chunk::{self, StreamKind};
use crate::format::record::{self, Kind, Position, Words, outcome};
use crate::format::{Checksum, seal};

/// Records of one queue, starting with a position record.
#[derive(Clone)]
pub struct Part {
    pub stretch: Stretch,
    pub position: Position,
    /// As if the queue began here.
    pub progress: Progress,
    pub has_finished: bool,
    pub begins_with_barrier_bit: bool,
    /// One past the place of its last packet whose own outcome does not say that it finished.
    pub open_until: u64,
    pub kernels: u64,
    pub timed_kernels: u64,
}

#[derive(Default)]
pub struct Summary {
    pub kernels_before: u64,
    /// Its seal does not hold, so nothing else is known.
    pub is_bad: bool,
    /// The file does not end within it.
    pub is_whole: bool,
    pub records: usize,
    pub bad_records: u64,
    pub has_pending: bool,
    pub parts: Vec<Part>,
    /// A bit for each [`Kind`] of event in it.
    pub kinds: u32,
    /// The host ticks of its calls' first beginning and last end, if it has any.
    pub call_ticks: Option<(u64, u64)>,
    /// Its clock pairs, recording changes and stops.
    pub timing: Vec<Words>,
}

/// The ids of launches, as a bit for each.
#[derive(Default)]
pub struct Launches(Vec<u64>);

impl Launches {
    #[inline]
    fn insert(&mut self, id: u32) {
        let word = id as usize / 64;
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (id % 64);
    }

    /// Rising, and without 0.
    pub fn ids(&self) -> impl Iterator<Item = u32> {
        let used = (0u32..).zip(&self.0).filter(|&(_, &bits)| bits != 0);
        let ids = used.flat_map(|(word, &bits)| {
            let set = (0..64).filter(move |bit| bits >> bit & 1 == 1);
            set.map(move |bit| word * 64 + bit)
        });
        ids.filter(|&id| id != 0)
    }
}

impl Summary {
    /// The launches of its kernels go to `launches`.
    pub fn of(chunk: Chunk, header: Words, body: &[u8], launches: &mut Launches) -> Self {
        let mut summary = Self {
            kernels_before: header[chunk::KERNELS_BEFORE],
            is_bad: !seal_holds(header[chunk::SEAL], body),
            is_whole: body.len() == RECORDS * SLOT_BYTES,
            ..Self::default()
        };
        match chunk.kind() {
            _ if summary.is_bad => {}
            Some(StreamKind::Packets) => summary.add_packets(chunk, body, launches),
            _ => summary.add_events(body),
        }
        summary
    }

    fn add_packets(&mut self, chunk: Chunk, body: &[u8], launches: &mut Launches) {
        let slots = body.as_chunks().0;
        while let Some(record) = slots.get(self.records).map(source::words)
            && record[0] != 0
        {
            let position = Position::decode(record);
            if Kind::of(record[0]) == Some(Kind::Position) && position.queue != 0 {
                self.add_part(chunk, position, &slots[self.records..], launches);
            } else {
                self.bad_records += 1;
                self.records += 1;
            }
        }
        self.parts.shrink_to_fit();
    }

    /// Takes in the records from a position record on, as long as they are the same queue's.
    fn add_part(
        &mut self,
        chunk: Chunk,
        position: Position,
        slots: &[[u8; SLOT_BYTES]],
        launches: &mut Launches,
    ) {
        let (mut progress, mut has_finished, mut begins_with_barrier_bit) =
            (Progress::default(), false, false);
        let (mut length, mut kernels, mut timed_kernels, mut open_until) = (0, 0, 0, 0);
        for record in slots.iter().map(source::words) {
            match Kind::of(record[0]) {
                Some(kind) if kind.is_packet() => {
                    let packet = record::Packet::decode(kind, record, 0);
                    let (outcome, barrier_bit) =
                        (Outcome::of(record), packet.flags & record::BARRIER_BIT != 0);
                    begins_with_barrier_bit |= barrier_bit && progress.packets == 0;
                    progress.add(barrier_bit, outcome);
                    if kind == Kind::Kernel {
                        launches.insert(packet.argument);
                        kernels += 1;
                        timed_kernels += u64::from(outcome == Outcome::Timed);
                    }
                    if outcome.is_finished() {
                        has_finished = true;
                    } else {
                        open_until = progress.packets;
                        self.has_pending |= outcome == Outcome::Pending;
                    }
                }
                Some(Kind::Position) if Position::decode(record).queue != position.queue => break,
                _ if record[0] == 0 => break,
                Some(Kind::Position | Kind::Operands | Kind::Arguments) | None => {}
                Some(_) => self.bad_records += 1,
            }
            length += 1;
        }
        let records = self.records..self.records + length;
        self.records = records.end;
        self.parts.push(Part {
            stretch: Stretch { chunk, records },
            position,
            progress,
            has_finished,
            begins_with_barrier_bit,
            open_until,
            kernels,
            timed_kernels,
        });
    }

    fn add_events(&mut self, body: &[u8]) {
        for record in source::records(body).take_while(|record| record[0] != 0) {
            self.records += 1;
            let Some(kind) = Kind::of(record[0]) else {
                continue;
            };
            match kind {
                Kind::HostClock | Kind::GpuClock | Kind::Recording | Kind::Stop => {
                    self.timing.push(record)
                }
                Kind::HostCall | Kind::ShortCalls => {
                    let (begin, end) = (record[2], record[0] >> 8);
                    let ticks = self.call_ticks.get_or_insert((begin, end));
                    *ticks = (ticks.0.min(begin), ticks.1.max(end));
                }
                Kind::Copy => self.has_pending |= record[record::OUTCOME] == outcome::PENDING,
                _ => self.bad_records += u64::from(kind.is_packet() || kind == Kind::Position),
            }
            self.kinds |= 1 << kind as u32;
        }
    }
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
