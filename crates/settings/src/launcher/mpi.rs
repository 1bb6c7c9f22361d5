//! The launchers of MPI programs. Each may run inside a step of Slurm's, or be imitated by one.

use super::lookup::Vars;
use super::place::{Attempt, Launcher};
use super::slurm;

pub fn place(vars: &Vars) -> Option<Launcher> {
    ranked_by(vars, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
        .or_else(|| ranked_by(vars, "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"))
        .or_else(|| hydra(vars))
        .or_else(|| flux(vars))
        .or_else(|| process_manager(vars))
}

fn ranked_by(vars: &Vars, rank: &str, size: &str) -> Option<Launcher> {
    let number = vars.number(rank)?;
    Some(Launcher::in_job(rank, number, vars.number(size), job(vars)))
}

fn job(vars: &Vars) -> Option<String> {
    (exported_job(vars).or_else(|| flux(vars)?.job))
        .or_else(|| slurm::task(vars)?.job)
        .or_else(|| slurm::batch_job(vars))
}

fn exported_job(vars: &Vars) -> Option<String> {
    let variables = [
        "PMIX_NAMESPACE",
        "OMPI_MCA_ess_base_jobid",
        "PALS_APID",
        "MPIRUN_ID",
    ];
    let mut names = variables.iter().filter_map(|name| vars.text(name));
    names.find_map(|name| match slurm::is_name_of_step(vars, &name) {
        true => (!slurm::is_typed(vars)).then(|| slurm::with_requeues(vars, name)),
        false => Some(name),
    })
}

/// MPICH's launcher exports no id, but on each host all ranks hold a socket to the same process.
fn hydra(vars: &Vars) -> Option<Launcher> {
    let on_this_host = vars.number("MPI_LOCALNRANKS")?;
    let mut place = ranked_by(vars, "PMI_RANK", "PMI_SIZE")?;
    let socket = vars.text("PMI_FD").and_then(|it| it.parse().ok());
    let proxy = socket.and_then(crate::system::peer_process);
    if let Some(proxy) = proxy.filter(|_| place.world_size == Some(on_this_host)) {
        place.job = Some(format!("hydra-{proxy}"));
    }
    // A rank's child may have closed the socket, or have another under its number.
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    place.attempt = (place.world_size != Some(1)).then_some(Attempt {
        id: format!("hydra {}", boot.trim()),
        slot: format!("hydra {}", place.rank?),
        stamp: proxy.map(|proxy| proxy.to_string()),
    });
    Some(place)
}

/// Each instance of Flux numbers its own jobs, and every batch job is an instance.
fn flux(vars: &Vars) -> Option<Launcher> {
    let rank = vars.number("FLUX_TASK_RANK")?;
    let path = (vars.text("FLUX_JOB_ID_PATH")).or_else(|| vars.text("FLUX_JOB_ID"))?;
    // The first letter of an id is `ƒ` or `f`, according to the locale.
    let job = (path.trim_start_matches('/').replace('/', ".")).replace('ƒ', "f");
    let size = vars.number("FLUX_JOB_SIZE");
    Some(Launcher::in_job("flux", rank, size, Some(job)))
}

/// Cray's PALS, which tells no size, and whatever else speaks PMI or PMIx, such as Slurm's plugins.
fn process_manager(vars: &Vars) -> Option<Launcher> {
    if slurm::is_typed(vars) && exported_job(vars).is_none() {
        return None;
    }
    let rank = ["PALS_RANKID", "PMI_RANK", "PMIX_RANK"].map(|name| vars.number(name));
    let size = (vars.number("PMI_SIZE")).or_else(|| slurm::task(vars)?.world_size);
    let rank = rank.into_iter().flatten().next()?;
    Some(Launcher::in_job("pmi", rank, size, job(vars)))
}
