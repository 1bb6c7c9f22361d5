//! What a launcher says about a process.

/// What the launcher said about this process. Without a launcher, every field is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launcher {
    /// The process's rank in the whole job.
    pub rank: Option<u32>,
    /// The number of ranks.
    pub world_size: Option<u32>,
    /// Equal for all ranks of a launch, on all hosts, and as far as possible new for each launch.
    pub job: Option<String>,
    /// What tells this launch from others that get the same run id.
    pub attempt: Option<Attempt>,
    /// Whether the job has several launchers, which have inherited nothing from each other.
    pub is_started_on_each_host: bool,
}

/// One start of ranks by a launcher, which may cover only one host of the job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Attempt {
    /// Equal for the processes that were started together.
    pub id: String,
    /// The part of the job that this process fills. Within a launch, only one id fills it.
    pub slot: String,
    /// Changes if the ranks are started again under the same id. It may also change by accident.
    pub stamp: Option<String>,
}

impl Launcher {
    /// A rank of a job that has one id on all hosts. `launcher` names the kind of rank.
    pub(super) fn in_job(
        launcher: &str,
        rank: u32,
        world_size: Option<u32>,
        job: Option<String>,
    ) -> Self {
        let mut place = Self {
            rank: Some(rank),
            world_size,
            job,
            ..Self::default()
        };
        place.attempt = place.shared_job().map(|job| Attempt {
            id: job.into(),
            slot: format!("{launcher} {rank}"),
            stamp: None,
        });
        place
    }

    /// The job, if other ranks share it. A lone process may be one of many that a batch script or
    /// an interactive allocation starts in turn, and these must not become one run.
    pub fn shared_job(&self) -> Option<&str> {
        let has_peers = self.rank.is_some() && self.world_size != Some(1);
        self.job.as_deref().filter(|_| has_peers)
    }
}
