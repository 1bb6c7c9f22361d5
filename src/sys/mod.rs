//! Safe types over the operating system, the dynamic loader and the HSA runtime.

pub mod clock;
pub mod forks;
pub mod libraries;
pub mod process;
mod queue;
pub mod runtime;
mod sharing;
pub mod stack;

pub use queue::{QueueCell, QueueRef};
pub use sharing::{HandlerState, Published};
