//! A Parquet data set in which each process has its own partition of every table:
//! `TABLE/run=RUN/host=HOST/pid=PID/START.parquet`. Nodes can therefore export side by side.

mod table;

use crate::Output;
use crate::source::{Source, path_part, state_name};
use anyhow::Result;
use hsatap_analysis::labels::Labeller;
use hsatap_analysis::listing;
use hsatap_analysis::report::Options;
use hsatap_analysis::sites::Location;
use hsatap_trace::members::Ranks;
use hsatap_trace::{Collectives, CommunicatorId, Operation, Packet, State};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufWriter;
use std::path::Path;
use table::Column::{self, Integer, Sequence, Text};
use table::{Cell, Table, row};

pub fn write(
    source: &Source,
    options: &Options,
    out_of_step: &BTreeSet<CommunicatorId>,
    root: &Path,
    output: &mut Output,
) -> Result<()> {
    let mut partition = Partition {
        source,
        root,
        output,
    };
    let labeller = &mut Labeller::new(source.scope);
    partition.processes()?;
    partition.kernels(labeller)?;
    partition.collectives(out_of_step)?;
    partition.copies(labeller)?;
    partition.host_calls(labeller)?;
    partition.ranges()?;
    partition.steps(options)
}

struct Partition<'a> {
    source: &'a Source<'a>,
    root: &'a Path,
    output: &'a mut Output,
}

impl Partition<'_> {
    fn table<const N: usize>(
        &mut self,
        name: &str,
        columns: [Column; N],
    ) -> Result<Table<BufWriter<File>, N>> {
        let process = &self.source.trace.process;
        let (run, host) = (path_part(&process.run), path_part(&process.host));
        // An imported process may lack a pid, and a process that calls `exec` leaves two traces.
        let pid = if self.source.view.imported {
            self.source.number
        } else {
            process.pid
        };
        let file = format!(
            "{name}/run={run}/host={host}/pid={pid}/{}.parquet",
            process.start_ns
        );
        Ok(Table::new(
            self.output.create(&self.root.join(file))?,
            columns,
        )?)
    }

    fn processes(&mut self) -> Result<()> {
        #[rustfmt::skip]
        let mut table = self.table("processes", [
            Integer("rank"), Text("state"), Text("command"), Text("boot_id"),
            Integer("start_ns"), Integer("start_unix_ns"), Integer("clock_error_ns"),
            Integer("submitted"), Integer("timed"), Integer("untimed"), Integer("filtered"),
            Integer("unfinished"), Integer("overwritten"),
        ])?;
        let (process, kernels) = (&self.source.trace.process, self.source.trace.accounting);
        let (command, unix_ns) = (process.command.join(" "), Some(process.start_unix_ns));
        table.add(row![
            process.rank,
            process.state.as_str(),
            command.as_str(),
            &*process.boot_id,
            process.start_ns,
            unix_ns.filter(|&ns| ns != 0),
            process.clock_error_ns,
            kernels.submitted,
            kernels.timed,
            kernels.untimed,
            kernels.filtered,
            kernels.unfinished,
            kernels.overwritten,
        ])?;
        Ok(table.finish()?)
    }

    fn kernels(&mut self, labeller: &mut Labeller) -> Result<()> {
        #[rustfmt::skip]
        let mut table = self.table("kernels", [
            Integer("rank"), Integer("gpu"), Integer("queue"), Sequence("dispatch"),
            Text("name"), Text("state"), Text("range_label"), Integer("tid"),
            Sequence("submit_ns"), Sequence("start_ns"), Sequence("end_ns"), Sequence("duration_ns"),
            Integer("grid_x"), Integer("grid_y"), Integer("grid_z"),
            Integer("workgroup_x"), Integer("workgroup_y"), Integer("workgroup_z"),
            Integer("group_bytes"), Integer("private_bytes"), Sequence("collective"),
            Text("short_name"), Integer("code"), Integer("stream"), Text("hip_call"),
            Integer("graph"), Sequence("graph_launch"), Integer("graph_node"),
            Integer("copy_bytes"), Integer("copy_source_gpu"), Integer("copy_destination_gpu"),
            Integer("range_inferred"), Text("site_function"), Text("site_file"), Integer("site_line"),
        ])?;
        let source = self.source;
        let collectives = self.collective_numbers();
        for (queue, gpu) in source.queues() {
            for packet in source.kernels(queue) {
                let kernel = source.kernel(&packet);
                let [start, end, duration] = times(packet.state, packet.start_ns, packet.end_ns);
                let ([gx, gy, gz], [wx, wy, wz]) = (kernel.launch.grid, kernel.launch.workgroup);
                let labels = labeller.labels(source.number as usize, queue, &packet);
                let [function, file, line] = site_cells(labels.site.as_deref());
                let code = source.trace.kernel_of(packet.argument).map(|it| it.code);
                table.add(row![
                    source.trace.process.rank,
                    gpu,
                    queue,
                    packet.index,
                    kernel.name,
                    state_name(packet.state),
                    kernel.range.as_deref(),
                    kernel.tid,
                    kernel.submit_ns,
                    start,
                    end,
                    duration,
                    gx,
                    gy,
                    gz,
                    wx,
                    wy,
                    wz,
                    kernel.launch.group_bytes,
                    kernel.launch.private_bytes,
                    collectives.get(&(queue, packet.index)).copied(),
                    kernel.short_name,
                    code.filter(|&code| code != 0),
                    labels.stream,
                    labels.call.as_deref(),
                    labels.graph.map(|it| it.id),
                    labels.graph.and_then(|it| it.launch),
                    labels.graph.and_then(|it| it.node),
                    labels.copy.map(|it| it.bytes),
                    labels.copy.and_then(|it| it.source),
                    labels.copy.and_then(|it| it.destination),
                    u32::from(labels.range_inferred),
                    function,
                    file,
                    line,
                ])?;
            }
        }
        Ok(table.finish()?)
    }

    /// A row for each operation of RCCL's, and one for each other collective kernel.
    fn collectives(&mut self, out_of_step: &BTreeSet<CommunicatorId>) -> Result<()> {
        #[rustfmt::skip]
        let mut table = self.table("collectives", [
            Integer("rank"), Integer("gpu"), Integer("queue"), Sequence("dispatch"), Text("state"),
            Sequence("start_ns"), Sequence("end_ns"), Sequence("duration_ns"),
            Text("communicator"), Integer("communicator_rank"), Integer("communicator_size"),
            Text("operation"), Sequence("sequence"), Text("type"), Integer("elements"), Integer("bytes"), Integer("peer"),
        ])?;
        let (source, trace) = (self.source, self.source.trace);
        let (collectives, mut ranks) = (
            Collectives::comparable(trace, out_of_step),
            Ranks::default(),
        );
        ranks.add(0, trace, collectives.gpus());
        let rank_of = ranks.settle();
        let has_any = trace.kernels.values().iter().any(|it| it.is_collective);
        for (queue, gpu) in source.queues().filter(|_| has_any) {
            let is_collective = |it: &Packet| {
                trace
                    .kernel_of(it.argument)
                    .is_some_and(|it| it.is_collective)
            };
            for kernel in source.kernels(queue).filter(is_collective) {
                let named = collectives
                    .of_kernel(queue, kernel.index)
                    .map_or(&[][..], |it| it.operations);
                for operation in named
                    .iter()
                    .map(Some)
                    .chain(named.is_empty().then_some(None))
                {
                    let [start, end, duration] =
                        times(kernel.state, kernel.start_ns, kernel.end_ns);
                    let own = operation.map(|it| &trace.communicators[it.communicator as usize]);
                    let communicator = own.map(|it| it.id.to_string());
                    table.add(row![
                        rank_of(0, gpu),
                        gpu,
                        queue,
                        kernel.index,
                        state_name(kernel.state),
                        start,
                        end,
                        duration,
                        communicator.as_deref(),
                        own.map(|it| it.rank),
                        own.and_then(|it| it.size),
                        operation.map(|it| it.function.as_str()),
                        operation.map(|it| it.sequence),
                        operation.map(|it| it.element.as_str()),
                        operation.map(|it| it.count),
                        operation.and_then(Operation::bytes),
                        operation.and_then(Operation::partner),
                    ])?;
                }
            }
        }
        Ok(table.finish()?)
    }

    /// Each collective's place among those of its GPU, by queue and dispatch id. Filters do not
    /// change it, and it is unknown once kernels have been overwritten.
    fn collective_numbers(&self) -> FxHashMap<(u32, u64), u64> {
        let (source, trace) = (self.source, self.source.trace);
        let mut numbers = FxHashMap::default();
        let has_any = trace.kernels.values().iter().any(|it| it.is_collective);
        if has_any && trace.accounting.overwritten == 0 {
            let mut counts: FxHashMap<u32, u64> = FxHashMap::default();
            let is_collective = |it: &Packet| {
                trace
                    .kernel_of(it.argument)
                    .is_some_and(|it| it.is_collective)
            };
            let kernels = listing::kernels(source.scope, source.number as usize);
            for (gpu, queue, packet) in kernels.filter(|(_, _, packet)| is_collective(packet)) {
                let count = counts.entry(gpu).or_default();
                *count += 1;
                numbers.insert((queue, packet.index), *count);
            }
        }
        numbers
    }

    fn copies(&mut self, labeller: &mut Labeller) -> Result<()> {
        #[rustfmt::skip]
        let mut table = self.table("copies", [
            Integer("rank"), Integer("source_gpu"), Integer("destination_gpu"), Integer("bytes"),
            Text("state"), Text("range_label"), Integer("tid"),
            Sequence("submit_ns"), Sequence("start_ns"), Sequence("end_ns"), Sequence("duration_ns"),
            Integer("stream"), Text("hip_call"), Integer("graph"),
            Integer("range_inferred"), Text("site_function"), Text("site_file"), Integer("site_line"),
        ])?;
        let (source, trace) = (self.source, self.source.trace);
        for copy in source.copies() {
            let context = trace.context(copy.context).unwrap_or_default();
            let call = (context.function != 0).then(|| trace.text(context.function));
            let site = labeller.site(source.number as usize, copy.context);
            let [function, file, line] = site_cells(site.as_deref());
            let [start, end, duration] = times(copy.state, copy.start_ns, copy.end_ns);
            table.add(row![
                trace.process.rank,
                copy.source,
                copy.destination,
                copy.bytes,
                state_name(copy.state),
                trace.range_label(copy.context).as_deref(),
                source.tid(source.thread_of(copy.context)),
                source.submitted(copy.context, copy.submit_ns),
                start,
                end,
                duration,
                context.stream,
                call.as_deref(),
                Some(context.graph).filter(|&id| id != 0),
                u32::from(context.inferred_from != 0),
                function,
                file,
                line,
            ])?;
        }
        Ok(table.finish()?)
    }

    fn host_calls(&mut self, labeller: &mut Labeller) -> Result<()> {
        #[rustfmt::skip]
        let mut table = self.table("host_calls", [
            Integer("rank"), Text("name"), Text("activity"), Text("state"), Text("range_label"),
            Integer("tid"), Sequence("begin_ns"), Sequence("end_ns"), Sequence("duration_ns"),
            Integer("stream"), Integer("graph"),
            Integer("range_inferred"), Text("site_function"), Text("site_file"), Integer("site_line"),
        ])?;
        let (source, trace) = (self.source, self.source.trace);
        for it in source.host_calls() {
            let (call, context) = (it.call, it.context);
            let end = call.has_returned.then_some(call.end_ns);
            let site = labeller.site(source.number as usize, call.context);
            let [function, file, line] = site_cells(site.as_deref());
            table.add(row![
                trace.process.rank,
                &*it.name,
                it.activity,
                end.map_or("unfinished", |_| "timed"),
                trace.range_label(call.context).as_deref(),
                source.tid(context.thread),
                call.begin_ns,
                end,
                end.map(|end| end.saturating_sub(call.begin_ns)),
                context.stream,
                Some(context.graph).filter(|&id| id != 0),
                u32::from(context.inferred_from != 0),
                function,
                file,
                line,
            ])?;
        }
        Ok(table.finish()?)
    }

    fn ranges(&mut self) -> Result<()> {
        #[rustfmt::skip]
        let mut table = self.table("ranges", [
            Integer("rank"), Text("kind"), Text("label"), Integer("tid"),
            Sequence("begin_ns"), Sequence("end_ns"),
        ])?;
        let (source, rank) = (self.source, self.source.trace.process.rank);
        for range in source.ranges() {
            let (label, tid) = (source.label(&range), source.tid(range.thread));
            table.add(row![
                rank,
                "range",
                &*label,
                tid,
                range.begin_ns,
                range.end_ns
            ])?;
        }
        for mark in source.marks() {
            let (label, tid) = (source.trace.text(mark.text), source.tid(mark.thread));
            table.add(row![rank, "mark", &*label, tid, mark.ns, mark.ns])?;
        }
        Ok(table.finish()?)
    }

    fn steps(&mut self, options: &Options) -> Result<()> {
        #[rustfmt::skip]
        let mut table = self.table("steps", [
            Integer("rank"), Integer("gpu"), Sequence("step"), Sequence("start_ns"),
            Sequence("duration_ns"), Sequence("busy_ns"), Integer("kernel_count"), Integer("whole"),
            Integer("phase"), Integer("reported"),
        ])?;
        let (source, rank) = (self.source, self.source.trace.process.rank);
        let mut numbers = BTreeMap::<u32, u64>::new();
        for phase in listing::steps(source.scope, source.number as usize, options) {
            let number = numbers.entry(phase.gpu).or_default();
            for it in &phase.steps {
                // The statistics leave out a last step that no other one ends.
                let whole = u32::from(it.number < phase.steps.len().max(2) as u64);
                *number += 1;
                table.add(row![
                    rank,
                    phase.gpu,
                    *number,
                    it.start_ns,
                    it.duration_ns,
                    it.busy_ns,
                    it.kernels,
                    whole,
                    phase.number,
                    u32::from(phase.is_reported)
                ])?;
            }
        }
        Ok(table.finish()?)
    }
}

/// Function, file and line. Native code without line tables has its module as its file.
fn site_cells(site: Option<&Location>) -> [Cell<'_>; 3] {
    row![
        site.and_then(|it| it.function.as_deref()),
        site.and_then(|it| it.file.as_deref().or(it.module.as_deref())),
        site.and_then(|it| it.line),
    ]
}

/// Start, end and duration, which only timed work has.
fn times(state: State, start: u64, end: u64) -> [Option<u64>; 3] {
    [start, end, end.saturating_sub(start)].map(|ns| (state == State::Timed).then_some(ns))
}
