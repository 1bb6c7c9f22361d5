//! The hooks that serve every HIP function.
//!
//! None takes a floating-point argument, so all that they have to pass on is six registers and a known
//! number of words on the stack.

use super::description::{Description, StreamIs, Subject};
use super::requests;
use crate::failure::{contained, unnoticed};
use crate::objects::collectives::Graphs;
use crate::objects::hip::{Hip, PER_THREAD_STREAM};
use crate::record::calls::{self, Detail, Label};
use crate::record::thread::with_local;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Where the stream is in `hipLaunchConfig_t` and in `HIP_LAUNCH_CONFIG`.
const STREAM_IN_CONFIG: u64 = 32;

/// What was in each slot before [`hook`], and before [`inner_hook`].
pub static NEXT: [AtomicUsize; 512] = [const { AtomicUsize::new(0) }; _];
pub static INNER_NEXT: [AtomicUsize; 512] = [const { AtomicUsize::new(0) }; _];

type Next<const WORDS: usize> =
    unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, OnStack<WORDS>) -> u32;

pub trait Hooked {
    const DESCRIPTION: &'static Description;
}

/// The registers are taken, so this goes on the stack whatever its size.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct OnStack<const WORDS: usize>([u64; WORDS]);

/// Defines `all`, which gives each function's description and the addresses of its two hooks.
macro_rules! functions {
    ($($slot:literal $name:ident/$words:literal = $description:expr;)*) => {
        pub fn all() -> Vec<(&'static super::description::Description, [usize; 2])> {
            use super::hook::{Hooked, hook, inner_hook};
            vec![$({
                struct This;
                impl Hooked for This {
                    const DESCRIPTION: &'static super::description::Description =
                        &$description.named($slot, stringify!($name));
                }
                (This::DESCRIPTION, [hook::<This, $words> as *const () as usize, inner_hook::<This, $words> as *const () as usize])
            }),*]
        }
    };
}
pub(super) use functions;

/// # Safety
/// It must stand in the slot of `F`, which has `WORDS` on the stack, with the former one in [`NEXT`].
pub unsafe extern "C-unwind" fn hook<F: Hooked, const WORDS: usize>(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    rest: OnStack<WORDS>,
) -> u32 {
    let description = F::DESCRIPTION;
    let word = |at: usize| match at {
        0..6 => [a, b, c, d, e, f][at],
        _ => rest.0.get(at - 6).copied().unwrap_or(0),
    };
    // SAFETY: the arguments are those of the program's call, which the former function takes. On
    // success that has written any new handle.
    unsafe {
        let next = NEXT[description.function.number as usize].load(Relaxed);
        let next = std::mem::transmute::<usize, Next<WORDS>>(next);
        let (label, detail) = label(description, word);
        let call = || next(a, b, c, d, e, f, rest);
        let status =
            with_local(|local| calls::make(local, &description.function, label, detail, call));
        if status == 0 && description.subject.has_effect() {
            contained(|| take_effect(description.subject, label, [a, b]));
        }
        status
    }
}

/// Stands behind [`hook`] while arguments are recorded, so that it costs nothing otherwise.
///
/// # Safety
/// As for that, with the former function in [`INNER_NEXT`].
pub unsafe extern "C-unwind" fn inner_hook<F: Hooked, const WORDS: usize>(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    rest: OnStack<WORDS>,
) -> u32 {
    let description = F::DESCRIPTION;
    let mut words = [a, b, c, d, e, f, 0, 0, 0, 0, 0, 0, 0, 0];
    words[6..6 + WORDS].copy_from_slice(&rest.0);
    // SAFETY: the arguments are those of the program's call, which the former function takes.
    unsafe {
        let next = INNER_NEXT[description.function.number as usize].load(Relaxed);
        let next = std::mem::transmute::<usize, Next<WORDS>>(next);
        let stream = stream_handle(description, |at| words[at]);
        requests::make(description, stream, &words, &|| {
            next(a, b, c, d, e, f, rest)
        })
    }
}

/// # Safety
/// The words must be the first of a call about this subject that has succeeded.
unsafe fn take_effect(subject: Subject, label: Label, [first, second]: [u64; 2]) {
    // SAFETY: as the caller promises; only calls that write a handle there come to ask.
    let new = || unsafe { word_at(first) };
    match subject {
        Subject::NewStream => Hip::get().stream_created(new()),
        Subject::NewGraph => Hip::get().graph_created(new()),
        _ => {}
    }
    let Some(graphs) = Graphs::current() else {
        return;
    };
    unnoticed(|_| match subject {
        Subject::NewGraph => graphs.instantiated(new(), second),
        Subject::GraphUpdate => graphs.instantiated(first, second),
        Subject::GraphClone => graphs.cloned(new(), second),
        Subject::GraphEnd => graphs.destroyed(first),
        Subject::CaptureBegin { is_new } => {
            graphs.capture_began(label.stream.map_or(0, |it| it.0), is_new)
        }
        Subject::CaptureEnd => graphs.capture_ended(),
        _ => {}
    });
}

/// # Safety
/// `word` must give the arguments of a call of that function.
#[inline(always)]
unsafe fn stream_handle(description: &Description, word: impl Fn(usize) -> u64) -> Option<u64> {
    match description.stream {
        StreamIs::Unknown => None,
        StreamIs::Default => Some(0),
        StreamIs::Own => Some(PER_THREAD_STREAM),
        StreamIs::OwnOr(at) if word(at) == 0 => Some(PER_THREAD_STREAM),
        StreamIs::Word(at) | StreamIs::OwnOr(at) => Some(word(at)),
        StreamIs::InConfig if word(0) == 0 => None,
        // SAFETY: as the caller promises.
        StreamIs::InConfig => Some(unsafe { word_at(word(0) + STREAM_IN_CONFIG) }),
    }
}

/// # Safety
/// `word` must give the arguments of a call of that function.
#[inline(always)]
unsafe fn label(description: &Description, word: impl Fn(usize) -> u64) -> (Label, Option<Detail>) {
    // SAFETY: as the caller promises.
    let handle = unsafe { stream_handle(description, &word) };
    let mut label = Label {
        stream: handle.map(|handle| (handle, stream_number as _)),
        ..Label::default()
    };
    let mut detail = None;
    match description.subject {
        Subject::Graph | Subject::GraphUpdate => label.graph = Hip::get().graph(word(0)),
        Subject::GraphLaunch => {
            label.graph = Hip::get().graph(word(0));
            detail = Some(Detail::GraphLaunch(Hip::get().count_launch(word(0))));
            if let Some(graphs) = Graphs::current().filter(|it| it.may_communicate(word(0))) {
                unnoticed(|_| graphs.launching(word(0)));
            }
        }
        Subject::Address => label.address = word(1),
        Subject::Copy { to, from, size } => {
            detail = Some(Detail::Copy {
                bytes: size
                    .iter()
                    .fold(1, |bytes, &at| word(at).saturating_mul(bytes)),
                source: from.map(&word),
                destination: to.map(&word),
            });
        }
        _ => {}
    }
    (label, detail)
}

fn stream_number(handle: u64) -> u32 {
    Hip::get().stream(handle)
}

/// # Safety
/// A word must be readable there.
unsafe fn word_at(address: u64) -> u64 {
    // SAFETY: as the caller promises.
    unsafe { (address as *const u64).read_unaligned() }
}
