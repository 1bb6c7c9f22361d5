//! A trace's clocks, fitted to its clock pairs and checked against its packets.

use super::Trace;
use super::clock::{self, Clock, HostClock, Pair};
use super::listed::gpu_number;
use super::source::Source;
use crate::format::event::{self, Event};
use crate::format::header;
use crate::format::record::{Kind, Words};
use crate::{Gpu, RecordingChange, State};
use std::collections::BTreeMap;
use std::ops::Range;

/// How far a GPU's time may seem to break the order of cause and effect, beyond the clock's
/// error. The runtime's own fit of the two clocks is that rough in its first moments.
const LEEWAY_NS: u64 = 100_000;
/// How many of each queue's last packets are checked against their submission.
const CHECKED_PACKETS: u64 = 1024;

/// What the records of the clocks' stream say.
pub struct Timing {
    pub host_clock: HostClock,
    /// By GPU, each with the time at which it was recorded.
    gpu_pairs: BTreeMap<u32, Vec<(Pair, u64)>>,
    recording_changes: Vec<RecordingChange>,
    stops: Vec<Range<u64>>,
}

fn all<E: Event>(records: &[Words]) -> impl Iterator<Item = E> {
    let is_wanted = |record: &&Words| Kind::of(record[0]).is_some_and(|it| E::KINDS.contains(&it));
    let wanted = records.iter().filter(is_wanted);
    wanted.map(|&record| E::decode(record, Default::default()))
}

impl Timing {
    pub fn of(source: &Source, records: &[Words]) -> Self {
        let [tick, ns] = [header::START_TICK, header::START_NS].map(|at| source.header[at]);
        let host_pairs = all(records).map(|event::HostClock { host_tick, ns }| Pair {
            tick: host_tick,
            ns,
        });
        let host_clock = HostClock::new(Pair { tick, ns }, &Vec::from_iter(host_pairs));
        let mut gpu_pairs = BTreeMap::<_, Vec<_>>::new();
        for it in all::<event::GpuClock>(records) {
            let (tick, ns, pairs) = (it.tick, it.ns, gpu_pairs.entry(gpu_number(it.gpu)));
            let recorded_ns = host_clock.ns(it.host_tick);
            pairs.or_default().push((Pair { tick, ns }, recorded_ns));
        }
        let changes = all(records).map(|change: event::Recording| RecordingChange {
            ns: host_clock.ns(change.host_tick),
            gpu_mask: change.gpu_mask,
            serializing: change.serializing == 1,
        });
        let mut recording_changes = Vec::from_iter(changes);
        recording_changes.sort_by_key(|change| change.ns);
        let stops = all(records).map(|stop: event::Stop| stop.from_ns..stop.until_ns);
        Self {
            stops: stops.collect(),
            host_clock,
            gpu_pairs,
            recording_changes,
        }
    }
}

impl Trace {
    /// Fills in the GPUs, each with its clock. Every queue's GPU is among them.
    pub(super) fn set_times(&mut self, mut timing: Timing, mut gpus: BTreeMap<u32, Gpu>) {
        (self.host_clock, self.stops) = (timing.host_clock, timing.stops);
        self.recording_changes = timing.recording_changes;
        for queue in self.queues.values() {
            gpus.entry(queue.gpu).or_insert_with(|| Gpu {
                number: queue.gpu,
                own_number: queue.gpu,
                ..Gpu::default()
            });
        }
        self.gpus.clear();
        for (number, mut gpu) in gpus {
            let recorded = timing.gpu_pairs.remove(&number).unwrap_or_default();
            let mut pairs = Vec::from_iter(recorded.iter().map(|&(pair, _)| pair));
            pairs.sort_unstable();
            gpu.ticks_per_second = clock::frequency(gpu.ticks_per_second, &pairs);
            if pairs.is_empty() {
                let clock = self.clock_from_submissions(&gpu);
                self.gpu_clocks.insert(number, clock);
            } else {
                let (clock, error_ns) = Clock::of_gpu(&pairs, gpu.ticks_per_second);
                self.gpu_clocks.insert(number, clock);
                let too_late = recorded
                    .iter()
                    .map(|(pair, at)| pair.ns.saturating_sub(*at));
                let off_ns = too_late.fold(self.too_early_ns(number), u64::max);
                gpu.clock_error_ns =
                    (off_ns <= error_ns.saturating_add(LEEWAY_NS)).then(|| error_ns.max(off_ns));
            }
            self.gpus.push(gpu);
        }
    }

    fn queues_of(&self, gpu: u32) -> impl Iterator<Item = u32> {
        let queues = self.queues.iter();
        queues.filter_map(move |(id, queue)| (queue.gpu == gpu).then_some(id))
    }

    /// By how much one of a GPU's latest packets seems to start before it was submitted.
    fn too_early_ns(&self, gpu: u32) -> u64 {
        let queues = self.queues_of(gpu);
        let packets = queues.flat_map(|id| self.packets(id).recent(CHECKED_PACKETS));
        let timed = packets.filter(|packet| packet.state == State::Timed);
        let early = timed.map(|packet| packet.submit_ns.saturating_sub(packet.start_ns));
        early.max().unwrap_or(0)
    }

    /// The earliest nominal clock on which nothing starts before it was submitted.
    fn clock_from_submissions(&self, gpu: &Gpu) -> Clock {
        let packets = self.queues_of(gpu.number).flat_map(|id| self.packets(id));
        let mut clock: Option<Clock> = None;
        for packet in packets.filter(|packet| packet.state == State::Timed) {
            let (tick, ns) = (packet.start_tick, packet.submit_ns);
            if clock.as_ref().is_none_or(|clock| clock.ns(tick) < ns) {
                clock = Some(Clock::nominal(Pair { tick, ns }, gpu.ticks_per_second));
            }
        }
        clock.unwrap_or_else(|| self.unfitted_clock.clone())
    }
}
