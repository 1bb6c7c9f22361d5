//! Changing what runs when: the user's choices, and the gates that serialise and shuffle.

pub mod control;
mod drain;
mod holds;

pub use holds::{End, Gate, Holds, Until};
