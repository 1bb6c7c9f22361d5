//! Where the things under test are.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

/// A path inside the checkout.
pub fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// Runs the command in the checkout. Returns the path that it prints, or what it says of its failure.
pub(crate) fn printed_path(command: &mut Command) -> Result<PathBuf, String> {
    let output = command.current_dir(in_checkout("")).output();
    let output = output.map_err(|error| error.to_string())?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into_owned());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end().into())
}

fn target_folder() -> PathBuf {
    in_checkout("").join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// The file that `variable` names, else the release build. A relative path starts at the checkout.
fn artefact(variable: &str, name: &str) -> PathBuf {
    let release = target_folder().join("release").join(name);
    let path = in_checkout("").join(env::var_os(variable).map_or(release, PathBuf::from));
    assert!(
        path.is_file(),
        "{} is missing: run scripts/test, or set {variable}",
        path.display()
    );
    path
}

/// The library that the tool carries, or what `TEST_SHIM` names.
///
/// Users get this one. The `libhsatap.so` beside the tool is built without link-time optimisation.
pub fn shim_path() -> PathBuf {
    static CARRIED: OnceLock<PathBuf> = OnceLock::new();
    let ask_tool = || {
        let mut tool = Command::new(tool_path());
        printed_path(tool.arg("lib").env_remove(TOOLS_SHIM_VARIABLE)).expect("`hsatap lib` works")
    };
    replacement_shim().unwrap_or_else(|| CARRIED.get_or_init(ask_tool).clone())
}

/// A build of the shim that panics on request; see `src/planted.rs`. The first call builds it.
pub fn planted_shim_path() -> &'static Path {
    static BUILT: OnceLock<Result<PathBuf, String>> = OnceLock::new();
    let build = || {
        // A folder of its own, since the feature must not reach the library that users get.
        let folder = target_folder().join("planted");
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--locked", "--lib", "--no-default-features"]);
        cargo.args(["--features", "planted-panics", "--target-dir"]);
        printed_path(cargo.arg(&folder)).map(|_| folder.join("debug/libhsatap.so"))
    };
    let built = BUILT.get_or_init(build).as_deref();
    built.unwrap_or_else(|why| panic!("cannot build the shim with planted panics:\n{why}"))
}

/// Makes the tool use another library than the one that it carries.
const TOOLS_SHIM_VARIABLE: &str = "LIBHSATAP_PATH";

fn replacement_shim() -> Option<PathBuf> {
    env::var_os("TEST_SHIM").map(|_| artefact("TEST_SHIM", "libhsatap.so"))
}

/// Makes every `hsatap` that the command starts use [`shim_path`].
pub(crate) fn give_tool_the_shim(command: &mut Command) {
    match replacement_shim() {
        Some(shim) => command.env(TOOLS_SHIM_VARIABLE, shim),
        None => command.env_remove(TOOLS_SHIM_VARIABLE),
    };
}

/// `hsatap`, or what `TEST_TOOL` names.
pub fn tool_path() -> PathBuf {
    artefact("TEST_TOOL", "hsatap")
}

/// `libsoftgpu.so`, or what `SOFTGPU_LIB` names.
pub(crate) fn soft_gpu_path() -> PathBuf {
    artefact("SOFTGPU_LIB", "libsoftgpu.so")
}

/// The path that `scripts/lib/prepare-NAME` prints, once it has fetched what is missing.
pub fn prepared(name: &str, arguments: &[&str]) -> PathBuf {
    let mut script = Command::new(in_checkout(&format!("scripts/lib/prepare-{name}")));
    printed_path(script.args(arguments)).unwrap_or_else(|why| panic!("cannot fetch {name}:\n{why}"))
}
