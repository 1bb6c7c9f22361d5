//! A *trial* runs two of a program's operations alone, in a chosen order, and notes what each wrote.
//!
//! `hsatap races` leaves its [`Trial`]s in an [`Exchange`] folder and runs the program again. There
//! the shim's [`Conductor`] carries them out one after another, and leaves an [`Outcome`] for each.
#![forbid(unsafe_code)]

mod conductor;
mod exchange;
mod trial;

pub use conductor::{Conductor, Held, Role, Stage};
pub use exchange::{Exchange, VARIABLE};
pub use trial::{Choice, Contents, Outcome, Region, Trial};
