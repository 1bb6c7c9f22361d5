//! rocprofv3's JSON. Its records refer to tables that may come before or after them, so they are
//! kept in a compact form until the end.

use super::json::{self, Bytes};
use crate::process::{About, CallRow, KernelRow, Process, Reach, Set, Sizes, Work, place_in};
use anyhow::{Context, Result};
use rustc_hash::FxHashMap;
use serde::de::DeserializeSeed;
use serde::{Deserialize, Deserializer};
use std::marker::PhantomData;
use std::path::Path;

const GPU_AGENT: u64 = 2;

pub fn read(path: &Path) -> Result<Vec<Process>> {
    let file: File = json::read(path, PhantomData)?;
    file.tools.into_iter().map(Tool::into_process).collect()
}

#[derive(Deserialize)]
struct File {
    #[serde(rename = "rocprofiler-sdk-tool")]
    tools: Vec<Tool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tool {
    metadata: Metadata,
    agents: Vec<Agent>,
    strings: Strings,
    kernel_symbols: Vec<Symbol>,
    buffer_records: Records,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    pid: Option<u64>,
    node: Node,
    command: Vec<String>,
}

#[derive(Default, Deserialize)]
struct Node {
    hostname: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
struct Handle {
    handle: u64,
}

#[derive(Deserialize)]
struct Agent {
    id: Handle,
    #[serde(rename = "type")]
    kind: u64,
    gpu_index: Option<i64>,
    logical_node_id: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Strings {
    /// By the records' `kind`.
    buffer_records: Vec<Operations>,
    /// By correlation id.
    marker_api: Vec<Message>,
}

#[derive(Deserialize)]
struct Operations {
    operations: Vec<String>,
}

#[derive(Deserialize)]
struct Message {
    key: u64,
    value: Bytes,
}

#[derive(Deserialize)]
struct Symbol {
    kernel_id: u64,
    formatted_kernel_name: Option<Bytes>,
    kernel_name: Bytes,
    arch_vgpr_count: Option<u64>,
    #[serde(default)]
    accum_vgpr_count: u64,
    #[serde(default)]
    sgpr_count: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Records {
    kernel_dispatch: Dispatches,
    hip_api: Vec<Call>,
    marker_api: Vec<Call>,
    memory_copy: Vec<Record>,
}

#[derive(Default, Deserialize)]
struct Correlation {
    internal: u64,
}

#[derive(Deserialize)]
struct Call {
    kind: u16,
    operation: u16,
    thread_id: u32,
    correlation_id: Correlation,
    start_timestamp: u64,
    end_timestamp: u64,
}

/// A dispatch or a copy.
#[derive(Deserialize)]
struct Record {
    thread_id: Option<u64>,
    #[serde(default)]
    correlation_id: Correlation,
    start_timestamp: u64,
    end_timestamp: u64,
    stream_id: Option<Handle>,
    dispatch_info: Option<Box<DispatchInfo>>,
    src_agent_id: Option<Handle>,
    dst_agent_id: Option<Handle>,
    #[serde(default)]
    bytes: u64,
}

#[derive(PartialEq, Eq, Hash, Deserialize)]
struct DispatchInfo {
    agent_id: Handle,
    queue_id: Handle,
    kernel_id: u64,
    dispatch_id: Option<u64>,
    #[serde(default)]
    private_segment_size: u64,
    #[serde(default)]
    group_segment_size: u64,
    workgroup_size: Size,
    grid_size: Size,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
struct Size {
    x: u64,
    y: u64,
    z: u64,
}

#[derive(Default)]
struct Dispatches {
    /// All that repeats: the information without its id, the thread and the stream.
    shapes: Set<(DispatchInfo, Option<u64>, Option<u64>)>,
    rows: Vec<Dispatch>,
}

struct Dispatch {
    shape: u32,
    is_numbered: bool,
    id: u64,
    correlation: u64,
    times: (u64, u64),
}

impl<'de> Deserialize<'de> for Dispatches {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut all = Self::default();
        let add = |record: Record| {
            let work = record.work();
            let mut info = record
                .dispatch_info
                .context("a dispatch lacks `dispatch_info`")?;
            let id = info.dispatch_id.take();
            all.rows.push(Dispatch {
                shape: place_in(&mut all.shapes, (*info, work.tid, work.stream))?,
                is_numbered: id.is_some(),
                id: id.unwrap_or(0),
                correlation: work.correlation,
                times: work.times,
            });
            Ok(())
        };
        json::each(add).deserialize(from)?;
        Ok(all)
    }
}

impl Record {
    fn work(&self) -> Work {
        Work {
            times: (self.start_timestamp, self.end_timestamp),
            correlation: self.correlation_id.internal,
            tid: self.thread_id,
            stream: self.stream_id.map(|it| it.handle),
        }
    }
}

impl Tool {
    fn into_process(mut self) -> Result<Process> {
        let mut process = Process::default();
        let dispatches = std::mem::take(&mut self.buffer_records.kernel_dispatch);
        self.add_kernels(dispatches, &mut process)?;
        for copy in &self.buffer_records.memory_copy {
            let ends = [copy.src_agent_id, copy.dst_agent_id].map(|it| self.gpu(it?));
            process.add_copy(copy.work(), ends, copy.bytes)?;
        }
        self.add_calls(&mut process)?;
        process.about = About {
            host: self.metadata.node.hostname,
            pid: self.metadata.pid,
            command: self.metadata.command,
            ..About::default()
        };
        Ok(process)
    }

    fn gpu(&self, id: Handle) -> Option<u64> {
        let agent = self
            .agents
            .iter()
            .find(|it| it.id == id && it.kind == GPU_AGENT)?;
        agent.gpu_index.or(agent.logical_node_id)?.try_into().ok()
    }

    fn add_kernels(&self, dispatches: Dispatches, process: &mut Process) -> Result<()> {
        let symbols = FxHashMap::from_iter(self.kernel_symbols.iter().map(|it| (it.kernel_id, it)));
        for row in dispatches.rows {
            let (info, tid, stream) = &dispatches.shapes[row.shape as usize];
            let (kernel, agent) = (info.kernel_id, info.agent_id.handle);
            let symbol = (symbols.get(&kernel))
                .with_context(|| format!("`kernel_symbols` lacks the kernel {kernel}"))?;
            let name = symbol.formatted_kernel_name.as_ref();
            let [grid, workgroup] =
                [info.grid_size, info.workgroup_size].map(|it| [it.x, it.y, it.z]);
            process.add_kernel(KernelRow {
                name: &name.unwrap_or(&symbol.kernel_name).0,
                work: Work {
                    times: row.times,
                    correlation: row.correlation,
                    tid: *tid,
                    stream: *stream,
                },
                gpu: (self.gpu(info.agent_id))
                    .with_context(|| format!("`agents` lacks the GPU {agent}"))?,
                queue: info.queue_id.handle,
                dispatch: row.is_numbered.then_some(row.id),
                sizes: Sizes {
                    grid,
                    workgroup,
                    private_bytes: info.private_segment_size,
                    group_bytes: info.group_segment_size,
                },
                registers: (symbol.arch_vgpr_count)
                    .map(|vector| [vector, symbol.accum_vgpr_count, symbol.sgpr_count]),
            })?;
        }
        Ok(())
    }

    fn add_calls(&self, process: &mut Process) -> Result<()> {
        let function = |call: &Call| {
            let kind = self.strings.buffer_records.get(usize::from(call.kind))?;
            kind.operations.get(usize::from(call.operation))
        };
        let times = |call: &Call| (call.start_timestamp, call.end_timestamp);
        for call in &self.buffer_records.hip_api {
            if let Some(name) = function(call) {
                process.add_call(CallRow {
                    name: name.as_bytes(),
                    times: times(call),
                    correlation: call.correlation_id.internal,
                    tid: Some(call.thread_id.into()),
                    ..CallRow::default()
                })?;
            }
        }
        let messages = self
            .strings
            .marker_api
            .iter()
            .map(|it| (it.key, &it.value.0));
        let messages = FxHashMap::from_iter(messages);
        for call in &self.buffer_records.marker_api {
            let Some(label) = messages.get(&call.correlation_id.internal) else {
                continue;
            };
            let (begin, end) = times(call);
            let (end, reach) = match function(call).map(String::as_str) {
                Some("roctxMarkA") => (begin, Reach::Thread),
                Some("roctxProcessRangeA" | "roctxRangeStartA" | "roctxRangeStop") => {
                    (end, Reach::Process)
                }
                _ => (end, Reach::Thread),
            };
            process.annotate(label, (begin, end), Some(call.thread_id.into()), reach)?;
        }
        Ok(())
    }
}
