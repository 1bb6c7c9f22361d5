//! Folded stacks for flame graphs: lines of `outer;inner;kernel NANOSECONDS`.

use crate::source::Source;
use hsatap_analysis::labels::Labeller;
use hsatap_analysis::names::clip;
use hsatap_analysis::report::RangeLabels;
use hsatap_analysis::sites::Location;
use hsatap_trace::text::printable;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io::{Result, Write};

/// With this many pairs of a context and a launch summed, they are turned into lines.
const MAX_SUMS: usize = 1 << 16;
/// With this many bytes of lines, they are written. Readers add up a stack that comes again.
const MAX_LINE_BYTES: usize = 16 << 20;
const BYTES_PER_LINE: usize = 64;
const FRAME_CHARACTERS: usize = 500;

/// GPU time by context and launch.
type Sums = FxHashMap<(u32, u32), u64>;

pub fn write(sources: &[Source], out: impl Write) -> Result<()> {
    let mut stacks = Stacks {
        labeller: Labeller::new(sources[0].scope),
        ranges: RangeLabels::new(sources[0].scope),
        lines: Lines::new(out, MAX_LINE_BYTES),
    };
    for source in sources {
        let mut sums = Sums::default();
        let queues = source.queues();
        for packet in queues.flat_map(|(queue, _)| source.timed_kernels(queue)) {
            let sum = sums.entry((packet.context, packet.argument)).or_default();
            *sum = sum.saturating_add(packet.duration_ns());
            if sums.len() == MAX_SUMS {
                stacks.add(source, &mut sums)?;
            }
        }
        stacks.add(source, &mut sums)?;
    }
    stacks.lines.flush()
}

struct Stacks<'a, W> {
    labeller: Labeller<'a>,
    ranges: RangeLabels,
    lines: Lines<W>,
}

impl<W: Write> Stacks<'_, W> {
    /// Empties `sums`.
    fn add(&mut self, source: &Source, sums: &mut Sums) -> Result<()> {
        let mut sums = Vec::from_iter(sums.drain().filter(|&(_, ns)| ns != 0));
        sums.sort_unstable();
        for of_context in sums.chunk_by(|a, b| a.0.0 == b.0.0) {
            let callers = self.callers(source, of_context[0].0.0);
            for &((_, launch), ns) in of_context {
                let stack = callers.clone() + &last_frame(source.short_name(launch));
                self.lines.add(stack, ns)?;
            }
        }
        Ok(())
    }

    /// The frames around a context's kernels, from the outermost on, each with its semicolon.
    fn callers(&mut self, source: &Source, id: u32) -> String {
        let context = source.trace.context(id).unwrap_or_default();
        let graph = (context.graph != 0).then(|| format!("graph {}", context.graph));
        let stack = self.labeller.stack(source.number as usize, id);
        let ranges = [context.range, context.process_range].into_iter();
        let ranges = ranges.flat_map(|range| source.trace.enclosing_ranges(range));
        let outwards = (graph.into_iter())
            .chain(stack.iter().map(describe))
            .chain(ranges.map(|(_, range)| self.ranges.shown(&range.label)));
        let frames = Vec::from_iter(outwards.map(|text| frame(&text) + ";"));
        frames.into_iter().rev().collect()
    }
}

/// Such as `step (train.py:88)`.
fn describe(location: &Location) -> String {
    match &location.function {
        Some(function) => format!("{function} ({})", location.place()),
        None => location.place(),
    }
}

/// The format has no escapes of its own. Readers split at semicolons, trim each line, and some
/// take one that begins with `#` for a comment.
fn frame(text: &str) -> String {
    let text = printable(&clip(text.trim(), FRAME_CHARACTERS)).replace(';', r"\u{3b}");
    match text.strip_prefix('#') {
        Some(rest) => format!(r"\u{{23}}{rest}"),
        None if text.is_empty() => "(unnamed)".into(),
        None => text,
    }
}

/// Readers take a number before the weight for a second weight, as a differential graph has.
fn last_frame(text: &str) -> String {
    let text = frame(text);
    let before_number = text.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    match before_number.strip_suffix(' ') {
        Some(head) => format!(r"{head}\u{{20}}{}", &text[before_number.len()..]),
        None => text,
    }
}

/// Sums equal stacks for as long as they fit in memory, and writes them sorted.
struct Lines<W> {
    out: W,
    held: BTreeMap<String, u64>,
    bytes: usize,
    max_bytes: usize,
}

impl<W: Write> Lines<W> {
    fn new(out: W, max_bytes: usize) -> Self {
        Self {
            out,
            held: BTreeMap::new(),
            bytes: 0,
            max_bytes,
        }
    }

    fn add(&mut self, stack: String, ns: u64) -> Result<()> {
        let bytes = stack.capacity() + BYTES_PER_LINE;
        let sum = self.held.entry(stack).or_insert_with(|| {
            self.bytes += bytes;
            0
        });
        *sum = sum.saturating_add(ns);
        if self.bytes >= self.max_bytes {
            self.flush()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        for (stack, ns) in std::mem::take(&mut self.held) {
            writeln!(self.out, "{stack} {ns}")?;
        }
        self.bytes = 0;
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_passes_for_a_part_of_the_format() {
        assert_eq!(frame("a;b\nc\x1B"), r"a\u{3b}b\nc\u{1b}");
        assert_eq!(frame(" # note"), r"\u{23} note");
        assert_eq!(frame(" "), "(unnamed)");
        assert_eq!(frame("layer 12"), "layer 12");
        assert_eq!(last_frame("layer 1.5"), r"layer\u{20}1.5");
        assert_eq!(last_frame("layer12"), "layer12");
    }

    #[test]
    fn stacks_that_outgrow_their_room_are_written_early_and_lose_no_time() {
        let mut lines = Lines::new(Vec::new(), 3 * BYTES_PER_LINE);
        for stack in ["b", "a", "b", "c", "a"] {
            lines.add(stack.into(), 5).unwrap();
        }
        lines.flush().unwrap();
        assert_eq!(lines.out, b"a 5\nb 10\nc 5\na 5\n");
    }
}
