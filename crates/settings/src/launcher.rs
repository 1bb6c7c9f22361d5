//! A process's place in a parallel job, from the variables that its launcher set.

use std::env;
use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use crate::text::unwrapped;
use crate::variables::{RUN_VARIABLE, parse_run_id};

/// Slurm numbers its batch, extern and interactive steps from here up; they are not launches.
const FIRST_SPECIAL_SLURM_STEP: u32 = 0xffff_fff0;

/// What the launcher said about this process. Without a launcher, every field is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launcher {
    /// The process's rank in the whole job.
    pub rank: Option<u32>,
    /// The number of ranks.
    pub world_size: Option<u32>,
    /// Equal for all ranks of a launch, on all hosts, and as far as possible new for each launch.
    pub job: Option<String>,
}

impl Launcher {
    /// Reads this process's environment.
    pub fn from_env() -> Self {
        Self::from_lookup(|name| env::var(name).ok())
    }

    /// Reads variables through `lookup`. Launchers nest, and the innermost one wins.
    pub fn from_lookup(lookup: impl Fn(&str) -> Option<String>) -> Self {
        let vars = Vars(&lookup);
        vars.torchrun()
            .or_else(|| vars.mpi())
            .or_else(|| vars.srun())
            .or_else(|| vars.torch_by_hand())
            .unwrap_or_else(|| Self {
                job: vars.batch_job(),
                ..Self::default()
            })
    }

    /// The job, if other ranks share it. A lone process may be one of many that a batch script or
    /// an interactive allocation starts in turn, and these must not become one run.
    pub fn shared_job(&self) -> Option<&str> {
        let has_peers = self.rank.is_some() && self.world_size != Some(1);
        self.job.as_deref().filter(|_| has_peers)
    }
}

/// The id of the run that this process belongs to: `HSATAP_RUN`, else the job that it shares with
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
            format!("{unique:016x}")
        })
}

struct Vars<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Vars<'_> {
    fn text(&self, name: &str) -> Option<String> {
        let value = self.0(name)?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn first_text(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|name| self.text(name))
    }

    fn number(&self, name: &str) -> Option<u32> {
        self.text(name)?.parse().ok()
    }

    fn torchrun(&self) -> Option<Launcher> {
        self.first_text(&["TORCHELASTIC_RUN_ID", "LOCAL_RANK"])?;
        self.torch_by_hand()
    }

    /// The variables that `torch.distributed` reads, whoever set them.
    fn torch_by_hand(&self) -> Option<Launcher> {
        let (rank, world_size) = (self.number("RANK")?, self.number("WORLD_SIZE")?);
        let on_one_host = self.number("LOCAL_WORLD_SIZE") == Some(world_size);
        let agent = self.torchrun_agent().filter(|_| on_one_host);
        Some(Launcher {
            rank: Some(rank),
            world_size: Some(world_size),
            job: agent.or_else(|| self.torch_rendezvous()),
        })
    }

    /// The name of the temporary folder that torchrun makes for each launch on each host.
    fn torchrun_agent(&self) -> Option<String> {
        let path = self.text("TORCHELASTIC_ERROR_FILE")?;
        // FOLDER/attempt_N/LOCAL_RANK/error.json
        let mut parts = path.rsplit('/').skip(2);
        let (attempt, folder) = (parts.next()?.strip_prefix("attempt_")?, parts.next()?);
        Some(format!("torchrun-{folder}.{attempt}"))
    }

    fn torch_rendezvous(&self) -> Option<String> {
        // An outer launch of one task is not shared with the other hosts.
        let outer = self.mpi().or_else(|| self.srun());
        let outer = outer.and_then(|outer| outer.shared_job().map(String::from));
        let parts = [
            outer.or_else(|| self.batch_job()),
            self.text("TORCHELASTIC_RUN_ID").filter(|id| id != "none"),
            self.text("MASTER_PORT"),
        ];
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        (!parts.is_empty()).then(|| parts.join("-"))
    }

    fn mpi(&self) -> Option<Launcher> {
        let (rank, size) = [
            ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
            ("MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"),
            ("PMI_RANK", "PMI_SIZE"),
            ("PMIX_RANK", "SLURM_STEP_NUM_TASKS"),
        ]
        .into_iter()
        .find_map(|(rank, size)| Some((self.number(rank)?, self.number(size))))?;
        let ids = [
            "PMIX_NAMESPACE",
            "OMPI_MCA_ess_base_jobid",
            "PALS_APID",
            "MPIRUN_ID",
        ];
        let job = (self.first_text(&ids))
            .or_else(|| self.hydra_proxy(size?))
            .or_else(|| self.srun()?.job)
            .or_else(|| self.batch_job());
        Some(Launcher {
            rank: Some(rank),
            world_size: size,
            job,
        })
    }

    /// MPICH's launcher exports no id, but on one host all ranks hold a socket to the same process.
    fn hydra_proxy(&self, world_size: u32) -> Option<String> {
        if self.number("MPI_LOCALNRANKS")? != world_size {
            return None;
        }
        let proxy = crate::system::peer_process(self.text("PMI_FD")?.parse().ok()?)?;
        Some(format!("hydra-{proxy}"))
    }

    fn srun(&self) -> Option<Launcher> {
        let step = self
            .number("SLURM_STEP_ID")
            .filter(|&step| step < FIRST_SPECIAL_SLURM_STEP)?;
        Some(Launcher {
            rank: Some(self.number("SLURM_PROCID")?),
            world_size: self
                .number("SLURM_STEP_NUM_TASKS")
                .or_else(|| self.number("SLURM_NTASKS")),
            job: self.text("SLURM_JOB_ID").map(|job| format!("{job}.{step}")),
        })
    }

    fn batch_job(&self) -> Option<String> {
        self.first_text(&["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"])
    }
}
