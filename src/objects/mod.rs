//! What we know of the runtime's objects: GPUs, signals, kernels, copies, buffers and waits.
//! All of it belongs to one start of the runtime, apart from the streams and graphs of HIP.

pub mod allocations;
pub mod copies;
pub mod faults;
mod gpu;
mod handles;
pub mod hip;
pub mod kernels;
pub mod signals;
pub mod waits;

pub use gpu::{Gpu, Gpus};
