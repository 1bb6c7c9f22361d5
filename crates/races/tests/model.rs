//! The finder against a model that keeps every edge, and searches them for each pair.

use hsatap_races::{Finder, Kind, Step, Stream, Touch, Work};
use hsatap_trace::{Access, Buffer};
use std::collections::{BTreeSet, HashMap};

/// Each point in a program, as all the points before it.
#[derive(Default)]
struct Model {
    before: Vec<BTreeSet<usize>>,
    /// The points of each stream, and those at which the host has learnt something.
    points: Vec<(Stream, usize)>,
    learnt: Vec<usize>,
    events: HashMap<u64, Vec<usize>>,
    frees: HashMap<u64, usize>,
    work: Vec<(usize, Work)>,
}

impl Model {
    fn point(&mut self, after: impl IntoIterator<Item = usize>) -> usize {
        let all = after
            .into_iter()
            .flat_map(|it| self.before[it].iter().copied().chain([it]));
        self.before.push(all.collect());
        self.before.len() - 1
    }

    fn of_streams(&self, is_chosen: impl Fn(Stream) -> bool) -> Vec<usize> {
        self.points
            .iter()
            .filter(|it| is_chosen(it.0))
            .map(|it| it.1)
            .collect()
    }

    fn add(&mut self, stream: Stream, step: &Step) {
        let meets = |it: Stream| {
            it.is_blocking && stream.is_blocking && (it.number == 0 || stream.number == 0)
        };
        let mut after =
            self.of_streams(|it| it == stream || it.device == stream.device && meets(it));
        after.extend(&self.learnt);
        match step {
            Step::EventEnded(event) => {
                return self
                    .learnt
                    .extend(self.events.get(event).into_iter().flatten());
            }
            Step::DeviceEnded => {
                return self
                    .learnt
                    .extend(self.of_streams(|it| it.device == stream.device));
            }
            Step::AllEnded => return self.learnt.extend(self.of_streams(|_| true)),
            Step::Wait(event) => after.extend(self.events.get(event).into_iter().flatten()),
            Step::Allocate(address) => after.extend(self.frees.get(address)),
            Step::Graph(nodes) => {
                let mut points = Vec::new();
                for (work, earlier) in nodes {
                    let point =
                        self.point(earlier.iter().map(|&it| points[it]).chain(after.clone()));
                    self.work.extend(work.clone().map(|it| (point, it)));
                    points.push(point);
                }
                after.extend(points);
            }
            _ => {}
        }
        let point = self.point(after);
        self.points.push((stream, point));
        match step {
            Step::Work(work) => {
                self.frees
                    .extend((work.kind == Kind::Free).then(|| (work.touches[0].address, point)));
                self.work.push((point, work.clone()));
            }
            Step::Record(event) => _ = self.events.insert(*event, vec![point]),
            Step::WriteValue(address) => self.events.entry(*address).or_default().push(point),
            Step::StreamEnded => self.learnt.push(point),
            _ => {}
        }
    }

    fn pairs(&self) -> BTreeSet<[u32; 2]> {
        let bytes = |it: &Touch| match it.bytes {
            Some(_) => it.span(),
            None => it.buffer.unwrap().address..it.buffer.unwrap().end(),
        };
        let conflict = |a: &Touch, b: &Touch| {
            [a.access, b.access] != [Access::Read; 2] && bytes(a).any(|it| bytes(b).contains(&it))
        };
        let mut pairs = BTreeSet::new();
        for (nth, (later, second)) in self.work.iter().enumerate() {
            for (_, first) in self.work[..nth]
                .iter()
                .filter(|it| !self.before[*later].contains(&it.0))
            {
                if first
                    .touches
                    .iter()
                    .any(|a| second.touches.iter().any(|b| conflict(a, b)))
                {
                    pairs.insert([first.signature, second.signature]);
                }
            }
        }
        pairs
    }
}

fn address(random: &mut fastrand::Rng) -> u64 {
    random.u64(1..6) * 16
}

fn work(random: &mut fastrand::Rng, kind: Kind, signatures: u32) -> Work {
    let count = if kind == Kind::Free {
        1
    } else {
        random.usize(1..3)
    };
    let touch = |_| {
        let buffer = Buffer {
            address: address(random),
            bytes: 16,
            ..Buffer::default()
        };
        let access =
            [Access::Read, Access::Read, Access::Written, Access::Unknown][random.usize(..4)];
        let (offset, bytes, access) = match kind {
            Kind::Kernel => (random.u64(..8), None, access),
            Kind::Copy => (random.u64(..8), Some(random.u64(1..5)), access),
            Kind::Free => (0, Some(16), Access::Written),
        };
        Touch {
            address: buffer.address + offset,
            bytes,
            access,
            buffer: Some(buffer),
            ..Touch::default()
        }
    };
    let touches = (0..count).map(touch).collect();
    Work {
        kind,
        touches,
        signature: random.u32(..signatures),
        ..Work::default()
    }
}

#[test]
fn it_finds_exactly_the_pairs_that_nothing_orders() {
    let mut found = 0;
    for seed in 0..1_500 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (mut finder, mut model) = (Finder::default(), Model::default());
        // With few signatures, most pairs repeat an earlier one, as in a loop.
        let (streams, signatures) = (random.u32(2..7), [12, u32::MAX][random.usize(..2)]);
        for ns in 0..50 {
            let number = random.u32(..streams);
            let device = if number == 0 {
                random.u32(..2)
            } else {
                number / 4
            };
            let stream = Stream {
                number,
                device,
                is_blocking: number % 3 != 2,
            };
            let step = match random.u32(..40) {
                0..10 => Step::Work(work(random, Kind::Kernel, signatures)),
                10..15 => Step::Work(work(random, Kind::Copy, signatures)),
                15..17 => Step::Work(work(random, Kind::Free, signatures)),
                17..19 => Step::Allocate(address(random)),
                19..21 => {
                    let node = |nth| {
                        let earlier = (0..nth).filter(|_| random.u8(..3) == 0).collect();
                        (
                            (random.u8(..5) != 0).then(|| work(random, Kind::Kernel, signatures)),
                            earlier,
                        )
                    };
                    Step::Graph((0..5).map(node).collect())
                }
                21..27 => Step::Record(random.u64(..3)),
                27 => Step::WriteValue(3),
                28..35 => Step::Wait(random.u64(..4)),
                35..37 => Step::EventEnded(random.u64(..3)),
                37 => Step::StreamEnded,
                38 => Step::DeviceEnded,
                _ => Step::AllEnded,
            };
            model.add(stream, &step);
            finder.add(stream, ns, step).unwrap();
        }
        let pairs = BTreeSet::from_iter(
            finder
                .pairs()
                .iter()
                .map(|it| it.sides.each_ref().map(|it| it.work.signature)),
        );
        assert_eq!(
            (&pairs, finder.is_partial),
            (&model.pairs(), false),
            "seed {seed}"
        );
        found += pairs.len();
    }
    assert!(found > 10_000, "{found}");
}

#[test]
fn streams_that_come_and_go_use_few_lanes_and_too_many_at_once_are_refused() {
    let mut finder = Finder::default();
    let mut add = |number, step| finder.add(stream(number), 0, step);
    for number in 1..10_000 {
        add(number, Step::Work(Work::default())).unwrap();
        add(number, Step::StreamEnded).unwrap();
    }
    assert_eq!(
        (1..2_000).position(|it| add(it, Step::Work(Work::default())).is_err()),
        Some(1_024)
    );
}

#[test]
fn it_says_when_it_has_forgotten_unordered_touches() {
    let mut finder = Finder::default();
    for (number, signature) in (0..300).map(|it| (1, it)).chain([(2, 0)]) {
        assert!(!finder.is_partial);
        let touches = [Touch {
            buffer: Some(Buffer::default()),
            ..Touch::default()
        }]
        .into();
        finder
            .add(
                stream(number),
                0,
                Step::Work(Work {
                    signature,
                    touches,
                    ..Work::default()
                }),
            )
            .unwrap();
    }
    assert!(finder.is_partial);
}

/// Adds work on the stream `number` that touches the `nth` hundred buffers.
fn touch_a_hundred(finder: &mut Finder, number: u32, nth: u64) {
    let touch = |address| Touch {
        buffer: Some(Buffer {
            address,
            ..Buffer::default()
        }),
        ..Touch::default()
    };
    let work = Work {
        touches: (1..=100).map(|it| touch(nth * 100 + it)).collect(),
        ..Work::default()
    };
    finder.add(stream(number), 0, Step::Work(work)).unwrap();
}

fn stream(number: u32) -> Stream {
    Stream {
        number,
        ..Stream::default()
    }
}

#[test]
fn a_long_run_is_partial_only_once_forgotten_work_may_be_unordered() {
    let mut finder = Finder::default();
    (0..12_000).for_each(|nth| touch_a_hundred(&mut finder, 1, nth));
    assert!(!finder.is_partial);
    touch_a_hundred(&mut finder, 2, 12_000);
    assert!(finder.is_partial);
}

#[test]
fn work_that_has_ended_does_not_crowd_out_older_work_that_has_not() {
    let mut finder = Finder::default();
    touch_a_hundred(&mut finder, 2, 0);
    (1..7_000).for_each(|nth| touch_a_hundred(&mut finder, 1, nth));
    finder.add(stream(1), 0, Step::StreamEnded).unwrap();
    (7_000..12_000).for_each(|nth| touch_a_hundred(&mut finder, 1, nth));
    touch_a_hundred(&mut finder, 1, 0);
    assert!(!finder.is_partial && !finder.pairs().is_empty());
}
