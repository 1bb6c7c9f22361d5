//! Times the ordering of a million made-up operations, each shape in a process of its own.

use hsatap_races::{Finder, Step, Stream, Touch, Work};
use hsatap_trace::{Access, Buffer};
use std::process::Command;
use std::time::Instant;

const OPERATIONS: u64 = 1_000_000;
const NEVER: u64 = u64::MAX;
/// A name, streams, buffers, kernels, and after how many operations the streams all wait for each other.
const SHAPES: [(&str, u64, u64, u64, u64); 5] = [
    (
        "8 streams that meet every 100 operations",
        8,
        1_000,
        499,
        100,
    ),
    ("8 streams that never meet", 8, 1_000, 499, NEVER),
    (
        "the same, with 97 kernels in place of 499",
        8,
        1_000,
        97,
        NEVER,
    ),
    (
        "256 streams that meet every 10,000",
        256,
        10_000,
        499,
        10_000,
    ),
    (
        "one stream, and a new buffer each time",
        1,
        OPERATIONS,
        499,
        NEVER,
    ),
];

fn main() {
    let Some(shape) = std::env::args().nth(1) else {
        println!(
            "{:44} {:>8} {:>9} {:>7}",
            "", "Seconds", "Peak MiB", "Pairs"
        );
        for shape in 0..SHAPES.len() {
            let status = Command::new(std::env::current_exe().unwrap())
                .arg(shape.to_string())
                .status();
            assert!(status.unwrap().success());
        }
        return;
    };
    let (name, streams, buffers, kernels, period) = SHAPES[shape.parse::<usize>().unwrap()];
    let stream = |nth: u64| Stream {
        number: (nth % streams) as u32 + 1,
        ..Stream::default()
    };
    let (began, mut finder) = (Instant::now(), Finder::default());
    for nth in 1..=OPERATIONS {
        // Each reads what the two before it wrote.
        let touch = |(back, access): (u64, Access)| {
            let buffer = Buffer {
                address: ((nth + buffers - back) % buffers + 1) << 20,
                bytes: 1 << 20,
                ..Buffer::default()
            };
            Touch {
                address: buffer.address,
                access,
                buffer: Some(buffer),
                ..Touch::default()
            }
        };
        let touches = [(2, Access::Read), (1, Access::Read), (0, Access::Unknown)]
            .map(touch)
            .into();
        let work = Work {
            signature: (nth % kernels) as u32,
            touches,
            ..Work::default()
        };
        let mut add = |nth, step| finder.add(stream(nth), 0, step).unwrap();
        add(nth, Step::Work(work));
        if nth % period == 0 {
            (0..streams).for_each(|it| add(it, Step::Record(it)));
            (0..streams).for_each(|it| add(0, Step::Wait(it)));
            add(0, Step::Record(0));
            (0..streams).for_each(|it| add(it, Step::Wait(0)));
        }
    }
    let (pairs, seconds) = (finder.pairs().len() / 2, began.elapsed().as_secs_f64());
    println!(
        "{name:44} {seconds:8.2} {:9} {pairs:7}",
        hsatap_trace::synthetic::peak_mib()
    );
}
