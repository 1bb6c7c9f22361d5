//! Generates large files in the layout of PyTorch's profiler, and prints what importing them takes.
//!
//! `import_bench [MEGABYTES]`; the default is 2,000.

use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

const KERNELS_PER_STEP: u64 = 1000;
const HOST: &str = r#""pid": 77, "tid": 77"#;
const GPU: &str = r#""pid": 2, "tid": 0"#;

fn main() -> Result<()> {
    let argument = std::env::args().nth(1).unwrap_or("2000".into());
    let Ok(megabytes) = argument.parse::<u64>() else {
        return measure(argument.as_ref());
    };
    println!("Launches   Megabytes     Kernels   Seconds   CPU seconds   Peak MiB");
    for (name, has_graphs) in [("eager", false), ("graphs", true)] {
        let file = tempfile::NamedTempFile::new()?;
        generate(file.as_file(), megabytes * 1_000_000, has_graphs)?;
        print!("{name:<8}");
        std::io::stdout().flush()?;
        // A process for each file keeps the peaks apart.
        let status = Command::new(std::env::current_exe()?)
            .arg(file.path())
            .status()?;
        ensure!(status.success(), "the measurement failed");
    }
    Ok(())
}

/// With graphs the file holds little but kernels, which is the most that an import must keep.
fn generate(file: &File, bytes: u64, has_graphs: bool) -> Result<()> {
    let mut out = BufWriter::new(file);
    write!(out, r#"{{"schemaVersion": 1, "traceEvents": [{{}}"#)?;
    for step in 0.. {
        let (begin, first) = (
            4_000_000_000_000 + step * 11 * KERNELS_PER_STEP,
            step * KERNELS_PER_STEP + 1,
        );
        let label = format!("ProfilerStep#{step}");
        slice(
            &mut out,
            ("user_annotation", &label),
            HOST,
            (begin, 10 * KERNELS_PER_STEP),
            "",
        )?;
        for place in 0..KERNELS_PER_STEP {
            let (at, id) = (
                begin + 10 * place,
                if has_graphs { first } else { first + place },
            );
            let link = format!(r#""External id": {id}, "correlation": {id}"#);
            let name = format!(
                "void at::native::vectorized_elementwise_kernel<{}, at::native::AddFunctor<float>>(int, float*)",
                place % 80
            );
            let mut args =
                format!(r#"{link}, "device": 2, "stream": 0, "kind": "Dispatch Kernel""#);
            if !has_graphs {
                args += r#", "grid": [64, 1, 1], "block": [256, 1, 1]"#;
                slice(&mut out, ("cpu_op", "aten::add"), HOST, (at, 6), &link)?;
                slice(
                    &mut out,
                    ("cuda_runtime", "hipLaunchKernel"),
                    HOST,
                    (at + 1, 4),
                    &link,
                )?;
            } else if place == 0 {
                slice(
                    &mut out,
                    ("cuda_runtime", "hipGraphLaunch"),
                    HOST,
                    (at + 1, 4),
                    &link,
                )?;
            }
            slice(&mut out, ("kernel", &name), GPU, (at + 8, 7), &args)?;
        }
        if file.metadata()?.len() >= bytes {
            break;
        }
    }
    writeln!(out, "]}}")?;
    Ok(out.flush()?)
}

fn slice(
    out: &mut impl Write,
    (category, name): (&str, &str),
    row: &str,
    (ts, dur): (u64, u64),
    args: &str,
) -> std::io::Result<()> {
    write!(
        out,
        ",\n  {{\n    \"ph\": \"X\", \"cat\": \"{category}\", \"name\": \"{name}\", {row},\n    \
         \"ts\": {ts}.125, \"dur\": {dur}.375,\n    \"args\": {{\n      {args}\n    }}\n  }}"
    )
}

fn measure(path: &Path) -> Result<()> {
    let began = Instant::now();
    let kernels = hsatap_import::open(path)?.run.accounting().timed;
    let (seconds, megabytes) = (
        began.elapsed().as_secs_f64(),
        path.metadata()?.len() / 1_000_000,
    );
    let schedule = fs::read_to_string("/proc/self/schedstat")?;
    let running_ns = schedule.split(' ').next().context("no processor time")?;
    let cpu_seconds = running_ns.parse::<f64>()? / 1e9;
    println!(
        "{megabytes:>12}{kernels:>12}{seconds:>10.1}{cpu_seconds:>14.1}{:>11}",
        hsatap_trace::synthetic::peak_mib()
    );
    Ok(())
}
