//! The result of one check.

use std::fmt::{self, Display};

use hsatap_trace::text::printable;
use serde::{Deserialize, Serialize};

/// What to do about a GPU that behaves otherwise than hsatap assumes.
pub(crate) const REPORT_IT: &str = "send the output of `hsatap doctor --hardware` with a bug report, and do not rely on traces from this GPU";

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    /// As it should be.
    Good,
    /// A fact that is neither good nor bad, or something that was not checked.
    Note,
    /// Tracing works, with a risk.
    Warning,
    /// Traces will be missing or wrong.
    Problem,
}

/// The result of one check. It displays as a line, and a second one if it has a fix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    /// How much it matters.
    pub level: Level,
    topic: String,
    text: String,
    fix: Option<String>,
}

impl Finding {
    fn new(level: Level, topic: &str, text: impl Display, fix: Option<String>) -> Self {
        let (topic, text) = (topic.into(), text.to_string());
        Self {
            level,
            topic,
            text,
            fix,
        }
    }

    pub(crate) fn good(topic: &str, text: impl Display) -> Self {
        Self::new(Level::Good, topic, text, None)
    }

    pub(crate) fn note(topic: &str, text: impl Display) -> Self {
        Self::new(Level::Note, topic, text, None)
    }

    pub(crate) fn warning(topic: &str, text: impl Display, fix: impl Display) -> Self {
        Self::new(Level::Warning, topic, text, Some(fix.to_string()))
    }

    pub(crate) fn problem(topic: &str, text: impl Display, fix: impl Display) -> Self {
        Self::new(Level::Problem, topic, text, Some(fix.to_string()))
    }

    /// A message of the shim's or the settings', which names the fix after a semicolon.
    pub(crate) fn from_message(level: Level, topic: &str, message: &str) -> Self {
        match message.rsplit_once("; ") {
            Some((text, fix)) => Self::new(level, topic, text, Some(fix.into())),
            None => Self::new(level, topic, message, None),
        }
    }

    /// A measurement that bears out an assumption about the GPU, or does not.
    pub(crate) fn assumption(holds: bool, topic: &str, text: impl Display) -> Self {
        match holds {
            true => Self::good(topic, text),
            false => Self::problem(topic, text, REPORT_IT),
        }
    }
}

impl Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let level = match self.level {
            Level::Good => "ok",
            Level::Note => "note",
            Level::Warning => "warning",
            Level::Problem => "PROBLEM",
        };
        write!(f, "{level:8} {:14} {}", self.topic, printable(&self.text))?;
        match &self.fix {
            Some(fix) => write!(f, "\n{:23} fix: {}", "", printable(fix)),
            None => Ok(()),
        }
    }
}

/// Several processes may have found the same.
pub(crate) fn without_repeats(findings: Vec<Finding>) -> Vec<Finding> {
    let mut distinct = Vec::new();
    for finding in findings {
        if !distinct.contains(&finding) {
            distinct.push(finding);
        }
    }
    distinct
}
