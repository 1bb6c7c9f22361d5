//! Which processes are one run, which of them is which rank, and which GPU is which.

use super::*;
use hsatap_trace::Run;
use hsatap_trace::run::{identify_all, into_runs};
use std::ops::Range;
use tempfile::TempDir;

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// `facts` are `KEY=VALUE` with commas between: properties, the `bus` of each GPU, and the
    /// `kernel` that runs on the first.
    fn start(&self, pid: u32, began: u64, facts: &str) -> Synthetic {
        let pid = pid.to_string();
        let facts = facts.split(", ").filter_map(|fact| fact.split_once('='));
        let facts = Vec::from_iter(facts.chain([("pid", pid.as_str())]));
        let origin = Origin {
            host_tick: began,
            boot_ns: began,
            unix_ns: began,
        };
        let path = self.0.path().join(format!("{pid}-{began}.hsatap"));
        let mut job = Synthetic::create_with(path, &facts, 1 << 24, origin).unwrap();
        for (key, value) in facts {
            match key {
                "bus" => _ = job.gpu_on_bus(value.parse().unwrap()),
                "kernel" => {
                    let (queue, kernel) = (job.queue(0), job.kernel(value));
                    job.submit(queue, Work::kernel(kernel).ran(began, began + 1));
                }
                _ => {}
            }
        }
        job
    }

    fn add(&self, pid: u32, life: Range<u64>, facts: &str) -> &Self {
        self.start(pid, life.start, facts).kill(life.end);
        self
    }

    fn open(&self) -> Run {
        Run::open(self.0.path()).unwrap()
    }

    /// The pids of each run.
    fn runs(&self) -> Vec<Vec<u32>> {
        let runs = into_runs(identify_all(self.0.path()).unwrap()).into_iter();
        runs.map(|run| run.iter().map(|it| it.pid).collect())
            .collect()
    }

    /// Each rank with its pid.
    fn ranks(&self) -> Vec<(u32, u32)> {
        let processes = self.open().traces.into_iter().map(|trace| trace.process);
        let ranked = processes.inspect(|it| assert!(it.rank.is_some() || it.world_size.is_none()));
        ranked.filter_map(|it| Some((it.rank?, it.pid))).collect()
    }
}

/// A worker of the torchrun on the host `host`, after it has counted `restarts`.
fn worker(host: u32, restarts: u32, stamp: u32) -> String {
    format!("attempt={host}.{restarts}, attempt_slot={host}, attempt_stamp={stamp}")
}

#[test]
fn a_restart_is_a_new_run_also_on_the_hosts_that_do_not_count_it() {
    let folder = Folder::new();
    folder
        .add(1, 5..900, "")
        .add(2, 10..100, &worker(0, 0, 1))
        .add(3, 11..90, &worker(1, 0, 2))
        .add(4, 200..800, &worker(0, 0, 3))
        .add(5, 201..800, &worker(1, 1, 4))
        .add(6, 300..400, "");
    assert_eq!(folder.runs(), [[1, 2, 3], [4, 5, 6]]);
    let run = folder.open();
    assert_eq!((&*run.id, run.other_runs), ("synthetic#2", 1));
    assert!(run.traces.iter().all(|it| it.process.run == run.id));
    let first = Run::open_named(folder.0.path(), "synthetic").unwrap();
    assert_eq!(first.traces[0].process.pid, 1);
}

#[test]
fn a_host_that_left_no_trace_of_the_first_attempt_is_in_the_second() {
    let folder = Folder::new();
    folder
        .add(1, 10..20, &worker(0, 0, 1))
        .add(2, 30..40, &worker(1, 0, 2))
        .add(3, 200..800, &worker(2, 1, 3))
        .add(4, 201..800, &worker(0, 1, 4))
        .add(5, 202..800, &worker(1, 0, 5));
    assert_eq!(folder.runs(), [vec![1, 2], vec![3, 4, 5]]);
}

#[test]
fn a_stamp_that_changes_under_living_ranks_splits_nothing() {
    let folder = Folder::new();
    folder
        .add(1, 10..800, &worker(0, 0, 1))
        .add(2, 200..300, &worker(0, 0, 2))
        .add(3, 900..950, "attempt=0.0, attempt_slot=0");
    assert_eq!(folder.runs(), [[1, 2, 3]]);
}

#[test]
fn what_each_host_started_beside_the_ranks_is_in_their_run() {
    let folder = Folder::new();
    folder
        .add(1, 1..90, "run=auto-a")
        .add(2, 2..90, "run=auto-b")
        .add(3, 10..80, "run=job, inherited_run=auto-a")
        .add(4, 11..80, "run=job, inherited_run=auto-b");
    assert_eq!(folder.runs(), [[1, 2, 3, 4]]);
    assert_eq!(&*folder.open().id, "job");
}

#[test]
fn a_followed_attempt_gains_its_own_ranks_only() {
    let folder = Folder::new();
    folder
        .add(1, 10..20, &worker(0, 0, 1))
        .add(2, 30..90, &worker(0, 1, 2));
    let mut run = folder.open();
    folder
        .add(3, 31..90, &worker(1, 0, 3))
        .add(4, 100..200, &worker(0, 2, 4));
    run.refresh(folder.0.path()).unwrap();
    assert!(run.traces.iter().map(|it| it.process.pid).eq([2, 3]));
}

#[test]
fn workers_that_inherit_a_rank_leave_no_rank_on_any_host() {
    for first in ["gemm", "ncclDevKernel_Generic"] {
        let folder = Folder::new();
        let task = "rank=0, world_size=2, ancestors=1";
        folder
            .add(1, 1..90, "rank=0, world_size=2")
            .add(2, 10..80, &format!("{task}, bus=1, kernel={first}"))
            .add(3, 11..80, &format!("{task}, bus=2, kernel=gemm"))
            .add(
                4,
                11..80,
                "host=b, rank=1, world_size=2, bus=1, kernel=gemm",
            );
        assert_eq!(folder.ranks(), [], "{first}");
    }
}

#[test]
fn a_parent_whose_children_join_its_collectives_is_a_worker_too() {
    let folder = Folder::new();
    let task = "rank=0, world_size=1";
    let work = "kernel=ncclDevKernel_Generic";
    folder.add(1, 1..90, &format!("{task}, bus=1, {work}")).add(
        2,
        10..80,
        &format!("{task}, ancestors=1, bus=2, {work}"),
    );
    assert_eq!(folder.ranks(), []);
}

#[test]
fn helpers_leave_a_rank_its_number() {
    let (gemm, collective) = ("bus=1, kernel=gemm", "bus=1, kernel=ncclDevKernel_Generic");
    let helpers = [
        (gemm, 20..30, "bus=1"),
        (gemm, 20..30, "ancestors=9 2 1, bus=2, kernel=gemm"),
        (gemm, 1..5, gemm),
        (collective, 1..5, collective),
        (collective, 20..30, gemm),
        (collective, 95..99, "bus=2, kernel=gemm"),
    ];
    for (work, life, helper) in helpers {
        let folder = Folder::new();
        folder
            .add(2, 10..90, &format!("rank=0, world_size=2, {work}"))
            .add(3, life, &format!("rank=0, world_size=2, {helper}"))
            .add(4, 10..90, &format!("rank=1, world_size=2, {work}"));
        assert_eq!(folder.ranks(), [(0, 2), (1, 4)], "{work} and {helper}");
    }
}

#[test]
fn a_rank_stays_one_through_exec_and_a_doubtful_one_spoils_no_other() {
    let folder = Folder::new();
    folder
        .add(1, 10..20, "rank=0, bus=1, kernel=gemm")
        .add(1, 21..90, "rank=0, bus=1, kernel=gemm")
        .add(2, 10..90, "rank=1, bus=2, kernel=gemm")
        .add(3, 11..90, "rank=1, bus=2, kernel=gemm");
    assert_eq!(folder.ranks(), [(0, 1), (0, 1)]);
}

#[test]
fn an_agent_does_not_stand_in_for_the_worker_with_its_number() {
    let folder = Folder::new();
    folder.add(1, 1..90, "rank=1, world_size=2").add(
        2,
        10..90,
        "rank=0, world_size=16, bus=1, kernel=gemm",
    );
    assert_eq!(folder.ranks(), [(0, 2)]);
}

/// For each process, the number of its GPU on each bus, in the order of the buses.
fn gpu_numbers(run: &Run) -> Vec<Vec<u32>> {
    let of_trace = |trace: &Trace| {
        let mut gpus = Vec::from_iter(&trace.gpus);
        gpus.sort_by_key(|gpu| (&gpu.pci_address, gpu.own_number));
        gpus.iter().map(|gpu| gpu.number).collect()
    };
    run.traces.iter().map(of_trace).collect()
}

#[test]
fn a_host_has_one_number_for_each_gpu() {
    let visible = "env.ROCR_VISIBLE_DEVICES";
    let cases: [(String, String, [&[u32]; 2]); 6] = [
        ("bus=9, bus=4".into(), "bus=9".into(), [&[1, 0], &[0]]),
        ("bus=9".into(), "boot_id=b, bus=4".into(), [&[0], &[0]]),
        ("bus=9".into(), "bus=4".into(), [&[1], &[0]]),
        ("bus=4, bus=4".into(), "bus=3".into(), [&[1, 2], &[0]]),
        (
            format!("{visible}=5,2, bus=4, bus=9"),
            format!("{visible}=2, bus=9"),
            [&[5, 2], &[2]],
        ),
        (
            format!("{visible}=0, bus=9"),
            format!("{visible}=0, bus=4"),
            [&[1], &[0]],
        ),
    ];
    for (first, second, expected) in cases {
        let folder = Folder::new();
        folder.add(1, 1..9, &first).add(2, 2..9, &second);
        assert_eq!(gpu_numbers(&folder.open()), expected, "{first}; {second}");
    }
}

#[test]
fn a_live_trace_follows_its_gpus_new_number_with_all_its_records() {
    let folder = Folder::new();
    let mut job = folder.start(1, 10, "rank=0, bus=9, kernel=gemm");
    job.recording(10, 0b1, false);
    job.copy(Work::copy(None, Some(0), 8, &[]).ran(20, 30));
    job.heartbeat(40);
    let mut run = folder.open();
    for (bus, number) in [(4, 1), (2, 2)] {
        folder.add(bus, 50..60, &format!("bus={bus}"));
        let (queue, kernel) = (job.queue(0), job.kernel(format!("after{bus}")));
        job.submit(queue, Work::kernel(kernel).ran(70, 80));
        job.heartbeat(90);
        run.refresh(folder.0.path()).unwrap();
        let trace = &run.traces[0];
        assert_eq!(trace.gpu(number).unwrap().own_number, 0);
        assert_eq!(trace.queues.len(), number as usize + 1);
        assert!(trace.all_queues().all(|queue| queue.gpu == number));
        assert!(trace.kernels.values().iter().all(|it| it.gpu == number));
        assert_eq!(trace.copies().next().unwrap().destination, Some(number));
        assert_eq!(trace.recording_changes[0].gpu_mask, 1 << number);
        assert_eq!(trace.packets(queue).next().unwrap().end_ns, 80);
    }
}
