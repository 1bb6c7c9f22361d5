//! The report's sections on what ran.

use std::io;

use hsatap_analysis::report::{KernelRow, Report};

use crate::page::{Page, dimensions};
use crate::table::Column::{Label, Name, Number};
use crate::units::{bytes, count, duration, percent};

pub fn by_name(report: &Report, page: &mut Page) -> io::Result<()> {
    let all = report
        .top
        .iter()
        .map(KernelRow::likely_total_ns)
        .fold(0, u64::saturating_add);
    let rows = report.top.iter().map(|row| {
        let if_timed = |figure| if row.timed == 0 { "-".into() } else { figure };
        let time = |ns| if_timed(duration(ns));
        let about = if row.estimated_total_ns.is_some() {
            "~"
        } else {
            ""
        };
        let name = &row.name.short_name;
        [
            if_timed(percent(row.likely_total_ns(), all)),
            count(row.calls),
            format!("{about}{}", time(row.likely_total_ns())),
            time(row.times.mean_ns),
            time(row.times.p50_ns),
            time(row.times.p99_ns),
            if row.runtime {
                format!("runtime: {}", name.trim_start_matches("__amd_rocclr_"))
            } else {
                name.clone()
            },
        ]
    });
    let columns = [
        Number("Share"),
        Number("Calls"),
        Number("Total"),
        Number("Mean"),
        Number("p50"),
        Number("p99"),
        Name("Kernel"),
    ];
    page.table("Kernels", columns, rows)
}

/// Left out if it would only repeat the table by name.
pub fn by_shape(report: &Report, page: &mut Page) -> io::Result<()> {
    if report.shapes.len() <= report.top.iter().filter(|row| row.timed > 0).count() {
        return Ok(());
    }
    let rows = report.shapes.iter().map(|row| {
        let (total, p50) = (duration(row.times.total_ns), duration(row.times.p50_ns));
        [
            count(row.calls),
            total,
            p50,
            dimensions(row.grid),
            dimensions(row.workgroup),
            row.kernel.clone(),
        ]
    });
    let columns = [
        Number("Calls"),
        Number("Total"),
        Number("p50"),
        Number("Grid"),
        Number("Group"),
        Name("Kernel"),
    ];
    page.table("Kernels by launch shape", columns, rows)
}

pub fn by_range(report: &Report, page: &mut Page) -> io::Result<()> {
    let rows = report.ranges.iter().map(|row| {
        let span = |ns| {
            if row.instance_count == 0 {
                "-".into()
            } else {
                duration(ns)
            }
        };
        [
            count(row.instance_count),
            count(row.calls),
            duration(row.busy_ns),
            span(row.gpu_span.p50_ns),
            span(row.gpu_span.p99_ns),
            row.path.join(" / "),
        ]
    });
    let columns = [
        Number("Times"),
        Number("Kernels"),
        Number("Busy"),
        Number("Span p50"),
        Number("Span p99"),
        Name("Range"),
    ];
    page.table("Ranges, in GPU time", columns, rows)
}

pub fn by_site(report: &Report, page: &mut Page) -> io::Result<()> {
    let file_name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
    let rows = report.sites.iter().map(|row| {
        let place = match (&row.file, row.line) {
            (Some(file), Some(line)) => format!("{}:{line}", file_name(file)),
            _ => format!("{}+{:#x}", file_name(&row.module), row.address),
        };
        let function = row.function.clone().unwrap_or("-".into());
        [
            count(row.calls),
            duration(row.total_ns),
            row.kernel.clone(),
            place,
            function,
        ]
    });
    let columns = [
        Number("Calls"),
        Number("Total"),
        Name("Kernel"),
        Label("Place"),
        Name("Function"),
    ];
    page.table("Launch sites", columns, rows)
}

pub fn tags(report: &Report, page: &mut Page) -> io::Result<()> {
    let rows = report.tags.iter().map(|row| {
        let since = row.since_previous_ns.map_or("-".into(), duration);
        [
            duration(report.since_start(row.pid, row.time_ns)),
            since,
            row.gpu.to_string(),
            row.queue.to_string(),
            row.label.clone(),
        ]
    });
    page.table(
        "Tags",
        [
            Number("At"),
            Number("Since previous"),
            Number("GPU"),
            Number("Queue"),
            Name("Tag"),
        ],
        rows,
    )
}

pub fn copies(report: &Report, page: &mut Page) -> io::Result<()> {
    let end = |gpu: Option<u32>| gpu.map_or("host".into(), |gpu| format!("GPU {gpu}"));
    let rows = report.copies.iter().map(|row| {
        let mut direction = format!("{} to {}", end(row.source), end(row.destination));
        for (others, state) in [(row.untimed, "untimed"), (row.unfinished, "unfinished")] {
            if others != 0 {
                direction += &format!(", and {} {state}", count(others));
            }
        }
        [
            count(row.calls),
            bytes(row.bytes),
            duration(row.times.total_ns),
            row.bytes_per_second
                .map_or("-".into(), |rate| format!("{}/s", bytes(rate))),
            direction,
        ]
    });
    let columns = [
        Number("Copies"),
        Number("Size"),
        Number("Total"),
        Number("Bandwidth"),
        Label("Direction"),
    ];
    page.table("Copies", columns, rows)
}
