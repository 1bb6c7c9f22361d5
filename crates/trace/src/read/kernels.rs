//! The launches that the records name, and their kernels.

use super::Trace;
use super::listed::gpu_number;
use super::summary::Launches;
use crate::format::names;
use crate::text::demangle;
use crate::{Kernel, Launch, Registers, Text};
use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

/// Demangled names may take this much, plus a multiple of their symbols. The rest stay mangled.
const DEMANGLED_BYTES: usize = 64 << 20;
const DEMANGLED_GROWTH: usize = 8;
const MAX_ARCHITECTURE_BYTES: usize = 256;

/// Demangles each symbol once, and lets equal ones share their memory.
struct Demangler {
    /// By symbol: itself, its name, and whether that is a collective's.
    known: HashMap<Text, (Text, Text, bool)>,
    room: usize,
}

impl Trace {
    /// Looks up the launches of the records that have just been read. An id that is known already
    /// is looked up again only if it can have passed to another name.
    pub(super) fn load_launches(&mut self, used: &Launches, may_have_changed: bool) {
        let is_wanted = |&id: &u32| may_have_changed || self.launches.get(id).is_none();
        let load = |id| Some((id, launch(self.names.get(&self.source, id)?)));
        let launches = Vec::from_iter(used.ids().filter(is_wanted).filter_map(load));
        let ids = BTreeSet::from_iter(launches.iter().map(|(_, launch)| launch.kernel));
        let mut demangler = Demangler {
            known: HashMap::new(),
            room: DEMANGLED_BYTES,
        };
        let is_wanted = |&id: &u32| may_have_changed || self.kernels.get(id).is_none();
        let load = |id| Some((id, self.load_kernel(id, &mut demangler)?));
        let kernels = Vec::from_iter(ids.into_iter().filter(is_wanted).filter_map(load));
        self.launches.merge(launches);
        self.kernels.merge(kernels);
    }

    fn load_kernel(&self, id: u32, demangler: &mut Demangler) -> Option<Kernel> {
        let entry: names::Kernel = self.names.get(&self.source, id)?;
        let (gpu, symbol) = (gpu_number(entry.gpu), self.text(entry.symbol));
        let named = !symbol.is_empty();
        let (raw_name, name, is_collective) = match self.kernels.get(id) {
            Some(old) if old.raw_name == symbol => (symbol, old.name.clone(), old.is_collective),
            _ if named => demangler.name(symbol),
            _ => {
                let name = Text::from(format!("kernel@{:#x}", entry.address));
                (name.clone(), name, false)
            }
        };
        let architecture = self.gpu(gpu).map(|gpu| &*gpu.architecture);
        let architecture = architecture.filter(|it| named && it.len() <= MAX_ARCHITECTURE_BYTES);
        // An imported trace has no descriptors, and may lack the counts too.
        let architecture = architecture.filter(|_| !self.process.is_imported());
        let [rsrc1, rsrc3, properties] = entry.descriptor.map(u64::from);
        let [vector, accumulator, scalar] = entry.registers;
        let given = entry.has_registers.then_some(Registers {
            vector,
            accumulator,
            scalar,
            wave_size: 0,
        });
        let described = |text| Registers::from_descriptor(text, rsrc1, rsrc3, properties);
        Some(Kernel {
            is_runtime: Kernel::names_a_runtime_kernel(&name),
            is_collective,
            name,
            raw_name,
            code: entry.code,
            place: entry.place,
            address: entry.address,
            gpu,
            static_group_bytes: entry.group_bytes,
            static_private_bytes: entry.private_bytes,
            argument_bytes: entry.argument_bytes,
            registers: given.or(architecture.map(described)),
        })
    }
}

impl Demangler {
    fn name(&mut self, symbol: Text) -> (Text, Text, bool) {
        let known = self.known.entry(symbol).or_insert_with_key(|symbol| {
            self.room += DEMANGLED_GROWTH * symbol.len();
            let name = Some(demangle(symbol)).filter(|name| name.len() <= self.room);
            let name = name.unwrap_or(Cow::Borrowed(symbol));
            self.room -= name.len();
            let is_collective = Kernel::names_a_collective(&name);
            (symbol.clone(), name.as_ref().into(), is_collective)
        });
        known.clone()
    }
}

fn launch(entry: names::Launch) -> Launch {
    Launch {
        kernel: crate::format::record::id(entry.kernel.into()),
        dimensions: entry.dimensions,
        grid: entry.grid,
        workgroup: entry.workgroup,
        private_bytes: entry.private_bytes,
        group_bytes: entry.group_bytes,
    }
}
