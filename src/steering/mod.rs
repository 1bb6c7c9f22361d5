//! Changing what runs when: each GPU's plan, and the gates that serialise, shuffle and hold
//! kernels for trials.

mod drain;
mod plan;
mod scheduler;
mod stage;
mod trials;
mod waker;

pub use drain::InFlight;
pub use plan::{Plan, PlanCell};
pub use scheduler::{End, Gate, GateScheduler, Until};
pub use trials::{Arrival, Trials};
pub use waker::Waker;
