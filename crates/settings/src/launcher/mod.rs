//! A process's place in a parallel job, from the variables that its launcher set.
//!
//! | Launcher | Rank | Job (`%j`) |
//! |---|---|---|
//! | torchrun | `RANK` | On one host, its temporary folder and its count of restarts. Otherwise `--rdzv-id`, `MASTER_PORT`, and the outer job if that covers all hosts. |
//! | Lightning's own | `LOCAL_RANK` on the first host; unknown on the others | the outer job |
//! | Open MPI, PMIx | `OMPI_COMM_WORLD_RANK`, `PMIX_RANK` | `PMIX_NAMESPACE` |
//! | MPICH, MVAPICH | `PMI_RANK`, `MV2_COMM_WORLD_RANK` | On one host, the launcher's proxy process. Otherwise the batch job. |
//! | Flux | `FLUX_TASK_RANK` | `FLUX_JOB_ID_PATH`, as in `fD2e73NP.fDCB6RV` |
//! | Cray PALS | `PALS_RANKID`; the number of ranks is unknown without `PMI_SIZE` | `PALS_APID` |
//! | srun | `SLURM_PROCID` | The job, the step and `SLURM_RESTART_COUNT`, as in `77.2` or `77.2-requeue1` |
//!
//! Outside a launcher `%r` is 0, and `%j` is the Slurm, PBS, LSF or Flux job, or else 0. A command that you type in the shell of
//! `srun --pty` is outside a launcher, although it inherits the variables of task 0.
//!
//! PALS is closed: its variables are those that Slurm's `cray_shasta` plugin imitates and PyTorch reads.

mod lookup;
mod mpi;
mod place;
mod slurm;
mod torch;

use std::env;
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use crate::text::unwrapped;
use crate::variables::{RUN_VARIABLE, parse_run_id};
use lookup::Vars;
pub use place::{Attempt, Launcher};

/// How the ids begin that neither the user nor a launcher gave.
const MADE_UP: &str = "auto-";

impl Launcher {
    /// Reads this process's environment.
    pub fn from_env() -> Self {
        Self::from_lookup(|name| env::var(name).ok())
    }

    /// Reads variables through `lookup`. Launchers nest, and the innermost one wins.
    pub fn from_lookup(lookup: impl Fn(&str) -> Option<String>) -> Self {
        let vars = Vars(&lookup);
        let outer = mpi::place(&vars).or_else(|| slurm::task(&vars));
        torch::place(&vars, outer.as_ref())
            .or(outer)
            .unwrap_or_else(|| Self {
                job: slurm::batch_job(&vars),
                ..Self::default()
            })
    }

    /// The id to record in place of `inherited`. A launcher that is started on each host hands a
    /// different made-up id to the ranks of each.
    pub fn run_instead_of(&self, inherited: &str) -> Option<&str> {
        let is_partial = self.is_started_on_each_host && inherited.starts_with(MADE_UP);
        self.shared_job().filter(|_| is_partial)
    }
}

/// The id that this process hands to its children: `HSATAP_RUN`, else the job that it shares with
/// other ranks, else a new one at each call.
pub fn run_id() -> String {
    let given = env::var_os(RUN_VARIABLE)
        .and_then(|value| parse_run_id(unwrapped(&value).to_str()?).ok())
        .filter(|id| !id.is_empty());
    given
        .or_else(|| Launcher::from_env().shared_job().map(String::from))
        .unwrap_or_else(|| {
            // A forked child inherits the hasher's keys, so they alone are not enough.
            let unique = RandomState::new().hash_one((SystemTime::now(), std::process::id()));
            format!("{MADE_UP}{unique:016x}")
        })
}
