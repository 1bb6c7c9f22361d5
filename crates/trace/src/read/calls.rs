//! The program's HIP calls, streamed. Each thread's come in order.

use super::Trace;
use super::index::EventChunk;
use crate::format::event;
use crate::{HostCall, ShortCalls};
use std::ops::Range;

impl Trace {
    /// Whether the trace tells of any HIP call.
    pub fn has_host_calls(&self) -> bool {
        let mut chunks = self.index.events.iter().flatten();
        chunks.any(|chunk| chunk.call_ticks.is_some()) || !self.open_calls.is_empty()
    }

    /// The calls that reach into a stretch of time. Those that have not returned come last.
    pub fn host_calls(&self, within: Range<u64>) -> impl Iterator<Item = HostCall> {
        let calls = self.events(self.chunks_with_calls(within.clone()));
        let open = self.open_calls.iter().map(|&(_, call)| call);
        let all = calls.map(|call| self.host_call(call)).chain(open);
        all.filter(move |call| call.begin_ns < within.end && call.end_ns >= within.start)
    }

    /// The stretches of short calls that reach into a stretch of time.
    pub fn short_calls(&self, within: Range<u64>) -> impl Iterator<Item = ShortCalls> {
        let all = self.events(self.chunks_with_calls(within.clone()));
        let all = all.map(|calls: event::ShortCalls| {
            let begin_ns = self.host_clock.ns(calls.begin_tick);
            let end_ns = self.host_clock.ns(calls.host_tick).max(begin_ns);
            let all_ticks = calls.host_tick.saturating_sub(calls.begin_tick).max(1);
            let ns = |ticks: u32| {
                let part = u128::from(all_ticks.min(ticks.into()));
                (u128::from(end_ns - begin_ns) * part / u128::from(all_ticks)) as u64
            };
            ShortCalls {
                thread: calls.thread,
                begin_ns,
                end_ns,
                launching_ns: ns(calls.ticks as u32),
                polling_ns: ns((calls.ticks >> 32) as u32),
            }
        });
        all.filter(move |calls| calls.begin_ns < within.end && calls.end_ns >= within.start)
    }

    /// For each stream that has any, the calls that have returned, nearly in the order of their ends.
    pub(super) fn calls_by_stream(&self) -> impl Iterator<Item = impl Iterator<Item = HostCall>> {
        let streams = self.index.events.iter();
        let streams = streams.filter(|it| it.iter().any(EventChunk::has::<event::HostCall>));
        streams.map(|stream| self.events(stream.iter()).map(|call| self.host_call(call)))
    }

    fn chunks_with_calls(&self, within: Range<u64>) -> impl Iterator<Item = &EventChunk> {
        self.index.events.iter().flatten().filter(move |chunk| {
            chunk.call_ticks.is_some_and(|(begin, end)| {
                self.host_clock.ns(begin) < within.end && self.host_clock.ns(end) >= within.start
            })
        })
    }

    fn host_call(&self, call: event::HostCall) -> HostCall {
        let begin_ns = self.host_clock.ns(call.begin_tick);
        let inference = self.range_inference();
        HostCall {
            context: inference.map_or(call.context, |mut it| it.context(call.context, begin_ns)),
            begin_ns,
            end_ns: self.host_clock.ns(call.host_tick).max(begin_ns),
            has_returned: true,
            loaded_code: call.loaded_code == 1,
        }
    }
}
