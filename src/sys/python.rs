//! The calling thread's Python stack, read from CPython's frames without the GIL.
//!
//! A thread's frames change only when that thread runs Python, and they keep their code alive. So
//! reading them from inside a call is safe, whoever has the GIL.

use super::libraries::{self, Provider};
use super::published::Published;
use std::ffi::{CStr, c_char, c_int};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

/// Frames kept of a stack, from the innermost.
const DEPTH: usize = 1000;
const MOST_CHARACTERS: usize = 4096;
// Offsets that are the same in every version: in any object, a type, and a string.
const TYPE: usize = 8;
const DEALLOCATOR: usize = 48;
const LENGTH: usize = 16;
const STRING_STATE: usize = 32;
/// Values of a frame's owner.
const GENERATOR: u8 = 1;
const FIRST_SHIM: u8 = 3;

static CURRENT: Published<Python> = Published::none();
/// How many code objects have been freed, by a hash of their address. A new one often takes the
/// address at once, and must not be taken for the old.
static DEATHS: [AtomicU32; 1 << 14] = [const { AtomicU32::new(0) }; _];
static FREE_CODE: AtomicUsize = AtomicUsize::new(0);

/// Offsets in one version's structures, from its headers.
#[derive(Clone, Copy)]
struct Layout {
    /// In the runtime, or nothing if the runtime publishes it.
    finalizing: Option<usize>,
    /// In a thread's state, and in the structure that that may point to first.
    top: (usize, Option<usize>),
    /// In a frame.
    previous: usize,
    code: usize,
    position: usize,
    kind: Frames,
    /// In a code object. The function's name follows it.
    file: usize,
    /// Where the characters of an ASCII string, and of any other, begin.
    characters: [usize; 2],
}

#[derive(Clone, Copy)]
enum Frames {
    /// The position is an `int`, in units of this many bytes.
    Objects { unit: c_int },
    /// The position is a pointer into the code object's instructions.
    Inline {
        owner: usize,
        instructions: usize,
        first_traceable: usize,
    },
}

impl Layout {
    fn of(minor: u32) -> Option<Self> {
        let objects = |position, unit| Self {
            finalizing: Some(16),
            top: (24, None),
            previous: 24,
            code: 32,
            position,
            kind: Frames::Objects { unit },
            file: 104,
            characters: [48, 72],
        };
        let inline = |top, owner, instructions| Self {
            finalizing: (minor < 13).then_some(24),
            top,
            previous: if minor == 11 { 48 } else { 8 },
            code: if minor == 11 { 32 } else { 0 },
            position: 56,
            kind: Frames::Inline {
                owner,
                instructions,
                first_traceable: instructions - 16,
            },
            file: 112,
            characters: if minor == 11 { [48, 72] } else { [40, 56] },
        };
        Some(match minor {
            9 => objects(104, 1),
            10 => objects(96, 2),
            11 => inline((56, Some(8)), 69, 184),
            12 => inline((56, Some(0)), 70, 192),
            13 => inline((72, None), 70, 200),
            14 => inline((72, None), 74, 208),
            _ => return None,
        })
    }
}

pub struct Python {
    layout: Layout,
    /// The bits of a frame's word at `position` that belong to it.
    position_mask: usize,
    thread_state: extern "C" fn() -> usize,
    line_of: unsafe extern "C" fn(usize, c_int) -> c_int,
    code_type: usize,
    /// The state of the thread that is shutting Python down, or 0.
    finalizing: &'static AtomicUsize,
}

/// A line of a stack.
pub struct Frame {
    pub function: String,
    pub file: String,
    pub line: u32,
}

impl Python {
    #[inline(always)]
    pub fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    /// Makes the process's Python the current one, if it has one. Fails with the version of one
    /// that we cannot read.
    pub fn find() -> Result<(), String> {
        let private = libraries::modules()
            .into_iter()
            .filter(|it| it.is_named_like(&["libpython3"]));
        let mut providers = [Provider::global()]
            .into_iter()
            .chain(private.filter_map(|it| Provider::of(&it)));
        let provider = providers.find(|it| it.address("Py_GetVersion") != 0);
        let Some(provider) = provider.filter(|_| CURRENT.get().is_none()) else {
            return Ok(());
        };
        // SAFETY: the symbols are CPython's, which keeps its version as a C string.
        unsafe {
            let version: extern "C" fn() -> *const c_char =
                std::mem::transmute(provider.address("Py_GetVersion"));
            let version = CStr::from_ptr(version()).to_string_lossy();
            let short = || {
                version
                    .split([',', '(', '|', '['])
                    .next()
                    .unwrap_or_default()
                    .trim()
                    .to_owned()
            };
            let python = Self::new(&provider, &version).ok_or_else(short)?;
            libraries::keep_loaded(python.line_of as usize);
            count_deaths(python.code_type);
            CURRENT.get_or_init(|| python);
        }
        Ok(())
    }

    /// # Safety
    /// The provider's symbols must be those of a CPython with this version.
    unsafe fn new(provider: &Provider, version: &str) -> Option<Self> {
        // Layouts change between previews, whose numbers have letters.
        let (minor, patch) = version
            .split(' ')
            .next()?
            .strip_prefix("3.")?
            .split_once('.')?;
        patch.trim_end_matches('+').parse::<u32>().ok()?;
        let layout = Layout::of(minor.parse().ok()?)?;
        let symbol = |name| Some(provider.address(name)).filter(|&address| address != 0);
        let (code_type, runtime) = (symbol("PyCode_Type")?, symbol("_PyRuntime")?);
        // SAFETY: as the caller promises. The library is about to be kept for good.
        unsafe {
            // Objects of free-threaded builds, and of those that trace references, have longer heads.
            if word(code_type + TYPE) != symbol("PyType_Type")? {
                return None;
            }
            let published = || {
                (word(runtime) == usize::from_le_bytes(*b"xdebugpy")).then(|| word(runtime + 32))
            };
            Some(Self {
                layout,
                position_mask: match layout.kind {
                    Frames::Objects { .. } => u32::MAX as usize,
                    Frames::Inline { .. } => usize::MAX,
                },
                thread_state: std::mem::transmute::<usize, extern "C" fn() -> usize>(symbol(
                    "PyGILState_GetThisThreadState",
                )?),
                line_of: std::mem::transmute::<usize, unsafe extern "C" fn(usize, c_int) -> c_int>(
                    symbol("PyCode_Addr2Line")?,
                ),
                code_type,
                finalizing: AtomicUsize::from_ptr(
                    (runtime + layout.finalizing.or_else(published)?) as *mut usize,
                ),
            })
        }
    }

    /// Differs between stacks, and is 0 for a thread without one. It reads only the frames.
    #[inline(never)]
    pub fn fingerprint(&self) -> u64 {
        self.addresses().fold(0, |hash, frame| {
            // SAFETY: it is a frame of this thread's.
            let (code, position) = unsafe { self.code_and_position(frame) };
            let life = u64::from(deaths_at(code).load(Relaxed)) << 40;
            mix(hash ^ life ^ code as u64, position as u64)
        })
    }

    /// The stack as Python's own `traceback` has it, but from the innermost.
    pub fn stack(&self) -> Vec<Frame> {
        // SAFETY: they are frames of this thread's.
        self.addresses()
            .filter_map(|frame| unsafe { self.describe(frame) })
            .collect()
    }

    /// This thread's frames, from the innermost.
    #[inline(always)]
    fn addresses(&self) -> impl Iterator<Item = usize> {
        let (mut next, previous) = (self.innermost().unwrap_or(0), self.layout.previous);
        (0..DEPTH).map_while(move |_| {
            let frame = Some(next).filter(|&frame| frame != 0)?;
            // SAFETY: each frame points to its caller's, which outlives it.
            next = unsafe { word(frame + previous) };
            Some(frame)
        })
    }

    #[inline(always)]
    fn innermost(&self) -> Option<usize> {
        let state = Some((self.thread_state)()).filter(|&state| state != 0)?;
        // A shut-down first says so and then frees the other threads' states, though not their
        // frames. What was read before it has said so is therefore good.
        let is_alive = || [0, state].contains(&self.finalizing.load(Acquire));
        let follow = |from: usize, offset| {
            // SAFETY: it is this thread's state, or what that points to.
            let found = (from != 0 && is_alive()).then(|| unsafe { word(from + offset) });
            std::sync::atomic::fence(Acquire);
            found.filter(|_| is_alive())
        };
        let first = follow(state, self.layout.top.0)?;
        self.layout
            .top
            .1
            .map_or(Some(first), |offset| follow(first, offset))
    }

    /// # Safety
    /// `frame` must be one of this thread's.
    #[inline(always)]
    unsafe fn code_and_position(&self, frame: usize) -> (usize, usize) {
        // SAFETY: as the caller promises. From 3.14 on the lowest bits of a reference are a tag.
        unsafe {
            let (code, position) = (
                word(frame + self.layout.code),
                word(frame + self.layout.position),
            );
            (code & !7, position & self.position_mask)
        }
    }

    /// Nothing for a frame that Python does not show.
    ///
    /// # Safety
    /// `frame` must be one of this thread's.
    unsafe fn describe(&self, frame: usize) -> Option<Frame> {
        // SAFETY: as the caller promises; the code's fields are read once its type is certain.
        unsafe {
            let (code, position) = self.code_and_position(frame);
            let is_code = || code != 0 && word(code + TYPE) == self.code_type;
            let offset = match self.layout.kind {
                Frames::Objects { unit } => {
                    is_code().then(|| (position as c_int).saturating_mul(unit))?
                }
                Frames::Inline {
                    owner,
                    instructions,
                    first_traceable,
                } => {
                    let owner = *((frame + owner) as *const u8);
                    let first = (owner < FIRST_SHIM && is_code())
                        .then(|| word(code + first_traceable) as c_int)?;
                    let offset = position.wrapping_sub(code + instructions) as c_int;
                    (owner == GENERATOR || offset / 2 >= first).then_some(offset)?
                }
            };
            Some(Frame {
                file: self.string(word(code + self.layout.file)),
                function: self.string(word(code + self.layout.file + 8)),
                line: (self.line_of)(code, offset).try_into().unwrap_or(0),
            })
        }
    }

    /// # Safety
    /// `object` must be a live `str`.
    unsafe fn string(&self, object: usize) -> String {
        // SAFETY: as the caller promises. Its characters follow its head, unless it is an instance
        // of a subclass, which has a pointer there.
        let (bytes, width) = unsafe {
            let state = *((object + STRING_STATE) as *const u8);
            let (width, [ascii, other]) = (usize::from(state >> 2 & 7), self.layout.characters);
            let start = match state >> 5 & 3 {
                0b11 => object + ascii,
                0b01 => object + other,
                _ => word(object + other),
            };
            if start == 0 || ![1, 2, 4].contains(&width) {
                return String::new();
            }
            let length = word(object + LENGTH).min(MOST_CHARACTERS);
            (
                std::slice::from_raw_parts(start as *const u8, length * width),
                width,
            )
        };
        let point = |unit: &[u8]| {
            unit.iter()
                .rev()
                .fold(0, |point, &byte| point << 8 | u32::from(byte))
        };
        let characters = bytes.chunks(width).map(|unit| char::from_u32(point(unit)));
        characters
            .map(|it| it.unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect()
    }
}

/// Hashes two words into one.
#[inline(always)]
pub fn mix(first: u64, second: u64) -> u64 {
    let product =
        u128::from(first ^ 0xA076_1D64_78BD_642F) * u128::from(second ^ 0xE703_7ED1_A0B4_28DB);
    product as u64 ^ (product >> 64) as u64
}

#[inline(always)]
fn deaths_at(code: usize) -> &'static AtomicU32 {
    &DEATHS[(code >> 4) % DEATHS.len()]
}

/// Puts a counter in front of the deallocator of code objects. Nothing in one tells it from an
/// earlier one at its address, short of comparing all its lines.
///
/// # Safety
/// `code_type` must be `PyCode_Type`.
unsafe fn count_deaths(code_type: usize) {
    unsafe extern "C-unwind" fn free(code: usize) {
        deaths_at(code).fetch_add(1, Relaxed);
        // SAFETY: it is the type's own deallocator, given Python's argument.
        unsafe {
            std::mem::transmute::<usize, unsafe extern "C-unwind" fn(usize)>(
                FREE_CODE.load(Acquire),
            )(code)
        }
    }
    // SAFETY: as the caller promises. Python itself only reads that slot.
    let slot = unsafe { AtomicUsize::from_ptr((code_type + DEALLOCATOR) as *mut usize) };
    if FREE_CODE
        .compare_exchange(0, slot.load(Acquire), AcqRel, Acquire)
        .is_ok()
    {
        slot.store(free as *const () as usize, Release);
    }
}

/// # Safety
/// An aligned word must be readable there.
#[inline(always)]
unsafe fn word(address: usize) -> usize {
    // SAFETY: as the caller promises.
    unsafe { *(address as *const usize) }
}
