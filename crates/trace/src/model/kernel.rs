//! Kernels and the shapes that they are launched with.

use super::Text;

/// A kernel as it was loaded on one GPU. Several entries may have the same name.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// The demangled name, or `kernel@0x…` if the shim never saw it loaded.
    pub name: Text,
    /// The symbol without `.kd`; the same as `name` if there is none.
    pub raw_name: Text,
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
    /// Whether a kernel of this name is one of the runtime's own.
    pub fn names_a_runtime_kernel(name: &str) -> bool {
        name.starts_with("__amd_rocclr_")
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

/// The registers that each wave is allocated, which may be more than it uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registers {
    pub vector: u32,
    pub accumulator: u32,
    pub scalar: u32,
    /// Work-items in a wave: 32 or 64, or 0 in an imported trace.
    pub wave_size: u32,
}

impl Registers {
    /// Decodes a kernel descriptor's words for an architecture such as `gfx90a`.
    pub fn from_descriptor(architecture: &str, rsrc1: u64, rsrc3: u64, properties: u64) -> Self {
        let model = architecture.split(':').next().unwrap_or_default();
        let model = model.trim_start_matches("gfx");
        let wave32 = properties >> 10 & 1 == 1;
        let granules = (rsrc1 & 0x3F) as u32 + 1;
        let unified = model == "90a" || model.starts_with("94") || model.starts_with("95");
        let total = granules * if wave32 || unified { 8 } else { 4 };
        let (vector, accumulator) = if unified {
            let vector = total.min(((rsrc3 & 0x3F) as u32 + 1) * 4);
            (vector, total - vector)
        } else {
            (total, if model == "908" { total } else { 0 })
        };
        let scalar = if model.starts_with('1') {
            128
        } else {
            ((rsrc1 >> 6 & 0xF) as u32 / 2 + 1) * 16
        };
        Self {
            vector,
            accumulator,
            scalar,
            wave_size: if wave32 { 32 } else { 64 },
        }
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
