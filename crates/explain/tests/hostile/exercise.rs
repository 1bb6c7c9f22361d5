//! What the fuzzer does with an input. The tests replay its findings through the same code.

use hsatap_explain::{Options, explain};
use hsatap_trace::format::chunk::{self, StreamKind};
use hsatap_trace::format::entry::{Head, checked};
use hsatap_trace::format::names::Kind;
use hsatap_trace::format::{CHUNK_WORDS, HEADER_BYTES, VERSION, header, record};
use hsatap_trace::{State, Trace};
use std::time::Duration;

const MAX_CHUNKS: usize = 5;

/// Reads `input` as a file, and as recipes for a file of each format whose checks hold.
pub fn input(input: &[u8]) {
    let (first, second) = input.split_at(input.len() / 2);
    let files = [input.to_vec(), cook(1, first), cook(VERSION, second)];
    let traces: Vec<Trace> = files
        .into_iter()
        .filter_map(|file| Trace::from_bytes(file).ok())
        .collect();
    everything(&traces);
}

/// Asks for all that the traces hold, and checks what must be true of any trace at all.
pub fn everything(traces: &[Trace]) {
    traces.iter().for_each(read_all);
    let explanation = explain(
        traces,
        &Options {
            stuck_after: Duration::from_nanos(20),
            ..Options::default()
        },
    );
    let text = explanation.to_string();
    assert!(
        !text.contains(|c: char| c.is_control() && c != '\n'),
        "{text:?}"
    );
    let nodes = explanation.graph.nodes.len();
    assert!(
        explanation
            .graph
            .edges
            .iter()
            .all(|edge| edge.from < nodes && edge.to < nodes)
    );
    assert_eq!(explanation.is_stuck(), !explanation.findings.is_empty());
}

fn read_all(trace: &Trace) {
    for (id, queue) in trace.queues.iter() {
        assert!(trace.gpu(queue.gpu).is_some());
        let (mut timed, mut untimed, mut unfinished, mut open, mut all) = (0, 0, 0, 0, 0);
        for packet in trace.packets(id) {
            assert!(packet.start_ns <= packet.end_ns, "{packet:?}");
            read_context(trace, packet.context);
            (all, open) = (all + 1, open + usize::from(!packet.state.is_finished()));
            *match packet.state {
                State::Timed => &mut timed,
                state if state.is_unfinished() => &mut unfinished,
                _ => &mut untimed,
            } += u64::from(packet.is_kernel());
        }
        let kernels = queue.accounting;
        assert_eq!(
            (timed, untimed, unfinished),
            (kernels.timed, kernels.untimed, kernels.unfinished)
        );
        assert_eq!((all, open), (queue.packets, trace.tail(id).count()));
    }
    assert!(trace.copies().all(|copy| copy.start_ns <= copy.end_ns));
    assert!(
        trace
            .host_calls(0..u64::MAX)
            .all(|call| call.begin_ns <= call.end_ns)
    );
    assert!(
        trace
            .short_calls(0..u64::MAX)
            .all(|it| it.polling_ns <= it.end_ns - it.begin_ns)
    );
    assert!(
        trace
            .submissions()
            .iter()
            .all(|it| u64::from(it.kernels) <= trace.accounting.submitted)
    );
    assert!(
        trace
            .range_instances()
            .all(|range| range.end_ns.is_none_or(|end| range.begin_ns <= end))
    );
    trace.marks().for_each(|mark| drop(trace.text(mark.text)));
    assert!(
        trace
            .damage
            .iter()
            .all(|damage| !damage.to_string().is_empty())
    );
    assert!(trace.losses().iter().all(|loss| loss.ends_with('.')));
    assert!(trace.why_empty().is_some() || trace.accounting.submitted > 0);
}

fn read_context(trace: &Trace, id: u32) {
    let context = trace.context(id).unwrap_or_default();
    assert!(trace.enclosing_ranges(context.range).count() <= 1024);
    drop((trace.thread(context.thread), trace.site(context.site)));
    assert!(trace.frames(context.frame).len() <= 1024);
}

/// Mutated bytes seldom pass a checksum or reach a second chunk, so a recipe lists entries and
/// records in a few bytes each, and gets its checks computed.
fn cook(version: u64, recipe: &[u8]) -> Vec<u8> {
    let mut recipe = Recipe(recipe);
    let mut start = vec![0; HEADER_BYTES / 8];
    (start[header::MAGIC], start[header::VERSION]) = (header::MAGIC_VALUE, version);
    let mut chunks = vec![vec![chunk::tag(StreamKind::Names, 0), 0, 0, 0]];
    let mut ids = [0; 16];
    while !recipe.0.is_empty() {
        match recipe.byte() {
            kind @ 0..16 if version > 1 => chunks[0].extend(recipe.entry(kind)),
            kind @ 0..16 => {
                ids[usize::from(kind)] += 1;
                chunks[0].extend(recipe.entry_of_format_1(kind, ids[usize::from(kind)]));
            }
            word @ 16..27 => start[usize::from(word) - 14] = recipe.word(),
            kind @ 27..32 if chunks.len() < MAX_CHUNKS => {
                let kind = [StreamKind::Packets, StreamKind::Events][usize::from(kind % 2)];
                chunks.push(vec![
                    chunk::tag(kind, (recipe.byte() % 4).into()),
                    recipe.word(),
                    recipe.word(),
                    0,
                ]);
            }
            kind => {
                let (last, tick) = (chunks.len() - 1, recipe.word());
                let subject = recipe.word()
                    | u64::from(recipe.byte() % 4) << 24
                        & if record::has_outcome(kind.into()) {
                            !0
                        } else {
                            0
                        };
                chunks[last].extend([
                    tick << 8 | u64::from(kind),
                    subject,
                    recipe.word(),
                    recipe.word(),
                ]);
            }
        }
    }
    let mut file = Vec::new();
    let sizes = [HEADER_BYTES / 8]
        .into_iter()
        .chain(std::iter::repeat(CHUNK_WORDS));
    for (words, size) in [start].into_iter().chain(chunks).zip(sizes) {
        let mut part = vec![0; size * 8];
        for (place, word) in part.as_chunks_mut().0.iter_mut().zip(words) {
            *place = word.to_le_bytes();
        }
        file.extend_from_slice(&part);
    }
    file
}

struct Recipe<'a>(&'a [u8]);

impl Recipe<'_> {
    fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    fn bytes(&mut self) -> u64 {
        u64::from_le_bytes(std::array::from_fn(|_| self.byte()))
    }

    fn word(&mut self) -> u64 {
        match self.byte() {
            small @ 0..128 => u64::from(small % 8),
            medium @ 128..192 => u64::from(medium - 128) * 4,
            shift @ 192..254 => 1 << (shift - 190),
            254 => u64::MAX - u64::from(self.byte()),
            255 => self.bytes(),
        }
    }

    /// A small number is a likely id, and as two halves it is two.
    fn entry(&mut self, kind: u8) -> Vec<u64> {
        let [shape, more] = [self.byte(), self.byte()].map(usize::from);
        let head = Head {
            kind,
            live_words: shape / 12 % 11,
            names: more % 5,
            fixed_words: shape % 12,
            birth: more as u16 / 64,
        };
        let mut words = vec![0];
        words.extend((0..head.fixed_words).map(|_| self.word() | self.word() << 32));
        words[0] = head.encode(words[1..].iter().copied());
        words.extend((0..head.live_words).map(|_| self.word()));
        words.resize(head.slots() * record::WORDS, 0);
        words
    }

    fn entry_of_format_1(&mut self, kind: u8, id: u64) -> Vec<u64> {
        let shape = u64::from(self.byte());
        let (mut words, live_words) = (vec![0], shape / 12 % 9);
        if kind == Kind::Bytes as u8 {
            words.push(shape);
            words.extend((0..shape.div_ceil(8)).map(|_| self.bytes()));
        } else {
            words.extend((0..shape % 12).map(|_| self.word()));
        }
        let fields = u64::from(kind) | live_words << 6 | (words.len() as u64 - 1) << 10 | id << 20;
        words[0] = checked(fields, words[1..].iter().copied());
        words.extend((0..live_words).map(|_| self.word()));
        words
    }
}
