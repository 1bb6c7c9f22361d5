//! The repeating step of a program.

pub mod pattern;
