//! Times the looks of `explain --watch` and of the Prometheus export at a live trace of 1 GiB.
//!
//! `cargo run --release -p hsatap-export --example watch_bench`

use std::time::Instant;

use anyhow::Result;
use hsatap_explain::{Memory, Options, explain_again};
use hsatap_export::prometheus::Metrics;
use hsatap_settings::Selection;
use hsatap_trace::synthetic::{Synthetic, Work};
use hsatap_trace::{Context, Run};

const STEP_KERNELS: u64 = 1000;
const KERNEL_NS: u64 = 10_000;
/// More than the file holds, and a second's worth.
const STEPS_AT_FIRST: u64 = 36_000;
const STEPS_BETWEEN_LOOKS: u64 = 100;
const LOOKS: usize = 11;

fn main() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("live.hsatap");
    let mut job = Synthetic::create_with(path, &[], 1 << 30, Default::default())?;
    let (gpu, thread) = (job.gpu(), job.thread(1, "main"));
    let queues = [(); 4].map(|()| job.queue(gpu));
    let launches = Vec::from_iter((0..STEP_KERNELS).map(|n| job.kernel(format!("kernel_{n}"))));
    let mut steps = 1..;
    let mut run_steps = |count: u64| {
        for step in steps.by_ref().take(count as usize) {
            job.with_passing_names(|job| {
                let (range, ns) = (
                    job.range(format!("step {step}"), 0),
                    step * STEP_KERNELS * KERNEL_NS,
                );
                let context = job.context(Context {
                    thread,
                    range,
                    ..Context::default()
                });
                let end_ns = ns + STEP_KERNELS * KERNEL_NS;
                for (n, &launch) in (0..).zip(&launches) {
                    let (kernel, start) =
                        (Work::kernel(launch).context(context), ns + n * KERNEL_NS);
                    job.submit(queues[n as usize % 4], kernel.ran(start, start + KERNEL_NS));
                }
                job.range_instance(range, thread, ns, Some(end_ns));
                job.heartbeat(end_ns);
            });
            job.file().maintain();
        }
    };
    run_steps(STEPS_AT_FIRST);
    println!("Command      First, ms   Later, ms (median, longest)   First / median");
    for (command, renders) in [("explain", false), ("prometheus", true)] {
        let (mut memory, mut metrics) = (Memory::default(), Metrics::default());
        let mut look = |run: &Run| {
            let explanation = explain_again(&run.traces, &Options::default(), &mut memory);
            renders
                .then(|| metrics.render((&run.traces, &explanation), &Selection::default(), None));
        };
        let began = Instant::now();
        let mut run = Run::open(folder.path())?;
        look(&run);
        let (first, mut later) = (began.elapsed().as_secs_f64() * 1e3, Vec::new());
        for _ in 0..LOOKS {
            run_steps(STEPS_BETWEEN_LOOKS);
            let began = Instant::now();
            run.refresh(folder.path())?;
            look(&run);
            later.push(began.elapsed().as_secs_f64() * 1e3);
        }
        later.sort_by(f64::total_cmp);
        let (median, longest) = (later[LOOKS / 2], later[LOOKS - 1]);
        println!(
            "{command:<10} {first:>11.0} {median:>20.1} {longest:>8.1} {:>16.0}",
            first / median
        );
    }
    Ok(())
}
