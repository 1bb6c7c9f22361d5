//! Describing a run before it starts.

use std::env;
use std::ffi::{OsStr, OsString};
use std::process::Command;
use std::time::Duration;

use crate::built::{give_tool_the_shim, in_checkout, shim_path, soft_gpu_path, tool_path};
use crate::process::{Process, TIME_LIMIT};
use crate::run::{Folder, Run, Running};
use crate::stack::Stack;

/// The software GPU's command processors, the default first. `docs/software-gpu.md` describes them.
pub const PROCESSORS: [&str; 5] = ["sampling", "bounded", "polling", "eager", "lagging"];

/// How the summary begins that `hsatap run` prints once the program has ended.
const SUMMARY: &str = "hsatap: trace in ";

#[derive(Clone)]
enum Tracing {
    None,
    Preload,
    /// With the subcommand and its flags.
    Tool(Vec<String>),
}

/// A command on a stack. By default it is traced through `LD_PRELOAD` alone.
///
/// Each run starts in an empty folder of its own, so the trace lands in `hsatap.out` there.
#[derive(Clone)]
pub struct Scenario {
    stack: Stack,
    command: Vec<OsString>,
    variables: Vec<(String, OsString)>,
    tracing: Tracing,
    real_gpu: bool,
    limit: Duration,
}

impl Scenario {
    /// A scenario of one of the programs in `shim-tests/programs`, such as `("hsa", "flood")`.
    pub fn new(stack: Stack, program: &str, scenario: &str) -> Self {
        Self::command(stack, stack.program(program)).arg(scenario)
    }

    /// A script of `shim-tests/programs/python`.
    pub fn python(stack: Stack, script: &str) -> Self {
        let path = in_checkout("shim-tests/programs/python").join(script);
        Self::command(stack, "python3").arg(path.display())
    }

    /// Any program.
    pub fn command(stack: Stack, program: impl AsRef<OsStr>) -> Self {
        Scenario {
            stack,
            command: vec![program.as_ref().into()],
            variables: Vec::new(),
            tracing: Tracing::Preload,
            real_gpu: stack.has_real_gpu(),
            limit: TIME_LIMIT,
        }
    }

    pub fn arg(mut self, argument: impl ToString) -> Self {
        self.command.push(argument.to_string().into());
        self
    }

    /// Puts a command in front of it.
    pub fn wrapped_in(mut self, words: &[&str]) -> Self {
        self.command.splice(..0, words.iter().map(OsString::from));
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    /// Keeps off a real GPU. For planted faults, and for tests that need [`Run::log`].
    pub fn software_gpu(mut self) -> Self {
        self.real_gpu = false;
        self
    }

    /// Runs on the software GPU with its log off, for long runs.
    pub fn without_log(self) -> Self {
        self.software_gpu().env("SOFTGPU_LOG", "")
    }

    /// Runs on this many software GPUs.
    pub fn gpus(self, count: u32) -> Self {
        self.software_gpu().env("SOFTGPU_GPUS", count.to_string())
    }

    /// Runs on the software GPU with this one of the [`PROCESSORS`].
    #[track_caller]
    pub fn processor(self, name: &str) -> Self {
        assert!(PROCESSORS.contains(&name), "no processor is called {name}");
        self.software_gpu().env("SOFTGPU_PROCESSOR", name)
    }

    /// Serialises these kernels, with a timeout beyond the test's own so that no stall goes unnoticed.
    pub fn serialised(self, kernels: &str) -> Self {
        self.env("HSATAP_SERIALIZE", kernels)
            .env("HSATAP_SERIALIZE_TIMEOUT", "1h")
    }

    /// Replaces the two minutes after which a wait fails the test.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.limit = limit;
        self
    }

    /// Runs without the shim.
    pub fn untraced(mut self) -> Self {
        self.tracing = Tracing::None;
        self
    }

    /// Traces through `hsatap run FLAGS --`, with the same shim as a bare preload.
    pub fn through_tool(self, flags: &[&str]) -> Self {
        self.through("run", flags)
    }

    /// Runs it through `hsatap COMMAND FLAGS --`.
    pub fn through(mut self, command: &str, flags: &[&str]) -> Self {
        self.tracing = Tracing::Tool([command].iter().chain(flags).map(|&it| it.into()).collect());
        self
    }

    /// Starts it and returns at once.
    pub fn spawn(&self) -> Running {
        let folder = Folder::new(!self.real_gpu);
        let process = Process::start(&mut self.command_in(&folder), self.limit);
        Running::new(process, self.stack, folder)
    }

    /// Runs it to its end, whatever the status.
    #[track_caller]
    pub fn run_to_any_end(&self) -> Run {
        self.spawn().wait()
    }

    /// Runs it, and requires status 0.
    #[track_caller]
    pub fn run(&self) -> Run {
        let run = self.run_to_any_end();
        run.output.assert_success();
        run
    }

    /// Runs it untraced, then traced, and requires status 0 and the same stdout of both.
    /// Returns the untraced run, then the traced one.
    #[track_caller]
    pub fn run_both(&self) -> (Run, Run) {
        let (untraced, traced) = (self.clone().untraced().run(), self.run());
        assert_same_stdout(&traced, &untraced);
        (untraced, traced)
    }

    /// The usual test: runs it untraced, then [`Self::check_against`] that run.
    #[track_caller]
    pub fn check(&self) -> Run {
        self.check_against(&self.clone().untraced().run())
    }

    /// Requires status 0, the stdout and stderr of the untraced run, and [`Run::assert_complete`].
    /// `hsatap run` may add its summary to stderr.
    #[track_caller]
    pub fn check_against(&self, untraced: &Run) -> Run {
        let traced = self.run();
        assert_same_stdout(&traced, untraced);
        let mut stderr = steady_stderr(&traced);
        if let Tracing::Tool(_) = self.tracing {
            let summary = stderr.iter().rposition(|line| line.starts_with(SUMMARY));
            stderr.truncate(summary.unwrap_or_else(|| panic!("no summary: {}", traced.output)));
        }
        assert_eq!(stderr, steady_stderr(untraced), "tracing changed stderr");
        traced.assert_complete();
        traced
    }

    fn command_in(&self, folder: &Folder) -> Command {
        let mut words: Vec<OsString> = Vec::new();
        if !self.real_gpu {
            words.push(in_checkout("scripts/softgpu").into());
            words.extend(["--rocm", self.stack.name(), "--"].map(OsString::from));
        }
        if let Tracing::Tool(flags) = &self.tracing {
            words.push(tool_path().into());
            words.extend(flags.iter().map(OsString::from));
            words.push("--".into());
        }
        words.extend(self.command.iter().cloned());

        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(folder.path());
        remove_own_settings(&mut command);
        give_tool_the_shim(&mut command);
        if !self.real_gpu {
            command.env("SOFTGPU_LIB", soft_gpu_path());
            command.env("SOFTGPU_LOG", folder.log_pattern());
        }
        if let Tracing::Preload = self.tracing {
            command.env("LD_PRELOAD", shim_path());
        }
        command.envs(self.variables.iter().cloned());
        command
    }
}

/// What the developer's shell has set must not steer a test.
fn remove_own_settings(command: &mut Command) {
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("HSATAP_") || text.starts_with("SOFTGPU_") {
            command.env_remove(name);
        }
    }
}

#[track_caller]
fn assert_same_stdout(traced: &Run, untraced: &Run) {
    assert_eq!(
        traced.output.stdout, untraced.output.stdout,
        "tracing changed the output"
    );
}

/// Leaves out one warning of Debian's ROCr. HIP provokes it, traced or not, whenever it happens
/// to run far enough ahead of the GPU to wait for room for kernel arguments.
fn steady_stderr(run: &Run) -> Vec<&str> {
    let lines = run.output.stderr.lines();
    lines
        .filter(|line| !line.contains("Use of non-host signal"))
        .collect()
}
