//! One start of the runtime, and what the program can ask of it.

pub mod control;
mod parts;
pub mod tags;

pub use parts::Session;
