//! Writing a trace. Its image in memory is either the mapped file or a buffer that a thread copies.
//!
//! A [`TraceFile`] hands chunks to single-writer streams: [`PacketStream`] and [`EventStream`].
//! Appending takes no lock and makes no system call as long as someone calls
//! [`TraceFile::maintain`] often enough; otherwise the appender does that work itself. Names are
//! defined through a [`Naming`].

mod behind;
mod chunks;
mod collection;
mod disk;
mod file;
mod heap;
mod memory;
mod naming;
mod open_ranges;
mod passes;
mod slots;
mod stream;

pub use collection::Holder;
pub use disk::DiskTrouble;
pub use file::{Origin, Outcomes, RecordRef, TraceFile, Writer};
pub use heap::{Defined, Live};
pub use naming::Naming;
pub use stream::{EventStream, FreeRecord, PacketStream};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A panic has been reported by whoever caught it, and leaves nothing here half changed for long.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
