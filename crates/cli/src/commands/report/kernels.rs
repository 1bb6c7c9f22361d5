//! The report's sections on what ran.

use std::io;

use hsatap_analysis::report::{KernelRow, Report};
use hsatap_trace::short_names::in_table;
use hsatap_trace::text::direction;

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

        [
            if_timed(percent(row.likely_total_ns(), all)),
            count(row.calls),
            format!("{about}{}", time(row.likely_total_ns())),
            time(row.times.mean_ns),
            time(row.times.p50_ns),
            time(row.times.p99_ns),
            in_table(&row.name.short_name),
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

pub fn resources(report: &Report, page: &mut Page) -> io::Result<()> {
    let rows = report
        .top
        .iter()
        .filter(|row| !row.runtime)
        .filter_map(|row| {
            let (resources, registers) = (row.resources?, row.resources?.registers?);
            let occupancy = resources.occupancy;
            Some([
                registers.vector.to_string(),
                registers.accumulator.to_string(),
                registers.scalar.to_string(),
                bytes(resources.lds_bytes.into()),
                bytes(resources.scratch_bytes.into()),
                occupancy.map_or("-".into(), |it| format!("{}/{}", it.waves, it.max_waves)),
                occupancy
                    .and_then(|it| it.limited_by)
                    .map_or("-", |it| it.describe())
                    .into(),
                row.name.short_name.clone(),
            ])
        });
    let columns = [
        Number("VGPR"),
        Number("AGPR"),
        Number("SGPR"),
        Number("LDS"),
        Number("Scratch"),
        Number("Waves"),
        Label("Limit"),
        Name("Kernel"),
    ];
    page.table(
        "Resources, and the waves that they allow on a SIMD",
        columns,
        rows,
    )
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
            match row.inferred_ns {
                0 => row.path.join(" / "),
                ns => format!(
                    "{} ({} inferred)",
                    row.path.join(" / "),
                    percent(ns, row.total_ns)
                ),
            },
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
    let outside = match report.no_range_ns {
        0 => String::new(),
        ns => format!("; {} of kernel time is in none", duration(ns)),
    };
    page.table(&format!("Ranges, in GPU time{outside}"), columns, rows)
}

pub fn by_site(report: &Report, page: &mut Page) -> io::Result<()> {
    let rows = report.sites.iter().map(|row| {
        let function = row.site.function.clone().unwrap_or("-".into());
        [
            count(row.calls),
            duration(row.total_ns),
            row.kernel.clone(),
            row.site.place(),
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
            duration(report.since_start(row.process, row.time_ns)),
            since,
            report.on_host(row.process, row.gpu),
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
    let rows = report.copies.iter().map(|row| {
        let mut direction = direction(row.source, row.destination);
        if row.as_kernels != 0 {
            direction += &format!(", {} as kernels", count(row.as_kernels));
        }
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
