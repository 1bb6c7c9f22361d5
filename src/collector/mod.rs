//! The one thread that polls: it records completions, keeps the heartbeat, prepares the file,
//! opens gates and forwards what no doorbell call does.

mod clocks;
mod round;
mod thread;
mod window;

pub use thread::Collector;
