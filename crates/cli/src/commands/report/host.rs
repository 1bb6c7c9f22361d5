//! The report's sections in the program's own terms: streams, graphs and calls.

use std::cmp::Reverse;
use std::io;

use hsatap_analysis::report::Report;
use hsatap_trace::Activity;

use crate::page::Page;
use crate::table::Column::{Label, Name, Number};
use crate::units::{count, duration, percent};

pub fn streams(report: &Report, page: &mut Page) -> io::Result<()> {
    let mut rows = Vec::from_iter(&report.streams);
    if !page.fits(rows.len()) {
        rows.sort_by_key(|row| Reverse(row.total_ns));
    }
    let rows = rows.into_iter().map(|row| {
        [
            report.on_host(row.process, row.pid),
            row.gpu.to_string(),
            row.stream.to_string(),
            count(row.calls),
            duration(row.total_ns),
            count(row.copies),
            Vec::from_iter(row.queues.iter().map(u32::to_string)).join(", "),
        ]
    });
    let columns = [
        Number("Pid"),
        Number("GPU"),
        Number("Stream"),
        Number("Kernels"),
        Number("Total"),
        Number("Copies"),
        Name("Queues"),
    ];
    page.table("Streams", columns, rows)
}

pub fn graphs(report: &Report, page: &mut Page) -> io::Result<()> {
    let rows = report.graphs.iter().map(|row| {
        [
            report.on_host(row.process, row.pid),
            row.id.to_string(),
            count(row.nodes.last().map_or(0, |it| it.node.into())),
            count(row.launches),
            count(row.builds + row.updates),
            duration(row.times.total_ns),
            duration(row.times.p50_ns),
            duration(row.times.p99_ns),
        ]
    });
    let columns = [
        "Pid", "Graph", "Nodes", "Launches", "Builds", "Total", "p50", "p99",
    ]
    .map(Number);
    page.table("Graphs, with the time of a launch", columns, rows)?;

    let mut nodes = Vec::from_iter(
        report
            .graphs
            .iter()
            .flat_map(|graph| graph.nodes.iter().map(move |node| (graph.id, node))),
    );
    let is_cut = !page.fits(nodes.len());
    if is_cut {
        nodes.sort_by_key(|(_, node)| Reverse(node.times.total_ns));
    }
    let rows = nodes.into_iter().map(|(graph, row)| {
        let [total, p50, p99] =
            [row.times.total_ns, row.times.p50_ns, row.times.p99_ns].map(duration);
        [
            graph.to_string(),
            row.node.to_string(),
            total,
            p50,
            p99,
            row.kernel.clone(),
        ]
    });
    let columns = [
        Number("Graph"),
        Number("Node"),
        Number("Total"),
        Number("p50"),
        Number("p99"),
        Name("Kernel"),
    ];
    page.table(
        if is_cut {
            "The costliest nodes"
        } else {
            "Nodes"
        },
        columns,
        rows,
    )
}

pub fn late(report: &Report, page: &mut Page) -> io::Result<()> {
    let mut rows = Vec::new();
    for row in &report.host_late {
        let word = row.activity.map_or("unknown", word);
        rows.extend(
            row.places
                .iter()
                .map(|place| (place.total_ns, word, place.describe())),
        );
        rows.extend(
            row.places
                .is_empty()
                .then(|| (row.total_ns, word, "-".into())),
        );
    }
    rows.sort_by_key(|row| Reverse(row.0));
    let rows = rows.into_iter().map(|(ns, word, place)| {
        [
            percent(ns, report.idle_ns),
            duration(ns),
            word.into(),
            place,
        ]
    });
    let columns = [
        Number("Of idle"),
        Number("Total"),
        Label("Activity"),
        Name("Where"),
    ];
    page.table("What the host did while it was late", columns, rows)
}

pub fn calls(report: &Report, page: &mut Page) -> io::Result<()> {
    let rows = report.host_calls.iter().map(|row| {
        let mut call = row.name.clone();
        if let Some(top) = row.sites.first() {
            let mostly = if row.sites.len() > 1 { ", most" } else { "" };
            call += &format!("{mostly} at {}", top.site.place());
        }
        if row.unfinished > 0 {
            call += &format!(" ({} unfinished)", count(row.unfinished));
        }
        [
            count(row.calls),
            duration(row.times.total_ns),
            duration(row.times.p50_ns),
            word(row.activity).into(),
            call,
        ]
    });
    let columns = [
        Number("Calls"),
        Number("Total"),
        Number("p50"),
        Label("Activity"),
        Name("Call"),
    ];
    page.table("Host calls that may block or took long", columns, rows)
}

fn word(activity: Activity) -> &'static str {
    match activity {
        Activity::Synchronizing => "synchronising",
        Activity::Copying => "copying",
        Activity::Allocating => "allocating",
        Activity::LoadingCode => "loading code",
        Activity::Launching => "launching",
        Activity::Program => "program",
    }
}
