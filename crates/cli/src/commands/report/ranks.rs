//! The report's sections on work between ranks.

use std::io;

use hsatap_analysis::report::Report;

use crate::page::Page;
use crate::table::Column::{Label, Name, Number};
use crate::units::{bytes, count, duration, percent};

fn or_dash(text: Option<String>) -> String {
    text.unwrap_or("-".into())
}

pub fn operations(report: &Report, page: &mut Page) -> io::Result<()> {
    let rows = report.collectives.iter().flat_map(|it| &it.operations);
    let rows = Vec::from_iter(rows.map(|row| {
        [
            row.name.clone().unwrap_or(row.communicator.to_string()),
            or_dash(row.ranks.map(|it| it.to_string())),
            row.operation.into(),
            count(row.calls),
            bytes(row.bytes),
            or_dash(row.wait_ns.map(duration)),
            or_dash(row.transfer_ns.map(duration)),
            or_dash(
                row.bus_bytes_per_second
                    .map(|it| format!("{}/s", bytes(it))),
            ),
            or_dash(row.overlap_ns.map(|ns| percent(ns, row.total_ns))),
        ]
    }));
    let columns = [
        Name("Communicator"),
        Number("Ranks"),
        Label("Operation"),
        Number("Calls"),
        Number("Size"),
        Number("Waiting"),
        Number("Transfer"),
        Number("Bus rate"),
        Number("Overlap"),
    ];
    page.table("Collectives", columns, rows.into_iter())
}

pub fn stragglers(report: &Report, page: &mut Page) -> io::Result<()> {
    let Some(collectives) = &report.collectives else {
        return Ok(());
    };
    let rows = collectives.stragglers.iter().map(|row| {
        [
            row.rank.map_or(
                format!("{}:{} GPU {}", row.host, row.pid, row.gpu),
                |rank| rank.to_string(),
            ),
            count(row.times_last),
            duration(row.late_ns / row.times_last),
            or_dash(row.idle_before_ns.map(|ns| duration(ns / row.times_last))),
            or_dash(row.ran_before.clone()),
            or_dash(row.longest_before.clone()),
        ]
    });
    let title = format!(
        "Stragglers in {} collectives of {} ranks",
        count(collectives.matched),
        collectives.ranks
    );
    let columns = [
        Number("Rank"),
        Number("Times"),
        Number("Late by"),
        Number("Idle before"),
        Name("Ran before"),
        Name("Longest before"),
    ];
    page.table(&title, columns, rows)
}
