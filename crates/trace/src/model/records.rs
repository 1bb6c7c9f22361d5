//! What is streamed from the file and never held whole.

use crate::format::record::Kind;
use std::fmt;

/// What is known of a packet's or copy's end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// Finished, with usable times.
    Timed,
    /// Finished, but its stamps are zero or reversed. Counts as untimed.
    InvalidTimes,
    /// Finished without times, as seen or as later packets prove. Counts as untimed.
    Untimed,
    /// Untracked, and nothing proves that it has or has not finished. Counts as untimed.
    Unknown,
    /// Tracked and not seen to finish, or untracked and behind such a packet.
    Unfinished,
    /// Its queue or the runtime went away first. Counts as unfinished.
    Abandoned,
}

impl State {
    /// Whether it is known to have finished.
    #[inline]
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Timed | Self::InvalidTimes | Self::Untimed)
    }

    /// Whether it counts as unfinished.
    #[inline]
    pub fn is_unfinished(self) -> bool {
        matches!(self, Self::Unfinished | Self::Abandoned)
    }
}

/// Why a packet counts as untimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Serialize),
    serde(rename_all = "kebab-case")
)]
pub enum WhyUntimed {
    NotSampled,
    SharedSignal,
    SignalLost,
    BadStamps,
    NotCollected,
}

impl WhyUntimed {
    /// The reason in words, to follow a count of kernels.
    pub fn describe(self) -> &'static str {
        match self {
            Self::NotSampled => "not in light mode's sample",
            Self::SharedSignal => "in flight together on one completion signal of the program's",
            Self::SignalLost => {
                "with a completion signal that was destroyed early or could not be watched"
            }
            Self::BadStamps => "with missing or reversed time stamps from the GPU",
            Self::NotCollected => {
                "finished, but not yet collected when the trace was read or the process ended"
            }
        }
    }
}

/// A packet of the program's, or an injected one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet {
    pub kind: Kind,
    /// A kernel's launch id; for other kinds see [`Kind`].
    pub argument: u32,
    /// An id for [`crate::Trace::arguments`], or 0.
    pub kernel_arguments: u32,
    /// An id for [`crate::Trace::context`], or 0.
    pub context: u32,
    /// Its index in the program's queue: the dispatch id. An injected packet has its neighbour's.
    pub index: u64,
    pub submit_ns: u64,
    /// It starts only when all earlier packets of its queue have finished.
    pub barrier_bit: bool,
    /// It was meant to run alone on its GPU.
    pub serialized: bool,
    /// The shim watched for its end.
    pub tracked: bool,
    pub state: State,
    /// Nothing if it is timed or unfinished.
    pub why_untimed: Option<WhyUntimed>,
    /// The handle of the program's completion signal, or 0.
    pub signal: u64,
    pub waits: Waits,
    /// The GPU's raw stamps if it is `Timed` or has `InvalidTimes`; otherwise 0.
    pub start_tick: u64,
    pub end_tick: u64,
    /// Times if it is `Timed`; otherwise 0.
    pub start_ns: u64,
    pub end_ns: u64,
}

impl Packet {
    /// Whether it launches a kernel.
    #[inline]
    pub fn is_kernel(&self) -> bool {
        self.kind == Kind::Kernel
    }

    /// Whether it is a barrier of any origin: no later packet starts before it has finished.
    #[inline]
    pub fn is_barrier(&self) -> bool {
        !matches!(self.kind, Kind::Kernel | Kind::Opaque)
    }

    /// Whether the shim added it.
    #[inline]
    pub fn is_injected(&self) -> bool {
        self.kind as u8 >= Kind::Marker as u8
    }

    /// How long it ran; 0 unless it is `Timed`.
    #[inline]
    pub fn duration_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns)
    }
}

/// The signals that a packet waits for. Handles of 0 are unused places.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waits {
    Nothing,
    /// Until each has been 0.
    All([u64; 5]),
    /// Until one is 0.
    Any([u64; 5]),
    Value {
        signal: u64,
        until: Comparison,
    },
}

impl Waits {
    /// The handles.
    pub fn signals(&self) -> impl Iterator<Item = u64> + use<> {
        let handles = match *self {
            Self::Nothing => [0; 5],
            Self::All(handles) | Self::Any(handles) => handles,
            Self::Value { signal, .. } => [signal, 0, 0, 0, 0],
        };
        handles.into_iter().filter(|&handle| handle != 0)
    }
}

/// How a signal's value is compared, with HSA's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Equal = 0,
    NotEqual = 1,
    Less = 2,
    AtLeast = 3,
}

/// What a waiter wants of a signal's value. It displays as, say, `>= 3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Comparison {
    pub condition: Condition,
    pub value: i64,
    pub mask: i64,
}

impl Comparison {
    /// What AND and OR barriers and copies wait for.
    pub const ZERO: Self = Self::new(Condition::Equal, 0);

    /// A comparison of all bits.
    pub const fn new(condition: Condition, value: i64) -> Self {
        Self {
            condition,
            value,
            mask: -1,
        }
    }

    pub fn from_words(condition: u64, value: u64, mask: u64) -> Self {
        use Condition::*;
        let condition = [Equal, NotEqual, Less, AtLeast][condition as usize & 3];
        Self {
            condition,
            value: value as i64,
            mask: mask as i64,
        }
    }

    /// Whether a signal with this value ends the wait.
    pub fn holds_for(self, signal_value: i64) -> bool {
        let masked = signal_value & self.mask;
        match self.condition {
            Condition::Equal => masked == self.value,
            Condition::NotEqual => masked != self.value,
            Condition::Less => masked < self.value,
            Condition::AtLeast => masked >= self.value,
        }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}",
            ["==", "!=", "<", ">="][self.condition as usize],
            self.value
        )?;
        if self.mask != -1 {
            write!(f, " under mask {:#x}", self.mask)?;
        }
        Ok(())
    }
}

/// An asynchronous copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryCopy {
    pub context: u32,
    pub submit_ns: u64,
    pub state: State,
    pub bytes: u64,
    /// A GPU number, or `None` for the host.
    pub source: Option<u32>,
    pub destination: Option<u32>,
    /// The handle of its completion signal.
    pub signal: u64,
    /// Handles of the signals that must be 0 first; unused places are 0.
    pub dependencies: [u64; 9],
    /// Times if it is `Timed`; otherwise 0.
    pub start_ns: u64,
    pub end_ns: u64,
}

/// One pass through a range, on the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RangeInstance {
    /// An id for [`crate::Trace::range`].
    pub range: u32,
    /// The id of the thread that began it.
    pub thread: u32,
    pub begin_ns: u64,
    /// `None` if it never ended.
    pub end_ns: Option<u64>,
}

/// An instant that the program labelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// An id for [`crate::Trace::text`].
    pub text: u32,
    pub thread: u32,
    pub ns: u64,
}

/// What was recorded from some time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecordingChange {
    pub ns: u64,
    /// One bit for each recorded GPU; 0 while paused.
    pub gpu_mask: u64,
    pub serializing: bool,
}
