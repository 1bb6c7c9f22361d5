//! The ROCm stacks, and the test programs built for them.

use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use rustix::fs::{Access, access};

use crate::built::in_checkout;

/// A set of real ROCm runtimes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stack {
    /// The machine's own ROCm, which is 5.2 on Debian 12. Only this stack uses a real GPU.
    System,
    /// ROCr 6.1 with HIP and OpenCL 5.7. Only this stack is sure to have OpenCL.
    Rocm61,
    /// ROCr and HIP 6.3.
    Rocm63,
}

impl Stack {
    /// What `scripts/softgpu --rocm` calls it.
    pub fn name(self) -> &'static str {
        match self {
            Stack::System => "system",
            Stack::Rocm61 => "6.1",
            Stack::Rocm63 => "6.3",
        }
    }

    /// The path of a program of `shim-tests/programs`. The first call fetches and builds what is missing.
    pub fn program(self, name: &str) -> PathBuf {
        static FOLDERS: [OnceLock<Result<PathBuf, String>>; 3] = [const { OnceLock::new() }; 3];
        match FOLDERS[self as usize].get_or_init(|| self.build_programs()) {
            Ok(folder) => folder.join(name),
            Err(why) => panic!("cannot build the programs for {}:\n{why}", self.name()),
        }
    }

    pub(crate) fn has_real_gpu(self) -> bool {
        self == Stack::System && access("/dev/kfd", Access::READ_OK | Access::WRITE_OK).is_ok()
    }

    fn build_programs(self) -> Result<PathBuf, String> {
        let output = Command::new(in_checkout("scripts/lib/build-programs"))
            .arg(self.name())
            .current_dir(in_checkout(""))
            .output()
            .map_err(|error| error.to_string())?;
        if !output.status.success() {
            return Err(String::from_utf8_lossy(&output.stderr).into_owned());
        }
        Ok(String::from_utf8_lossy(&output.stdout).trim_end().into())
    }
}
