//! Reads JSON as a stream, so that a list of any length takes the memory of one element.

use crate::content;
use anyhow::{Result, anyhow};
use hsatap_trace::text::printable;
use serde::de::{self, Deserialize, DeserializeSeed, Deserializer, SeqAccess, Visitor};
use serde_json::error::Category;
use std::fmt;
use std::io::{self, BufReader, Read};
use std::marker::PhantomData;
use std::path::Path;

const MAX_DEPTH: u32 = 100;
const MAX_STRING_BYTES: usize = 16 << 20;

pub fn read<T>(path: &Path, seed: impl for<'de> DeserializeSeed<'de, Value = T>) -> Result<T> {
    let text = BufReader::with_capacity(1 << 16, Limited::new(content::text(path)?));
    let mut parser = serde_json::Deserializer::from_reader(text);
    let whole = seed.deserialize(&mut parser);
    let whole = whole.and_then(|value| parser.end().map(|()| value));
    whole.map_err(|error| match error.classify() {
        Category::Eof => anyhow!(
            "it is JSON that is cut short at line {}; copy it again once the profiler has \
             finished writing",
            error.line()
        ),
        Category::Syntax => {
            anyhow!("it is not valid JSON: {error}; use the file as it was written")
        }
        Category::Io => io::Error::from(error).into(),
        Category::Data => anyhow!("{}", printable(&error.to_string())),
    })
}

/// Hands each element of a list to a function.
pub fn each<'de, T: Deserialize<'de>>(
    take: impl FnMut(T) -> Result<()>,
) -> impl DeserializeSeed<'de, Value = ()> + Visitor<'de, Value = ()> {
    Each(take, PhantomData)
}

struct Each<F, T>(F, PhantomData<T>);

impl<'de, T: Deserialize<'de>, F: FnMut(T) -> Result<()>> DeserializeSeed<'de> for Each<F, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_seq(self)
    }
}

impl<'de, T: Deserialize<'de>, F: FnMut(T) -> Result<()>> Visitor<'de> for Each<F, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        while let Some(element) = list.next_element()? {
            self.0(element).map_err(|error| de::Error::custom(format_args!("{error:#}")))?;
        }
        Ok(())
    }
}

/// A string that need not be UTF-8, since profilers copy names without looking at them.
#[derive(Default)]
pub struct Bytes(pub Vec<u8>);

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_bytes(Self::default())
    }
}

impl Visitor<'_> for Bytes {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        Ok(Self(bytes.into()))
    }
}

/// Refuses nesting and strings past the limits, before the parser takes memory for them.
struct Limited<R> {
    text: R,
    depth: u32,
    /// The length so far of the string that is open.
    string: Option<usize>,
    is_escaped: bool,
}

impl<R> Limited<R> {
    fn new(text: R) -> Self {
        Self {
            text,
            depth: 0,
            string: None,
            is_escaped: false,
        }
    }
}

impl<R: Read> Read for Limited<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        for &byte in &buffer[..length] {
            match (&mut self.string, byte) {
                (Some(_), b'"') if !self.is_escaped => self.string = None,
                (Some(length), _) => {
                    *length += 1;
                    self.is_escaped = byte == b'\\' && !self.is_escaped;
                }
                (None, b'"') => self.string = Some(0),
                (None, b'[' | b'{') if self.depth == MAX_DEPTH => {
                    let problem = format!("its JSON nests more than {MAX_DEPTH} deep");
                    return Err(io::Error::other(problem));
                }
                (None, b'[' | b'{') => self.depth += 1,
                (None, b']' | b'}') => self.depth = self.depth.saturating_sub(1),
                (None, _) => {}
            }
        }
        match self.string > Some(MAX_STRING_BYTES) {
            true => Err(io::Error::other(format!(
                "its JSON has a string of more than {MAX_STRING_BYTES} bytes; is a quote left open?"
            ))),
            false => Ok(length),
        }
    }
}
