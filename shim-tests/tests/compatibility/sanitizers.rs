//! Programs that were built with gcc's sanitizers end and print as they do untraced.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use shim_tests::{Process, Run, Scenario, Stack, shim_path};
use tempfile::TempDir;

const STACK: Stack = Stack::System;

/// `programs/standalone/sanitized.cpp`, built for one test.
struct Program(TempDir);

impl Program {
    fn build(flags: &[&str]) -> Self {
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("programs");
        let rocm = PathBuf::from(std::env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into()));
        // The program finds its kernels one folder up.
        let program = Self(TempDir::new_in(STACK.program("..")).expect("a folder"));
        let mut compiler = Command::new("g++");
        compiler.args(["-std=c++17", "-pthread"]).args(flags);
        compiler.arg("-I").arg(sources.join("common"));
        compiler.arg("-I").arg(rocm.join("include"));
        compiler.arg(sources.join("standalone/sanitized.cpp"));
        compiler.arg(STACK.program("../objects/common/scenario.o"));
        compiler.arg(format!("-L{0}/lib", rocm.display()));
        compiler.arg(format!("-Wl,-rpath,{}/lib", rocm.display()));
        compiler.args(["-lhsa-runtime64", "-o"]).arg(program.path());
        Process::output(&mut compiler).assert_success();
        program
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("sanitized")
    }

    fn scenario(&self, name: &str) -> Scenario {
        let scenario = Scenario::command(STACK, self.path());
        scenario.arg(name).software_gpu()
    }

    /// Runs it as the child of a script, after these variable assignments.
    fn in_script(&self, assignments: &str, name: &str) -> Scenario {
        let script = format!("{assignments} '{}' {name}; exit $?", self.path().display());
        let shell = Scenario::command(STACK, "sh");
        shell.arg("-c").arg(script).software_gpu()
    }
}

/// The software GPU is preloaded too, which AddressSanitizer objects to as it does to the shim.
/// Only this run is excused, so a traced one starts by hsatap's doing alone.
fn run_untraced(scenario: &Scenario) -> Run {
    let untraced = scenario.clone().untraced();
    let excused = untraced.env("ASAN_OPTIONS", "verify_asan_link_order=0");
    excused.run_to_any_end()
}

/// Requires a complete trace, this status, and the sanitizer's verdict if there is to be one.
#[track_caller]
fn assert_traced(scenario: &Scenario, status: i32, verdict: Option<&str>) -> Run {
    let run = scenario.run_to_any_end();
    let output = &run.output;
    assert_eq!(output.status.code(), Some(status), "{output}");
    match verdict {
        Some(words) => assert!(output.stderr.contains(words), "{output}"),
        None => assert!(!output.stderr.contains("Sanitizer"), "{output}"),
    }
    assert_eq!(run.order().len(), 1000);
    run.assert_matches_log();
    run
}

/// Requires that a correct program is as clean and quiet traced, in both ways, as untraced.
#[track_caller]
fn assert_unchanged(scenario: &Scenario) {
    let untraced = run_untraced(scenario).output;
    untraced.assert_success();
    let preloaded = assert_traced(scenario, 0, None).output;
    assert_eq!(preloaded.stdout, untraced.stdout);
    assert_eq!(preloaded.stderr, untraced.stderr);
    let through_tool = assert_traced(&scenario.clone().through_tool(&[]), 0, None);
    assert_eq!(through_tool.output.stdout, untraced.stdout);
}

const OVERFLOW: Option<&str> = Some("heap-buffer-overflow");

#[test]
fn address_sanitizer_starts_and_still_finds_the_programs_faults() {
    let program = Program::build(&["-fsanitize=address"]);
    assert_unchanged(&program.scenario("closes"));
    assert_unchanged(&program.in_script("", "closes"));
    assert_traced(&program.scenario("leaks"), 1, Some("detected memory leaks"));

    let options_outside = program
        .scenario("overflows")
        .env("ASAN_OPTIONS", "exitcode=7");
    let options_inside = program.in_script("ASAN_OPTIONS=exitcode=7", "overflows");
    for scenario in [options_outside, options_inside] {
        assert_traced(&scenario, 7, OVERFLOW);
        assert_traced(&scenario.through_tool(&[]), 7, OVERFLOW);
    }
}

#[test]
fn a_programs_own_default_options_hold() {
    let program = Program::build(&["-fsanitize=address", "-DOWN_DEFAULTS"]);
    for scenario in [
        program.scenario("overflows"),
        program.in_script("", "overflows"),
    ] {
        assert_traced(&scenario.through_tool(&[]), 42, OVERFLOW);
    }
}

#[test]
fn address_sanitizer_may_be_preloaded_by_the_user() {
    let found = Process::output(Command::new("g++").arg("-print-file-name=libasan.so"));
    let (sanitizer, shim) = (found.stdout.trim(), shim_path().display().to_string());
    for flags in [&[][..], &["-fsanitize=address"]] {
        let program = Program::build(flags);
        for first in [format!("{sanitizer}:{shim}"), format!("{shim}:{sanitizer}")] {
            // Set late, or the sanitizer would judge the scripts that set the software GPU up.
            let scenario = program.in_script(&format!("LD_PRELOAD={first}:$LD_PRELOAD"), "closes");
            assert_traced(&scenario.untraced(), 0, None);
        }
        let script = format!(
            "LD_PRELOAD={sanitizer}:$LD_PRELOAD '{}' run -- '{}' closes",
            shim_tests::tool_path().display(),
            program.path().display()
        );
        let shell = Scenario::command(STACK, "sh").arg("-c").arg(script);
        assert_traced(&shell.software_gpu().untraced(), 0, None);
    }
}

#[test]
fn thread_sanitizer_reports_only_the_programs_races() {
    let program = Program::build(&["-fsanitize=thread"]);
    // It cannot see the software GPU's locks either.
    let suppressions = program.0.path().join("suppressions");
    fs::write(&suppressions, "race:libsoftgpu\n").expect("a file");
    let options = format!("suppressions='{}'", suppressions.display());
    let scenario = |name| program.scenario(name).env("TSAN_OPTIONS", &options);
    assert_unchanged(&scenario("closes"));
    assert_traced(&scenario("races"), 66, Some("data race"));
}

#[test]
fn leak_and_undefined_behaviour_sanitizers_have_nothing_to_say() {
    for flag in ["-fsanitize=leak", "-fsanitize=undefined"] {
        assert_unchanged(&Program::build(&[flag]).scenario("closes"));
    }
}

/// The runtime's own signals count as leaks then, and ours must not be among them.
#[test]
fn a_runtime_that_is_left_running_leaks_no_more_than_untraced() {
    let program = Program::build(&["-fsanitize=leak"]);
    let scenario = program.scenario("stays_open");
    let summary = |run: Run| {
        let mut lines = run.output.stderr.lines();
        lines
            .find(|line| line.starts_with("SUMMARY"))
            .map(String::from)
    };
    assert_eq!(
        summary(scenario.run_to_any_end()),
        summary(run_untraced(&scenario))
    );
}
