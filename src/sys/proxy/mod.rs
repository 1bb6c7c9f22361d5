//! The queue that the program sees: a copy of a real queue's record, with our own ring, indices
//! and doorbell. It is one allocation that the GPUs can reach, since kernels read the record and
//! may submit to the queue.

mod record;
mod rings;

pub use record::{Proxy, ProxyBox};
pub use rings::RingWriter;
