//! Starting a program with the shim in it.

#[allow(unsafe_code)]
pub mod child;
pub mod preload;
pub mod program;
