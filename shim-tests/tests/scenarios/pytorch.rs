//! The scopes of PyTorch's `record_function` as ranges. PyTorch itself runs under `--all`, and a
//! stand-in for it always.

use std::time::Duration;

use shim_tests::{Run, Scenario, Stack, in_checkout};

const PROGRAMS: &str = "shim-tests/programs/python/pytorch";
const LIMIT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy)]
enum Torch {
    StandIn,
    Real,
}

macro_rules! with_both {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn stand_in() {
                super::$name(super::Torch::StandIn)
            }

            #[test]
            #[ignore = "runs with --all"]
            fn real() {
                super::$name(super::Torch::Real)
            }
        }
    )+};
}

with_both!(
    scopes_and_decorators_nest,
    errors_and_odd_names_leave_no_range_open,
    scopes_may_end_in_any_order_and_on_any_thread,
    signal_handlers_and_finalisers_leave_no_range_open,
    child_processes_have_ranges,
);

/// A Python that has PyTorch. Fetches what is missing.
fn real_python() -> String {
    shim_tests::prepared("pytorch", &[]).display().to_string()
}

fn program(torch: Torch, name: &str) -> Scenario {
    let folder = in_checkout(PROGRAMS);
    let python = match torch {
        Torch::StandIn => {
            Scenario::command(Stack::System, "python3").env("PYTHONPATH", folder.join("stand_in"))
        }
        Torch::Real => Scenario::command(Stack::System, real_python()).time_limit(LIMIT),
    };
    python.arg(folder.join(name).display()).through_tool(&[])
}

fn scopes(torch: Torch, scenario: &str) -> Scenario {
    let code_objects = Stack::System.program("..");
    (program(torch, "scopes.py").arg(code_objects.display())).arg(scenario)
}

/// Takes the path of each kernel's range, in launch order, with ` > ` between the labels.
#[track_caller]
fn assert_ranges(run: &Run, paths: &[&str]) {
    let own = run.order().into_iter().filter(|row| !row.is_internal());
    let innermost = Vec::from_iter(own.map(|row| row.range.unwrap_or_default()));
    let expected = paths.iter().filter_map(|path| path.rsplit(" > ").next());
    assert_eq!(innermost, Vec::from_iter(expected));

    let report = run.full_report();
    let rows = report["ranges"].as_array().unwrap();
    for path in paths.iter().filter(|path| !path.is_empty()) {
        let labels = serde_json::Value::from_iter(path.split(" > "));
        let row = rows.iter().find(|row| row["path"] == labels);
        let row = row.unwrap_or_else(|| panic!("no {path} in {}", report["ranges"]));
        let is_inside = |other: &&&str| *other == path || other.starts_with(&format!("{path} > "));
        assert_eq!(
            row["calls"],
            paths.iter().filter(is_inside).count(),
            "{path}"
        );
    }
}

fn scopes_and_decorators_nest(torch: Torch) {
    let expected = [
        "thread",
        "outer > recursive > recursive",
        "outer > recursive",
        "outer",
        "",
    ];
    assert_ranges(&scopes(torch, "nested").check(), &expected);
}

/// The program prints its tracebacks, so `check` compares them too.
fn errors_and_odd_names_leave_no_range_open(torch: Torch) {
    let expected = [
        "outer > fails",
        r"outer > a\0b",
        "outer > größe",
        "outer > bytes",
        "outer",
        "",
    ];
    assert_ranges(&scopes(torch, "errors").check(), &expected);
}

fn scopes_may_end_in_any_order_and_on_any_thread(torch: Torch) {
    let expected = [
        "first > second",
        "second",
        "closer",
        "next",
        "kept",
        "abandoned",
        "",
    ];
    assert_ranges(&scopes(torch, "disorder").check(), &expected);
}

fn signal_handlers_and_finalisers_leave_no_range_open(torch: Torch) {
    assert_ranges(&scopes(torch, "interrupted").check(), &["outer", ""]);
}

fn child_processes_have_ranges(torch: Torch) {
    let run = scopes(torch, "children").run();
    assert_ranges(&run, &["fork", "spawn", "forkserver"]);
}

#[test]
fn a_context_without_python_gives_no_ranges() {
    let scenario = scopes(Torch::StandIn, "nested").env("HSATAP_CONTEXT", "hip,rccl");
    assert_ranges(&scenario.run(), &[""; 5]);
}

/// PyTorch for the CPU refuses `emit_nvtx`.
#[test]
fn emit_nvtx_gives_no_range_twice() {
    let run = scopes(Torch::StandIn, "nvtx").run();
    assert_ranges(&run, &["before > inside, op_id = 1", "after"]);
}

/// The program prints what the profiler saw. It calls `profiler.step()` inside its scope `step`.
#[test]
#[ignore = "runs with --all"]
fn pytorchs_own_scopes_are_ranges_beside_its_profiler() {
    let (_, run) = scopes(Torch::Real, "training").run_both();
    assert!(run.output.stdout.contains("('step', 1)"), "{}", run.output);
    let expected = [
        "ProfilerStep#0 > enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__",
        "ProfilerStep#0 > step > Optimizer.step#SGD.step",
        "step > ProfilerStep#1",
        "ProfilerStep#1 > enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__",
        "ProfilerStep#1 > step > Optimizer.step#SGD.step",
        "step > ProfilerStep#2",
        "",
    ];
    assert_ranges(&run, &expected);
}

#[test]
#[ignore = "runs with --all"]
fn data_loader_workers_have_ranges() {
    assert_ranges(&scopes(Torch::Real, "workers").run(), &["item"; 2]);
}

#[test]
#[ignore = "runs with --all"]
fn a_scope_around_compiled_code_is_a_range() {
    assert_ranges(&scopes(Torch::Real, "compiled").check(), &["around", ""]);
}

#[test]
#[ignore = "runs with --all"]
fn compilers_make_the_same_graphs_breaks_and_guards() {
    let scenario = program(Torch::Real, "compilers.py").env("PYTHONHASHSEED", "0");
    let (untraced, traced) = scenario.run_both();
    for part in ["def forward", "Graph break", "GUARDS", "Recompiling"] {
        assert!(traced.output.stdout.contains(part), "nothing says {part}");
    }
    let warnings = untraced.output.stderr.strip_suffix("watched: False\n");
    let expected = format!("{}watched: True\n", warnings.unwrap());
    assert!(
        traced.output.stderr.starts_with(&expected),
        "{}",
        traced.output
    );
}
