//! Analyses of a run's traces. All of them stream, and keep a bounded amount of state.

#![forbid(unsafe_code)]

pub mod activity;
pub mod arguments;
mod busy;
mod dependencies;
pub mod diff;
mod filter;
pub mod labels;
pub mod listing;
mod model;
pub mod names;
mod numbering;
mod options;
pub mod order;
pub mod report;
mod scope;
pub mod sites;
mod steps;
mod timeline;

pub use filter::{Filter, matches_kernel};
pub use scope::{ProcessView, Scope};
