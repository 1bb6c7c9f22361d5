//! What we know of the runtime's objects: GPUs, signals, kernels, copies, buffers and waits.
//! All of it belongs to one start of the runtime, apart from what is HIP's or RCCL's.

pub mod allocations;
pub mod arguments;
pub mod buffers;
pub mod collectives;
pub mod copies;
pub mod faults;
mod gpu;
mod handles;
pub mod hip;
pub mod kernels;
pub mod layouts;
pub mod signals;
pub mod waits;

pub use gpu::{Gpu, Gpus};
