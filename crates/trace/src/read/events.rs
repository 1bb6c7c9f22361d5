//! Copies, ranges and marks, streamed. They come stream by stream, and so not in order of time.

use super::Trace;
use super::index::{id, optional_gpu};
use super::progress::Outcome;
use super::source::{Cursor, Words};
use crate::format::record::{Kind, MAX_ID};
use crate::{Mark, MemoryCopy, RangeInstance};
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

impl Trace {
    /// Every copy, in no particular order.
    pub fn copies(&self) -> impl Iterator<Item = MemoryCopy> {
        self.events::<12>(&[Kind::Copy]).map(|(record, operands)| {
            let [signal, bytes, ends, dependencies @ ..] = operands;
            let [head, subject, end, start] = record;
            let outcome = Outcome::of(record);
            let time = |ns: u64| {
                if outcome == Outcome::Timed {
                    ns.min(i64::MAX as u64)
                } else {
                    0
                }
            };
            MemoryCopy {
                context: (subject >> 24) as u32 & MAX_ID,
                submit_ns: self.host_clock.ns(head >> 8),
                state: outcome.state(),
                bytes,
                source: optional_gpu(ends & 0xFFFF_FFFF),
                destination: optional_gpu(ends >> 32),
                signal,
                dependencies,
                start_ns: time(start),
                end_ns: time(end),
            }
        })
    }

    /// Every mark, in no particular order.
    pub fn marks(&self) -> impl Iterator<Item = Mark> {
        self.events::<0>(&[Kind::Mark])
            .map(|([head, text, thread, _], _)| Mark {
                text: id(text),
                thread: id(thread),
                ns: self.host_clock.ns(head >> 8),
            })
    }

    /// Every pass through a range: first those that ended, each thread's in the order of their
    /// ends, then those still open.
    pub fn range_instances(&self) -> impl Iterator<Item = RangeInstance> {
        let mut records = self.events::<0>(&[Kind::RangeBegin, Kind::RangeEnd]).fuse();
        // Begins less ends. An end comes first if another thread's stream holds it.
        let mut unmatched = BTreeMap::<(u64, u32, u32), i64>::new();
        let instance = |(begin_ns, range, thread), end_ns| RangeInstance {
            range,
            thread,
            begin_ns,
            end_ns,
        };
        std::iter::from_fn(move || {
            for ([head, range, thread, begin], _) in records.by_ref() {
                let ends = Kind::of(head) == Some(Kind::RangeEnd);
                let begin_ns = self.host_clock.ns(if ends { begin } else { head >> 8 });
                let (key, change) = ((begin_ns, id(range), id(thread)), if ends { -1 } else { 1 });
                match unmatched.entry(key) {
                    Entry::Occupied(entry) if *entry.get() == -change => drop(entry.remove()),
                    entry => *entry.or_default() += change,
                }
                if ends {
                    return Some(instance(
                        key,
                        Some(self.host_clock.ns(head >> 8).max(begin_ns)),
                    ));
                }
            }
            let (key, open) =
                std::iter::from_fn(|| unmatched.pop_first()).find(|&(_, open)| open > 0)?;
            unmatched.insert(key, open - 1);
            Some(instance(key, None))
        })
    }

    /// The event records of some kinds, each with its first `N` operands.
    fn events<const N: usize>(
        &self,
        kinds: &[Kind],
    ) -> impl Iterator<Item = (Words, [u64; N])> + use<'_, N> {
        let wanted = kinds
            .iter()
            .fold(0u32, |bits, &kind| bits | 1 << kind as u32);
        let mut chunks = self
            .index
            .events
            .iter()
            .filter(move |chunk| chunk.kinds & wanted != 0);
        let mut cursor = Cursor::default();
        std::iter::from_fn(move || {
            loop {
                match cursor.record().and_then(|first| cursor.operands(first)) {
                    Some((operands, record)) => {
                        if Kind::of(record[0]).is_some_and(|kind| wanted >> kind as u32 & 1 == 1) {
                            return Some((record, operands));
                        }
                    }
                    None => cursor.load(&self.source, &chunks.next()?.stretch),
                }
            }
        })
    }
}
