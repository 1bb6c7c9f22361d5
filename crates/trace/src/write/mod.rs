//! Writing a trace through a shared mapping, so that the file itself is the buffer.
//!
//! A [`TraceFile`] hands chunks to single-writer streams: [`PacketStream`] and [`EventStream`].
//! Appending takes no lock and makes no system call as long as someone calls
//! [`TraceFile::maintain`] often enough; otherwise the appender does that work itself.

mod chunks;
mod file;
mod mapping;
mod names;
mod stream;

pub use file::{Origin, Outcomes, RecordRef, TraceFile};
pub use names::{Live, Priority};
pub use stream::{EventStream, FreeRecord, PacketRecord, PacketStream};
