//! The trace file: its [`format`], the mapped [`write`]r and the recovering reader.

pub mod format;
mod model;
pub mod text;
pub mod write;

pub use format::names::{FaultKind, NoteKind};
pub use format::record::Kind;
pub use model::*;
