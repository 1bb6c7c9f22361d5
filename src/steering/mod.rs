//! Changing what runs when: each GPU's plan, and the gates that serialise and shuffle.

mod drain;
mod plan;
mod scheduler;
mod waker;

pub use drain::InFlight;
pub use plan::{Plan, PlanCell};
pub use scheduler::{End, Gate, GateScheduler, Until};
pub use waker::Waker;
