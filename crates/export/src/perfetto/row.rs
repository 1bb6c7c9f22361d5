//! What the viewer shows as one row: as many tracks of one name as overlaps need.

use super::writer::{Event, Writer};
use crate::lanes::Lanes;
use std::io::{Result, Write};

pub struct Row {
    parent: u64,
    name: String,
    lanes: Lanes,
}

impl Row {
    pub fn new(parent: u64, name: String) -> Self {
        Self {
            parent,
            name,
            lanes: Lanes::default(),
        }
    }

    /// Adds a slice, which stays open if it has no end.
    pub fn slice<W: Write>(
        &mut self,
        writer: &mut Writer<W>,
        (start, end): (u64, Option<u64>),
        event: Event,
    ) -> Result<()> {
        let new_lane = |_| writer.track(self.parent, &self.name);
        let track = self.lanes.place(start, end.unwrap_or(u64::MAX), new_lane)?;
        writer.begin(track, start, event)?;
        end.map_or(Ok(()), |end| writer.end(track, end))
    }
}
