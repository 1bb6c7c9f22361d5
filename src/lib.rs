//! The preload library. `docs/architecture.md` tells how the parts work together.
//!
//! Calls enter through [`hooks`] and [`lifecycle`], and leave through [`sys`]. Only those three
//! may use `unsafe`.

#[cfg(not(all(
    target_os = "linux",
    target_pointer_width = "64",
    target_endian = "little"
)))]
compile_error!("hsatap needs 64-bit little-endian Linux, as ROCm does");

#[forbid(unsafe_code)]
mod collector;
#[forbid(unsafe_code)]
mod failure;
mod hooks;
mod lifecycle;
#[forbid(unsafe_code)]
mod queue;
#[forbid(unsafe_code)]
mod record;
mod sanitizers;
#[forbid(unsafe_code)]
mod session;
#[forbid(unsafe_code)]
mod steering;
mod sys;
