//! What a thread keeps of the HIP call that it is in, and of its latest short ones.

use std::cell::Cell;

/// What the trace must be told when a call comes to submit packets.
#[derive(Clone, Copy)]
pub enum Detail {
    /// With the launch's number.
    GraphLaunch(u64),
    /// An end without a pointer is a symbol on the GPU.
    Copy {
        bytes: u64,
        source: Option<u64>,
        destination: Option<u64>,
    },
}

pub struct OpenCall {
    /// 0 outside a call.
    pub(super) context: Cell<u32>,
    /// The handle of the stream of its latest launch.
    pub launch_stream: Cell<u64>,
    pub(super) loaded_code: Cell<bool>,
    pub(super) detail: Cell<Option<Detail>>,
    /// Whether the trace has been told of that.
    pub(super) has_part: Cell<bool>,
    /// The short calls that are not in the trace yet: the first's beginning, the last's end, and
    /// the ticks spent in them as their record has those.
    pub(super) short_begin: Cell<u64>,
    pub(super) short_end: Cell<u64>,
    pub(super) short_ticks: Cell<u64>,
}

impl OpenCall {
    pub(super) const fn none() -> Self {
        Self {
            context: Cell::new(0),
            launch_stream: Cell::new(0),
            loaded_code: Cell::new(false),
            detail: Cell::new(None),
            has_part: Cell::new(false),
            short_begin: Cell::new(0),
            short_end: Cell::new(0),
            short_ticks: Cell::new(0),
        }
    }

    /// The call's detail, and whether this has given it out before.
    pub fn next_part(&self) -> Option<(Detail, bool)> {
        Some((self.detail.get()?, self.has_part.replace(true)))
    }
}
