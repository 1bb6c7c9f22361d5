//! What is known about each kernel object, kept until code is loaded or freed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::symbols;
use crate::isa::Descriptor;
use crate::memory::{Fault, Memory};

pub struct Kernel {
    pub descriptor: Descriptor,
    /// Its first instruction ends it, so no wave needs to be set up.
    pub is_empty: bool,
    object: u64,
    name: OnceLock<Option<String>>,
}

impl Kernel {
    /// The symbol without `.kd`. The runtime's own copy and fill kernels have none.
    pub fn name(&self, memory: &Memory) -> Option<&str> {
        self.name
            .get_or_init(|| symbols::kernel_name(memory, self.object))
            .as_deref()
    }
}

#[derive(Default)]
pub struct Kernels(BTreeMap<u64, Arc<Kernel>>);

impl Kernels {
    pub fn get(&mut self, memory: &Memory, object: u64) -> Result<&Arc<Kernel>, Fault> {
        match self.0.entry(object) {
            Entry::Occupied(known) => Ok(known.into_mut()),
            Entry::Vacant(unknown) => {
                let descriptor = Descriptor::read(memory, object)?;
                let is_empty = descriptor.ends_at_once(memory)?;
                Ok(unknown.insert(Arc::new(Kernel {
                    descriptor,
                    is_empty,
                    object,
                    name: OnceLock::new(),
                })))
            }
        }
    }

    pub fn forget(&mut self, objects: Range<u64>) {
        self.0.extract_if(objects, |_, _| true).for_each(drop);
    }

    pub fn forget_all(&mut self) {
        self.0.clear();
    }
}
