//! The process's trace, and the host side of what goes into it: threads, ranges, calls and stacks.

pub mod calls;
pub mod communicator;
pub mod context;
mod context_cache;
mod interner;
mod open_call;
mod properties;
pub mod ranges;
mod recorder;
mod sites;
pub mod thread;
mod threads;

pub use interner::{Interner, hash};
pub use recorder::Recorder;

/// Lets go of the trace and of all that refers to it, without touching any of it.
pub fn forget() {
    Recorder::forget();
    ranges::forget_process_wide();
    thread::with_local(|local| local.take_waiting_edges().for_each(drop));
    thread::revise_contexts();
}
