//! Times `explain` on a made-up job of many ranks, and shows its peak memory.
//!
//! `cargo run --release -p hsatap-explain --example ranks_bench [DATA_PARALLEL_SIZE]`

use std::error::Error;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use hsatap_explain::{Options, explain};
use hsatap_trace::Run;
use hsatap_trace::synthetic::job::{Job, Recording, Step};

type Result<T> = std::result::Result<T, Box<dyn Error>>;
/// Changes a program at one of its calls.
type Fault = fn(&mut Vec<Step>, usize);

const FAULTS: [(&str, Fault); 2] = [
    ("asleep", |program, at| {
        program.insert(at, Step::Host(u64::MAX))
    }),
    ("skipped", |program, at| _ = program.remove(at)),
];
const GUILTY: usize = 61;

fn main() -> Result<()> {
    let data = match &Vec::from_iter(std::env::args().skip(1))[..] {
        [flag, folder] if flag == "--measure" => return measure(folder.as_ref()),
        [size] => size.parse::<std::num::NonZero<usize>>()?.get(),
        _ => 64,
    };
    println!("Fault     Ranks     Kernels   Seconds   Peak MiB   Suspects (right: {GUILTY})");
    for (name, plant) in FAULTS {
        let (mut job, folder) = (Job::grid([8, data, 8], 30, 16, false), tempfile::tempdir()?);
        let program = &mut job.programs[GUILTY];
        let calls = (0..program.len()).filter(|&at| matches!(program[at], Step::Call(_)));
        let at = calls.rev().nth(10).ok_or("too few calls")?;
        plant(program, at);
        let recording = Recording {
            has_identity: true,
            host_skew_ns: Some(1000),
            until_ns: 60_000_000_000,
            ..Recording::default()
        };
        job.write(folder.path(), recording)?;
        print!("{name:<7}");
        std::io::stdout().flush()?;
        // A process of its own keeps the generator out of the peak.
        let status = Command::new(std::env::current_exe()?)
            .arg("--measure")
            .arg(folder.path())
            .status()?;
        status
            .success()
            .then_some(())
            .ok_or("the measurement failed")?;
    }
    Ok(())
}

fn measure(folder: &Path) -> Result<()> {
    let began = Instant::now();
    let run = Run::open(folder)?;
    let explanation = explain(&run.traces, &Options::default());
    let seconds = began.elapsed().as_secs_f64();
    let peak_mib = hsatap_trace::synthetic::peak_mib();
    let suspects = explanation
        .findings
        .iter()
        .flat_map(|it| &it.suspects)
        .flat_map(|it| it.rank);
    let (ranks, kernels) = (run.traces.len(), run.accounting().submitted);
    println!(
        "{ranks:>8} {kernels:>11} {seconds:>9.2} {peak_mib:>10}   {:?}",
        Vec::from_iter(suspects)
    );
    Ok(())
}
