//! The buffers that kernels' arguments may point at, each with its name in the trace.

use crate::failure::lock;
use crate::record::{Recorder, context};
use crate::sys::leak;
use hsatap_trace::format::entry::Weak;
use hsatap_trace::format::names::Buffer;
use hsatap_trace::write::{Holder, Naming};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

/// Freed buffers that are remembered, until their addresses are used again.
const MOST_FREED: usize = 4096;
/// A pointer belongs to the buffer before it if it lies past that by this much, or by its size.
const NEAR_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The runtime has allocated or mapped it.
    Runtime,
    /// The host's memory, pinned or managed. It may lie in another buffer, and is then ignored.
    Host,
    /// HIP has taken it out of one of its pools, which are buffers too.
    Pool,
}

struct Known {
    entry: Buffer,
    name: Weak,
    source: Source,
}

#[derive(Default)]
struct Tables {
    /// By address: those from pools, and all others. Within each they do not overlap.
    layers: [BTreeMap<u64, Known>; 2],
    /// The layer, address and number of each, the oldest first.
    freed: VecDeque<(usize, u64, u64)>,
    count: u64,
}

pub struct Buffers {
    recorder: &'static Recorder,
    tables: Mutex<Tables>,
}

fn layer(source: Source) -> usize {
    usize::from(source != Source::Pool)
}

fn end(buffer: &Buffer) -> u64 {
    buffer.address.saturating_add(buffer.bytes)
}

impl Buffers {
    pub fn new(recorder: &'static Recorder) -> &'static Self {
        let buffers = leak(Self {
            recorder,
            tables: Mutex::default(),
        });
        recorder.file.add_holder(buffers);
        buffers
    }

    pub fn allocated(&self, source: Source, address: u64, bytes: u64) {
        let naming = self.recorder.naming();
        let mut entry = Buffer {
            allocated_in: context::with_stacks(self.recorder, &naming),
            address,
            bytes,
            ..Buffer::default()
        };
        let tables = &mut *lock(&self.tables);
        let holds_it = |it: &Known| !it.entry.is_freed && end(&it.entry) >= end(&entry);
        if bytes == 0
            || source == Source::Host
                && tables
                    .at_or_before(layer(source), address)
                    .is_some_and(holds_it)
        {
            return;
        }
        for (at, known) in tables.layers.iter_mut().enumerate().take(layer(source) + 1) {
            let met = known
                .range(..end(&entry))
                .rev()
                .take_while(|it| end(&it.1.entry) > address);
            let stale = met
                .filter(|it| at == layer(source) || it.1.entry.is_freed)
                .map(|it| *it.0);
            Vec::from_iter(stale)
                .iter()
                .for_each(|it| _ = known.remove(it));
        }
        tables.count += 1;
        entry.number = tables.count;
        let name = naming.define(&entry).weak;
        tables.layers[layer(source)].insert(
            address,
            Known {
                entry,
                name,
                source,
            },
        );
    }

    /// Returns its size, if it was known.
    pub fn freed(&self, source: Source, address: u64) -> Option<u64> {
        let naming = self.recorder.naming();
        let freed_in = context::with_stacks(self.recorder, &naming);
        let tables = &mut *lock(&self.tables);
        let known = tables.layers[layer(source)].get_mut(&address);
        let known = known.filter(|it| it.source == source && !it.entry.is_freed)?;
        (known.entry.freed_in, known.entry.is_freed) = (freed_in, true);
        known.name = naming.define(&known.entry).weak;
        let bytes = known.entry.bytes;
        tables
            .freed
            .push_back((layer(source), address, known.entry.number));
        if tables.freed.len() > MOST_FREED
            && let Some((layer, address, number)) = tables.freed.pop_front()
        {
            let oldest = tables.layers[layer]
                .extract_if(address..=address, |_, it| it.entry.number == number);
            oldest.for_each(drop);
        }
        Some(bytes)
    }

    /// The id of the buffer that each word points into, or 0. A word that `is_pointer` may also
    /// point a little past one.
    pub fn name_all(&self, naming: &Naming, words: impl Iterator<Item = (u64, bool)>) -> Vec<u32> {
        let tables = lock(&self.tables);
        let name = |(address, is_pointer): (u64, bool)| {
            let before = [0, 1].map(|layer| tables.at_or_before(layer, address));
            let around = before.iter().flatten().find(|it| address < end(&it.entry));
            let is_near = |it: &&&Known| {
                is_pointer && address - end(&it.entry) < it.entry.bytes.max(NEAR_BYTES)
            };
            let known = around.or_else(|| before.iter().flatten().find(is_near));
            known.and_then(|it| naming.revive(it.name)).unwrap_or(0)
        };
        words.map(name).collect()
    }

    /// The size of the live buffer that begins at this address, or else 0.
    pub fn bytes_at(&self, address: u64) -> u64 {
        let tables = lock(&self.tables);
        let mut known = tables.layers.iter().filter_map(|it| it.get(&address));
        known
            .find(|it| !it.entry.is_freed)
            .map_or(0, |it| it.entry.bytes)
    }

    /// Whether the runtime has memory there, and not just the system.
    pub fn is_live(&self, address: u64) -> bool {
        let tables = lock(&self.tables);
        tables
            .at_or_before(1, address)
            .is_some_and(|it| !it.entry.is_freed && address < end(&it.entry))
    }
}

impl Tables {
    fn at_or_before(&self, layer: usize, address: u64) -> Option<&Known> {
        Some(self.layers[layer].range(..=address).next_back()?.1)
    }
}

impl Holder for Buffers {
    fn show(&self, keep: &mut dyn FnMut(u32)) {
        lock(&self.tables)
            .layers
            .iter()
            .flatten()
            .for_each(|it| keep(it.1.name.id()));
    }
}
