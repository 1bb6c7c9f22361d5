//! Builds the copy of the shim that a release build of the tool carries.
//!
//! `cargo install` installs only programs, and a program cannot depend on its own package's
//! `cdylib`, so the library is built once more here by a nested Cargo.

use std::env;
use std::path::PathBuf;
use std::process::Command;

/// The profile in `Cargo.toml`.
const PROFILE: &str = "carried";

fn main() {
    // Threads, exit handlers and the runtime's table point into the library until the process ends.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    println!("cargo::rustc-check-cfg=cfg(carries_library)");
    println!("cargo::rerun-if-changed=build.rs");

    if env::var_os("CARGO_FEATURE_CLI").is_some() && from_cargo("PROFILE") == "release" {
        for input in ["src", "crates", "Cargo.toml", "Cargo.lock"] {
            println!("cargo::rerun-if-changed={input}");
        }
        println!("cargo::rustc-cfg=carries_library");
        println!(
            "cargo::rustc-env=CARRIED_LIBRARY={}",
            build_library().display()
        );
    }
}

fn build_library() -> PathBuf {
    let target = from_cargo("TARGET");
    let folder = PathBuf::from(from_cargo("OUT_DIR")).join("shim");
    let status = Command::new(from_cargo("CARGO"))
        .args(["build", "--locked", "--lib", "--no-default-features"])
        .args(["--profile", PROFILE, "--target", &target])
        .env("CARGO_TARGET_DIR", &folder)
        // A build folder shared with the outer Cargo would be locked.
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        // Inherited, this would make the nested build start another one.
        .env_remove("CARGO_FEATURE_CLI")
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .status()
        .expect("cannot start Cargo");
    assert!(status.success(), "building libhsatap.so failed");
    folder.join(target).join(PROFILE).join("libhsatap.so")
}

fn from_cargo(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}
