//! The ROCm stacks, and the test programs built for them.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use rustix::fs::{Access, access};

use crate::built::{in_checkout, printed_path};

/// A set of real ROCm runtimes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stack {
    /// The machine's own ROCm, which is 5.2 on Debian 12. Only this stack uses a real GPU.
    System,
    /// ROCr 6.1 with HIP and OpenCL 5.7.
    Rocm61,
    /// ROCr and HIP 6.3.
    Rocm63,
    /// ROCr, HIP and OpenCL 6.4.
    Rocm64,
    /// ROCr, HIP and OpenCL 7.2.
    Rocm72,
}

impl Stack {
    /// What `scripts/softgpu --rocm` calls it.
    pub fn name(self) -> &'static str {
        match self {
            Stack::System => "system",
            Stack::Rocm61 => "6.1",
            Stack::Rocm63 => "6.3",
            Stack::Rocm64 => "6.4",
            Stack::Rocm72 => "7.2",
        }
    }

    /// The path of a program of `shim-tests/programs`. The first call fetches and builds what is missing.
    pub fn program(self, name: &str) -> PathBuf {
        static FOLDERS: [OnceLock<Result<PathBuf, String>>; 5] = [const { OnceLock::new() }; 5];
        let script = in_checkout("scripts/lib/build-programs");
        let build = || printed_path(Command::new(script).arg(self.name()));
        match FOLDERS[self as usize].get_or_init(build) {
            Ok(folder) => folder.join(name),
            Err(why) => panic!("cannot build the programs for {}:\n{why}", self.name()),
        }
    }

    pub(crate) fn has_real_gpu(self) -> bool {
        self == Stack::System && access("/dev/kfd", Access::READ_OK | Access::WRITE_OK).is_ok()
    }
}
