//! Where each queue's and each stream's records are, put together from the chunks' summaries.

use super::progress::Progress;
use super::source::{Chunk, RECORDS, Stretch};
use super::summary::{Part, Summary};
use super::survey::Survey;
use crate::format::chunk::StreamKind;
use crate::format::record::Words;
use std::collections::BTreeMap;

/// Records of one queue, starting with a position record.
pub struct Segment {
    pub stretch: Stretch,
    pub first_index: u64,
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
    /// Its kernels that ever had a record.
    pub recorded_kernels: u64,
}

/// A chunk of events.
pub struct EventChunk {
    pub stretch: Stretch,
    /// A bit for each kind of record in it.
    pub kinds: u32,
    pub call_ticks: Option<(u64, u64)>,
    pub has_pending: bool,
}

/// Where a stream goes on after the last chunk that it lacks.
pub enum Resumption {
    /// A queue, and a place among its segments.
    Packets(u32, usize),
    /// A place among the event streams, and one in that stream.
    Events(usize, usize),
}

#[derive(Default)]
pub struct Index {
    pub queues: BTreeMap<u32, QueueIndex>,
    /// The chunks of each stream.
    pub events: Vec<Vec<EventChunk>>,
    pub resumptions: Vec<Resumption>,
    /// Clock pairs, recording changes and stops.
    pub timing: Vec<Words>,
    /// Kernels that the streams once held and now lack.
    pub kernels_gone: u64,
    pub skipped_chunks: u64,
    pub bad_records: u64,
}

impl Index {
    pub fn of(survey: &Survey) -> Self {
        let mut index = Self::default();
        let chunks = Vec::from_iter(survey.chunks.iter().map(|(&chunk, it)| (chunk, &it.0)));
        for stream in chunks.chunk_by(|a, b| a.0.tag == b.0.tag) {
            index.count_kernels(stream);
            index.add_stream(stream);
        }
        index
    }

    fn count_kernels(&mut self, stream: &[(Chunk, &Summary)]) {
        // `kernels` counts those of the stream's chunks before `counted_to`, gone or not.
        let (mut kernels, mut counted_to) = (0u64, 0);
        for &(chunk, summary) in stream {
            let most = (chunk.sequence - counted_to).saturating_mul(RECORDS as u64);
            let gone = summary.kernels_before.checked_sub(kernels);
            match gone.filter(|&gone| gone <= most) {
                Some(gone) => {
                    self.kernels_gone = self.kernels_gone.saturating_add(gone);
                    (kernels, counted_to) = (kernels + gone, chunk.sequence);
                }
                None => self.bad_records += 1,
            }
            let parts = summary.parts.iter();
            kernels = kernels.saturating_add(parts.map(|part| part.kernels).sum());
            self.bad_records += summary.bad_records;
            let is_sound = !summary.is_bad && summary.bad_records == 0 && summary.is_whole;
            if is_sound && counted_to == chunk.sequence {
                counted_to = counted_to.saturating_add(1);
            }
        }
    }

    fn add_stream(&mut self, stream: &[(Chunk, &Summary)]) {
        let (mut next, mut resumption, mut events) = (0, None, Vec::new());
        for &(chunk, summary) in stream {
            let skipped = chunk.sequence - next;
            self.skipped_chunks = self.skipped_chunks.saturating_add(skipped);
            next = chunk.sequence.saturating_add(1);
            let mut here = None;
            for part in &summary.parts {
                let queue = self.queues.entry(part.position.queue).or_default();
                here.get_or_insert(Resumption::Packets(
                    part.position.queue,
                    queue.segments.len(),
                ));
                queue.add(part);
            }
            if chunk.kind() == Some(StreamKind::Events) {
                here = Some(Resumption::Events(self.events.len(), events.len()));
                self.timing.extend(&summary.timing);
                let records = 0..summary.records;
                events.push(EventChunk {
                    stretch: Stretch { chunk, records },
                    kinds: summary.kinds,
                    call_ticks: summary.call_ticks,
                    has_pending: summary.has_pending,
                });
            }
            if skipped > 0 {
                resumption = here;
            }
        }
        self.events.extend((!events.is_empty()).then_some(events));
        self.resumptions.extend(resumption);
    }
}

impl QueueIndex {
    fn add(&mut self, part: &Part) {
        let packets_before = self.progress.packets;
        self.segments.push(Segment {
            stretch: part.stretch.clone(),
            first_index: part.position.index,
            packets_before,
            open_until: match part.open_until {
                0 => 0,
                until => packets_before + until,
            },
        });
        self.progress.append(
            part.progress,
            part.has_finished,
            part.begins_with_barrier_bit,
        );
        self.kernels += part.kernels;
        self.timed_kernels += part.timed_kernels;
        let recorded = part.position.kernels_before.saturating_add(part.kernels);
        self.recorded_kernels = recorded.max(self.kernels);
    }
}
