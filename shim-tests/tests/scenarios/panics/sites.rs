//! The lines of the shim's source at which a test must be able to plant a panic.

use std::fs;

use shim_tests::in_checkout;

/// Calls of these run a piece of the shim's work, and are sites.
const GUARDS: [&str; 4] = ["traced(", "guarded(", "unnoticed(", "attempt("];

/// Calls that `every_hook` need not reach: a file, a part of `function: line`, and why.
const EXCUSED: [(&str, &str, &str); 10] = [
    (
        "hooks/memory.rs",
        "set_attributes:",
        "the driver must offer managed memory",
    ),
    (
        "hooks/references.rs",
        "shut_down:",
        "another tool must keep the runtime running",
    ),
    (
        "hooks/loading.rs",
        "UntracedQueue",
        "a second runtime must start",
    ),
    ("hooks/common.rs", "traced:", "its caller is the site"),
    ("hooks/api.rs", "attempt:", "its caller is the site"),
    (
        "hooks/exports.rs",
        "explain_absence",
        "the runtime must ignore the shim",
    ),
    (
        "hooks/copies.rs",
        "copy_batch:",
        "7.2 has no batched copies",
    ),
    (
        "hooks/queues.rs",
        "note_untraced:",
        "7.2 lacks those kinds of queue",
    ),
    (
        "hooks/queues.rs",
        "wrap: traced(",
        "it follows a failure to make a ring",
    ),
    (
        "collector/thread.rs",
        "answer_flushes:",
        "a thread must enter the shim twice",
    ),
];

/// A line that calls a guard.
pub struct Call {
    /// `FILE:LINE`, as the shim names it.
    pub site: String,
    /// `function: line`.
    pub text: String,
}

/// The calls in the hooks, the collector and the life cycle, less those that are excused.
pub fn required() -> Vec<Call> {
    let mut files = vec!["src/lifecycle.rs".to_owned()];
    for folder in ["src/hooks", "src/collector"] {
        let entries = fs::read_dir(in_checkout(folder)).expect("the shim's source");
        let names = entries.map(|entry| entry.expect("an entry").file_name());
        let names = names.filter(|name| name.as_encoded_bytes().ends_with(b".rs"));
        files.extend(names.map(|name| format!("{folder}/{}", name.display())));
    }
    let mut calls = Vec::from_iter(files.iter().flat_map(|file| calls_in(file)));
    for (file, part, _) in EXCUSED {
        let is_it = |call: &mut Call| call.site.contains(file) && call.text.contains(part);
        let excused = calls.extract_if(.., is_it).count();
        assert_eq!(excused, 1, "calls that {part:?} excuses in {file}");
    }
    calls
}

fn calls_in(file: &str) -> Vec<Call> {
    let source = fs::read_to_string(in_checkout(file)).expect("the shim's source");
    let (mut function, mut calls) = ("", Vec::new());
    for (number, line) in (1..).zip(source.lines().map(str::trim)) {
        if let Some((_, rest)) = line.split_once("fn ") {
            function = rest.split(['(', '<']).next().unwrap_or_default();
        } else if calls_a_guard(line) {
            calls.push(Call {
                site: format!("{file}:{number}"),
                text: format!("{function}: {line}"),
            });
        }
    }
    calls
}

fn calls_a_guard(line: &str) -> bool {
    let is_whole_name = |at| !line[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_');
    let mut places = GUARDS.iter().flat_map(|guard| line.match_indices(guard));
    places.any(|(at, _)| is_whole_name(at))
}
