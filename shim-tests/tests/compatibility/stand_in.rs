//! Building the stand-in runtime and the second tool, and running on them.
//!
//! The stand-in shows only what no real stack can:
//!
//! - the tables of 5.5, 5.7, 6.0, 6.2, 7.0 and the development branch, a larger one, and unknown major versions;
//! - `hsa_amd_queue_create`, counted queues, external semaphores, extended dispatches, batched copies and `hsa_amd_signal_create_v2`;
//! - registration of AMD's profiler SDK, which the five stacks are built without;
//! - IPC memory, and a ring that cannot be read, which the software GPU lacks;
//! - broken runtimes and GPUs, for the doctor to find.
//!
//! Its tables and rings end at guard pages, and a slot that it lacks aborts. Slots and structures newer than 7.0 follow
//! `ROCm/rocm-systems` at `0401ced2` (AMD interface version 1.33).
//!
//! `STANDIN_ROCM` chooses a release of `runtime/tables.cpp`, and `STANDIN_FAULT` plants a failure.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::sync::OnceLock;

use shim_tests::{Process, Run, Scenario, Stack};

/// A file that the stand-in's Makefile builds.
pub fn built(name: &str) -> PathBuf {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(build).join(name)
}

fn build() -> PathBuf {
    let programs = fs::canonicalize(Stack::System.program("..")).expect("the programs' folder");
    let folder = programs.join("stand-in");
    fs::create_dir_all(&folder).expect("a folder for the stand-in");
    let lock = File::create(folder.join("lock")).expect("a lock file");
    lock.lock().expect("the lock");
    if !folder.join("src").is_symlink() {
        symlink("../src/../stand-in", folder.join("src")).expect("a link to the sources");
    }
    let mut make = Command::new("make");
    make.args(["--silent", "--jobs=2", "--file=src/Makefile"]);
    Process::output(make.current_dir(&folder)).assert_success();
    folder
}

/// Puts the stand-in, behaving as `release`, in place of the runtime.
pub fn on(release: &str, scenario: Scenario) -> Scenario {
    scenario
        .software_gpu()
        .env("LD_LIBRARY_PATH", built(""))
        .env("STANDIN_ROCM", release)
}

/// A scenario of the stand-in's own program.
pub fn scenario(release: &str, name: &str) -> Scenario {
    on(release, Scenario::command(Stack::System, built("program"))).arg(name)
}

/// Requires that the text of `hsatap report` has these words.
#[track_caller]
pub fn assert_reported(run: &Run, words: &str) {
    let output = run.tool("report", &[]);
    let unwrapped: Vec<_> = output.stdout.split_whitespace().collect();
    assert!(
        unwrapped.join(" ").contains(words),
        "no {words:?} in {output}"
    );
}

/// Requires that the shim said exactly one line with these words.
#[track_caller]
pub fn assert_said_once(run: &Run, words: &str) {
    let lines = run.output.stderr.lines();
    let said = lines.filter(|line| line.contains("hsatap") && line.contains(words));
    assert_eq!(said.count(), 1, "{words:?} in {}", run.output);
}
