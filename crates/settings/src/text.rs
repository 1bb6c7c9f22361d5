//! Words, numbers, durations and sizes, as people type them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use crate::problem::{Invalid, quoted};

/// Far beyond any job, and small enough for sums in 64-bit nanoseconds.
const LONGEST_DURATION: Duration = Duration::from_secs(365 * 24 * 3600);

/// The value without the spaces and the pair of quotes that environment files leave around it.
pub(crate) fn unwrapped(value: &OsStr) -> &OsStr {
    OsStr::from_bytes(match value.as_bytes().trim_ascii() {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => inner,
        bare => bare,
    })
}

/// The text in the one spelling that keywords and units are compared in.
pub(crate) fn normalized(text: &str) -> String {
    let text = unwrapped(text.as_ref()).to_string_lossy();
    text.trim().to_lowercase()
}

/// The items of a list, whichever separator it uses.
pub(crate) fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c.is_whitespace() || matches!(c, ',' | ';'))
        .filter(|item| !item.is_empty())
}

/// Whether a normalized word says yes or no, if it says either.
pub(crate) fn switch(word: &str) -> Option<bool> {
    match word {
        "1" | "yes" | "y" | "true" | "on" => Some(true),
        "0" | "no" | "n" | "false" | "off" | "none" => Some(false),
        _ => None,
    }
}

pub(crate) fn is_bare_number(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_digit())
        && word
            .chars()
            .all(|c| c.is_ascii_digit() || matches!(c, '.' | '_'))
}

pub(crate) fn parse_number(word: &str) -> Result<u64, Invalid> {
    let digits = word.replace('_', "");
    match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => digits.parse(),
    }
    .map_err(|_| {
        Invalid(format!(
            "{} is not a whole number from 0 to 2^64 - 1",
            quoted(word)
        ))
    })
}

/// Parses a duration such as `1.5s`, `500 ms` or `1m 30s`. Only zero needs no unit.
pub fn parse_duration(text: &str) -> Result<Duration, Invalid> {
    let text = normalized(text).replace(['µ', 'μ'], "u");
    let text = if text.starts_with('.') {
        format!("0{text}")
    } else {
        text
    };
    if text.parse() == Ok(0.0) {
        return Ok(Duration::ZERO);
    }
    let shown = quoted(&text);
    if is_bare_number(&text) {
        return Err(Invalid(format!(
            "{shown} needs a unit: us, ms, s, min or h"
        )));
    }
    match humantime::parse_duration(&text) {
        Ok(duration) if duration <= LONGEST_DURATION => Ok(duration),
        Ok(_) => Err(Invalid(format!("{shown} is longer than a year"))),
        Err(_) => Err(Invalid(format!(
            "{shown} is not a duration such as 500ms or 1.5s"
        ))),
    }
}

pub(crate) fn parse_positive_duration(text: &str) -> Result<Duration, Invalid> {
    Some(parse_duration(text)?)
        .filter(|duration| !duration.is_zero())
        .ok_or_else(|| Invalid::new("the duration must be above zero"))
}

/// Parses a number of bytes such as `64 MiB`, `64M` or `1.5gb`. All prefixes are powers of 1024.
pub fn parse_size(text: &str) -> Result<u64, Invalid> {
    let text = normalized(text);
    parse_size::Config::new()
        .with_binary()
        .parse_size(&text)
        .map_err(|_| {
            Invalid(format!(
                "{} is not a size such as 64MiB or 1.5GiB",
                quoted(&text)
            ))
        })
}
