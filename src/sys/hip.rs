//! Finding HIP's dispatch table, through which each of its exported functions jumps.

use super::hip_graphs::GraphQueries;
use super::hip_queries::{Queries, StreamQueries};
use super::libraries::{self, Module, Provider};
use super::stack;
use std::ffi::c_char;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

/// The function in the table's first slot.
const FIRST_FUNCTION: &str = "hipApiName";
/// More than the whole of that function's export.
const EXPORT_BYTES: usize = 48;
const LONGEST_PROLOGUE: usize = 24;
/// The table had 428 slots when it came, in ROCm 6.0.
const SLOTS: std::ops::Range<usize> = 400..4096;

type ApiName = unsafe extern "C" fn(u32) -> *const c_char;

/// A HIP that is calling the HSA runtime on this thread.
pub struct Caller {
    module: Module,
    frames: Vec<u64>,
}

pub enum Refusal {
    NoTable,
    FailedTest,
}

impl Caller {
    pub fn find() -> Option<Self> {
        let frames = stack::capture(&mut [0; 64]).to_vec();
        let mut modules = libraries::modules();
        modules.retain(|module| frames.iter().any(|at| module.addresses.contains(at)));
        // HIP may be in the middle of offering its table to AMD's tools, and asking would deadlock.
        if modules
            .iter()
            .any(|it| it.is_named_like(&["rocprofiler-register"]))
        {
            return None;
        }
        let module = modules
            .into_iter()
            .find(|it| it.is_named_like(&["amdhip"]))?;
        Some(Self { module, frames })
    }

    /// Whether the function at this address is on the stack.
    pub fn is_inside(&self, function: usize) -> bool {
        self.frames
            .iter()
            .any(|&frame| stack::function_at(frame) == function)
    }

    pub fn queries(&self) -> Option<Queries> {
        Queries::of(&Provider::of(&self.module)?)
    }

    pub fn order_queries(&self) -> Option<(StreamQueries, GraphQueries)> {
        let hip = Provider::of(&self.module)?;
        StreamQueries::of(&hip).zip(GraphQueries::of(&hip))
    }

    /// The slots. They last while HIP is loaded, which it is until this thread's call returns.
    pub fn table(&self) -> Result<&[AtomicUsize], Refusal> {
        let export = Provider::of(&self.module).map_or(0, |it| it.address(FIRST_FUNCTION));
        let holds = |start: usize, bytes| {
            self.module.contains(start) && self.module.contains(start + bytes - 1)
        };
        if !cfg!(target_arch = "x86_64") || !holds(export, EXPORT_BYTES) {
            return Err(Refusal::NoTable);
        }
        // SAFETY: it is code of the module's, of which much more follows.
        let code = unsafe { std::slice::from_raw_parts(export as *const u8, EXPORT_BYTES) };
        let mut targets = table_getters(code).map(|offset| export.wrapping_add_signed(offset));
        // That rules out a byte that only looks like a call.
        let is_function =
            |&start: &usize| holds(start, 1) && stack::function_at(start as u64 + 1) == start;
        let getter = targets.find(is_function).ok_or(Refusal::NoTable)?;
        // SAFETY: the export calls it without arguments, and reads a table at its result. That
        // begins with its size in bytes, and each use is checked to lie in the module.
        unsafe {
            let table = std::mem::transmute::<usize, extern "C" fn() -> usize>(getter)();
            let is_there = holds(table, 8) && table.is_multiple_of(8);
            let words = is_there.then(|| *(table as *const usize) / 8);
            let words = words.filter(|words| SLOTS.contains(words) && holds(table, words * 8));
            let first = (table + 8) as *const AtomicUsize;
            let slots = std::slice::from_raw_parts(first, words.ok_or(Refusal::FailedTest)? - 1);
            let export = std::mem::transmute::<usize, ApiName>(export);
            is_used(&slots[0], export)
                .then_some(slots)
                .ok_or(Refusal::FailedTest)
        }
    }
}

/// Whether a call of `export` comes to what we put in `slot`.
///
/// # Safety
/// Both must be HIP's [`FIRST_FUNCTION`].
unsafe fn is_used(slot: &AtomicUsize, export: ApiName) -> bool {
    const QUESTION: u32 = u32::from_le_bytes(*b"hsat");
    static ANSWER: c_char = 0;
    static FORMER: AtomicUsize = AtomicUsize::new(0);
    unsafe extern "C" fn probe(id: u32) -> *const c_char {
        match id {
            QUESTION => &ANSWER,
            // SAFETY: it was in the slot, and another thread has made the call.
            _ => unsafe { std::mem::transmute::<usize, ApiName>(FORMER.load(Acquire))(id) },
        }
    }
    FORMER.store(slot.load(Acquire), Release);
    let former = slot.swap(probe as ApiName as usize, AcqRel);
    // SAFETY: as the caller promises; the function takes any number.
    let answer = unsafe { export(QUESTION) };
    slot.store(former, Release);
    std::ptr::eq(answer, &ANSWER)
}

/// The calls in this x86-64 code after which the second word at their result is read, each as the
/// distance of its target from the code's start.
fn table_getters(code: &[u8]) -> impl Iterator<Item = isize> {
    let is_read =
        |bytes: &[u8]| matches!(bytes, [0x8B | 0xFF, operands, 8] if operands & 0xC7 == 0x40);
    (0..code.len().min(LONGEST_PROLOGUE)).filter_map(move |at| match code[at..] {
        [0xE8, a, b, c, d, ref rest @ ..] if rest.windows(3).take(16).any(is_read) => {
            Some(at as isize + 5 + i32::from_le_bytes([a, b, c, d]) as isize)
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::table_getters;

    #[test]
    fn only_a_call_whose_result_is_read_as_a_table_counts() {
        let found = |code: &[u8]| Vec::from_iter(table_getters(code));
        assert_eq!(
            found(b"\x53\x89\xFB\xE8\x10\0\0\0\x48\x8B\x40\x08\x89\xDF\x5B\xFF\xE0"),
            [24]
        );
        assert_eq!(
            found(b"\x55\x48\x89\xE5\x89\x7D\xFC\xE8\xE0\xFF\xFF\xFF\xFF\x50\x08"),
            [-20]
        );
        assert_eq!(found(b"\x50\xE8\x10\0\0\0\x59\xC3"), []);
    }
}
