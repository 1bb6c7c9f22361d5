//! One element of `traceEvents`. Its writers differ in which numbers they put in quotes.

use crate::formats::json::Bytes;
use crate::process::{Sizes, Times};
use anyhow::{Context, Result};
use hsatap_trace::text::printable;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an event")]
pub struct Event {
    pub ph: Loose,
    pub cat: Loose,
    pub name: Option<Bytes>,
    pub pid: Loose,
    pub tid: Loose,
    /// Microseconds, with more digits than a float holds.
    ts: Option<Box<RawValue>>,
    dur: Option<Box<RawValue>>,
    pub args: Option<Arguments>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an event's arguments")]
pub struct Arguments {
    pub correlation: Loose,
    pub device: Loose,
    pub stream: Loose,
    grid: Loose,
    block: Loose,
    #[serde(rename = "shared memory")]
    shared_memory: Loose,
    pub bytes: Loose,
    pub size: Loose,
    #[serde(rename = "Collective name")]
    pub collective: Loose,
    #[serde(rename = "In msg nelems")]
    pub elements_in: Loose,
    #[serde(rename = "Out msg nelems")]
    pub elements_out: Loose,
    pub dtype: Loose,
    #[serde(rename = "Group size")]
    pub group_size: Loose,
    #[serde(rename = "Process Group Name")]
    pub group_name: Loose,
    #[serde(rename = "Process Group Description")]
    pub group_description: Loose,
    #[serde(rename = "Process Group Ranks")]
    pub group_ranks: Loose,
    /// That of a process or thread.
    pub name: Loose,
    /// Only our export has these three.
    pub queue: Loose,
    pub dispatch: Loose,
    pub hip_stream: Loose,
}

/// A value of any type, or none.
#[derive(Default, Deserialize)]
pub struct Loose(Value);

impl Loose {
    pub fn text(&self) -> Option<&str> {
        self.0.as_str()
    }

    /// Also from `"7"`, `"stream 7"` and `7.0`.
    pub fn number(&self) -> Option<u64> {
        whole(&self.0)
    }

    /// A string without its quotes, or any other value as JSON.
    pub fn spelled(&self) -> Option<String> {
        let spelled = || self.text().map_or_else(|| self.0.to_string(), String::from);
        (!self.0.is_null()).then(spelled)
    }
}

fn whole(value: &Value) -> Option<u64> {
    let is_whole = |it: &f64| *it >= 0.0 && it.fract() == 0.0;
    (value.as_u64())
        .or_else(|| value.as_str()?.trim().rsplit(' ').next()?.parse().ok())
        .or_else(|| value.as_f64().filter(is_whole).map(|it| it as u64))
}

impl Arguments {
    pub fn sizes(&self) -> Sizes {
        let triple = |it: &Loose| [0, 1, 2].map(|axis| whole(&it.0[axis]).unwrap_or(0));
        Sizes {
            grid: triple(&self.grid),
            workgroup: triple(&self.block),
            private_bytes: 0,
            group_bytes: self.shared_memory.number().unwrap_or(0),
        }
    }
}

impl Event {
    pub fn name(&self) -> &[u8] {
        self.name.as_ref().map_or(&[], |it| &it.0)
    }

    /// A negative time wraps.
    pub fn begin(&self) -> Result<u64> {
        time("ts", self.ts.as_deref())
    }

    pub fn times(&self) -> Result<Times> {
        let begin = self.begin()?;
        Ok((begin, begin.wrapping_add(time("dur", self.dur.as_deref())?)))
    }
}

fn time(key: &str, value: Option<&RawValue>) -> Result<u64> {
    let text = value
        .with_context(|| format!("an event lacks `{key}`"))?
        .get();
    let ns = nanoseconds(text.trim_matches('"').trim()).with_context(|| {
        let shown = String::from_iter(printable(text).chars().take(40));
        format!("`{key}` is {shown}, which is not a time in microseconds")
    })?;
    Ok(ns as u64)
}

/// Decimal microseconds, to the nearest nanosecond.
fn nanoseconds(text: &str) -> Option<i64> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if whole.is_empty() || !digits().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let kept = whole.len() as i64 + 3 + i64::from(exponent.parse::<i16>().ok()?);
    let Ok(kept) = usize::try_from(kept) else {
        return Some(0);
    };
    let mut digits = digits()
        .map(|byte| i64::from(byte - b'0'))
        .chain(std::iter::repeat(0));
    let add = |ns: i64, digit| ns.checked_mul(10)?.checked_add(digit);
    let ns = digits.by_ref().take(kept).try_fold(0, add)?;
    Some(sign * ns.checked_add(i64::from(digits.next()? >= 5))?)
}

#[cfg(test)]
mod tests {
    use super::nanoseconds;

    #[test]
    fn microseconds_keep_every_digit() {
        for (text, ns) in [
            ("1735632360123456.789", Some(1_735_632_360_123_456_789)),
            ("6.88", Some(6_880)),
            ("6.8799999999", Some(6_880)),
            ("7", Some(7_000)),
            ("-0.005", Some(-5)),
            ("4.203669603187439E+12", Some(4_203_669_603_187_439)),
            ("5e-4", Some(1)),
            ("5e-9", Some(0)),
            ("1e17", None),
            ("1,5", None),
            ("", None),
        ] {
            assert_eq!(nanoseconds(text), ns, "{text}");
        }
    }
}
