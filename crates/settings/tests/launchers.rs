//! Ranks, jobs and output folders under each launcher.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use hsatap_settings::{Launcher, Writer, expand_output, run_id};

const SRUN: &str = "SLURM_JOB_ID=77 SLURM_STEP_ID=2 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=4";
const TORCHRUN: &str =
    "RANK=9 WORLD_SIZE=32 LOCAL_RANK=1 TORCHELASTIC_RUN_ID=none MASTER_PORT=29500";

fn launcher(environment: &str) -> Launcher {
    Launcher::from_lookup(|name| {
        let mut pairs = environment
            .split(' ')
            .filter_map(|pair| pair.split_once('='));
        pairs
            .rfind(|(key, _)| *key == name)
            .map(|(_, value)| value.into())
    })
}

#[track_caller]
fn assert_place(environment: &str, rank: u32, world_size: u32, job: &str) {
    let found = launcher(environment);
    assert_eq!(
        (found.rank, found.world_size, found.shared_job()),
        (Some(rank), Some(world_size), Some(job))
    );
}

#[test]
fn each_launcher_is_recognised() {
    assert_eq!(launcher("RANK=first"), Launcher::default());
    assert_place(SRUN, 1, 4, "77.2");
    assert_place(TORCHRUN, 9, 32, "29500");
    assert_place(
        "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=8 PMIX_NAMESPACE=n1",
        3,
        8,
        "n1",
    );
    assert_place(
        "MV2_COMM_WORLD_RANK=3 MV2_COMM_WORLD_SIZE=8 MPIRUN_ID=5",
        3,
        8,
        "5",
    );
    assert_place("PMI_RANK=3 PMI_SIZE=8 PBS_JOBID=12.head", 3, 8, "12.head");
}

#[test]
fn the_innermost_launcher_wins() {
    assert_place(&format!("{SRUN} {TORCHRUN}"), 9, 32, "77.2-29500");
    assert_place(&format!("{SRUN} PMI_RANK=30 PMI_SIZE=64"), 30, 64, "77.2");
    assert_place(
        &format!("{SRUN} PMIX_RANK=1 PMIX_NAMESPACE=slurm.pmix.77.2"),
        1,
        4,
        "slurm.pmix.77.2",
    );
    // A cluster's operator sets these for the pod in which the launcher runs.
    assert_place(&format!("RANK=0 WORLD_SIZE=2 {SRUN}"), 1, 4, "77.2");
}

#[test]
fn one_srun_for_each_host_is_still_one_job() {
    assert_place(
        &format!("{SRUN} SLURM_STEP_NUM_TASKS=1 {TORCHRUN}"),
        9,
        32,
        "77-29500",
    );
}

#[test]
fn launches_on_one_host_differ_although_the_launcher_exports_no_id() {
    let error_file = "TORCHELASTIC_ERROR_FILE=/tmp/torchelastic_a/none_xyz/attempt_0/1/error.json";
    assert_place(
        &format!("{TORCHRUN} LOCAL_WORLD_SIZE=32 {error_file}"),
        9,
        32,
        "torchrun-none_xyz.0",
    );
    assert_place(
        &format!("{TORCHRUN} LOCAL_WORLD_SIZE=8 {error_file}"),
        9,
        32,
        "29500",
    );

    let (socket, _proxy) = UnixStream::pair().unwrap();
    let hydra = format!(
        "PMI_RANK=1 PMI_SIZE=2 MPI_LOCALNRANKS=2 PMI_FD={}",
        socket.as_raw_fd()
    );
    assert_place(&hydra, 1, 2, &format!("hydra-{}", std::process::id()));
    // Across hosts, the proxy tells one launch of a batch job from the next.
    let attempt = launcher(&format!("{hydra} PMI_SIZE=4 PBS_JOBID=12")).attempt;
    assert_eq!(attempt.unwrap().stamp, Some(std::process::id().to_string()));
}

#[test]
fn flux_numbers_its_jobs_within_a_batch_job() {
    let flux = "FLUX_TASK_RANK=3 FLUX_JOB_SIZE=8 FLUX_JOB_ID=ƒB PMI_RANK=3 PMI_SIZE=8";
    assert_place(flux, 3, 8, "fB");
    assert_place(&format!("{flux} FLUX_JOB_ID_PATH=/ƒA/ƒB"), 3, 8, "fA.fB");
    assert_place(&format!("{flux} PALS_APID=5 PALS_RANKID=3"), 3, 8, "fB");
    let script = launcher("FLUX_ENCLOSING_ID=fA");
    assert_eq!((script.job.as_deref(), script.rank), (Some("fA"), None));
}

#[test]
fn pals_gives_a_rank_and_an_id_but_no_size() {
    let pals = "PALS_RANKID=3 PALS_APID=6f1c PALS_LOCAL_SIZE=4 PBS_JOBID=12.head";
    let found = launcher(pals);
    assert_eq!(
        (found.rank, found.world_size, found.shared_job()),
        (Some(3), None, Some("6f1c"))
    );
    assert_place(&format!("{pals} PMI_RANK=3 PMI_SIZE=8"), 3, 8, "6f1c");
}

#[test]
fn a_requeued_job_has_other_ids() {
    let again = format!("{SRUN} SLURM_RESTART_COUNT=2");
    assert_place(&again, 1, 4, "77.2-requeue2");
    assert_place(&format!("{again} {TORCHRUN}"), 9, 32, "77.2-requeue2-29500");
    let shasta = "PALS_APID=77.2 PALS_RANKID=1 PMI_SIZE=4";
    assert_place(&format!("{again} {shasta}"), 1, 4, "77.2-requeue2");
    let pmix = "PMIX_RANK=1 PMIX_NAMESPACE=slurm.pmix.77.2";
    assert_place(&format!("{again} {pmix}"), 1, 4, "slurm.pmix.77.2-requeue2");
}

#[test]
fn hosts_of_one_torchrun_agree_whatever_they_count_and_inherit() {
    let host = |more| {
        let sizes = "GROUP_WORLD_SIZE=4 LOCAL_WORLD_SIZE=8 SLURM_JOB_NUM_NODES=2";
        launcher(&format!(
            "{TORCHRUN} TORCHELASTIC_RUN_ID=mine {sizes} {more}"
        ))
    };
    let first = host("SLURM_JOB_ID=77 TORCHELASTIC_RESTART_COUNT=0");
    let second = host("SLURM_JOB_ID=78 TORCHELASTIC_RESTART_COUNT=1");
    assert_eq!(first.run_instead_of(&run_id()), Some("mine-29500"));
    assert_eq!(second.run_instead_of(&run_id()), Some("mine-29500"));
    assert_eq!(first.run_instead_of("given"), None);
    assert_eq!(host("LOCAL_WORLD_SIZE=32").run_instead_of(&run_id()), None);
}

#[test]
fn lightning_replaces_an_inherited_rank_but_not_a_real_one() {
    let place = |more| {
        let found = launcher(&format!("{SRUN} LOCAL_RANK=3 {more}"));
        (found.rank, found.world_size)
    };
    assert_eq!(place("NODE_RANK=0 WORLD_SIZE=32"), (Some(3), Some(32)));
    assert_eq!(place("NODE_RANK=1 WORLD_SIZE=32"), (None, Some(32)));
    assert_eq!(place("NODE_RANK=0 WORLD_SIZE=4"), (Some(1), Some(4)));
}

#[test]
fn programs_started_in_turn_in_one_allocation_share_no_job() {
    let batch = launcher("SLURM_JOB_ID=77 SLURM_PROCID=0 SLURM_NTASKS=8");
    assert_eq!(
        (batch.rank, batch.job.as_deref(), batch.shared_job()),
        (None, Some("77"), None)
    );
    assert_eq!(
        launcher(&format!("{SRUN} SLURM_STEP_ID=4294967290")).rank,
        None
    );
    assert_eq!(
        launcher(&format!("{SRUN} SLURM_STEP_NUM_TASKS=1")).shared_job(),
        None
    );
    assert_ne!(run_id(), run_id());
}

#[test]
fn placeholders_are_replaced_once() {
    let expand =
        |template: &str, launcher| expand_output(Path::new(template), "a%p", 42, &launcher);
    assert_eq!(
        expand("t/%j/%h-%p-%r", launcher(SRUN)),
        Path::new("t/77.2/a%p-42-1")
    );
    assert_eq!(
        expand("%hostname%/%pid%", launcher("")),
        Path::new("a%p/42")
    );
    assert_eq!(
        expand("%%p é%x %r%j 5%", launcher("")),
        Path::new("%p é%x 00 5%")
    );
    assert_eq!(expand("%j", launcher("PBS_JOBID=../x")), Path::new(".._x"));
}

#[test]
fn only_a_file_system_that_is_known_to_be_safe_is_mapped() {
    let [unknown, tmpfs] = ["/proc/not/yet/made", "/dev/shm/not/yet/made"].map(Path::new);
    assert!(Writer::Auto.maps_in(tmpfs) && !Writer::Auto.maps_in(unknown));
    assert!(Writer::Mapped.maps_in(unknown) && !Writer::Buffered.maps_in(tmpfs));
}
