//! The values that have a small grammar of their own.

use std::fmt;
use std::num::NonZeroU64;
use std::str::FromStr;
use std::time::Duration;

use crate::pattern::Pattern;
use crate::problem::Invalid;
use crate::text::{
    is_bare_number, items, normalized, parse_duration, parse_number, parse_positive_duration,
    switch,
};

/// How much is timed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Every kernel is timed.
    #[default]
    Full,
    /// Every submission is recorded, and a sample is timed.
    Light,
    /// The shim only forwards.
    Off,
}

impl FromStr for Mode {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let word = normalized(text);
        match (word.as_str(), switch(&word)) {
            ("full", _) | (_, Some(true)) => Ok(Self::Full),
            ("light" | "lite", _) => Ok(Self::Light),
            (_, Some(false)) => Ok(Self::Off),
            _ => Err(Invalid::unknown_word(&word, &["full", "light", "off"])),
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "full",
            Self::Light => "light",
            Self::Off => "off",
        })
    }
}

/// How a trace reaches its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Writer {
    /// Mapped where that is known to be safe, and otherwise buffered.
    #[default]
    Auto,
    /// The job writes to a mapping of the file.
    Mapped,
    /// The job writes to memory, which a thread copies to the file.
    Buffered,
}

impl FromStr for Writer {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match normalized(text).as_str() {
            "auto" => Ok(Self::Auto),
            "mapped" => Ok(Self::Mapped),
            "buffered" => Ok(Self::Buffered),
            word => Err(Invalid::unknown_word(word, &["auto", "mapped", "buffered"])),
        }
    }
}

/// The sources that label packets with what the program meant by them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sources {
    /// Streams, graphs and calls.
    pub hip: bool,
    /// Collectives.
    pub rccl: bool,
    /// Stacks, and PyTorch's ranges.
    pub python: bool,
}

impl Sources {
    /// The default setting.
    pub const ALL: Self = Self {
        hip: true,
        rccl: true,
        python: true,
    };
}

impl FromStr for Sources {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (text, mut sources) = (normalized(text), Self::default());
        match switch(&text) {
            Some(true) => return Ok(Self::ALL),
            Some(false) => return Ok(sources),
            None => {}
        }
        for word in items(&text) {
            match word {
                "all" => sources = Self::ALL,
                "hip" => sources.hip = true,
                "rccl" | "nccl" => sources.rccl = true,
                "python" => sources.python = true,
                "none" => return Err(Invalid::new("none cannot stand in a list")),
                _ => {
                    return Err(Invalid::unknown_word(
                        word,
                        &["all", "none", "hip", "rccl", "python"],
                    ));
                }
            }
        }
        match sources == Self::default() {
            true => Err(Invalid::new("the list is empty")),
            false => Ok(sources),
        }
    }
}

/// Where timestamp markers are injected. The default is nowhere.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Markers {
    /// After this many kernels on a queue.
    pub every_kernels: Option<NonZeroU64>,
    /// When this much time has passed since a queue's last marker.
    pub every: Option<Duration>,
    /// At both edges of each range.
    pub ranges: bool,
}

impl Markers {
    fn count(&mut self, count: u64) -> Result<(), Invalid> {
        let count = NonZeroU64::new(count).ok_or_else(|| {
            Invalid::new("a count must be above zero, and written without commas")
        })?;
        set_once(
            &mut self.every_kernels,
            count,
            "counts (kernel is a count of 1)",
        )
    }

    fn interval(&mut self, text: &str) -> Result<(), Invalid> {
        set_once(&mut self.every, parse_positive_duration(text)?, "durations")
    }
}

fn set_once<T: Copy + PartialEq>(
    slot: &mut Option<T>,
    value: T,
    what: &str,
) -> Result<(), Invalid> {
    match slot.replace(value) {
        Some(earlier) if earlier != value => Err(Invalid(format!("it has two {what}"))),
        _ => Ok(()),
    }
}

impl FromStr for Markers {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = normalized(text);
        let mut markers = Self::default();
        match switch(&text) {
            Some(false) => return Ok(markers),
            Some(true) => return "kernel".parse(),
            None => {}
        }
        let is_unit = |word: &&str| {
            word.starts_with(char::is_alphabetic) && parse_duration(&format!("1{word}")).is_ok()
        };
        let mut words = items(&text).peekable();
        while let Some(word) = words.next() {
            match word {
                "kernel" | "kernels" => markers.count(1)?,
                "range" | "ranges" => markers.ranges = true,
                "none" => return Err(Invalid::new("none cannot be part of a list")),
                _ if is_bare_number(word) => match words.next_if(is_unit) {
                    Some(unit) => markers.interval(&format!("{word}{unit}"))?,
                    None => {
                        words.next_if_eq(&"kernels");
                        markers.count(parse_number(word)?)?;
                    }
                },
                _ if !word.starts_with(char::is_alphabetic) => markers.interval(word)?,
                _ => return Err(Invalid::unknown_word(word, &["none", "kernel", "ranges"])),
            }
        }
        Ok(markers)
    }
}

/// Which kernels run alone on their GPU.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Serialize {
    /// Kernels overlap as they would untraced.
    #[default]
    None,
    /// Every kernel.
    All,
    /// The kernels whose names match.
    Matching(Pattern),
}

impl FromStr for Serialize {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let word = normalized(text);
        match (word.as_str(), switch(&word)) {
            ("all", _) | (_, Some(true)) => Ok(Self::All),
            (_, Some(false)) => Ok(Self::None),
            _ => text.parse().map(Self::Matching),
        }
    }
}

impl fmt::Display for Serialize {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::All => f.write_str("all"),
            Self::Matching(pattern) => pattern.fmt(f),
        }
    }
}

/// When recording is on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// From the start.
    #[default]
    On,
    /// Once the program or `hsatap ctl` asks for it.
    Paused,
    /// In windows: off for `delay`, then on for `duration`.
    Window {
        /// The pause before each window.
        delay: Duration,
        /// The length of each window; above zero.
        duration: Duration,
        /// The number of windows; 0 means for ever.
        repeat: u64,
    },
}

impl FromStr for Start {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = normalized(text);
        let parts: Vec<_> = text.split(':').map(str::trim).collect();
        let (delay, duration, repeat) = match (&parts[..], switch(&text)) {
            (_, Some(true)) => return Ok(Self::On),
            (["paused" | "pause"], _) | (_, Some(false)) => return Ok(Self::Paused),
            (&[delay, duration], _) => (delay, duration, 1),
            (&[delay, duration, "forever" | "inf"], _) => (delay, duration, 0),
            (&[delay, duration, repeat], _) => (delay, duration, parse_number(repeat)?),
            ([word], _) if word.starts_with(char::is_alphabetic) => {
                return Err(Invalid::unknown_word(word, &["on", "paused"]));
            }
            _ => {
                return Err(Invalid::new(
                    "a window has two or three parts, as in 30s:5s",
                ));
            }
        };
        Ok(Self::Window {
            delay: parse_duration(delay)?,
            duration: parse_positive_duration(duration)?,
            repeat,
        })
    }
}
