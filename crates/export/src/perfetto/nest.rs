//! Nests a thread's ranges and calls, since an end in the file closes whichever slice began last.

use super::row::Row;
use super::writer::{Event, Writer};
use crate::source::Source;
use hsatap_trace::RangeInstance;
use std::cmp::Reverse;
use std::collections::VecDeque;
use std::io::{Result, Write};

/// The end of a slice that has none.
pub const OPEN: u64 = u64::MAX;

/// A beginning and an end on the run's clock.
pub type Span = (u64, u64);

/// An outer slice comes before those inside it.
pub fn order((begin, end): Span) -> (u64, Reverse<u64>) {
    (begin, Reverse(end))
}

pub fn span_of(source: &Source, range: &RangeInstance) -> Span {
    source.aligned_span(range.begin_ns, range.end_ns.unwrap_or(OPEN))
}

pub fn of_range(name: &str) -> Event<'_> {
    Event {
        category: "range",
        name,
        ..Default::default()
    }
}

/// Draws a slice that has no place on its thread's track.
pub fn aside<W: Write>(
    row: &mut Row,
    writer: &mut Writer<W>,
    span: Span,
    event: Event,
) -> Result<()> {
    row.slice(writer, (span.0, (span.1 != OPEN).then_some(span.1)), event)
}

/// A thread's track, which is written in the order of time.
pub struct Nest {
    track: u64,
    /// Those that are still to be written.
    pub ranges: VecDeque<RangeInstance>,
    /// The ends of the slices that are open, from the outermost on.
    ends: Vec<u64>,
    written_until: u64,
}

impl Nest {
    pub fn new(track: u64) -> Self {
        Self {
            track,
            ranges: VecDeque::new(),
            ends: Vec::new(),
            written_until: 0,
        }
    }

    /// Begins the ranges that come before `next`. Those that do not nest go to `others`.
    pub fn write_ranges<W: Write>(
        &mut self,
        source: &Source,
        writer: &mut Writer<W>,
        others: &mut Row,
        next: Span,
    ) -> Result<()> {
        let comes_first = |it: &mut RangeInstance| {
            let span = span_of(source, it);
            order(span) <= order(next) || span.1 <= next.0
        };
        while let Some(range) = self.ranges.pop_front_if(comes_first) {
            let (span, label) = (span_of(source, &range), source.label(&range));
            match self.make_room(writer, span)? {
                true => self.begin(writer, span, of_range(&label))?,
                false => aside(others, writer, span, of_range(&label))?,
            }
        }
        Ok(())
    }

    /// Ends what is over when a slice begins, and says whether that slice nests in the rest.
    pub fn make_room<W: Write>(
        &mut self,
        writer: &mut Writer<W>,
        (begin, end): Span,
    ) -> Result<bool> {
        self.end_until(writer, begin.min(OPEN - 1))?;
        Ok(begin >= self.written_until && self.ends.last().is_none_or(|&outer| end <= outer))
    }

    pub fn begin<W: Write>(
        &mut self,
        writer: &mut Writer<W>,
        span: Span,
        event: Event,
    ) -> Result<()> {
        self.ends.push(span.1);
        self.written_until = span.0;
        writer.begin(self.track, span.0, event)
    }

    pub fn end_until<W: Write>(&mut self, writer: &mut Writer<W>, ns: u64) -> Result<()> {
        while let Some(end) = self.ends.pop_if(|end| *end <= ns) {
            self.written_until = end;
            writer.end(self.track, end)?;
        }
        Ok(())
    }
}
