//! The writer and the reader together.

mod clocks;
mod control;
mod damage;
mod later_releases;
mod launches;
mod lifetimes;
mod names;
mod properties;
mod runs;
mod states;

use hsatap_trace::synthetic::{Synthetic, Work};
use hsatap_trace::write::{Origin, Writer};
use hsatap_trace::{Packet, Trace};
use tempfile::TempDir;

/// A trace of at most `max_bytes` in a folder of its own.
fn create(max_bytes: u64, origin: Origin) -> (TempDir, Synthetic) {
    let folder = tempfile::tempdir().unwrap();
    let job =
        Synthetic::create_with(folder.path().join("job.hsatap"), &[], max_bytes, origin).unwrap();
    (folder, job)
}

const WRITERS: [Writer; 2] = [
    Writer::Mapped,
    Writer::Buffered(|copy| std::thread::Builder::new().spawn(copy).map(drop)),
];

fn create_by(writer: Writer, max_bytes: u64) -> (TempDir, Synthetic) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("job.hsatap");
    let job = Synthetic::written_by(writer, path, &[], max_bytes, Origin::default());
    (folder, job.unwrap())
}

/// A trace with one GPU, whose only queue has id 1.
fn with_queue() -> (TempDir, Synthetic) {
    let (folder, mut job) = create(64 << 20, Origin::default());
    let gpu = job.gpu();
    job.queue(gpu);
    (folder, job)
}

fn open(job: &Synthetic) -> Trace {
    assert!(job.file().flush());
    Trace::open(job.file().path()).unwrap()
}

fn packets(job: &Synthetic) -> Vec<Packet> {
    open(job).packets(1).collect()
}
