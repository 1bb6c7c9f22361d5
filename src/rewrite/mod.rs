//! From one of the program's packets to those for the GPU, and to its record in the trace.
//!
//! A packet changes in one way only: if it has no completion signal, it gets one of ours. All that
//! is put between packets is barrier-AND packets with a signal of ours.
//!
//! [`general::rewrite`] does all of it, from a queue's [`State`] and its [`Services`].
//! [`fast::rewrite`] does the same for what nearly all packets are, or else nothing.

pub mod fast;
pub mod general;
mod held_names;
mod launches;
mod reservations;
mod services;
mod state;
#[cfg(test)]
mod tests;

pub use held_names::HeldNames;
pub use reservations::Reservations;
pub use services::{Origin, Services, Tag};
pub use state::State;
