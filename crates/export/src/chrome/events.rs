//! Streams the list `traceEvents`.

use crate::facts::Quoted;
use std::fmt::{self, Arguments, Display};
use std::io::{Result, Write};

/// Nanoseconds, shown as exact microseconds.
struct Micros(i64);

impl Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (sign, ns) = (if self.0 < 0 { "-" } else { "" }, self.0.unsigned_abs());
        write!(f, "{sign}{}.{:03}", ns / 1000, ns % 1000)
    }
}

/// A pid and a tid.
pub type Place = (u64, u64);

pub struct Events<W> {
    out: W,
    origin: u64,
    separator: &'static str,
    /// The id of the latest work, which its arrow shares.
    pub correlation: u64,
}

impl<W: Write> Events<W> {
    /// `out` stands in the open list, and times will count from `origin`.
    pub fn new(out: W, origin: u64) -> Self {
        Self {
            out,
            origin,
            separator: "\n",
            correlation: 0,
        }
    }

    pub fn finish(mut self) -> Result<()> {
        self.out.write_all(b"\n]}\n")?;
        self.out.flush()
    }

    fn add(&mut self, phase: char, (pid, tid): Place, ns: u64, rest: Arguments) -> Result<()> {
        let separator = std::mem::replace(&mut self.separator, ",\n");
        let ts = Micros(ns.wrapping_sub(self.origin) as i64);
        let head = format_args!(r#""ph":"{phase}","pid":{pid},"tid":{tid},"ts":{ts}"#);
        write!(self.out, "{separator}{{{head},{rest}}}")
    }

    pub fn slice(
        &mut self,
        at: Place,
        times: (u64, u64),
        kind: (&str, &str),
        args: Arguments,
    ) -> Result<()> {
        let duration = Micros(times.1.saturating_sub(times.0) as i64);
        let (category, name) = (kind.0, Quoted(kind.1));
        let rest =
            format_args!(r#""dur":{duration},"cat":"{category}","name":{name},"args":{{{args}}}"#);
        self.add('X', at, times.0, rest)
    }

    pub fn instant(
        &mut self,
        at: Place,
        ns: u64,
        kind: (&str, &str),
        args: Arguments,
    ) -> Result<()> {
        let (category, name) = (kind.0, Quoted(kind.1));
        let rest = format_args!(r#""s":"t","cat":"{category}","name":{name},"args":{{{args}}}"#);
        self.add('i', at, ns, rest)
    }

    pub fn arrow(&mut self, from: (Place, u64), to: (Place, u64)) -> Result<()> {
        let id = self.correlation;
        let flow = format_args!(r#""id":{id},"cat":"ac2g","name":"ac2g""#);
        self.add('s', from.0, from.1, flow)?;
        self.add('f', to.0, to.1, format_args!(r#"{flow},"bp":"e""#))
    }

    pub fn label(&mut self, at: Place, kind: &str, name: &str) -> Result<()> {
        let name = Quoted(name);
        let rest = format_args!(r#""name":"{kind}","args":{{"name":{name}}}"#);
        self.add('M', at, self.origin, rest)
    }
}
