//! rocprofv3's default database, through the views that hide the versions of its tables.

use super::sqlite::{Database, Row};
use crate::process::{CallRow, KernelRow, Process, Reach, Sizes, Work};
use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde::Deserialize;
use std::path::Path;

type Add = fn(&mut Process, &Row) -> Result<()>;

pub fn read(path: &Path) -> Result<Vec<Process>> {
    let database = Database::open(path)?;
    let names = database.names()?;
    let mut processes = IndexMap::<_, Process>::new();
    let views: [(&str, Add); 4] = [
        ("kernels", add_kernel),
        ("memory_copies", add_copy),
        ("regions", add_region),
        ("processes", describe),
    ];
    for (view, add) in views {
        if view == "kernels" || names.iter().any(|name| name == view) {
            let take = |row: &Row| {
                // A merged database has the rows of several files, each under its own guid.
                let key = (row.string("guid"), row.number("pid"));
                let process = processes.entry(key).or_default();
                process.about.pid = row.number("pid");
                add(process, row)
            };
            (database.each(&format!("SELECT * FROM {view}"), take))
                .with_context(|| format!("the view `{view}`"))?;
        }
    }
    Ok(processes.into_values().collect())
}

fn work(row: &Row) -> Result<Work> {
    Ok(Work {
        times: row.times()?,
        correlation: row.size("stack_id"),
        tid: row.number("tid"),
        stream: row.number("stream_id"),
    })
}

fn add_kernel(process: &mut Process, row: &Row) -> Result<()> {
    let sizes = |columns: [&str; 3]| columns.map(|it| row.size(it));
    process.add_kernel(KernelRow {
        name: row.text("name").context("`name` is no text")?,
        work: work(row)?,
        gpu: row.required("agent_type_index")?,
        queue: row.required("queue_id")?,
        dispatch: row.number("dispatch_id"),
        sizes: Sizes {
            grid: sizes(["grid_x", "grid_y", "grid_z"]),
            workgroup: sizes(["workgroup_x", "workgroup_y", "workgroup_z"]),
            private_bytes: row.size("scratch_size"),
            group_bytes: row.size("lds_size"),
        },
        registers: (row.number("vgpr_count"))
            .map(|_| sizes(["vgpr_count", "accum_vgpr_count", "sgpr_count"])),
    })
}

fn add_copy(process: &mut Process, row: &Row) -> Result<()> {
    let gpu = |kind, index| row.number(index).filter(|_| row.text(kind) == Some(b"GPU"));
    let source = gpu("src_agent_type", "src_agent_type_index");
    let destination = gpu("dst_agent_type", "dst_agent_type_index");
    process.add_copy(work(row)?, [source, destination], row.size("size"))
}

#[derive(Deserialize)]
struct Marker {
    message: String,
}

fn add_region(process: &mut Process, row: &Row) -> Result<()> {
    let [category, name, more] =
        ["category", "name", "extdata"].map(|it| row.text(it).unwrap_or_default());
    if category.starts_with(b"HIP_RUNTIME_API") {
        let work = work(row)?;
        process.add_call(CallRow {
            name,
            times: work.times,
            correlation: work.correlation,
            tid: work.tid,
            ..CallRow::default()
        })?;
    } else if category.starts_with(b"MARKER_CORE") {
        let marker = serde_json::from_slice::<Marker>(more);
        let label = marker.as_ref().map_or(name, |it| it.message.as_bytes());
        let reach = match name {
            b"roctxProcessRangeA" => Reach::Process,
            _ => Reach::Thread,
        };
        process.annotate(label, row.times()?, row.number("tid"), reach)?;
    }
    Ok(())
}

fn describe(process: &mut Process, row: &Row) -> Result<()> {
    process.about.host = row.string("hostname");
    let command = row.string("command").unwrap_or_default();
    process.about.command = command.split_whitespace().map(String::from).collect();
    Ok(())
}
