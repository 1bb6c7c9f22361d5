//! What a trace says, as plain data. Times are nanoseconds on the traced host's `CLOCK_BOOTTIME`.
//!
//! Id 0 means unknown or none, and a damaged file may use ids that it does not define. Texts are
//! the user's: pass them through [`crate::text::printable`] on the way to a terminal.

mod arguments;
mod collectives;
mod host;
mod kernel;
mod names;
mod process;
mod records;
mod registers;
mod requests;
mod table;

pub use arguments::{Argument, Arguments, Buffer, Pointer};
pub use collectives::{Channel, Communicator, CommunicatorId, Operation};
pub use host::{Context, Frame, GraphNode, HostCall, Role, ShortCalls, Submission};
pub use kernel::{Kernel, Launch};
pub use names::{
    Allocation, Fault, Gpu, Module, Note, Queue, Range, Signal, Site, Thread, ThreadWait,
};
pub use process::{Accounting, Damage, Mode, Process, ProcessState};
pub use records::{
    Comparison, Condition, Mark, MemoryCopy, Packet, RangeInstance, RecordingChange, State, Waits,
    WhyUntimed,
};
pub use registers::{Limit, Occupancy, Registers};
pub use requests::{Launched, Request};
pub use table::Table;

/// Text from a trace. Entries share it, so repeated names cost no memory.
pub type Text = std::sync::Arc<str>;
