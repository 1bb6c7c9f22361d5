use super::*;
use hsatap_trace::format::{CHUNK_BYTES, HEADER_BYTES, chunk, header};
use hsatap_trace::{Cause, Damage};

const KERNELS: u64 = 5000;
/// Kernels in a full chunk, after its position record.
const PER_CHUNK: u64 = 2046;

/// The bytes of an exited job: listed names, clock pairs, other names, then three chunks of kernels.
fn sound() -> Vec<u8> {
    let (_folder, mut job) = with_queue();
    let kernels = ["first", "second"].map(|name| Work::kernel(job.kernel(name)));
    (0..KERNELS).for_each(|n| _ = job.submit(1, kernels[n as usize % 2].ran(100 + n, 101 + n)));
    let path = job.file().path();
    job.exit(10_000);
    std::fs::read(path).unwrap()
}

fn chunk_at(number: usize) -> usize {
    HEADER_BYTES + number * CHUNK_BYTES
}

fn changed(change: impl FnOnce(&mut Vec<u8>)) -> Result<Trace, hsatap_trace::Error> {
    let mut bytes = sound();
    change(&mut bytes);
    Trace::from_bytes(bytes)
}

#[test]
fn a_truncated_file_yields_every_whole_record_and_says_so() {
    let bytes = sound();
    assert_eq!(Trace::from_bytes(bytes.clone()).unwrap().damage, []);
    for length in (96..bytes.len()).step_by(4099) {
        let trace = Trace::from_bytes(bytes[..length].to_vec()).unwrap();
        let in_chunk =
            |number| (length.saturating_sub(chunk_at(number) + 64) as u64 / 32).min(PER_CHUNK);
        assert_eq!(
            trace.accounting.timed,
            (3..6).map(in_chunk).sum::<u64>().min(KERNELS)
        );
        assert_eq!(trace.packets(1).count() as u64, trace.accounting.timed);
        assert!(matches!(trace.damage[0], Damage::Truncated { .. }));
    }
}

#[test]
fn any_flipped_bit_among_the_records_costs_only_their_chunk() {
    let bytes = sound();
    for bit in (0..CHUNK_BYTES * 8 - 256).step_by(5003) {
        let mut bytes = bytes.clone();
        bytes[chunk_at(4) + 32 + bit / 8] ^= 1 << (bit % 8);
        let trace = Trace::from_bytes(bytes).unwrap();
        assert_eq!(trace.damage, [Damage::BadChunks(1)]);
        assert_eq!(
            (trace.accounting.timed, trace.accounting.submitted),
            (KERNELS - PER_CHUNK, KERNELS)
        );
    }
}

#[test]
fn a_zeroed_chunk_is_missed_even_at_the_end() {
    for number in [4, 5] {
        let trace = changed(|bytes| bytes[chunk_at(number)..][..CHUNK_BYTES].fill(0)).unwrap();
        assert_eq!(trace.damage, [Damage::MissingChunks(1)]);
    }
}

#[test]
fn an_absurd_count_in_a_chunks_header_is_not_believed() {
    let trace = changed(|bytes| bytes[chunk_at(5) + chunk::KERNELS_BEFORE * 8 + 6] = 1).unwrap();
    assert_eq!(
        (trace.accounting.submitted, &*trace.damage),
        (KERNELS, &[Damage::BadRecords(1)][..])
    );
}

#[test]
fn a_damaged_name_costs_only_that_name() {
    let trace = changed(|bytes| {
        let at = bytes.windows(5).position(|text| text == b"first").unwrap();
        bytes[at] = b'w';
    })
    .unwrap();
    assert_eq!(trace.damage, [Damage::BadNames(1)]);
    let names = Vec::from_iter(trace.packets(1).map(|it| trace.kernel_name(it.argument)));
    assert!(names[0].starts_with("kernel@"));
    assert_eq!(names[1], "second");
}

#[test]
fn packets_outlive_all_names() {
    let trace = changed(|bytes| bytes[chunk_at(0)..chunk_at(1)].fill(0xAB)).unwrap();
    assert_eq!(
        trace.damage,
        [Damage::BadChunks(1), Damage::UndescribedQueues(1)]
    );
    assert_eq!(trace.accounting.timed, KERNELS);
}

#[test]
fn foreign_newer_and_ruined_files_are_refused() {
    let cause = |change: fn(&mut Vec<u8>)| changed(change).unwrap_err().cause;
    assert!(matches!(
        cause(|bytes| *bytes = b"name,start\n".into()),
        Cause::Foreign
    ));
    assert!(matches!(
        cause(|bytes| bytes[header::VERSION * 8] = 3),
        Cause::Newer(3)
    ));
    assert!(matches!(cause(Vec::clear), Cause::Ruined));
    assert!(matches!(cause(|bytes| bytes.truncate(40)), Cause::Ruined));
    assert!(matches!(cause(|bytes| _ = bytes.remove(6)), Cause::Ruined));
}

#[test]
fn a_pipe_is_refused_without_waiting_for_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("pipe.hsatap");
    assert!(
        std::process::Command::new("mkfifo")
            .arg(&path)
            .status()
            .unwrap()
            .success()
    );
    assert!(matches!(
        Trace::open(path).unwrap_err().cause,
        Cause::Foreign
    ));
}

#[test]
fn records_that_go_away_after_opening_are_reported() {
    let (_folder, mut job) = with_queue();
    let kernel = Work::kernel(job.kernel("k"));
    job.submit(1, kernel.ran(100, 200));
    let path = job.file().path().to_owned();
    job.exit(0);
    let run = hsatap_trace::Run::open(&path).unwrap();
    assert_eq!(
        (run.traces[0].packets(1).count(), run.overtaken()),
        (1, None)
    );
    std::fs::write(&path, []).unwrap();
    assert_eq!(run.traces[0].packets(1).count(), 0);
    assert!(run.overtaken().is_some());
}
