//! Lists of GPUs or ranks.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use crate::problem::{Invalid, quoted};
use crate::text::{items, normalized};

/// `all`, which is the default, or a list of numbers and ranges such as `0,2-3`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// Empty for `all`.
    ranges: Vec<RangeInclusive<u32>>,
}

impl Selection {
    /// Whether nothing is left out.
    pub fn is_all(&self) -> bool {
        self.ranges.is_empty()
    }

    /// Whether `number` is selected.
    pub fn contains(&self, number: u32) -> bool {
        self.is_all() || self.ranges.iter().any(|range| range.contains(&number))
    }

    /// The selected numbers below 64, one bit each.
    pub fn mask(&self) -> u64 {
        (0..u64::BITS)
            .filter(|&number| self.contains(number))
            .fold(0, |mask, number| mask | 1 << number)
    }

    /// Parses a list of GPUs, which must fit in a [mask](Self::mask).
    pub fn of_devices(text: &str) -> Result<Self, Invalid> {
        let selection: Self = text.parse()?;
        if selection
            .ranges
            .iter()
            .any(|range| *range.end() >= u64::BITS)
        {
            return Err(Invalid::new("GPUs are numbered from 0 to 63"));
        }
        Ok(selection)
    }
}

impl FromStr for Selection {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = normalized(text);
        let text = text.trim_start_matches('[').trim_end_matches(']');
        if matches!(text, "all" | "*") {
            return Ok(Self::default());
        }
        // Spaces separate items, except around a dash.
        let text = text
            .split(['-', '–'])
            .map(str::trim)
            .collect::<Vec<_>>()
            .join("-");
        let ranges = items(&text)
            .map(parse_range)
            .collect::<Result<Vec<_>, _>>()?;
        if ranges.is_empty() {
            return Err(Invalid::new("the list is empty"));
        }
        Ok(Self { ranges })
    }
}

fn parse_range(item: &str) -> Result<RangeInclusive<u32>, Invalid> {
    let (first, last) = item.split_once('-').unwrap_or((item, item));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        (Ok(first), Ok(last)) => Err(Invalid(format!(
            "{first}-{last} runs backwards (write {last}-{first})"
        ))),
        _ => Err(Invalid(format!(
            "{} is neither a number nor a range",
            quoted(item)
        ))),
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_all() {
            return f.write_str("all");
        }
        for (index, range) in self.ranges.iter().enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, range.start())?;
            if range.end() > range.start() {
                write!(f, "-{}", range.end())?;
            }
        }
        Ok(())
    }
}
