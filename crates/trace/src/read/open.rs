//! Putting a [`Trace`] together.

use super::clock::{self, Clock, HostClock, Pair};
use super::entries::Entries;
use super::source::Source;
use super::{Trace, index, process, tables};
use crate::format::header;
use crate::format::names::Kind;
use crate::model::*;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

pub fn open(path: &Path, mut source: Source) -> io::Result<Trace> {
    // An exiting process still writes after it has said that it exits.
    let live =
        source.locked == Some(true) || process::glance(&source)?.state == ProcessState::Running;
    let (index, mut found) = index::scan(&mut source, live)?;
    let entries = Entries::read(&source, &found.names)?;
    let mut texts = entries.texts();
    let start = Pair {
        tick: source.header[header::START_TICK],
        ns: source.header[header::START_NS],
    };
    let host_clock = HostClock::new(start, &found.host_pairs);
    let gpus = tables::gpus(&entries, &mut texts);
    let mut damage = found.damage(&source);
    damage.extend((entries.bad > 0).then_some(Damage::BadNames(entries.bad)));
    let mut recording_changes: Vec<_> = found
        .recording_changes
        .iter()
        .map(|&[head, gpu_mask, serializing, _]| RecordingChange {
            ns: host_clock.ns(head >> 8),
            gpu_mask,
            serializing: serializing == 1,
        })
        .collect();
    recording_changes.sort_by_key(|change| change.ns);
    let mut trace = Trace {
        path: path.to_owned(),
        process: process::describe(&source, entries.properties(&mut texts)),
        queues: entries.table(Kind::Queue, tables::queue),
        kernels: tables::kernels(&entries, &mut texts, &gpus),
        launches: entries.table(Kind::Launch, tables::launch),
        contexts: entries.table(Kind::Context, tables::context),
        threads: entries.table(Kind::Thread, |entry| {
            tables::thread(entry, &mut texts, &host_clock)
        }),
        ranges: tables::ranges(&entries, &mut texts),
        sites: entries.table(Kind::Site, |entry| Site {
            return_addresses: entry.fixed.to_vec(),
        }),
        modules: tables::modules(&entries, &texts),
        signals: entries.of(Kind::Signal).map(tables::signal).collect(),
        faults: entries
            .of(Kind::Fault)
            .map(|entry| tables::fault(entry, &mut texts))
            .collect(),
        notes: entries
            .of(Kind::Note)
            .map(|entry| tables::note(entry, &mut texts))
            .collect(),
        gpus: Vec::new(),
        accounting: Accounting::default(),
        gpu_clocks: BTreeMap::new(),
        unfitted_clock: Clock::nominal(Pair { tick: 0, ns: 0 }, 1_000_000_000),
        texts: texts.bytes,
        recording_changes,
        damage,
        source,
        index,
        host_clock,
    };
    trace.describe_all_queues();
    trace.fit_clocks(gpus, &mut found.gpu_pairs);
    trace.account();
    Ok(trace)
}

impl Trace {
    /// Makes up entries for queues that lost theirs, so that their packets can be reached.
    fn describe_all_queues(&mut self) {
        let ids: BTreeSet<u32> = self
            .queues
            .ids()
            .iter()
            .chain(self.index.queues.keys())
            .copied()
            .collect();
        let undescribed = ids.len() - self.queues.len();
        if undescribed > 0 {
            self.damage
                .push(Damage::UndescribedQueues(undescribed as u64));
            let described = std::mem::take(&mut self.queues);
            for id in ids {
                self.queues
                    .push(id, described.get(id).cloned().unwrap_or_default());
            }
        }
    }

    /// Fills in the GPUs, each with its clock. Every queue's GPU is among them.
    fn fit_clocks(&mut self, mut gpus: BTreeMap<u32, Gpu>, pairs: &mut BTreeMap<u32, Vec<Pair>>) {
        for queue in self.queues.values() {
            gpus.entry(queue.gpu).or_insert_with(|| Gpu {
                number: queue.gpu,
                ..Gpu::default()
            });
        }
        for (number, mut gpu) in gpus {
            let mut pairs = pairs.remove(&number).unwrap_or_default();
            pairs.sort_unstable();
            gpu.ticks_per_second = clock::frequency(gpu.ticks_per_second, &pairs);
            let clock = if pairs.is_empty() {
                self.clock_from_submissions(&gpu)
            } else {
                let (clock, error_ns) = Clock::of_gpu(&pairs, gpu.ticks_per_second);
                gpu.clock_error_ns = Some(error_ns);
                clock
            };
            self.gpu_clocks.insert(number, clock);
            self.gpus.push(gpu);
        }
    }

    /// The earliest nominal clock on which nothing starts before it was submitted.
    fn clock_from_submissions(&self, gpu: &Gpu) -> Clock {
        let hz = gpu.ticks_per_second;
        let queues = self
            .queues
            .iter()
            .filter(|(_, queue)| queue.gpu == gpu.number);
        let packets = queues.flat_map(|(id, _)| self.packets(id));
        let mut clock: Option<Clock> = None;
        for packet in packets.filter(|packet| packet.state == State::Timed) {
            if clock
                .as_ref()
                .is_none_or(|clock| clock.ns(packet.start_tick) < packet.submit_ns)
            {
                clock = Some(Clock::nominal(
                    Pair {
                        tick: packet.start_tick,
                        ns: packet.submit_ns,
                    },
                    hz,
                ));
            }
        }
        clock.unwrap_or_else(|| self.unfitted_clock.clone())
    }

    fn account(&mut self) {
        for id in self.queues.ids().to_vec() {
            let unfinished = self
                .tail(id)
                .filter(|packet| packet.is_kernel() && packet.state.is_unfinished());
            let unfinished = unfinished.count() as u64;
            let Some(queue) = self.queues.get_mut(id) else {
                continue;
            };
            if let Some(index) = self.index.queues.get(&id) {
                queue.packets = index.progress.packets;
                queue.accounting.timed = index.timed_kernels;
                queue.accounting.unfinished = unfinished;
                queue.accounting.untimed =
                    (index.kernels - index.timed_kernels).saturating_sub(unfinished);
            }
            queue.accounting = queue.accounting.totalled();
        }
        let gone = Accounting {
            overwritten: self.index.kernels_gone,
            ..Accounting::default()
        };
        let queues = self.queues.values().iter().map(|queue| queue.accounting);
        self.accounting = queues.chain([gone.totalled()]).sum();
    }
}
