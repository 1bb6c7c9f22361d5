//! Where the things under test are.

use std::env;
use std::path::{Path, PathBuf};

/// A path inside the checkout.
pub(crate) fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// The file that `variable` names, else the release build. A relative path starts at the checkout.
fn artefact(variable: &str, name: &str) -> PathBuf {
    let target = env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
    let release = Path::new(&target).join("release").join(name);
    let path = in_checkout("").join(env::var_os(variable).map_or(release, PathBuf::from));
    assert!(
        path.is_file(),
        "{} is missing: run scripts/test, or set {variable}",
        path.display()
    );
    path
}

/// `libhsatap.so`, or what `TEST_SHIM` names.
pub fn shim_path() -> PathBuf {
    artefact("TEST_SHIM", "libhsatap.so")
}

/// `hsatap`, or what `TEST_TOOL` names.
pub fn tool_path() -> PathBuf {
    artefact("TEST_TOOL", "hsatap")
}

/// `libsoftgpu.so`, or what `SOFTGPU_LIB` names.
pub(crate) fn soft_gpu_path() -> PathBuf {
    artefact("SOFTGPU_LIB", "libsoftgpu.so")
}
