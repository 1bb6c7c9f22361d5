//! The parts of the HSA runtime's binary interface that hsatap uses, for ROCm 5.2 and later.
//!
//! Declared here so that nothing of ROCm is needed to build, and one binary fits every release.

pub mod functions;
pub mod packet;
pub mod table;
pub mod types;

pub use packet::Packet;
pub use types::*;
