//! Small files of each format, read back as traces.

mod csv;
mod folders;
mod kineto;
mod refusals;
mod rocprof;
mod rpd;

use flate2::{Compression, write::GzEncoder};
use hsatap_import::Imported;
use hsatap_trace::Trace;
use std::io::Write;

/// GPU, queue, dispatch, name, start and end.
type Kernel = (u32, u32, u64, String, u64, u64);
/// Source, destination, bytes, start and end.
type Transfer = (Option<u32>, Option<u32>, u64, u64, u64);

fn import(bytes: impl AsRef<[u8]>) -> Result<Imported, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    hsatap_import::open(file.path()).map_err(|error| format!("{error:#}"))
}

fn kernels(imported: &Imported) -> Vec<Kernel> {
    let mut kernels = Vec::new();
    for trace in &imported.run.traces {
        assert_eq!(trace.damage, []);
        for (id, queue) in trace.queues.iter() {
            kernels.extend(trace.packets(id).map(|it| {
                let name = trace.kernel_name(it.argument).to_owned();
                (queue.gpu, id, it.index, name, it.start_ns, it.end_ns)
            }));
        }
    }
    kernels
}

fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed.write_all(bytes.as_ref()).unwrap();
    packed.finish().unwrap()
}

/// The file of the database that these statements make.
fn database(statements: &str) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let connection = rusqlite::Connection::open(&file).unwrap();
    connection
        .execute_batch(&format!("BEGIN; {statements}; COMMIT"))
        .unwrap();
    std::fs::read(file).unwrap()
}

/// For each kernel: its name, its ranges from the outermost on, and when it was launched.
fn launches(trace: &Trace) -> Vec<String> {
    let packets = trace.queues.ids().iter().flat_map(|&id| trace.packets(id));
    let describe = |it: hsatap_trace::Packet| {
        let context = trace.context(it.context).unwrap_or_default();
        let ranges = [context.range, context.process_range].map(|id| trace.enclosing_ranges(id));
        let mut labels = Vec::from_iter(
            ranges
                .into_iter()
                .flatten()
                .map(|it| it.1.label.to_string()),
        );
        labels.reverse();
        let launch = trace.knows_submission(it.context).then_some(it.submit_ns);
        let launch = launch.map_or("?".into(), |ns| ns.to_string());
        format!(
            "{} in [{}] at {launch}",
            trace.kernel_name(it.argument),
            labels.join("/")
        )
    };
    packets.map(describe).collect()
}

fn copies(trace: &Trace) -> Vec<Transfer> {
    let copies = trace.copies();
    copies
        .map(|it| (it.source, it.destination, it.bytes, it.start_ns, it.end_ns))
        .collect()
}

fn host_calls(trace: &Trace) -> Vec<(String, u64, u64)> {
    let name = |context| {
        trace
            .text(trace.context(context).unwrap().function)
            .to_string()
    };
    let calls = trace.host_calls(0..u64::MAX);
    calls
        .map(|it| (name(it.context), it.begin_ns, it.end_ns))
        .collect()
}

fn grids(trace: &Trace, queue: u32) -> Vec<[u32; 3]> {
    let packets = trace.packets(queue);
    packets
        .map(|it| trace.launches.get(it.argument).unwrap().grid)
        .collect()
}
