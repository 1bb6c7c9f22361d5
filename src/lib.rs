//! The preload library. `docs/architecture.md` tells how the parts work together.
//!
//! Calls enter through [`hooks`] and leave through [`sys`]. Only those two may use `unsafe`.
//! The modules are listed from the top down: each uses only those after it.

#[cfg(not(all(
    target_os = "linux",
    target_pointer_width = "64",
    target_endian = "little"
)))]
compile_error!("hsatap needs 64-bit little-endian Linux, as ROCm does");

mod hooks;

#[forbid(unsafe_code)]
mod lifecycle;

#[forbid(unsafe_code)]
mod watchdog;

#[forbid(unsafe_code)]
mod collector;

#[forbid(unsafe_code)]
mod session;

#[forbid(unsafe_code)]
mod queue;

#[forbid(unsafe_code)]
mod rewrite;

#[forbid(unsafe_code)]
mod steering;

#[forbid(unsafe_code)]
mod objects;

#[forbid(unsafe_code)]
mod record;

#[forbid(unsafe_code)]
mod config;

#[forbid(unsafe_code)]
mod failure;

#[forbid(unsafe_code)]
mod planted;

mod sys;
