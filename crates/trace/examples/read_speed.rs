//! Writes a made-up trace and times the reader on it, beside a plain read of the same file.
//!
//! `cargo run --release -p hsatap-trace --example read_speed -- KERNELS`

use hsatap_trace::Trace;
use hsatap_trace::synthetic::{Synthetic, Work};
use std::error::Error;
use std::fs::{self, File};
use std::hint::black_box;
use std::io::{self, BufReader};

/// Processor time of this thread, which other load on the machine does not inflate much.
fn processor_ns() -> Result<f64, Box<dyn Error>> {
    let statistics = fs::read_to_string("/proc/thread-self/schedstat")?;
    Ok(statistics.split(' ').next().unwrap_or_default().parse()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let kernels: u64 = std::env::args()
        .nth(1)
        .map_or(Ok(10_000_000), |text| text.parse())?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("speed.hsatap");
    let mut last_ns = processor_ns()?;
    let mut lap = |step: &str| {
        let now_ns = processor_ns()?;
        println!(
            "{step:<12}{:6.1} ns a kernel",
            (now_ns - last_ns) / kernels as f64
        );
        last_ns = now_ns;
        Ok::<_, Box<dyn Error>>(())
    };
    let mut job = Synthetic::create(&path, &[])?;
    let gpu = job.gpu();
    let (queue, kernel) = (job.queue(gpu), Work::kernel(job.kernel("kernel")));
    for ns in (1..=kernels).map(|number| number * 1000) {
        job.submit(queue, kernel.ran(ns, ns + 900));
    }
    job.exit(0);
    lap("write")?;
    io::copy(
        &mut BufReader::with_capacity(1 << 16, File::open(&path)?),
        &mut io::sink(),
    )?;
    lap("plain read")?;
    let trace = Trace::open(&path)?;
    lap("open")?;
    let use_up = |packet: hsatap_trace::Packet| {
        black_box((packet.submit_ns, packet.argument, packet.duration_ns())).2
    };
    assert_eq!(trace.packets(queue).map(use_up).sum::<u64>(), kernels * 900);
    lap("one pass")?;
    let status = fs::read_to_string("/proc/self/status")?;
    status
        .lines()
        .filter(|line| line.starts_with("RssAnon"))
        .for_each(|line| println!("{line}"));
    Ok(())
}
