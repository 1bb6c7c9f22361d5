//! Kernels and the shapes that they are launched with.

use super::{Registers, Text};

/// A kernel as it was loaded on one GPU. Several entries may have the same name.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The demangled name, or `kernel@0x…` if the shim never saw it loaded.
    pub name: Text,
    /// The symbol without `.kd`; the same as `name` if there is none.
    pub raw_name: Text,
    /// A hash of its module's machine code, which tells kernels of one name apart; 0 if unknown.
    pub code: u64,
    /// Rises with the order of the process's first launches.
    pub place: u32,
    /// The address of its kernel object.
    pub address: u64,
    pub gpu: u32,
    pub static_group_bytes: u32,
    pub static_private_bytes: u32,
    pub argument_bytes: u32,
    /// Unknown for a kernel without a name.
    pub registers: Option<Registers>,
    /// The runtime launched it for a copy or fill.
    pub is_runtime: bool,
    /// See [`Kernel::names_a_collective`].
    pub is_collective: bool,
}

impl Kernel {
    /// HIP puts this before the first kernel or graph that needs it. It is no part of either.
    pub const HEAP_SET_UP: &str = "__amd_rocclr_initHeap";

    /// Whether a kernel of this name is one of the runtime's own.
    pub fn names_a_runtime_kernel(name: &str) -> bool {
        name.starts_with("__amd_rocclr_")
    }

    /// Whether a kernel of this symbol runs the operations that RCCL reports.
    pub fn names_one_of_rccl(symbol: &str) -> bool {
        let name = symbol.strip_prefix("_Z").unwrap_or(symbol);
        let name = name.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let kinds = ["ncclDevKernel", "ncclKernel", "ncclSym", "rccl_main_kernel"];
        kinds.iter().any(|kind| name.starts_with(kind))
    }

    /// Whether a kernel of this demangled name communicates between ranks.
    pub fn names_a_collective(name: &str) -> bool {
        const LIBRARIES: [&str; 5] = ["nccl", "rccl", "msccl", "rocshmem", "quickreduce"];
        const OPERATIONS: [&str; 5] = [
            "allreduce",
            "allgather",
            "reducescatter",
            "alltoall",
            "crossdevicereduce",
        ];
        // Types among the arguments say nothing about what the kernel does.
        let name = name
            .replace("(anonymous namespace)", "")
            .to_ascii_lowercase();
        let function = name.split(['<', '(']).next().unwrap_or_default();
        function.split([' ', ':']).any(|part| {
            let part = part.trim_start_matches('_');
            let words = part.replace('-', "_");
            let starts_a_word = |operation: &str| {
                let mut starts = words
                    .match_indices('_')
                    .map(|(at, _)| at)
                    .chain([0])
                    .take(64);
                starts.any(|at| {
                    let letters = words[at..].bytes().filter(|&byte| byte != b'_');
                    letters.take(operation.len()).eq(operation.bytes())
                })
            };
            LIBRARIES.iter().any(|library| part.starts_with(library))
                || OPERATIONS.into_iter().any(starts_a_word)
        })
    }
}

/// A kernel with a launch shape. Equal launches may have several ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Launch {
    /// An id in [`crate::Trace::kernels`].
    pub kernel: u32,
    pub dimensions: u32,
    /// In work-items.
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
    pub private_bytes: u32,
    pub group_bytes: u32,
}
