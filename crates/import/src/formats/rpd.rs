//! rocmProfileData's database, in versions 2 and 3, and our own export of it.

use super::sqlite::{Database, Row};
use crate::process::{CallRow, KernelRow, Process, Reach, Set, Sizes, Work, place_in};
use anyhow::{Context, Result};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use std::path::Path;

/// Ids of GPUs and processes rise by these for each host.
const GPU_STRIDE: u64 = 1000;
const PID_STRIDE: u64 = 10_000_000;

/// The operations that have a call come first, so that the others can join their GPU's process.
const OPERATIONS: &str = "
    SELECT work.id, gpuId, queueId, sequenceId, work.start, work.\"end\", description, opType,
           call.id AS call, pid, tid, call.start AS called, name.string AS apiName,
           coalesce(launch.stream, copy.stream) AS stream, gridX, gridY, gridZ,
           workgroupX, workgroupY, workgroupZ, groupSegmentSize, privateSegmentSize,
           size, srcDevice, dstDevice
    FROM op work
    LEFT JOIN (SELECT op_id, min(api_id) AS api_id FROM rocpd_api_ops GROUP BY op_id) link
           ON link.op_id = work.id
    LEFT JOIN rocpd_api call ON call.id = link.api_id
    LEFT JOIN rocpd_string name ON name.id = call.apiName_id
    LEFT JOIN rocpd_kernelapi launch ON launch.api_ptr_id = call.id
    LEFT JOIN rocpd_copyapi copy ON copy.api_ptr_id = call.id
    WHERE call.id IS";

pub fn read(path: &Path) -> Result<Vec<Process>> {
    let (database, mut rows) = (Database::open(path)?, Rows::default());
    for call in ["NOT NULL", "NULL"] {
        (database.each(&format!("{OPERATIONS} {call}"), |row| {
            rows.add_operation(row)
        }))
        .context("the view `op`")?;
    }
    (database.each("SELECT * FROM api", |row| rows.add_call(row))).context("the view `api`")?;
    let has_hosts = rows.processes.keys().any(|&pid| pid >= Some(PID_STRIDE));
    let describe = |(pid, Member { mut process, .. }): (Option<u64>, Member)| {
        let host = pid.filter(|_| has_hosts).map(|pid| pid / PID_STRIDE);
        process.about.host = host.map(|number| format!("node {number}"));
        process.about.pid = pid.map(|pid| pid % PID_STRIDE);
        process.dialect.knows_streams = true;
        process
    };
    Ok(rows.processes.into_iter().map(describe).collect())
}

#[derive(Default)]
struct Member {
    process: Process,
    /// The addresses of the streams other than the default one.
    streams: Set<u64>,
}

#[derive(Default)]
struct Rows {
    processes: IndexMap<Option<u64>, Member>,
    /// The last process that was seen to use each GPU.
    users: FxHashMap<u64, u64>,
}

impl Rows {
    fn add_operation(&mut self, row: &Row) -> Result<()> {
        let gpu = row.required("gpuId")?;
        self.users.extend(row.number("pid").map(|pid| (gpu, pid)));
        let member = self.processes.entry(self.users.get(&gpu).copied());
        let (member, gpu) = (member.or_default(), gpu % GPU_STRIDE);
        let call = row.text("apiName").unwrap_or_default();
        // Our export names a launch for each kernel, even if it does not know when that was.
        let is_ours = call.starts_with(b"submit") || call.starts_with(b"copy");
        let is_timed = !call.ends_with(b"(time unknown)");
        let work = Work {
            times: row.times()?,
            correlation: row.number("call").filter(|_| is_timed).unwrap_or(0),
            tid: row.number("tid").filter(|&tid| tid != 0),
            stream: member.stream(row)?,
        };
        let process = &mut member.process;
        if is_ours && is_timed {
            let ns = row.required("called")?;
            process.add_call(CallRow {
                times: (ns, ns),
                correlation: work.correlation,
                ..CallRow::default()
            })?;
        }
        let own = |column| {
            row.number(column)
                .filter(|_| is_ours)
                .map(|it| it % GPU_STRIDE)
        };
        let [from, to] = ["srcDevice", "dstDevice"].map(|it| own(it).or(Some(gpu)));
        let ends = match row.text("opType").unwrap_or_default() {
            b"KernelExecution" | b"Task" => return add_kernel(process, row, work, is_ours),
            b"CopyHostToHost" => [None, None],
            b"CopyHostToDevice" => [None, to],
            b"CopyDeviceToHost" => [from, None],
            b"CopyDeviceToDevice" => [from, to],
            _ => return Ok(()),
        };
        process.add_copy(work, ends, row.size("size"))
    }

    fn add_call(&mut self, row: &Row) -> Result<()> {
        let Some(Member { process, .. }) = self.processes.get_mut(&row.number("pid")) else {
            return Ok(());
        };
        let tid = row.number("tid").filter(|&tid| tid != 0);
        match row.text("apiName").unwrap_or_default() {
            b"UserMarker" => {
                let label = row.text("args").unwrap_or_default();
                process.annotate(label, row.times()?, tid, Reach::Thread)
            }
            name @ ([b'h', b'i', b'p', ..] | [b'c', b'u', ..]) => process.add_call(CallRow {
                name,
                times: row.times()?,
                correlation: row.required("id")?,
                tid,
                ..CallRow::default()
            }),
            _ => Ok(()),
        }
    }
}

impl Member {
    /// The tracer writes a stream's address, and our export its number.
    fn stream(&mut self, row: &Row) -> Result<Option<u64>> {
        let text = row.string("stream").unwrap_or_default();
        let address = text
            .strip_prefix("0x")
            .map(|it| u64::from_str_radix(it, 16));
        Ok(match address {
            Some(Ok(0)) => Some(0),
            Some(Ok(address)) => Some(u64::from(place_in(&mut self.streams, address)?) + 1),
            _ => text.parse().ok(),
        })
    }
}

fn add_kernel(process: &mut Process, row: &Row, work: Work, is_ours: bool) -> Result<()> {
    process.dialect.has_grids_of_calls = !is_ours;
    process.dialect.lacks_queues = !is_ours;
    let name = row.text("description").filter(|name| !name.is_empty());
    process.add_kernel(KernelRow {
        name: name.unwrap_or(hsatap_trace::Trace::UNKNOWN_KERNEL.as_bytes()),
        work,
        gpu: row.required("gpuId")? % GPU_STRIDE,
        queue: row.required("queueId")?,
        dispatch: row.number("sequenceId").filter(|_| is_ours),
        sizes: Sizes {
            grid: ["gridX", "gridY", "gridZ"].map(|it| row.size(it)),
            workgroup: ["workgroupX", "workgroupY", "workgroupZ"].map(|it| row.size(it)),
            private_bytes: row.size("privateSegmentSize"),
            group_bytes: row.size("groupSegmentSize"),
        },
        registers: None,
    })
}
