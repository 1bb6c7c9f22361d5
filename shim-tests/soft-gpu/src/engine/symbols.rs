//! Names a kernel from the loaded code object alone, so that the log owes nothing to the runtime's
//! bookkeeping or the tracer's.

use crate::memory::{Memory, PAGE_BYTES};

const ELF_MAGIC: u64 = u32::from_le_bytes(*b"\x7fELF") as u64;
const PROGRAM_HEADER_BYTES: u64 = 56;
const SYMBOL_BYTES: usize = 24;
const PT_DYNAMIC: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;

/// The name of the kernel whose descriptor is at `object`. Its image starts on an earlier page of
/// the same allocation.
pub fn kernel_name(memory: &Memory, object: u64) -> Option<String> {
    let first_page = memory.allocation_start(object).ok()? / PAGE_BYTES;
    (first_page..=object / PAGE_BYTES)
        .rev()
        .map(|page| Image {
            memory,
            base: page * PAGE_BYTES,
        })
        .filter(|image| image.read(0, 4) == Some(ELF_MAGIC))
        .find_map(|image| image.descriptor_name(object - image.base))
}

/// An ELF file as loaded: segments at their addresses, and no section headers.
struct Image<'a> {
    memory: &'a Memory,
    base: u64,
}

impl Image<'_> {
    fn read(&self, offset: u64, width: u64) -> Option<u64> {
        self.memory.load(self.base.checked_add(offset)?, width).ok()
    }

    fn dynamic_entry(&self, tag: u64) -> Option<u64> {
        let (headers, count) = (self.read(32, 4)?, self.read(56, 2)?);
        let header = (0..count)
            .map(|index| headers + index * PROGRAM_HEADER_BYTES)
            .find(|&header| self.read(header, 4) == Some(PT_DYNAMIC))?;
        let (start, bytes) = (self.read(header + 16, 4)?, self.read(header + 32, 4)?);
        let entry = (start..start + bytes)
            .step_by(16)
            .find(|&entry| self.read(entry, 8) == Some(tag))?;
        self.read(entry + 8, 4)
    }

    fn descriptor_name(&self, offset: u64) -> Option<String> {
        // The linker puts the strings after the symbols, with only hash tables in between.
        let (symbols, strings) = (
            self.dynamic_entry(DT_SYMTAB)?,
            self.dynamic_entry(DT_STRTAB)?,
        );
        (symbols..strings)
            .step_by(SYMBOL_BYTES)
            .filter(|symbol| self.read(symbol + 8, 8) == Some(offset))
            .find_map(|symbol| {
                let name = self.string(strings + self.read(symbol, 4)?);
                name.strip_suffix(".kd").map(str::to_owned)
            })
    }

    fn string(&self, offset: u64) -> String {
        let bytes = (offset..).map_while(|at| self.read(at, 1).filter(|&byte| byte != 0));
        String::from_utf8_lossy(&bytes.map(|byte| byte as u8).collect::<Vec<_>>()).into_owned()
    }
}
