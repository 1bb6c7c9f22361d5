//! A kernel's arguments in the user's terms.

use std::fmt;
use std::sync::Arc;

use hsatap_trace::{Access, Argument, Buffer, Pointer, Text, units};
use serde::Serialize;

use crate::sites::Location;

#[derive(Clone, Debug, Serialize)]
pub struct ArgumentLabel {
    /// From 1.
    pub number: u32,
    pub name: Option<Text>,
    #[serde(rename = "type")]
    pub type_name: Option<Text>,
    pub bytes: usize,
    /// Its bytes in hexadecimal, in the order of memory.
    pub data: String,
    /// As text, if it is of at most eight bytes.
    pub value: Option<String>,
    pub pointers: Vec<PointerLabel>,
}

#[derive(Clone, Debug, Serialize)]
pub struct PointerLabel {
    /// Its offset in a structure, or nothing if it is the argument itself.
    pub at: Option<u32>,
    pub address: u64,
    pub access: Access,
    pub buffer: Option<BufferLabel>,
    pub offset: Option<u64>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct BufferLabel {
    pub number: u64,
    pub address: u64,
    pub bytes: u64,
    /// Where it was allocated.
    pub site: Option<Arc<Location>>,
    pub freed: bool,
}

impl ArgumentLabel {
    /// `site` gives the user's own line in a context.
    pub fn new(argument: &Argument, mut site: impl FnMut(u32) -> Option<Arc<Location>>) -> Self {
        let pointer = |it: &Pointer| PointerLabel {
            at: it.inside_at,
            address: it.address,
            access: it.access,
            buffer: it.buffer.map(|buffer| BufferLabel::new(buffer, &mut site)),
            offset: it.offset(),
        };
        Self {
            number: argument.number,
            name: argument.name.clone(),
            type_name: argument.type_name.clone(),
            bytes: argument.bytes.len(),
            data: argument
                .bytes
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect(),
            value: value(argument),
            pointers: argument.pointers.iter().map(pointer).collect(),
        }
    }
}

impl BufferLabel {
    pub fn new(buffer: Buffer, site: impl FnOnce(u32) -> Option<Arc<Location>>) -> Self {
        Self {
            number: buffer.number,
            address: buffer.address,
            bytes: buffer.bytes,
            site: site(buffer.allocated_in),
            freed: buffer.is_freed,
        }
    }
}

/// In hexadecimal, unless its type tells more.
fn value(argument: &Argument) -> Option<String> {
    let (word, unused_bits) = (argument.word()?, 64 - 8 * argument.bytes.len().max(1));
    Some(match argument.type_name.as_deref().unwrap_or_default() {
        "float" => format!("{:?}", f32::from_bits(word as u32)),
        "double" => format!("{:?}", f64::from_bits(word)),
        "bool" => (word != 0).to_string(),
        "char" | "signed char" | "short" | "int" | "long" | "long long" => {
            ((word << unused_bits) as i64 >> unused_bits).to_string()
        }
        "uchar" | "ushort" | "uint" | "ulong" => word.to_string(),
        name if name.starts_with("unsigned ") && !name.ends_with('*') => word.to_string(),
        _ => format!("{word:#x}"),
    })
}

/// Such as `2: float* = buffer 7 (4.00 KiB, allocated at train.py:12) + 512, written`.
impl fmt::Display for ArgumentLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = Vec::from_iter(self.type_name.iter().chain(&self.name).map(|it| &**it));
        write!(
            f,
            "{}: {}{}",
            self.number,
            words.join(" "),
            if words.is_empty() { "" } else { " = " }
        )?;
        match (&self.pointers[..], &self.value) {
            ([only @ PointerLabel { at: None, .. }], _) => write!(f, "{only}"),
            ([], Some(value)) => f.write_str(value),
            (pointers, _) => {
                write!(f, "{} bytes", self.bytes)?;
                pointers
                    .iter()
                    .try_for_each(|it| write!(f, "; at byte {}: {it}", it.at.unwrap_or(0)))
            }
        }
    }
}

impl fmt::Display for PointerLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.buffer.as_ref().zip(self.offset) {
            Some((buffer, 0)) => write!(f, "{buffer}")?,
            Some((buffer, offset)) if offset < buffer.bytes => write!(f, "{buffer} + {offset}")?,
            Some((buffer, offset)) => write!(f, "{buffer} + {offset}, past its end")?,
            None if self.address == 0 => return f.write_str("null"),
            None => write!(f, "{:#x}, in no known buffer", self.address)?,
        }
        f.write_str(match self.access {
            Access::Read => ", read",
            Access::Written => ", written",
            Access::Unknown => ", access unknown",
        })
    }
}

impl fmt::Display for BufferLabel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "buffer {} ({}", self.number, units::bytes(self.bytes))?;
        self.site
            .iter()
            .try_for_each(|it| write!(f, ", allocated at {}", it.place()))?;
        f.write_str(if self.freed { ", freed)" } else { ")" })
    }
}
