//! A kernel, copy, fill or free, and the memory that it may touch.

use hsatap_trace::{Access, Arguments, Buffer};
use std::ops::Range;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Kernel,
    /// A fill too.
    Copy,
    Free,
}

#[derive(Clone, Debug, Default)]
pub struct Work {
    pub kind: Kind,
    /// Equal for the passes of a loop: the same kernel or call, from the same line.
    pub signature: u32,
    pub context: u32,
    /// That of its first kernel, or 0.
    pub launch: u32,
    /// Its call's place among its stream's.
    pub ordinal: u32,
    /// Its place among the kernels of a graph's launch, from 0.
    pub node: Option<u32>,
    pub touches: Rc<[Touch]>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Touch {
    /// The argument's number, and the pointer's offset among all arguments.
    pub argument: u32,
    pub position: u32,
    pub address: u64,
    /// Known only for a copy, a fill or a free. A kernel may touch all of the buffer.
    pub bytes: Option<u64>,
    pub access: Access,
    /// Nothing for the host's ordinary memory.
    pub buffer: Option<Buffer>,
    /// It is a word in a structure, and may be stale padding.
    pub is_guessed: bool,
}

impl Touch {
    pub fn all_of(arguments: &Arguments) -> Rc<[Self]> {
        let size = arguments
            .list
            .last()
            .filter(|_| arguments.symbol.is_empty());
        let bytes = size.and_then(|it| it.word());
        let touches = arguments.pointers().map(|(argument, pointer)| Self {
            argument: argument.number,
            position: pointer.position,
            address: pointer.address,
            bytes,
            access: pointer.access,
            buffer: pointer.buffer.filter(|it| pointer.address < it.end()),
            is_guessed: pointer.inside_at.is_some(),
        });
        let is_real = |it: &Self| match it.buffer {
            Some(buffer) => !(buffer.is_freed && it.is_guessed) && bytes != Some(0),
            None => bytes.is_some_and(|it| it != 0) && it.address != 0,
        };
        touches.filter(is_real).collect()
    }

    /// The bytes that it surely means: all of a copy's, and the first of a kernel's.
    pub fn span(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.bytes.unwrap_or(1))
    }
}
