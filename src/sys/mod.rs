//! Safe types over the operating system, the dynamic loader, the runtimes and CPython.

pub mod clock;
mod code;
pub mod driver;
pub mod forks;
pub mod hip;
pub mod hip_graphs;
pub mod hip_queries;
pub mod libraries;
mod lock;
pub mod memory;
pub mod process;
pub mod proxy;
mod published;
pub mod python;
pub mod runtime;
mod sanitizers;
pub mod stack;

pub use lock::{OwnedLock, OwnedLockGuard, Refusal};
pub use published::{Published, leak};
