//! Defining names, and coming back to them.

use super::collection::{Phase, Section};
use super::heap::{Defined, Heap};
use crate::format::entry::{Entry, Weak};
use crate::format::names::{Bytes, MAX_TEXT_BYTES};

/// While this lives, the ids that it has given out are valid. Before it goes, each must have been
/// put in a record, another name or a [`super::Holder`], or else be kept as a [`Weak`].
///
/// A thread may have only one, and must not wait for a lock that is held while one is begun.
pub struct Naming<'a> {
    pub(super) heap: &'a Heap,
    pub(super) section: Section<'a>,
}

impl Naming<'_> {
    /// Adds a name. This takes a lock, so callers remember what they get.
    pub fn define(&self, entry: &impl Entry) -> Defined {
        let phase = self.section.phase;
        let defined = self.heap.define(entry, phase == Phase::Sweeping);
        if phase == Phase::Marking {
            // With all that it needs, whose holders may let go before they are asked.
            self.heap.mark(defined.id);
        }
        defined
    }

    /// Adds a text, cut to [`MAX_TEXT_BYTES`].
    pub fn text(&self, text: &[u8]) -> Weak {
        self.bytes(&text[..text.len().min(MAX_TEXT_BYTES)])
    }

    /// Adds up to 4 GiB of bytes, as a chain of pieces. The id is 0 unless all found room.
    pub fn bytes(&self, bytes: &[u8]) -> Weak {
        let mut rest = Weak::default();
        for mut piece in Bytes::pieces(bytes) {
            piece.rest = rest.id();
            rest = self.define(&piece).weak;
            if rest.id() == 0 {
                break;
            }
        }
        rest
    }

    /// The id of an earlier name, unless it has gone. This takes no lock.
    pub fn revive(&self, name: Weak) -> Option<u32> {
        let (id, phase) = (name.id(), self.section.phase);
        if phase == Phase::Sweeping && !self.heap.is_marked(id) || !self.heap.holds(name) {
            return None;
        }
        if phase == Phase::Marking {
            self.heap.mark(id);
        }
        Some(id)
    }
}
