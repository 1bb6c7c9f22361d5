//! Finds a missing wait from a run that passed.
//!
//! [`Program`] reads what a process asked of HIP. The [`Finder`] orders that work and keeps the
//! unordered pairs that may touch the same memory. A [`Search`] has those run in both orders, and its
//! [`Report`] grades them.
#![forbid(unsafe_code)]

mod case;
mod finder;
mod graph;
mod order;
mod program;
mod report;
mod search;
mod work;

pub use finder::{Evidence, Finder, Pair, Step};
pub use order::{Stream, TooWide};
pub use program::Program;
pub use report::{Grade, Race, Report};
pub use search::Search;
pub use work::{Kind, Touch, Work};
