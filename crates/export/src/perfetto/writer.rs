//! Streams tracks and events, and interns their texts.

use super::proto::*;
use crate::facts::{Fact, Value};
use prost::Message;
use rustc_hash::FxHashMap;
use std::io::{Result, Write};

/// What a slice or an instant says.
#[derive(Default)]
pub struct Event<'a> {
    pub category: &'static str,
    pub name: &'a str,
    pub arguments: Vec<Fact<'a>>,
    /// Ids of the arrows that leave it, and of those that end at it.
    pub flows_out: Vec<u64>,
    pub flows_in: Vec<u64>,
}

#[derive(Clone, Copy)]
enum Pool {
    Category,
    Name,
    ArgumentName,
    ArgumentValue,
}

pub struct Writer<W> {
    out: W,
    buffer: Vec<u8>,
    pools: [FxHashMap<String, u64>; 4],
    /// Texts that the next packet must define.
    new_texts: Option<InternedData>,
    last_id: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W) -> Result<Self> {
        let mut writer = Self {
            out,
            buffer: Vec::new(),
            pools: Default::default(),
            new_texts: None,
            last_id: 0,
        };
        writer.write(TracePacket {
            sequence_flags: INCREMENTAL_STATE_CLEARED,
            ..Default::default()
        })?;
        Ok(writer)
    }

    /// An unused id for a track or a flow.
    pub fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    /// Describes a track and returns its id.
    pub fn describe(&mut self, mut track: TrackDescriptor) -> Result<u64> {
        track.uuid = self.new_id();
        let uuid = track.uuid;
        self.write(TracePacket {
            track_descriptor: Some(Box::new(track)),
            ..Default::default()
        })?;
        Ok(uuid)
    }

    /// A track below another. The viewer shows siblings of one name as one row.
    pub fn track(&mut self, parent_uuid: u64, name: &str) -> Result<u64> {
        self.describe(TrackDescriptor {
            name: name.to_owned(),
            parent_uuid,
            ..Default::default()
        })
    }

    pub fn begin(&mut self, track: u64, ns: u64, event: Event) -> Result<()> {
        let event = self.encode(event);
        self.write_event(SLICE_BEGIN, track, ns, event)
    }

    pub fn end(&mut self, track: u64, ns: u64) -> Result<()> {
        self.write_event(SLICE_END, track, ns, TrackEvent::default())
    }

    pub fn instant(&mut self, track: u64, ns: u64, event: Event) -> Result<()> {
        let event = self.encode(event);
        self.write_event(INSTANT, track, ns, event)
    }

    pub fn finish(mut self) -> Result<()> {
        self.out.flush()
    }

    fn encode(&mut self, event: Event) -> TrackEvent {
        let annotations = event.arguments.iter().map(|(name, value)| {
            let mut it = DebugAnnotation {
                name_iid: self.intern(Pool::ArgumentName, name),
                ..Default::default()
            };
            match value {
                Value::Number(number) => it.uint_value = Some(*number),
                Value::Flag(flag) => it.bool_value = Some(*flag),
                Value::Text(text) => it.string_value_iid = self.intern(Pool::ArgumentValue, text),
                Value::Label(text) => it.string_value_iid = self.intern(Pool::ArgumentValue, text),
            }
            it
        });
        TrackEvent {
            debug_annotations: annotations.collect(),
            category_iid: Some(self.intern(Pool::Category, event.category)),
            name_iid: self.intern(Pool::Name, event.name),
            flow_ids: event.flows_out,
            terminating_flow_ids: event.flows_in,
            ..Default::default()
        }
    }

    fn intern(&mut self, pool: Pool, text: &str) -> u64 {
        let known = &mut self.pools[pool as usize];
        if let Some(&iid) = known.get(text) {
            return iid;
        }
        let (iid, text) = (known.len() as u64 + 1, text.to_owned());
        known.insert(text.clone(), iid);
        let new = self.new_texts.get_or_insert_default();
        let list = match pool {
            Pool::Category => &mut new.event_categories,
            Pool::Name => &mut new.event_names,
            Pool::ArgumentName => &mut new.debug_annotation_names,
            Pool::ArgumentValue => &mut new.debug_annotation_string_values,
        };
        list.push(InternedText { iid, text });
        iid
    }

    fn write_event(&mut self, kind: u32, track: u64, ns: u64, mut event: TrackEvent) -> Result<()> {
        (event.event_type, event.track_uuid) = (kind, track);
        let packet = TracePacket {
            timestamp: Some(ns),
            track_event: Some(event),
            interned_data: self.new_texts.take(),
            sequence_flags: NEEDS_INCREMENTAL_STATE,
            ..Default::default()
        };
        self.write(packet)
    }

    fn write(&mut self, mut packet: TracePacket) -> Result<()> {
        packet.trusted_packet_sequence_id = 1;
        self.buffer.clear();
        Trace { packet }.encode(&mut self.buffer)?;
        self.out.write_all(&self.buffer)
    }
}
