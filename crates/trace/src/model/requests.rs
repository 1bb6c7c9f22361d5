//! What a program asked of HIP, with the kernels that came of it.

use crate::Ask;

/// See [`crate::format::request::Request`].
#[derive(Clone, Debug)]
pub struct Request {
    pub ask: Ask,
    pub begin_ns: u64,
    pub end_ns: u64,
    pub context: u32,
    pub arguments: u32,
    pub is_blocking: bool,
    pub device: u32,
    pub handle: u64,
    pub ordinal: u32,
    /// In the order of their submission.
    pub kernels: Vec<Launched>,
}

/// A kernel, by the ids that its packet has.
#[derive(Clone, Copy, Debug)]
pub struct Launched {
    pub launch: u32,
    pub arguments: u32,
}
