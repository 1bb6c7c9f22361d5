//! The report's sections on when work ran, and what it waited for.

use std::io;

use hsatap_analysis::report::{PartKind, Report, Times};

use crate::page::Page;
use crate::table::Column::{Label, Name, Number};
use crate::units::{count, duration, percent};

const LONGEST_GAPS: usize = 3;

pub fn gpus(report: &Report, page: &mut Page) -> io::Result<()> {
    let rows = report.gpus.iter().filter(|gpu| gpu.calls > 0).map(|gpu| {
        let host = if report.disturbance.hosts > 1 {
            format!("{}:", gpu.host)
        } else {
            String::new()
        };
        [
            format!("{host}{}", gpu.gpu),
            duration(gpu.busy_ns),
            if report.disturbance.sampled {
                "-".into()
            } else {
                duration(gpu.idle_ns)
            },
            count(gpu.calls),
            gpu.pci.clone().unwrap_or("unknown".into()),
            if gpu.name.is_empty() {
                "unknown".into()
            } else {
                gpu.name.clone()
            },
        ]
    });
    page.table(
        "GPUs",
        [
            Label("GPU"),
            Number("Busy"),
            Number("Idle"),
            Number("Kernels"),
            Label("PCI"),
            Name("Name"),
        ],
        rows,
    )
}

pub fn queues(report: &Report, page: &mut Page) -> io::Result<()> {
    let rows = report.queues.iter().map(|row| {
        let latency =
            |pick: fn(Times) -> u64| row.latency.map(pick).map_or("unknown".into(), duration);
        [
            report.on_host(row.process, row.pid),
            row.gpu.to_string(),
            row.queue.to_string(),
            count(row.calls),
            duration(row.total_ns),
            latency(|times| times.p50_ns),
            latency(|times| times.p99_ns),
        ]
    });
    let columns = [
        "Pid",
        "GPU",
        "Queue",
        "Kernels",
        "Total",
        "Latency p50",
        "p99",
    ]
    .map(Number);
    page.table(
        "Queues, with the latency from submission to start",
        columns,
        rows,
    )
}

pub fn gaps(report: &Report, page: &mut Page) -> io::Result<()> {
    if report.disturbance.sampled {
        return Ok(());
    }
    let rows = report.gaps.iter().map(|row| {
        let cause = row.cause.describe_with(row.waited_for);
        [
            percent(row.total_ns, report.idle_ns),
            duration(row.total_ns),
            count(row.count),
            cause,
        ]
    });
    let title = format!("Idle time: {}", duration(report.idle_ns));
    page.table(
        &title,
        [
            Number("Share"),
            Number("Total"),
            Number("Gaps"),
            Label("Cause"),
        ],
        rows,
    )?;
    let rows = report.longest_gaps.iter().take(LONGEST_GAPS).map(|gap| {
        let at = duration(report.since_start(gap.queue.process, gap.start_ns));
        [
            at,
            duration(gap.duration_ns),
            gap.cause.describe_with(gap.waited_for),
            gap.next_kernel.clone(),
        ]
    });
    page.table(
        "Longest gaps",
        [
            Number("At"),
            Number("Length"),
            Label("Cause"),
            Name("Next kernel"),
        ],
        rows,
    )
}

pub fn critical_path(report: &Report, page: &mut Page) -> io::Result<()> {
    let Some(path) = &report.critical_path else {
        return Ok(());
    };
    let rows = path.parts.iter().map(|part| {
        let what = match part.kind {
            PartKind::Kernel => part.kernel.as_deref().unwrap_or_default(),
            PartKind::Copy => "(copies)",
            PartKind::Host => "(the host)",
            PartKind::Hsatap => "(packets that hsatap added)",
            PartKind::Dispatch => "(dispatch and barriers)",
        };
        [
            percent(part.total_ns, path.total_ns),
            duration(part.total_ns),
            count(part.count),
            what.into(),
        ]
    });
    let pieced = if path.exact {
        ""
    } else {
        ", joined from pieces"
    };
    let title = format!(
        "Critical path{}: {}{pieced}",
        of_process(report, path.process),
        duration(path.total_ns)
    );
    page.table(
        &title,
        [
            Number("Share"),
            Number("Total"),
            Number("Times"),
            Name("Spent on"),
        ],
        rows,
    )
}

pub fn phases(report: &Report, page: &mut Page) -> io::Result<()> {
    let Some(steps) = &report.steps else {
        return Ok(());
    };
    let or_dash = |text: Option<String>| text.unwrap_or("-".into());
    let rows = report.phases.iter().map(|phase| {
        [
            phase.kind.describe().into(),
            duration(report.since_start(steps.process, phase.start_ns)),
            duration(phase.end_ns - phase.start_ns),
            or_dash(phase.step_ns.map(|_| count(phase.steps))),
            or_dash(phase.step_ns.map(duration)),
            or_dash(phase.kernels_per_step.map(count)),
            or_dash(phase.layers.map(count)),
            or_dash(phase.evidence.map(|it| it.describe().into())),
        ]
    });
    let columns = [
        Label("Phase"),
        Number("At"),
        Number("Took"),
        Number("Steps"),
        Number("p50"),
        Number("Kernels"),
        Number("Layers"),
        Name("Marked by"),
    ];
    page.table(
        &format!("Phases{}", of_process(report, steps.process)),
        columns,
        rows,
    )
}

pub fn steps(report: &Report, page: &mut Page) -> io::Result<()> {
    let Some(steps) = &report.steps else {
        return Ok(());
    };
    let title = format!(
        "Steps{}: {}, p50 {}, p99 {}{}. The slowest:",
        of_process(report, steps.process),
        count(steps.count),
        duration(steps.times.p50_ns),
        duration(steps.times.p99_ns),
        if steps.count > 1 {
            " (without the last, which no gap follows)"
        } else {
            ""
        }
    );
    let rows = steps.slowest.iter().map(|step| {
        let at = duration(report.since_start(steps.process, step.start_ns));
        [
            count(step.number),
            at,
            duration(step.duration_ns),
            duration(step.busy_ns),
            count(step.kernels),
        ]
    });
    page.table(
        &title,
        ["Step", "At", "Took", "Busy", "Kernels"].map(Number),
        rows,
    )?;

    let mut positions: Vec<_> = steps.positions.iter().collect();
    let is_cut = !page.fits(positions.len());
    if is_cut {
        positions.sort_by_key(|position| std::cmp::Reverse(position.times.total_ns));
    }
    let rows = positions.into_iter().map(|row| {
        let [mean, p50, p99] =
            [row.times.mean_ns, row.times.p50_ns, row.times.p99_ns].map(duration);
        [count(row.position), mean, p50, p99, row.kernel.clone()]
    });
    let title = if is_cut {
        "The costliest positions in a step"
    } else {
        "Cost by position in a step"
    };
    page.table(
        title,
        [
            Number("Position"),
            Number("Mean"),
            Number("p50"),
            Number("p99"),
            Name("Kernel"),
        ],
        rows,
    )
}

/// Says which process is meant, if there are several.
fn of_process(report: &Report, process: usize) -> String {
    let row = &report.processes[process];
    match row.rank {
        _ if report.processes.len() == 1 => String::new(),
        Some(rank) => format!(" of rank {rank}"),
        None => format!(" of process {}", report.on_host(process, row.pid)),
    }
}
