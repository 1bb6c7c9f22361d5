//! What RCCL has said of its communicators and operations.

use super::Text;
use crate::format::operation::{Element, Function};
use std::fmt;

/// What all members know a communicator by. It displays as RCCL's log has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CommunicatorId(pub u64);

impl fmt::Display for CommunicatorId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// A text, since JSON's readers would round the number.
#[cfg(feature = "serde")]
impl serde::Serialize for CommunicatorId {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

/// One member's view of a communicator. A process that drives several GPUs has one for each.
#[derive(Clone, Debug)]
pub struct Communicator {
    pub id: CommunicatorId,
    pub rank: u32,
    /// ROCm 7.0 does not tell.
    pub size: Option<u32>,
    /// What the program called it; mostly empty.
    pub name: Text,
    /// That of its GPU, or empty.
    pub pci_address: Text,
    /// The sequence number of its latest collective, recorded or not.
    pub submitted: u64,
    pub destroyed: bool,
    pub(crate) entry: u32,
}

/// A collective, or a send or a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operation {
    /// A place in [`crate::Trace::communicators`].
    pub communicator: u32,
    pub function: Function,
    pub element: Element,
    /// From 1, within its [`Channel`].
    pub sequence: u64,
    /// The peer or the root, by its rank in the communicator.
    pub peer: u32,
    /// Of elements, as the call gave it.
    pub count: u64,
}

impl Operation {
    pub fn bytes(&self) -> Option<u64> {
        Some(self.count.saturating_mul(self.element.bytes()?))
    }

    /// The peer or the root, if it has one.
    pub fn partner(&self) -> Option<u32> {
        (self.function.has_root() || self.function.is_point_to_point()).then_some(self.peer)
    }

    /// `own` is the communicator at [`Self::communicator`].
    pub fn channel(&self, own: &Communicator) -> Channel {
        Channel {
            communicator: own.id,
            route: match self.function {
                Function::Send => Some((own.rank, self.peer)),
                Function::Recv => Some((self.peer, own.rank)),
                _ => None,
            },
        }
    }
}

/// What is numbered together: operations with the same channel and sequence number meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Channel {
    pub communicator: CommunicatorId,
    /// The ranks of the sender and the receiver, or nothing for the collectives.
    pub route: Option<(u32, u32)>,
}
