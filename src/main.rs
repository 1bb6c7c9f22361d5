//! The `hsatap` tool, with the shim that `build.rs` made for it.

use hsatap_cli::Library;

#[cfg(carries_library)]
const LIBRARY: Library = Library::Carried(include_bytes!(env!("CARRIED_LIBRARY")));
#[cfg(not(carries_library))]
const LIBRARY: Library = Library::Beside;

fn main() -> std::process::ExitCode {
    hsatap_cli::main(LIBRARY)
}
