//! What is known about each kernel object, kept until code is loaded or freed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::symbols;
use crate::isa::Descriptor;
use crate::memory::{Fault, Memory};
use crate::plan::{KernelPlan, Treatment};

pub struct Kernel {
    pub descriptor: Descriptor,
    /// Its first instruction ends it, so no wave needs to be set up.
    is_empty: bool,
    pub treatment: Treatment,
    object: u64,
    name: OnceLock<Option<String>>,
}

impl Kernel {
    fn read(memory: &Memory, object: u64, plan: &KernelPlan) -> Result<Self, Fault> {
        let descriptor = Descriptor::read(memory, object)?;
        let mut kernel = Self {
            descriptor,
            is_empty: descriptor.ends_at_once(memory)?,
            treatment: Treatment::default(),
            object,
            name: OnceLock::new(),
        };
        if !plan.interprets_all() {
            kernel.treatment = plan.treatment(kernel.name(memory));
        }
        Ok(kernel)
    }

    /// Whether a launch is over as soon as it begins.
    pub fn takes_no_time(&self) -> bool {
        self.is_empty && self.treatment == Treatment::default()
    }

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
    pub fn get(
        &mut self,
        memory: &Memory,
        object: u64,
        plan: &KernelPlan,
    ) -> Result<&Arc<Kernel>, Fault> {
        match self.0.entry(object) {
            Entry::Occupied(known) => Ok(known.into_mut()),
            Entry::Vacant(unknown) => {
                Ok(unknown.insert(Arc::new(Kernel::read(memory, object, plan)?)))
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
