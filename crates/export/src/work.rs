//! A process's packets and copies as one sequence, each with the row on which viewers draw it.
//!
//! A stream's work is spread over queues and copy engines. Only if it comes in the order of time
//! does it take no more lanes than its overlaps need.

use crate::source::Source;
use hsatap_trace::{MemoryCopy, Packet, State};
use itertools::Itertools;
use rustc_hash::FxHashSet;

/// A program may create a stream for each request. Work of further ones is drawn as if it had none.
const MAX_STREAM_ROWS: usize = 10_000;

pub enum Item {
    Packet { queue: u32, packet: Packet },
    Copy(MemoryCopy),
}

pub struct Work {
    pub item: Item,
    /// `None` for a copy within the host.
    pub gpu: Option<u32>,
    /// The stream on whose row it belongs. Only kernels and copies have one.
    pub stream: Option<u32>,
    /// Its start, or if it has none the earliest time at which it can have begun.
    pub from_ns: u64,
}

type Sequence<'a> = Box<dyn Iterator<Item = Work> + 'a>;

/// Nearly in the order of the starts, and for each queue in the order of its packets.
pub fn in_order<'a>(source: &'a Source) -> impl Iterator<Item = Work> {
    let of_queue = move |(queue, gpu)| -> Sequence<'a> {
        let mut reached = 0;
        Box::new(source.packets(queue).map(move |packet| {
            let from_ns = match packet.state {
                State::Timed => {
                    reached = packet.end_ns.max(reached);
                    packet.start_ns
                }
                _ => packet.submit_ns.max(reached),
            };
            let context = packet.is_kernel().then_some(packet.context);
            Work {
                gpu: Some(gpu),
                stream: context.and_then(|it| source.trace.stream(it)),
                from_ns,
                item: Item::Packet { queue, packet },
            }
        }))
    };
    let of_copy = move |copy: MemoryCopy| {
        let gpu = copy.source.or(copy.destination);
        Work {
            gpu,
            stream: gpu.and_then(|_| source.trace.stream(copy.context)),
            from_ns: match copy.state {
                State::Timed => copy.start_ns,
                _ => copy.submit_ns,
            },
            item: Item::Copy(copy),
        }
    };
    let copies = source.copy_sequences();
    let copies = copies.map(move |copies| -> Sequence<'a> { Box::new(copies.map(of_copy)) });
    let sequences = source.queues().map(of_queue).chain(copies);
    let mut rows = FxHashSet::default();
    let merged = sequences.kmerge_by(|a, b| a.from_ns < b.from_ns);
    merged.update(move |work| {
        work.stream.take_if(|&mut stream| {
            let row = (work.gpu, stream);
            if rows.len() < MAX_STREAM_ROWS {
                rows.insert(row);
            }
            !rows.contains(&row)
        });
    })
}

/// Such as `stream 3`.
pub fn stream_name(stream: u32) -> String {
    match stream {
        0 => "stream 0 (default)".into(),
        _ => format!("stream {stream}"),
    }
}
