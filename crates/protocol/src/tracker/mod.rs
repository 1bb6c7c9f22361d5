//! The packets that one queue has in flight, and the pool of signals that times them.
//!
//! Signals come in [`Batch`]es. The submitter fills one batch at a time through its [`Tracker`].
//! Whoever holds a batch's try-lock may harvest it: the collector on its rounds, or the submitter
//! when it needs an empty batch. So neither ever waits for the other, and a signal is re-armed
//! only after its packet has completed it. A queue that has gone quiet leaves its surplus batches
//! to the other queues of its GPU, through [`Spares`].

mod batch;
mod pool;
mod submitter;

pub use batch::{BATCH, FreeSlot, Harvester, Room, Ticket, Work};
pub use pool::{Pool, Spares};
pub use submitter::Tracker;
