//! Times the report on generated traces, and shows its peak memory.
//!
//! `cargo run --release -p hsatap-analysis --example report_bench [DIVISOR]`
//!
//! The largest traces take 3.2 GB in `TMPDIR`, one at a time. A divisor shrinks them all.

use std::error::Error;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use hsatap_analysis::{Filter, report};
use hsatap_trace::synthetic::{Synthetic, Work};
use hsatap_trace::{Context, Run};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

type Generator = fn(&Path, u64, u64) -> Result<()>;

/// A kind of job, its ranks, and its kernels in all.
const CASES: [(Generator, u64, u64); 4] = [
    (label_each_step, 1, 4_000_000),
    (train, 1, 10_000_000),
    (train, 1, 100_000_000),
    (train, 512, 100_000_000),
];
const STEP_KERNELS: u64 = 1_000;
const RANKS_PER_HOST: u64 = 8;
const LATE_RANK: u64 = 77;
const LATE_NS: u64 = 30_000;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let divisor: u64 = match &arguments[..] {
        [flag, folder] if flag == "--measure" => return measure(folder.as_ref()),
        [divisor] => divisor.parse::<std::num::NonZero<u64>>()?.get(),
        _ => 1,
    };
    println!("Ranks     Kernels   Seconds   CPU seconds   Peak MiB   Steps   Straggler");
    for (generate, ranks, kernels) in CASES {
        let folder = tempfile::tempdir()?;
        for rank in 0..ranks {
            generate(folder.path(), rank, kernels / divisor / ranks)?;
        }
        // A process of its own keeps the generator out of the peak.
        let mut child = Command::new(std::env::current_exe()?);
        if !child
            .arg("--measure")
            .arg(folder.path())
            .status()?
            .success()
        {
            return Err("the measurement failed".into());
        }
    }
    Ok(())
}

/// A training job: four queues that wait for each other, 80 kernels, a range around each step.
fn train(folder: &Path, rank: u64, kernels: u64) -> Result<()> {
    let host = format!("node{}", rank / RANKS_PER_HOST);
    let properties = [
        ("rank", &*rank.to_string()),
        ("host", &host),
        ("boot_id", &host),
    ];
    let mut job = Synthetic::create(folder.join(format!("{rank}.hsatap")), &properties)?;
    let gpus: Vec<u32> = (0..RANKS_PER_HOST).map(|_| job.gpu()).collect();
    let queues = [(); 4].map(|()| job.queue(gpus[(rank % RANKS_PER_HOST) as usize]));
    let layers: Vec<u32> = (0..78)
        .map(|number| job.kernel(format!("layer_{number}")))
        .collect();
    let (embed, all_reduce) = (job.kernel("embed"), job.kernel("ncclDevKernel_AllReduce"));
    let (thread, range) = (job.thread(1, "main"), job.range("step", 0));
    let context = job.context(Context {
        thread,
        range,
        ..Context::default()
    });
    let (mut now, mut step_began, mut random) = (10_000, 0, 0u64);
    for number in 0..kernels {
        random = random
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        let (place, jitter) = (number % STEP_KERNELS, random >> 54);
        let (launch, ns) = match place {
            0 => (embed, 9_000),
            _ if place % 50 == 49 => (all_reduce, 5_000 + LATE_NS),
            _ => (
                layers[place as usize % layers.len()],
                2_000 + 100 * (place % 78),
            ),
        };
        if place == 0 {
            job.range_instance(range, thread, step_began, Some(now - 1_000));
            step_began = now - 1_000;
        }
        let queue = queues[(place / 5 % 4) as usize];
        // A collective ends at once on all ranks, so the others wait in it for the late one.
        let late_ns = LATE_NS * u64::from(launch == all_reduce && rank == LATE_RANK);
        let mut kernel = Work::kernel(launch)
            .context(context)
            .at(now + late_ns - 500)
            .ran(now + late_ns, now + ns + jitter);
        if place % 50 == 0 {
            job.submit(
                queue,
                Work::barrier_and(&[64])
                    .at(now - 600)
                    .ran(now - 500, now - 50),
            );
        } else if launch == all_reduce {
            kernel = kernel.signal(64);
        }
        job.submit(queue, kernel);
        now += ns + jitter + 200;
    }
    job.exit(now);
    Ok(())
}

/// Steps of four kernels, each in a range with a label of its own and another inside that.
fn label_each_step(folder: &Path, _: u64, kernels: u64) -> Result<()> {
    let mut job = Synthetic::create(folder.join("labels.hsatap"), &[])?;
    let (gpu, thread) = (job.gpu(), job.thread(1, "main"));
    let queue = job.queue(gpu);
    let launches = ["a", "b", "c", "d"].map(|name| job.kernel(name));
    for step in 1..=kernels / 4 {
        let (outer, ns) = (job.range(format!("step {step}"), 0), step * 1000);
        let range = job.range("backward", outer);
        let context = job.context(Context {
            thread,
            range,
            ..Context::default()
        });
        job.range_instance(outer, thread, ns, Some(ns + 900));
        job.range_instance(range, thread, ns + 1, Some(ns + 899));
        for (start, launch) in (ns + 100..).step_by(200).zip(launches) {
            job.submit(
                queue,
                Work::kernel(launch)
                    .context(context)
                    .ran(start, start + 150),
            );
        }
    }
    job.exit(0);
    Ok(())
}

fn measure(folder: &Path) -> Result<()> {
    let began = Instant::now();
    let run = Run::open(folder)?;
    let report = report::build(&run, &Filter::default(), &report::Options::default());
    let seconds = began.elapsed().as_secs_f64();
    let straggler = report
        .collectives
        .and_then(|found| found.stragglers.first()?.rank);
    println!(
        "{:>5} {:>11} {seconds:>9.2} {:>13.2} {:>10} {:>7} {:>11}",
        run.traces.len(),
        report.top.iter().map(|row| row.timed).sum::<u64>(),
        cpu_seconds()?,
        hsatap_trace::synthetic::peak_mib(),
        report.steps.map_or(0, |steps| steps.count),
        straggler.map_or("-".into(), |rank| rank.to_string())
    );
    Ok(())
}

/// User and system time, which Linux gives in hundredths of a second.
fn cpu_seconds() -> Result<f64> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
    let ticks: std::result::Result<f64, _> = fields.skip(11).take(2).map(str::parse::<f64>).sum();
    Ok(ticks? / 100.0)
}
