//! The Chrome JSON of PyTorch's profiler, Kineto, and our own export in its dialect.

mod event;
mod rows;

use super::json;
use crate::process::Process;
use anyhow::Result;
use event::Loose;
use rows::Rows;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use std::fmt;
use std::path::Path;

/// Our export gives ranks from here on to processes that have none.
const UNKNOWN_RANKS: u64 = 1_000_000;

pub fn read(path: &Path) -> Result<Vec<Process>> {
    let file = json::read(path, File::default())?;
    let mut processes = file.rows.finish();
    let is_alone = processes.len() == 1;
    for process in &mut processes {
        let (about, boot_ns) = (&mut process.about, file.boot_ns.unwrap_or(0));
        about.host = about.host.take().or(file.host.clone());
        about.is_aligned = file.boot_ns.is_some();
        about.epoch_ns = file.base_ns.filter(|_| !about.is_aligned);
        if is_alone {
            about.rank = file.place.rank.number().filter(|&it| it < UNKNOWN_RANKS);
            about.world_size = file.place.world_size.number();
        }
        process
            .times()
            .for_each(|ns| *ns = ns.wrapping_add(boot_ns));
    }
    Ok(processes)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Place {
    rank: Loose,
    world_size: Loose,
}

#[derive(Default)]
struct File {
    rows: Rows,
    place: Place,
    host: Option<String>,
    /// The Unix time from which `ts` counts.
    base_ns: Option<u64>,
    /// Only in our export: the same instant on the clock of its run.
    boot_ns: Option<u64>,
}

impl<'de> DeserializeSeed<'de> for File {
    type Value = Self;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for File {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object with traceEvents")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, events: A) -> Result<Self, A::Error> {
        json::each(|event| self.rows.add(event)).visit_seq(events)?;
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match &*key {
                "traceEvents" => map.next_value_seed(json::each(|event| self.rows.add(event)))?,
                "distributedInfo" => {
                    self.place = map.next_value::<Option<_>>()?.unwrap_or_default()
                }
                "host_name" => self.host = map.next_value::<Loose>()?.text().map(String::from),
                "baseTimeNanoseconds" => {
                    self.base_ns = map.next_value::<Loose>()?.number().filter(|&ns| ns != 0)
                }
                "bootTimeNanoseconds" => {
                    self.boot_ns = map.next_value::<Loose>()?.number();
                    self.rows.is_ours = true;
                }
                _ => _ = map.next_value::<IgnoredAny>()?,
            }
        }
        Ok(self)
    }
}
