//! The report's sections on how the trace was made, and how far to trust it.

use std::io;

use hsatap_analysis::report::{Accounting, Disturbance, Report};

use crate::page::Page;
use crate::table::Column::{Label, Name, Number};
use crate::units::{count, duration};

pub fn processes(report: &Report, page: &mut Page) -> io::Result<()> {
    let rows = report
        .processes
        .iter()
        .filter(|_| !report.disturbance.imported)
        .map(|row| {
            [
                row.pid.to_string(),
                row.rank.map_or("-".into(), |rank| rank.to_string()),
                count(row.kernels.submitted),
                row.state.into(),
                row.host.clone(),
                row.command.join(" "),
            ]
        });
    let columns = [
        Number("Pid"),
        Number("Rank"),
        Number("Kernels"),
        Label("State"),
        Name("Host"),
        Name("Command"),
    ];
    page.table("Processes", columns, rows)?;
    let settings = report
        .settings
        .iter()
        .map(|(name, values)| format!("{name}={}", values.join(" or ")));
    page.list("Settings", &settings.collect::<Vec<_>>())
}

pub fn disturbance(report: &Report, page: &mut Page) -> io::Result<()> {
    let seen = &report.disturbance;
    let mut items = vec![accounting(&report.kernels)];
    if seen.imported {
        items.push("This run was imported. Its file does not tell what kernels waited for, or what its profiler disturbed.".into());
    } else {
        items.push(format!(
            "Added markers: {}; added barriers: {}; idle time spent waiting for them: {}.",
            count(report.injected.markers),
            count(report.injected.barriers),
            duration(seen.idle_ns)
        ));
        items.extend(clocks(seen));
    }
    let counters = [
        (seen.serialized, "Serialised kernels"),
        (
            seen.invalid_times,
            "Kernels with missing or reversed stamps, counted as untimed",
        ),
        (seen.markers_dropped, "Markers dropped for lack of room"),
        (
            seen.unknown_packets,
            "Packets of unknown types, passed on untimed",
        ),
        (
            seen.missed_packets,
            "Packets missed after an internal failure",
        ),
        (seen.untraced_queues, "Queues that could not be traced"),
        (
            seen.events_lost,
            "Copies, ranges and marks that found no room",
        ),
    ];
    let counted = counters.iter().filter(|counter| counter.0 > 0);
    items.extend(counted.map(|&(number, what)| format!("{what}: {}.", count(number))));
    page.list("Accounting and disturbance", &items)?;
    let rows = seen
        .not_alone
        .iter()
        .map(|row| [count(row.times), row.kernel.clone(), row.overlapped.clone()]);
    page.table(
        "Serialised kernels that did not run alone",
        [Number("Times"), Name("Kernel"), Name("Overlapped")],
        rows,
    )
}

fn accounting(kernels: &Accounting) -> String {
    let parts = kernels
        .fates()
        .map(|(number, fate)| format!("{} {fate}", count(number)));
    format!(
        "Kernels: {} submitted = {}.",
        count(kernels.submitted),
        parts.join(" + ")
    )
}

fn clocks(seen: &Disturbance) -> impl Iterator<Item = String> {
    let gpu = seen
        .clock_error_ns
        .map(|ns| format!("GPU times are within {} of the host's clock.", duration(ns)));
    let hosts = (seen.hosts > 1).then(|| match seen.host_clock_error_ns {
        Some(ns) => format!(
            "The clocks of the {} hosts agree to within {}.",
            seen.hosts,
            duration(ns)
        ),
        None => format!(
            "The clock error between the {} hosts is unknown, since not all are synchronised.",
            seen.hosts
        ),
    });
    gpu.into_iter().chain(hosts)
}
