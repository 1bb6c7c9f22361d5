//! Analyses of a run's traces. All of them stream, and keep a bounded amount of state.

#![forbid(unsafe_code)]

pub mod distribution;
pub mod names;
pub mod report;
pub mod steps;
