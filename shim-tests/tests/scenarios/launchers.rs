//! Runs and ranks under launchers. torchrun itself runs under `--all`, on this machine only. The
//! variables of the others are set as their sources set them.

use std::net::TcpListener;
use std::time::Duration;

use hsatap_trace::Run as Traces;
use serde_json::{Value, json};
use shim_tests::{Run, Scenario, Stack, in_checkout, shim_path, tool_path};

/// Makes the rest of a command line the task `$rank` of a step of `$tasks`.
const SRUN: &str = "SLURM_JOB_ID=77 SLURM_STEP_ID=0 SLURM_PROCID=$rank SLURM_STEP_NUM_TASKS=$tasks";

/// A script that is not traced itself. `$WORKER` is `launched.py` with its first argument, and
/// `$PRELOAD` and `$HSATAP` are the two ways to trace a command.
fn script(text: &str) -> Scenario {
    let worker = in_checkout("shim-tests/programs/python/launched.py");
    let code_objects = Stack::System.program("..");
    let text = format!("set -e; PRELOAD=\"env LD_PRELOAD=$SHIM:$LD_PRELOAD\"; {text}");
    let shell = Scenario::command(Stack::System, "sh").arg("-c").arg(text);
    (shell.untraced().gpus(3).without_log())
        .env("SHIM", shim_path())
        .env("HSATAP", format!("{} run --", tool_path().display()))
        .env(
            "WORKER",
            format!("{} {}", worker.display(), code_objects.display()),
        )
}

/// For each run, oldest first, the rank and the number of `post` kernels of each of its processes.
fn runs(run: &Run) -> Value {
    let listed = run.tool("runs", &["--json"]).stdout;
    let of_run = |line: &str| {
        let id = serde_json::from_str::<Value>(line).unwrap()["id"].take();
        let traces = Traces::open_named(run.trace(), id.as_str().unwrap()).unwrap();
        Value::from_iter(traces.traces.iter().map(|trace| {
            let packets = trace.queues.ids().iter().flat_map(|&id| trace.packets(id));
            let kernels = packets.filter(|it| it.is_kernel());
            let posts = kernels.filter(|it| trace.kernel_name(it.argument).starts_with("post"));
            json!([trace.process.rank, posts.count()])
        }))
    };
    listed.lines().map(of_run).collect()
}

fn ranks_in_report(run: &Run) -> Value {
    let processes = run.full_report()["processes"].take();
    let processes = processes.as_array().unwrap().iter();
    processes.map(|process| process["rank"].clone()).collect()
}

/// Runs `commands`, in which `$TORCHRUN` allows one restart.
#[track_caller]
fn assert_restart_is_a_run_of_its_own(commands: &str) -> Run {
    let python = shim_tests::prepared("pytorch", &[]).display().to_string();
    let torchrun =
        format!("{python} -m torch.distributed.run --max-restarts 1 --local-addr 127.0.0.1");
    let job = script(commands).env("TORCHRUN", torchrun);
    let run = job.time_limit(Duration::from_secs(600)).run();
    let expected = json!([[[0, 5], [1, 5]], [[0, 10], [1, 10]]]);
    assert_eq!(runs(&run), expected, "{}", run.output);
    assert_eq!(run.report().calls("post"), 20);
    run
}

/// Two agents, each started through `tracer` as if on a host of its own.
fn on_two_hosts(tracer: &str) -> String {
    let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr();
    let agent = format!(
        "{tracer} $TORCHRUN --nnodes 2 --rdzv-backend c10d --rdzv-endpoint {} --rdzv-id mine \
         --no-python python3 $WORKER failing_once",
        free.unwrap()
    );
    format!("{agent} & {agent}; wait $!")
}

const ON_ONE_HOST: &str = "$TORCHRUN --standalone --nproc-per-node 2 --no-python";

#[test]
#[ignore = "runs with --all"]
fn torchrun_restarts_under_the_tool() {
    let run = assert_restart_is_a_run_of_its_own(&format!(
        "$HSATAP {ON_ONE_HOST} python3 $WORKER failing_once"
    ));
    let summary = "hsatap: this is the last of 2 launches or attempts; `hsatap runs hsatap.out` \
                   lists them\nhsatap: trace from 2 processes in hsatap.out: 20 kernels (20 timed)\n\
                   hsatap: next: hsatap report hsatap.out\n";
    assert!(run.output.stderr.ends_with(summary), "{}", run.output);
}

#[test]
#[ignore = "runs with --all"]
fn torchrun_restarts_the_tool() {
    assert_restart_is_a_run_of_its_own(&format!(
        "{ON_ONE_HOST} $HSATAP python3 $WORKER failing_once"
    ));
}

#[test]
#[ignore = "runs with --all"]
fn torchrun_restarts_preloaded_on_two_hosts() {
    let run = assert_restart_is_a_run_of_its_own(&on_two_hosts("$PRELOAD"));
    assert!(Traces::open(run.trace()).unwrap().id.starts_with("mine-"));
}

#[test]
#[ignore = "runs with --all"]
fn torchrun_restarts_under_the_tool_on_two_hosts() {
    let run = assert_restart_is_a_run_of_its_own(&on_two_hosts("$HSATAP"));
    let summaries = run.output.stderr.matches("10 kernels (10 timed)");
    assert_eq!(summaries.count(), 2, "{}", run.output);
}

#[test]
fn a_launcher_that_is_preloaded_on_each_host_starts_one_run() {
    let agent = "env RANK=$rank GROUP_RANK=$rank WORLD_SIZE=2 LOCAL_WORLD_SIZE=1 \
                 TORCHELASTIC_RUN_ID=mine MASTER_PORT=29500";
    let commands = format!("for rank in 0 1; do $PRELOAD {agent} python3 $WORKER work; done");
    let run = script(&commands).run();
    assert_eq!(runs(&run), json!([[[0, 5], [1, 5]]]));
    assert_eq!(&*Traces::open(run.trace()).unwrap().id, "mine-29500");
}

#[test]
fn a_requeued_job_is_a_run_of_its_own_even_under_the_same_name() {
    for name in ["", "export HSATAP_RUN=mine;"] {
        let step = format!("for rank in 0 1; do {SRUN} $HSATAP python3 $WORKER work; done");
        let run = script(&format!(
            "{name} tasks=2; {step}; export SLURM_RESTART_COUNT=1; {step}"
        ));
        let ranks = json!([[0, 5], [1, 5]]);
        assert_eq!(runs(&run.run()), json!([ranks, ranks]), "{name}");
    }
}

/// Runs `commands` in the task of `srun -n 4 --pty`, with Slurm's PMIx plugin.
fn in_terminal(commands: &str) -> Run {
    let task = format!(
        "rank=0 tasks=4; export {SRUN} SLURM_PTY_PORT=1 SLURM_TASK_PID=$$ \
         PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.77.0; {commands}"
    );
    let terminal = "import os, pty; exit(pty.spawn(['sh', '-ec', os.environ['TASK']]) != 0)";
    let job = script("export PRELOAD; python3 -c \"$TERMINAL\" </dev/null");
    job.env("TERMINAL", terminal).env("TASK", task).run()
}

#[test]
fn commands_typed_in_the_shell_of_srun_are_no_ranks() {
    // This is the job control of an interactive shell.
    let run = in_terminal("set -m; $HSATAP python3 $WORKER work; $PRELOAD python3 $WORKER work; :");
    assert_eq!(runs(&run), json!([[[null, 5]], [[null, 5]]]));
}

#[test]
fn a_program_that_srun_gives_a_terminal_is_a_rank() {
    let run = in_terminal("exec $HSATAP python3 $WORKER work");
    assert_eq!(runs(&run), json!([[[0, 5]]]));
}

#[test]
fn a_further_srun_from_that_shell_starts_ranks() {
    let task = "export SLURM_TASK_PID=$$ SLURM_STEP_ID=1 PMIX_NAMESPACE=slurm.pmix.77.1 \
                SLURM_PROCID=$0 PMIX_RANK=$0; $HSATAP python3 $WORKER work";
    let run = in_terminal(&format!(
        "set -m; for rank in 0 1; do setsid --wait sh -c '{task}' $rank; done"
    ));
    assert_eq!(runs(&run), json!([[[0, 5], [1, 5]]]));
}

fn as_only_task(scenario: &str) -> Run {
    script(&format!(
        "rank=0 tasks=1; {SRUN} $HSATAP python3 $WORKER {scenario}"
    ))
    .run()
}

#[test]
fn lightnings_workers_have_its_ranks_although_it_sets_them_late() {
    assert_eq!(ranks_in_report(&as_only_task("lightning")), json!([0, 1]));
}

#[test]
fn workers_that_inherit_one_rank_have_none_and_each_has_its_gpu() {
    let run = as_only_task("vllm");
    assert_eq!(ranks_in_report(&run), json!([null, null, null]));
    let gpus = run.full_report()["gpus"].take();
    let gpus = gpus.as_array().unwrap().iter();
    let mut gpus = Vec::from_iter(gpus.map(|row| format!("{} {}", row["gpu"], row["pci"])));
    gpus.sort();
    assert_eq!(gpus, [r#"1 "0000:20:00.0""#, r#"2 "0000:30:00.0""#]);
}

#[test]
fn a_rank_keeps_its_number_beside_a_child_that_uses_the_gpu() {
    let run = as_only_task("with_helper");
    assert_eq!(runs(&run), json!([[[0, 10], [null, 5]]]));
}
