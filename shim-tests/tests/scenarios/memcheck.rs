//! Raw HSA scenarios under valgrind. Leaks are not looked for: the shim frees nothing that a hook
//! might still use.
//!
//! Only on the machine's ROCm: memcheck needs the loader's symbols, which the unpacked stacks lack.

use std::time::Duration;

use shim_tests::{Scenario, Stack};

const SCENARIOS: [&str; 9] = [
    "stages 300",
    "signal_reuse 20",
    "shared_signal",
    "barriers",
    "copies",
    "reloaded_modules",
    "self_release",
    "exit_in_flight",
    "forks",
];

#[test]
#[ignore = "slow, and needs valgrind"]
fn valgrind_finds_no_error() {
    let suppressions = concat!(env!("CARGO_MANIFEST_DIR"), "/programs/runtime.supp");
    for words in SCENARIOS {
        let valgrind = Scenario::command(Stack::System, "valgrind")
            .arg("--error-exitcode=9")
            .arg("--leak-check=no")
            .arg("--fair-sched=yes")
            .arg(format!("--suppressions={suppressions}"))
            .arg(Stack::System.program("hsa").display());
        let scenario = words.split(' ').fold(valgrind, Scenario::arg);
        let run = scenario
            .software_gpu()
            .time_limit(Duration::from_secs(600))
            .run();
        assert!(
            run.output.stderr.contains("ERROR SUMMARY: 0 errors"),
            "{}",
            run.output
        );
        assert!(
            run.read_trace().why_empty().is_none() || words == "copies",
            "{words} was not traced"
        );
    }
}
