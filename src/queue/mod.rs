//! Traced queues: from the reservation of a slot to the packets that reach the GPU.

mod forwarding;
pub mod producer;
mod queues;
mod services;
mod tag_times;
mod traced;

pub use queues::Queues;
pub use services::GpuServices;
pub use tag_times::{TagTime, TagTimes};
pub use traced::{Activity, Proxy, ProxyBox};
