//! What a later release may add without a new format version is skipped, and is no damage.

use super::*;
use hsatap_trace::format::entry::{Decoder, Encoder, Entry, Head, Value};
use hsatap_trace::format::names::{self, Kind};
use hsatap_trace::format::{CHUNK_BYTES, HEADER_BYTES, chunk, record};

/// A launch that has gained a name and a value.
struct LongerLaunch(names::Launch, u32);

impl Entry for LongerLaunch {
    const KIND: Kind = Kind::Launch;
    const LIVE_WORDS: usize = 1;

    fn encode(&self, to: &mut Encoder) {
        let Self(launch, more) = self;
        [launch.kernel, *more]
            .into_iter()
            .for_each(|id| to.name(id));
        launch.dimensions.encode(to);
        [launch.grid, launch.workgroup].encode(to);
        [launch.private_bytes, launch.group_bytes, 99].encode(to);
    }

    fn decode(_: &mut Decoder) -> Self {
        unreachable!("only a later release reads it")
    }
}

#[test]
fn a_name_with_more_fields_keeps_those_that_are_known() {
    let (_folder, mut job) = with_queue();
    let launch = names::Launch {
        kernel: job.symbol("scale"),
        grid: [4, 5, 6],
        group_bytes: 7,
        ..Default::default()
    };
    let id = job.define(&LongerLaunch(launch, job.text("arguments"))).id;
    job.submit(1, Work::kernel(id));
    let trace = open(&job);
    let launch = trace.launches.get(id).unwrap();
    assert_eq!((launch.grid, launch.group_bytes), ([4, 5, 6], 7));
    assert_eq!(trace.kernel_name(id), "scale");
}

#[test]
fn unknown_names_records_and_streams_are_skipped() {
    let (_folder, mut job) = with_queue();
    let kernel = Work::kernel(job.kernel("k"));
    (1..=3).for_each(|n| _ = job.submit(1, kernel.ran(n * 100, n * 100 + 50)));
    let path = job.file().path();
    job.kill(0);
    let mut bytes = std::fs::read(path).unwrap();
    let chunks = bytes[HEADER_BYTES..].as_chunks_mut::<CHUNK_BYTES>().0;
    let put = |slot: &mut [u8], words: [u64; 4]| {
        slot.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
    };
    let head = Head {
        kind: 100,
        live_words: 0,
        names: 0,
        fixed_words: 3,
        birth: 0,
    };
    for chunk in chunks {
        let tag = u64::from_le_bytes(chunk.as_chunks().0[chunk::TAG]);
        let slots = chunk.as_chunks_mut::<32>().0;
        let Some((stream, _)) = chunk::parse_tag(tag) else {
            put(
                &mut slots[0],
                [chunk::tag(chunk::StreamKind::Names, 9) + 50, 0, 0, 0],
            );
            slots[1..].fill([0xAB; 32]);
            continue;
        };
        if stream.holds_names() {
            put(&mut slots[2000], [head.encode([1, 2, 3]), 1, 2, 3]);
        } else {
            // In the middle of the stream, behind an operand of its own.
            slots[2..].rotate_right(2);
            put(
                &mut slots[2],
                [record::head(record::Kind::Operands, 0, 0), 7, 7, 7],
            );
            put(&mut slots[3], [0x9E | 5 << 8, 1, 2, 3]);
        }
    }
    let trace = Trace::from_bytes(bytes).unwrap();
    assert_eq!((&trace.damage, trace.losses()), (&vec![], vec![]));
    let facts = trace
        .packets(1)
        .map(|it| (it.index, it.start_ns, it.signal));
    assert_eq!(
        Vec::from_iter(facts),
        [(0, 100, 0), (1, 200, 0), (2, 300, 0)]
    );
}
