//! Slurm's steps, and the batch jobs of all schedulers.

use super::lookup::Vars;
use super::place::Launcher;

/// Slurm numbers its batch, extern and interactive steps from here up; they are not launches.
const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;

/// A task of `srun`.
pub fn task(vars: &Vars) -> Option<Launcher> {
    let step = (vars.number("SLURM_STEP_ID")).filter(|&step| step < FIRST_SPECIAL_STEP)?;
    let rank = vars.number("SLURM_PROCID").filter(|_| !is_typed(vars))?;
    let size = (vars.number("SLURM_STEP_NUM_TASKS")).or_else(|| vars.number("SLURM_NTASKS"));
    let job = vars.text("SLURM_JOB_ID");
    let job = job.map(|job| with_requeues(vars, format!("{job}.{step}")));
    Some(Launcher::in_job("srun", rank, size, job))
}

pub fn batch_job(vars: &Vars) -> Option<String> {
    let slurm = vars.text("SLURM_JOB_ID");
    let others = ["PBS_JOBID", "LSB_JOBID", "FLUX_ENCLOSING_ID"];
    (slurm.map(|job| with_requeues(vars, job)))
        .or_else(|| others.iter().find_map(|name| vars.text(name)))
}

/// A requeued job keeps its id, and numbers its steps from 0 again.
pub fn with_requeues(vars: &Vars, id: String) -> String {
    match vars.number("SLURM_RESTART_COUNT") {
        None | Some(0) => id,
        Some(count) => format!("{id}-requeue{count}"),
    }
}

/// Whether an MPI's name for its job is one that Slurm's plugins make of the job and the step.
pub fn is_name_of_step(vars: &Vars, name: &str) -> bool {
    let step = vars.text("SLURM_JOB_ID").zip(vars.text("SLURM_STEP_ID"));
    name.starts_with("slurm.pmix.")
        || step.is_some_and(|(job, step)| name == format!("{job}.{step}"))
}

/// Whether this is a command of the shell that `srun --pty` started, whose variables it inherits.
/// That task has a terminal, and gives each command a process group of its own. The variable alone
/// does not tell: it also reaches a program that is the task, and the tasks of a further `srun`.
pub fn is_typed(vars: &Vars) -> bool {
    let is_apart_from_task = || {
        let task = Status::of(&vars.number("SLURM_TASK_PID")?.to_string())?;
        Some(task.has_terminal && task.group != Status::of("self")?.group)
    };
    vars.has("SLURM_PTY_PORT") && is_apart_from_task() == Some(true)
}

struct Status {
    group: String,
    has_terminal: bool,
}

impl Status {
    fn of(process: &str) -> Option<Self> {
        let line = std::fs::read(format!("/proc/{process}/stat")).ok()?;
        let line = String::from_utf8_lossy(&line);
        // PID (NAME) STATE PARENT GROUP SESSION TERMINAL
        let mut fields = line.rsplit_once(')')?.1.split_whitespace();
        Some(Self {
            group: fields.nth(2)?.into(),
            has_terminal: fields.nth(1)? != "0",
        })
    }
}
