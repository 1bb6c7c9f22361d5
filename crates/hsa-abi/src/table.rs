//! The runtime's API table, whose layout is only known at run time.

use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::mem::transmute_copy;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Slots kept of each table; more than any function that we know needs.
const SLOTS: usize = 128;
const HEADER_BYTES: u32 = 16;
const CORE_BYTES: u32 = 1016;
/// The AMD table's size in 5.2, the oldest release that we know.
const OLDEST_AMD_BYTES: u32 = 400;
/// Its size in 5.6, which inserted two slots at 16 without a new major version.
const SHIFTED_AMD_BYTES: u32 = 456;

#[derive(Clone, Copy)]
pub enum Table {
    Core,
    Amd,
}

/// The slot of a function of pointer type `F`.
#[derive(Clone, Copy)]
pub struct Function<F> {
    table: Table,
    slot: usize,
    signature: PhantomData<F>,
}

impl<F> Function<F> {
    pub(crate) const fn new(table: Table, slot: usize) -> Self {
        assert!(size_of::<F>() == size_of::<usize>() && slot < SLOTS);
        Self {
            table,
            slot,
            signature: PhantomData,
        }
    }
}

/// The versions and sizes that a runtime's tables declare.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub root_major: u32,
    pub core_major: u32,
    pub core_bytes: u32,
    pub amd_major: u32,
    pub amd_bytes: u32,
}

impl Layout {
    /// Tables grow at the end with most releases, so any size of a known major version will do.
    pub fn is_known(&self) -> bool {
        Self::is_known_root(self.root_major)
            && [self.core_major, self.amd_major]
                .iter()
                .all(|major| (1..=2).contains(major))
            && self.core_bytes >= CORE_BYTES
            && self.amd_bytes >= OLDEST_AMD_BYTES
    }

    fn is_known_root(major: u32) -> bool {
        (1..=3).contains(&major)
    }

    /// Where a slot lies in this runtime's table, if it has it.
    fn position(&self, table: Table, slot: usize) -> Option<usize> {
        let (position, bytes) = match (table, slot) {
            (Table::Core, _) => (slot, self.core_bytes),
            (Table::Amd, 16 | 17) if self.amd_bytes < SHIFTED_AMD_BYTES => return None,
            (Table::Amd, 18..) if self.amd_bytes < SHIFTED_AMD_BYTES => (slot - 2, self.amd_bytes),
            (Table::Amd, _) => (slot, self.amd_bytes),
        };
        (position < (bytes - HEADER_BYTES) as usize / 8).then_some(position)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "version {}", self.root_major)?;
        if self.core_bytes != 0 {
            write!(
                f,
                ", core table {} of {} bytes",
                self.core_major, self.core_bytes
            )?;
            write!(
                f,
                ", AMD table {} of {} bytes",
                self.amd_major, self.amd_bytes
            )?;
        }
        Ok(())
    }
}

#[repr(C)]
struct Version {
    major: u32,
    bytes: u32,
    step: u32,
    reserved: u32,
}

#[repr(C)]
struct Root {
    version: Version,
    tables: [*mut Version; 2],
}

/// The live tables of a runtime whose layout we know.
pub struct ApiTable {
    address: usize,
    layout: Layout,
    tables: [*mut Version; 2],
}

impl ApiTable {
    /// Recognises the table that the runtime passes to `OnLoad`, or says what it declared.
    ///
    /// # Safety
    /// `root` must be that table, and the result must not outlive the call.
    pub unsafe fn recognise(root: *mut c_void) -> Result<Self, Layout> {
        // SAFETY: every version of the root begins with its version.
        let root_major = unsafe { (*root.cast::<Version>()).major };
        if !Layout::is_known_root(root_major) {
            return Err(Layout {
                root_major,
                ..Layout::default()
            });
        }
        // SAFETY: known roots go on with these two pointers, and each table begins with its version.
        let (tables, [core, amd]) = unsafe {
            let tables = (*root.cast::<Root>()).tables;
            (
                tables,
                tables.map(|table| table.as_ref().map_or((0, 0), |v| (v.major, v.bytes))),
            )
        };
        let layout = Layout {
            root_major,
            core_major: core.0,
            core_bytes: core.1,
            amd_major: amd.0,
            amd_bytes: amd.1,
        };
        if layout.is_known() {
            Ok(Self {
                address: root as usize,
                layout,
                tables,
            })
        } else {
            Err(layout)
        }
    }

    /// Where the root table is: in the runtime's own data, whatever tools have put into its slots.
    pub fn address(&self) -> usize {
        self.address
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Puts `hook` in the function's slot, unless this runtime lacks the function.
    pub fn replace<F: Copy>(&mut self, function: Function<F>, hook: F) {
        if let Some(slot) = self.slot(function.table, function.slot)
            && slot.load(Relaxed) != 0
        {
            // SAFETY: a `Function` exists only for function pointer types.
            slot.store(unsafe { transmute_copy(&hook) }, Relaxed);
        }
    }

    fn slot(&self, table: Table, slot: usize) -> Option<&AtomicUsize> {
        let position = self.layout.position(table, slot)?;
        // SAFETY: the position lies within the size that the table declares.
        Some(unsafe {
            &*self.tables[table as usize]
                .add(1)
                .cast::<AtomicUsize>()
                .add(position)
        })
    }
}

/// The functions that a table held before we wrapped them.
pub struct SavedFunctions([[AtomicUsize; SLOTS]; 2]);

impl SavedFunctions {
    pub const fn empty() -> Self {
        Self([const { [const { AtomicUsize::new(0) }; SLOTS] }; 2])
    }

    /// Copies the live tables. The runtime calls tools before any other thread may use it.
    pub fn save(&self, api: &ApiTable) {
        for table in [Table::Core, Table::Amd] {
            for (slot, saved) in self.0[table as usize].iter().enumerate() {
                saved.store(
                    api.slot(table, slot).map_or(0, |live| live.load(Relaxed)),
                    Relaxed,
                );
            }
        }
    }

    /// The function's address, or 0 if the runtime lacks it.
    #[inline]
    pub fn address<F>(&self, function: Function<F>) -> usize {
        self.0[function.table as usize][function.slot].load(Relaxed)
    }

    /// The function.
    ///
    /// # Safety
    /// The saved runtime must have it: either it has been in every release since 5.2, or the
    /// caller is the hook that replaced it.
    #[inline]
    pub unsafe fn get<F: Copy>(&self, function: Function<F>) -> F {
        // SAFETY: the slot holds a function of this type, which the caller knows not to be null.
        unsafe { transmute_copy(&self.address(function)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::functions::{AMD_QUEUE_CREATE, ASYNC_COPY, ASYNC_COPY_ON_ENGINE, INTERCEPT_CREATE};

    #[test]
    fn slots_follow_the_size_of_the_amd_table() {
        let slots = [
            ASYNC_COPY.slot,
            ASYNC_COPY_ON_ENGINE.slot,
            INTERCEPT_CREATE.slot,
            AMD_QUEUE_CREATE.slot,
        ];
        let positions = |amd_bytes| {
            slots.map(|slot| {
                Layout {
                    amd_bytes,
                    ..Layout::default()
                }
                .position(Table::Amd, slot)
            })
        };
        assert_eq!(positions(400), [Some(15), None, Some(35), None]);
        assert_eq!(positions(424), [Some(15), None, Some(35), None]);
        assert_eq!(positions(456), [Some(15), Some(16), Some(37), None]);
        assert_eq!(positions(704), [Some(15), Some(16), Some(37), None]);
        assert_eq!(positions(712), [Some(15), Some(16), Some(37), Some(86)]);
    }
}
