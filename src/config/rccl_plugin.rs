//! Whether RCCL has a profiler plugin of the user's. It loads only one, and theirs comes first.

use std::env;
use std::path::{Path, PathBuf};

pub const VARIABLE: &str = "NCCL_PROFILER_PLUGIN";

/// What RCCL loads while the variable is not set.
const DEFAULT_NAMES: [&str; 2] = ["librccl-profiler.so", "libnccl-profiler.so"];
const LIBRARY_FOLDERS: [&str; 5] = [
    "/opt/rocm/lib",
    "/usr/local/lib",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib64",
    "/usr/lib",
];

/// Whether one would be loaded without the variable, which would override it.
pub fn user_has_a_default() -> bool {
    let own_file = env::var_os("NCCL_CONF_FILE").map(PathBuf::from);
    let own_file = own_file.or_else(|| Some(Path::new(&env::var_os("HOME")?).join(".rccl.conf")));
    let mut files = own_file.into_iter().chain(["/etc/rccl.conf".into()]);
    let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let mut folders = env::split_paths(&search_path).chain(LIBRARY_FOLDERS.map(PathBuf::from));
    files.any(|file| names_one(&file))
        || folders.any(|folder| DEFAULT_NAMES.iter().any(|name| folder.join(name).exists()))
}

fn names_one(file: &Path) -> bool {
    let text = std::fs::read_to_string(file).unwrap_or_default();
    text.lines().any(|line| line.starts_with(VARIABLE))
}
