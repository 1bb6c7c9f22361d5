//! torchrun, Lightning, and whoever else sets the variables that `torch.distributed` reads.

use std::path::Path;
use std::time::UNIX_EPOCH;

use super::lookup::Vars;
use super::place::{Attempt, Launcher};
use super::slurm;

/// `outer` is what any other launcher says.
pub fn place(vars: &Vars, outer: Option<&Launcher>) -> Option<Launcher> {
    let size = vars.number("WORLD_SIZE")?;
    let Some(rank) = vars.number("RANK") else {
        return lightning(vars, outer, size);
    };
    if vars.has("TORCHELASTIC_RUN_ID") {
        return Some(torchrun(vars, outer, rank, size));
    }
    // A cluster's operator sets the other two for the pod in which another launcher runs.
    (outer.is_none() || vars.has("LOCAL_RANK")).then(|| by_hand(vars, outer, rank, size))
}

fn by_hand(vars: &Vars, outer: Option<&Launcher>, rank: u32, size: u32) -> Launcher {
    let attempt = outer.and_then(|outer| outer.attempt.clone());
    Launcher {
        rank: Some(rank),
        world_size: Some(size),
        job: rendezvous(vars, outer),
        attempt: attempt.map(|attempt| Attempt {
            slot: format!("torch {rank}"),
            ..attempt
        }),
        is_started_on_each_host: false,
    }
}

/// Lightning starts a host's workers itself, and tells them neither their rank nor how many share
/// a host. So only those of the first host know their rank, and the others that it is not `outer`'s.
fn lightning(vars: &Vars, outer: Option<&Launcher>, size: u32) -> Option<Launcher> {
    let (node, local_rank) = (vars.number("NODE_RANK")?, vars.number("LOCAL_RANK")?);
    if outer.is_some_and(|outer| outer.world_size.is_none_or(|outer| outer == size)) {
        return None;
    }
    let outer_job = outer.and_then(|outer| outer.job.clone());
    Some(Launcher {
        rank: (node == 0).then_some(local_rank),
        world_size: Some(size),
        job: outer_job.or_else(|| rendezvous(vars, outer)),
        ..outer.cloned().unwrap_or_default()
    })
}

/// Each host's agent counts only the restarts that its own workers caused, so the count can be no
/// part of an id that hosts share. An agent that restarts for another host keeps its count, but
/// makes the attempt's folder anew.
fn torchrun(vars: &Vars, outer: Option<&Launcher>, rank: u32, size: u32) -> Launcher {
    let on_one_host = vars.number("LOCAL_WORLD_SIZE") == Some(size);
    let error_file = vars.text("TORCHELASTIC_ERROR_FILE").unwrap_or_default();
    let agent = agent_folder(Path::new(&error_file));
    let own_name = agent.and_then(|(folder, restarts)| {
        let name = folder.file_name()?.to_str()?;
        Some(format!("torchrun-{name}.{restarts}"))
    });
    let changed = agent.and_then(|(folder, _)| folder.metadata().ok()?.modified().ok());
    let changed = changed.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let [group, restarts] = ["GROUP_RANK", "TORCHELASTIC_RESTART_COUNT"].map(|it| vars.number(it));
    // Without the host's number, a rank is a slot of its own.
    let slot = format!("torchrun {}", group.unwrap_or(rank));
    Launcher {
        rank: Some(rank),
        world_size: Some(size),
        job: (own_name.clone().filter(|_| on_one_host)).or_else(|| rendezvous(vars, outer)),
        attempt: Some(Attempt {
            id: own_name.unwrap_or_else(|| format!("{slot}.{}", restarts.unwrap_or(0))),
            slot,
            stamp: changed.map(|time| time.as_nanos().to_string()),
        }),
        is_started_on_each_host: vars.number("LOCAL_WORLD_SIZE").is_some_and(|it| it < size),
    }
}

/// Takes `FOLDER/attempt_N/LOCAL_RANK/error.json` apart. Each agent has a folder of its own.
fn agent_folder(error_file: &Path) -> Option<(&Path, &str)> {
    let attempt = error_file.ancestors().nth(2)?;
    let restarts = attempt.file_name()?.to_str()?.strip_prefix("attempt_")?;
    Some((attempt.parent()?, restarts))
}

/// What all hosts have in common. A launch or a batch job on only some of them is left out.
fn rendezvous(vars: &Vars, outer: Option<&Launcher>) -> Option<String> {
    let hosts = vars.number("GROUP_WORLD_SIZE").unwrap_or(1);
    let has_all_hosts = |size: Option<u32>| size.is_none_or(|size| size >= hosts);
    let launch = outer.filter(|outer| has_all_hosts(outer.world_size));
    let batch_job =
        || slurm::batch_job(vars).filter(|_| has_all_hosts(vars.number("SLURM_JOB_NUM_NODES")));
    let parts = [
        (launch.and_then(Launcher::shared_job).map(String::from)).or_else(batch_job),
        vars.text("TORCHELASTIC_RUN_ID").filter(|id| id != "none"),
        vars.text("MASTER_PORT"),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join("-"))
}
