//! The trace file: its [`format`], the mapped [`write`]r and the recovering reader.

pub mod format;
pub mod write;
