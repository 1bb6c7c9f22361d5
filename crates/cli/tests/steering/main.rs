//! `hsatap run`, `ctl` and `lib`, with programs that need no GPU.

mod ctl;
mod library;
mod metrics;
mod python;
mod run;
mod summary;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use shim_tests::{Output, Process};
use tempfile::TempDir;

/// An empty folder to run the release tool in, with a cache of its own.
struct Place(TempDir);

impl Place {
    fn new() -> Self {
        Self(TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    /// A command in this folder, with a clean environment.
    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.0).env_clear();
        command
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", self.path("home"));
        command
    }

    fn hsatap(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(shim_tests::tool_path());
        command.args(arguments);
        command
    }

    /// `hsatap run FLAGS -- sh -c SCRIPT`.
    fn shell(&self, flags: &[&str], script: &str) -> Command {
        self.hsatap(&[&["run"], flags, &["--", "sh", "-c", script]].concat())
    }

    /// Another process writes the file, so that no sibling test's child inherits it open.
    fn program(&self, name: &str, contents: &str, mode: u32) {
        let write = ["-c", r#"printf %s "$1" >"$0""#, name, contents];
        Process::output(self.command("sh").args(write)).assert_success();
        self.chmod(name, mode);
    }

    fn chmod(&self, name: &str, mode: u32) {
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(mode)).unwrap();
    }
}

/// The command ends with `status`, having printed one line with `reason` and nothing else.
#[track_caller]
fn assert_refused(command: &mut Command, status: i32, reason: &str) {
    let output = Process::output(command);
    assert_eq!(output.status.code(), Some(status), "{output}");
    assert!(
        output.stdout.is_empty() && output.stderr.lines().count() == 1,
        "{output}"
    );
    assert!(output.stderr.contains(reason), "{output}");
}

#[track_caller]
fn succeeded(command: &mut Command) -> Output {
    let output = Process::output(command);
    output.assert_success();
    output
}
