//! What a kernel was launched with.

use super::Text;
use crate::Access;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Arguments {
    /// The kernel's; empty for those of a copy.
    pub symbol: Text,
    pub list: Vec<Argument>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    /// From 1.
    pub number: u32,
    pub name: Option<Text>,
    pub type_name: Option<Text>,
    pub bytes: Vec<u8>,
    /// The argument itself, or the words in it that point into a buffer.
    pub pointers: Vec<Pointer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pointer {
    /// Its offset among the bytes of all arguments.
    pub position: u32,
    /// Its offset in a structure. Such a word only looks like a pointer, and may be stale padding.
    pub inside_at: Option<u32>,
    pub address: u64,
    pub access: Access,
    /// The buffer that it points into, or a little past.
    pub buffer: Option<Buffer>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Buffer {
    /// From 1, in the order of allocation.
    pub number: u64,
    pub address: u64,
    pub bytes: u64,
    /// Ids for [`crate::Trace::context`], or 0.
    pub allocated_in: u32,
    pub freed_in: u32,
    /// Whether it had been freed when the kernel was launched.
    pub is_freed: bool,
}

impl Arguments {
    pub fn pointers(&self) -> impl Iterator<Item = (&Argument, &Pointer)> {
        let all = self.list.iter();
        all.flat_map(|argument| argument.pointers.iter().map(move |it| (argument, it)))
    }
}

impl Argument {
    /// Its bytes as an unsigned number, if they are at most eight.
    pub fn word(&self) -> Option<u64> {
        let mut word = [0; 8];
        word.get_mut(..self.bytes.len())?
            .copy_from_slice(&self.bytes);
        Some(u64::from_le_bytes(word))
    }

    /// Such as `argument 2 (out)`, or `the word at byte 8 of argument 1`.
    pub fn label(&self, pointer: Option<&Pointer>) -> String {
        let name = self.name.as_ref().map(|name| format!(" ({name})"));
        let inside = pointer
            .and_then(|it| it.inside_at)
            .map(|at| format!("the word at byte {at} of "));
        format!(
            "{}argument {}{}",
            inside.unwrap_or_default(),
            self.number,
            name.unwrap_or_default()
        )
    }
}

impl Pointer {
    /// How far it lies from its buffer's start.
    pub fn offset(&self) -> Option<u64> {
        Some(self.address.wrapping_sub(self.buffer?.address))
    }
}

impl Buffer {
    pub fn end(&self) -> u64 {
        self.address.saturating_add(self.bytes)
    }
}
