//! A timed kernel, as the search for steps sees it.

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Launch {
    pub submit: u64,
    pub start: u64,
    pub end: u64,
    pub name: u32,
    pub gpu: u16,
    pub is_runtime: bool,
    pub is_in_graph: bool,
    /// On the first kernel of a graph's launch, what tells that graph's kernels from another's.
    pub graph: u32,
    /// The id of the range around it that is called a step, or 0.
    pub step_range: u32,
}

impl Launch {
    /// A kernel on another GPU is another place in a step.
    #[inline]
    pub fn token(&self) -> u64 {
        u64::from(self.name) | u64::from(self.gpu) << 32
    }
}
