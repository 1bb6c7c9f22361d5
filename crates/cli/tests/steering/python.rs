//! The start-up files that `hsatap run` gives to Python. The scenario tests cover their ranges.

use std::fs;
use std::process::Command;

use shim_tests::{Process, in_checkout, tool_path};

use crate::{Place, succeeded};

/// Prints what the start of the interpreter has left behind.
const STATE: &str = "import sys
print(sys.path, sorted(sys.modules), sorted(sys.path_importer_cache), sep='\\n')
print(sys.modules.get('sitecustomize'))";

const PRINT_VARIABLE: &str = r#"echo "${PYTHONPATH-unset}""#;

fn write(place: &Place, name: &str, contents: &str) {
    let path = place.path(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents).unwrap();
}

/// The words under `depth` nested calls of `hsatap run`.
fn nested(place: &Place, depth: usize, words: &[&str]) -> Command {
    let tool = tool_path();
    let words = [&[tool.to_str().unwrap(), "run", "--"].repeat(depth), words].concat();
    let mut command = place.command(words[0]);
    command.args(&words[1..]);
    command
}

/// Requires the same output and state without the tool, under it, and under two. Returns the output.
#[track_caller]
fn assert_starts_alike(place: &Place, python: &str, path: Option<&str>) -> String {
    let [alone, once, twice] = [0, 1, 2].map(|depth| {
        let mut command = nested(place, depth, &[python, "-B", "-c", STATE]);
        let output = succeeded(command.envs(path.map(|path| ("PYTHONPATH", path))));
        let stderr = output.stderr.split("hsatap: no trace").next().unwrap();
        format!("{}{stderr}", output.stdout)
    });
    assert_eq!(once, alone);
    assert_eq!(twice, alone);
    alone
}

#[test]
fn the_search_path_keeps_its_meaning() {
    let place = Place::new();
    for path in [None, Some(""), Some(":"), Some("a:"), Some(":a b::/c")] {
        assert_starts_alike(&place, "python3", path);
    }
}

#[test]
fn the_users_sitecustomize_runs_once_as_a_module_or_a_package() {
    let place = Place::new();
    let contents = "import sys; print('mine', __name__, __file__, sys.modules[__name__], sys.path)";
    write(&place, "module/sitecustomize.py", contents);
    write(&place, "package/sitecustomize/__init__.py", contents);
    for path in ["module", "package"] {
        let output = assert_starts_alike(&place, "python3", Some(path));
        assert_eq!(output.matches("mine sitecustomize").count(), 1, "{output}");
    }
}

#[test]
fn a_failing_sitecustomize_gives_the_same_message() {
    let place = Place::new();
    for contents in ["1 / 0", "import no_such_module", "def"] {
        write(&place, "own/sitecustomize.py", contents);
        let output = assert_starts_alike(&place, "python3", Some("own"));
        assert!(output.contains("Error in sitecustomize"), "{output}");
    }
}

/// Distributions have one beside the standard library. This installation is that library without it.
#[test]
fn none_is_left_behind_where_there_was_none() {
    let place = Place::new();
    let link_library = "import os, sys
source = os.path.dirname(os.__file__)
copy = os.path.join('bare', os.path.relpath(source, sys.base_prefix))
os.makedirs(copy)
for name in set(os.listdir(source)) - {'sitecustomize.py'}:
    os.symlink(os.path.join(source, name), os.path.join(copy, name))";
    succeeded(place.command("python3").args(["-c", link_library]));
    let script = "#!/bin/sh\nPYTHONHOME=$PWD/bare exec python3 \"$@\"";
    place.program("bare/python", script, 0o755);
    let output = assert_starts_alike(&place, "bare/python", None);
    assert!(output.ends_with("\nNone\n"), "{output}");
}

#[test]
fn the_variable_is_the_users_when_python_is_not_wanted() {
    let place = Place::new();
    let tool = tool_path();
    for flags in [["--mode", "off"], ["--context", "hip,rccl"]] {
        let words = [
            &[tool.to_str().unwrap(), "run"][..],
            &flags,
            &["--", "sh", "-c", PRINT_VARIABLE],
        ];
        for (depth, path) in [(0, None), (0, Some("")), (1, None), (1, Some("a::b"))] {
            let mut command = nested(&place, depth, &words.concat());
            let output = succeeded(command.envs(path.map(|path| ("PYTHONPATH", path))));
            assert_eq!(output.stdout.trim_end(), path.unwrap_or("unset"));
        }
    }
}

#[test]
fn nested_runs_add_one_folder() {
    let place = Place::new();
    let output = succeeded(nested(&place, 2, &["sh", "-c", PRINT_VARIABLE]).env("PYTHONPATH", "a"));
    let (ours, users) = output.stdout.split_once(':').unwrap();
    assert!(place.path(ours).join("sitecustomize.py").is_file());
    assert_eq!(users, "a\n");
}

#[test]
fn torch_is_watched_only_with_the_library_and_the_watcher_then_leaves() {
    let place = Place::new();
    let program = "import sys, torch
print(hasattr(torch.profiler.record_function, 'record'), 'Watcher' in str(sys.meta_path))";
    let stand_in = in_checkout("shim-tests/programs/python/pytorch/stand_in");
    for (dropped, expected) in [("NOTHING", "True False\n"), ("LD_PRELOAD", "False False\n")] {
        let words = ["env", "-u", dropped, "python3", "-B", "-c", program];
        let output = succeeded(nested(&place, 1, &words).env("PYTHONPATH", &stand_in));
        assert_eq!(output.stdout, expected);
    }
}

#[test]
fn an_unknown_torch_is_left_alone_and_only_a_verbose_python_says_why() {
    let place = Place::new();
    let profiler = "class record_function:\n    def __enter__(self): pass";
    write(&place, "torch/autograd/profiler.py", profiler);
    let program = "import torch.autograd.profiler, json";
    let quiet = Process::output(&mut nested(&place, 1, &["python3", "-c", program]));
    quiet.assert_success();
    assert!(quiet.stderr.starts_with("hsatap: no trace"), "{quiet}");
    let verbose = succeeded(&mut nested(&place, 1, &["python3", "-v", "-c", program]));
    assert!(verbose.stderr.contains("__enter__ does not use record"));
}
