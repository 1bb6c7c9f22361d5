//! Safe types over the operating system, the dynamic loader and the HSA runtime.

pub mod clock;
pub mod driver;
pub mod forks;
pub mod libraries;
mod lock;
pub mod process;
pub mod proxy;
mod published;
pub mod runtime;
mod sanitizers;
pub mod stack;

pub use lock::{OwnedLock, OwnedLockGuard, Refusal};
pub use published::{Published, leak};
