//! The SQLite database that rocmProfileData's tools read.

use crate::facts::{Fact, Facts, Members};
use crate::source::{CallDetails, Source, direction};
use hsatap_trace::{MemoryCopy, Packet, State};
use rusqlite::{Connection, Params, Result, params};
use rustc_hash::FxHashMap;
use std::path::Path;

/// Ids of GPUs and processes rise by these for each host, as the database's metadata says.
const GPU_STRIDE: i64 = 1000;
const PID_STRIDE: i64 = 10_000_000;
/// With this many bytes of calls' arguments remembered for sharing, all are forgotten.
const SHARED_BYTES: usize = 1 << 20;

pub fn write(sources: &[Source], path: &Path) -> Result<()> {
    let connection = Connection::open(path)?;
    // A draft is thrown away whole if anything fails, so it needs no journal.
    connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;")?;
    connection.execute_batch(include_str!("rpd_schema.sql"))?;
    let mut database = Database {
        connection: &connection,
        strings: FxHashMap::default(),
        arguments: FxHashMap::default(),
        argument_bytes: 0,
        last_text: 0,
        facts: Facts::new(sources[0].scope),
    };
    // The views expect it to have the id 1.
    database.string("")?;
    for source in sources {
        database.add_process(source)?;
    }
    connection.execute_batch("COMMIT")
}

struct Database<'a> {
    connection: &'a Connection,
    strings: FxHashMap<String, i64>,
    arguments: FxHashMap<String, i64>,
    argument_bytes: usize,
    last_text: i64,
    facts: Facts<'a>,
}

/// A row of `rocpd_api`.
struct Call<'a> {
    name: &'a str,
    domain: &'static str,
    category: &'static str,
    thread: u32,
    times: (u64, u64),
    arguments: i64,
}

/// A row of `rocpd_op`.
struct Operation<'a> {
    gpu: u32,
    queue: u32,
    sequence: u64,
    times: (u64, u64),
    description: &'a str,
    kind: &'static str,
}

impl Database<'_> {
    /// Returns the new row's id.
    fn insert(&self, statement: &str, values: impl Params) -> Result<i64> {
        self.connection.prepare_cached(statement)?.insert(values)
    }

    fn string(&mut self, text: &str) -> Result<i64> {
        if let Some(&id) = self.strings.get(text) {
            return Ok(id);
        }
        let id = self.add_text("INSERT INTO rocpd_string VALUES (?, ?)", text)?;
        self.strings.insert(text.to_owned(), id);
        Ok(id)
    }

    /// The id of the facts as a JSON object.
    fn arguments(&mut self, facts: &[Fact]) -> Result<i64> {
        let text = format!("{{{}}}", Members(facts));
        if let Some(&id) = self.arguments.get(&text) {
            return Ok(id);
        }
        let id = self.add_text("INSERT INTO rocpd_ustring VALUES (?, ?)", &text)?;
        if self.argument_bytes > SHARED_BYTES {
            self.arguments.clear();
            self.argument_bytes = 0;
        }
        self.argument_bytes += text.len();
        self.arguments.insert(text, id);
        Ok(id)
    }

    /// The id of a marker's label. The schema has it in `rocpd_ustring`, but ROCm Optiq looks for
    /// the same id in `rocpd_string`.
    fn label(&mut self, label: &str) -> Result<i64> {
        let id = self.add_text("INSERT INTO rocpd_ustring VALUES (?, ?)", label)?;
        self.insert("INSERT INTO rocpd_string VALUES (?, ?)", params![id, label])
    }

    /// Both tables of texts draw their ids from one count, so that a label's is free in both.
    fn add_text(&mut self, statement: &str, text: &str) -> Result<i64> {
        self.last_text += 1;
        self.insert(statement, params![self.last_text, text])
    }

    fn add_process(&mut self, source: &Source) -> Result<()> {
        for (queue, gpu) in source.queues() {
            for packet in source.timed_kernels(queue) {
                self.add_kernel(source, gpu, queue, &packet)?;
            }
        }
        for copy in source.copies().filter(|copy| copy.state == State::Timed) {
            self.add_copy(source, &copy)?;
        }
        for call in source.host_calls() {
            self.add_host_call(source, &call)?;
        }
        for range in source.ranges() {
            let end = range.end_ns.unwrap_or_else(|| source.trace.end_ns());
            self.add_marker(
                source,
                &source.label(&range),
                range.thread,
                (range.begin_ns, end),
            )?;
        }
        for mark in source.marks() {
            self.add_marker(
                source,
                &source.trace.text(mark.text),
                mark.thread,
                (mark.ns, mark.ns),
            )?;
        }
        Ok(())
    }

    fn add_kernel(&mut self, source: &Source, gpu: u32, queue: u32, packet: &Packet) -> Result<()> {
        let kernel = source.kernel(packet);
        // The `kernel` view needs a call for each kernel, even if its time is unknown.
        let (name, ns) = match kernel.submit_ns {
            Some(ns) => ("submit", ns),
            None => ("submit (time unknown)", packet.start_ns),
        };
        let facts = self.facts.of_kernel(source, (queue, packet), &kernel);
        let call = Call::submission(source, name, packet.context, ns, self.arguments(&facts)?);
        let operation = Operation {
            gpu,
            queue,
            sequence: packet.index,
            times: (packet.start_ns, packet.end_ns),
            description: kernel.name,
            kind: "KernelExecution",
        };
        let call = self.add_work(source, call, operation)?;
        let (launch, name) = (kernel.launch, self.string(kernel.name)?);
        let ([gx, gy, gz], [wx, wy, wz]) = (launch.grid, launch.workgroup);
        let (group, private) = (launch.group_bytes, launch.private_bytes);
        let stream = stream(source, packet.context);
        self.insert(
            "INSERT INTO rocpd_kernelapi VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![call, stream, gx, gy, gz, wx, wy, wz, group, private, name],
        )?;
        Ok(())
    }

    fn add_copy(&mut self, source: &Source, copy: &MemoryCopy) -> Result<()> {
        let direction = direction(copy);
        let facts = self.facts.of_copy(source, copy);
        let arguments = self.arguments(&facts)?;
        let (name, ns) = match source.submitted(copy.context, copy.submit_ns) {
            Some(ns) => ("copy", ns),
            None => ("copy (time unknown)", copy.start_ns),
        };
        let call = Call::submission(source, name, copy.context, ns, arguments);
        let operation = Operation {
            gpu: copy.source.or(copy.destination).unwrap_or(0),
            queue: 0,
            sequence: 0,
            times: (copy.start_ns, copy.end_ns),
            description: "",
            kind: direction.rpd_name,
        };
        let call = self.add_work(source, call, operation)?;
        let [from, to] =
            [copy.source, copy.destination].map(|gpu| gpu.map_or(-1, |gpu| gpu_id(source, gpu)));
        let stream = stream(source, copy.context);
        self.insert(
            "INSERT INTO rocpd_copyapi (api_ptr_id, stream, size, kind, srcDevice, dstDevice)
             VALUES (?, ?, ?, ?, ?, ?)",
            params![
                call,
                stream,
                copy.bytes as i64,
                direction.hip_kind,
                from,
                to
            ],
        )?;
        Ok(())
    }

    fn add_host_call(&mut self, source: &Source, it: &CallDetails) -> Result<i64> {
        let facts = self.facts.of_call(source, it);
        let call = Call {
            name: &it.name,
            domain: "hip",
            category: it.activity,
            thread: it.context.thread,
            times: (it.call.begin_ns, it.call.end_ns),
            arguments: self.arguments(&facts)?,
        };
        self.add_call(source, call)
    }

    fn add_marker(
        &mut self,
        source: &Source,
        label: &str,
        thread: u32,
        times: (u64, u64),
    ) -> Result<i64> {
        let call = Call {
            name: "UserMarker",
            domain: "",
            category: "",
            thread,
            times,
            arguments: self.label(label)?,
        };
        self.add_call(source, call)
    }

    /// Returns the call's id.
    fn add_work(&mut self, source: &Source, call: Call, it: Operation) -> Result<i64> {
        let call = self.add_call(source, call)?;
        let gpu = gpu_id(source, it.gpu);
        let (start, end) = source.aligned_span(it.times.0, it.times.1);
        let (description, kind) = (self.string(it.description)?, self.string(it.kind)?);
        let (queue, sequence) = (it.queue.into(), it.sequence as i64);
        let operation = self.insert(
            "INSERT INTO rocpd_op VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            [
                gpu,
                queue,
                sequence,
                start as i64,
                end as i64,
                description,
                kind,
            ],
        )?;
        self.insert(
            "INSERT INTO rocpd_api_ops VALUES (NULL, ?, ?)",
            [call, operation],
        )?;
        Ok(call)
    }

    fn add_call(&mut self, source: &Source, call: Call) -> Result<i64> {
        // Imported processes without a pid must still differ.
        let pid = Some(source.trace.process.pid).filter(|&pid| pid != 0);
        let pid = i64::from(pid.unwrap_or(source.number));
        let pid = i64::from(source.host_number) * PID_STRIDE + pid;
        let tid = source.tid(call.thread).unwrap_or(0) as i64;
        let (start, end) = source.aligned_span(call.times.0, call.times.1);
        let name = self.string(call.name)?;
        let (category, domain) = (self.string(call.category)?, self.string(call.domain)?);
        self.insert(
            "INSERT INTO rocpd_api VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
            [
                pid,
                tid,
                start as i64,
                end as i64,
                name,
                category,
                domain,
                call.arguments,
            ],
        )
    }
}

fn gpu_id(source: &Source, gpu: u32) -> i64 {
    i64::from(source.machine_number) * GPU_STRIDE + i64::from(gpu)
}

/// Empty if it is unknown.
fn stream(source: &Source, context: u32) -> String {
    let stream = source.trace.stream(context);
    stream.map(|it| it.to_string()).unwrap_or_default()
}

impl<'a> Call<'a> {
    fn submission(source: &Source, name: &'a str, context: u32, ns: u64, arguments: i64) -> Self {
        Self {
            name,
            domain: "",
            category: "",
            thread: source.thread_of(context),
            times: (ns, ns),
            arguments,
        }
    }
}
