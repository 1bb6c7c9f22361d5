//! From the bytes of a kernel's arguments to their name in the trace.

use super::buffers::Buffers;
use super::kernels::Kernels;
use super::layouts::{Layout, Layouts};
use crate::record::{Interner, Recorder};
use crate::sys::memory;
use dashmap::DashMap;
use hsa_abi::{Executable, Packet};
use hsatap_trace::format::arguments::{self as entries, MAX_BUFFERS, Parameter, Parameters};
use hsatap_trace::write::Naming;
use std::sync::Arc;

/// Sets of arguments that are remembered, so that a loop's launches share their names.
const MOST_KNOWN: usize = 100_000;

pub struct Arguments {
    pub buffers: &'static Buffers,
    pub layouts: Layouts,
    kernels: &'static Kernels,
    by_object: DashMap<u64, Option<Arc<Layout>>>,
    of_copy: Arc<Layout>,
    parameters: Interner,
    values: Interner<MOST_KNOWN>,
}

/// Arguments as they were read. Between them the bytes are 0.
pub struct Values {
    pub layout: Arc<Layout>,
    pub bytes: Vec<u8>,
}

impl Values {
    /// `read` gives the bytes of a parameter, from its place among them.
    pub fn new(
        layout: Arc<Layout>,
        read: impl Fn(usize, &Parameter) -> Option<Vec<u8>>,
    ) -> Option<Self> {
        let mut bytes = vec![0; layout.bytes()];
        for (nth, it) in layout.parameters.iter().enumerate() {
            bytes[it.offset.into()..][..it.bytes.into()].copy_from_slice(&read(nth, it)?);
        }
        Some(Self { layout, bytes })
    }

    /// Those that lie together at an address.
    pub fn at(layout: Arc<Layout>, address: u64) -> Option<Self> {
        let all = memory::read(address, layout.bytes())?;
        Self::new(layout, |_, it| {
            Some(all[it.offset.into()..][..it.bytes.into()].to_vec())
        })
    }

    pub fn word(&self, position: usize) -> Option<u64> {
        Some(u64::from_le_bytes(
            *self.bytes.get(position..)?.first_chunk()?,
        ))
    }
}

impl Arguments {
    pub fn new(recorder: &'static Recorder, kernels: &'static Kernels) -> Self {
        Self {
            buffers: Buffers::new(recorder),
            layouts: Layouts::default(),
            kernels,
            by_object: DashMap::new(),
            of_copy: Arc::new(Layout::new(String::new(), Parameters::of_copy())),
            parameters: Interner::default(),
            values: Interner::default(),
        }
    }

    pub fn unloaded(&self, executable: Executable) {
        self.layouts.remove(executable);
        self.by_object.clear();
    }

    /// Nothing if the kernel has no metadata, or the host cannot read its arguments.
    pub fn of_dispatch(&self, packet: &Packet) -> Option<Values> {
        let object = packet.launch().kernel_object;
        let look_up = || {
            let (executable, symbol) = self.kernels.symbol(object)?;
            self.layouts.get(executable, &symbol)
        };
        let layout = self
            .by_object
            .entry(object)
            .or_insert_with(look_up)
            .clone()?;
        Values::at(layout, packet.arguments())
    }

    /// See [`Parameters::of_copy`].
    pub fn of_copy(&self, words: [u64; 3]) -> Values {
        Values {
            layout: Arc::clone(&self.of_copy),
            bytes: words.map(u64::to_le_bytes).concat(),
        }
    }

    pub fn name(&self, naming: &Naming, values: Values) -> u32 {
        let layout = &values.layout;
        let define = || {
            let symbol =
                (!layout.symbol.is_empty()).then(|| naming.text(layout.symbol.as_bytes()).id());
            naming
                .define(&Parameters {
                    symbol: symbol.unwrap_or(0),
                    list: layout.parameters.clone(),
                })
                .weak
        };
        let mut entry = entries::Arguments {
            parameters: self.parameters.name(naming, &layout.hash, define).id(),
            ..Default::default()
        };
        // A structure is opaque, so each of its aligned words is tried.
        let words = Vec::from_iter(layout.parameters.iter().flat_map(|it| {
            let positions = (it.offset.next_multiple_of(8)
                ..(it.offset + it.bytes).saturating_sub(7))
                .step_by(8);
            positions.map(|position| (position, it.is_pointer))
        }));
        let addresses = words
            .iter()
            .map(|&(at, is_pointer)| (values.word(at.into()).unwrap_or(0), is_pointer));
        for (word, id) in words.iter().zip(self.buffers.name_all(naming, addresses)) {
            if id != 0 && !entry.buffers.contains(&id) && entry.buffers.len() < MAX_BUFFERS {
                entry.buffers.push(id);
            }
            let place = entry.buffers.iter().position(|&it| it == id);
            entry
                .pointers
                .extend(place.map(|place| [word.0, place as u16]));
        }
        entry.bytes = values.bytes;
        self.values
            .name(naming, &entry, || naming.define(&entry).weak)
            .id()
    }
}
