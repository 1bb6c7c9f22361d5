//! The trace file: its [`format`], the mapped [`write`]r and the recovering reader.
//!
//! [`Trace::open`] reads one process's file, and [`Run::open`] a folder of them.

pub mod control;
pub mod distribution;
pub mod format;
mod lock;
pub mod members;
mod model;
pub mod open_files;
#[forbid(unsafe_code)]
mod read;
pub mod run;
pub mod short_names;
pub mod synthetic;
pub mod text;
pub mod units;
pub mod write;

pub use format::arguments::Access;
pub use format::names::{Activity, FaultKind, NoteKind};
pub use format::operation::{Element, Function};
pub use format::record::Kind;
pub use format::request::Ask;
pub use model::*;
pub use read::{Bookmarks, Cause, Collective, Collectives, Error, Identity, Packets, Trace};
pub use run::Run;
