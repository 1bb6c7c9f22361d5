//! What to tell the user about a value that cannot be used.

use std::error::Error;
use std::ffi::OsStr;
use std::fmt;

use crate::variables::{PREFIX, VARIABLES, Variable};

/// Values are cut to this many characters in messages.
const LONGEST_QUOTE: usize = 80;

/// Why some text is not a value of the wanted kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid(pub(crate) String);

impl Invalid {
    pub(crate) fn new(reason: impl Into<String>) -> Self {
        Self(reason.into())
    }

    /// `word` is none of `choices`.
    pub(crate) fn unknown_word(word: &str, choices: &[&str]) -> Self {
        match nearest(word, choices.iter().copied()) {
            Some(choice) => Self(format!(
                "unknown word {} (did you mean {choice}?)",
                quoted(word)
            )),
            None => Self(format!("unknown word {}", quoted(word))),
        }
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl Error for Invalid {}

/// A variable that was ignored. It displays as one line with the name, the value and the fix.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// The variable's name, or whatever else the user called it.
    pub name: String,
    value: String,
    advice: String,
}

impl Problem {
    pub(crate) fn bad_value(variable: &Variable, value: &OsStr, reason: &Invalid) -> Self {
        Self {
            name: variable.name.into(),
            value: value.to_string_lossy().into(),
            advice: format!("{reason}; accepted: {}", variable.accepted),
        }
    }

    pub(crate) fn unknown_name(name: &str, value: &OsStr) -> Self {
        let stems = || VARIABLES.iter().map(|known| &known.name[PREFIX.len()..]);
        let advice = match nearest(&name[PREFIX.len()..].to_uppercase(), stems()) {
            Some(stem) => format!("unknown variable (did you mean {PREFIX}{stem}?)"),
            None => format!(
                "unknown variable; accepted after {PREFIX}: {}",
                stems().collect::<Vec<_>>().join(", ")
            ),
        };
        Self {
            name: name.into(),
            value: value.to_string_lossy().into(),
            advice,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = self.name.escape_debug();
        write!(f, "{name}={}: {}", quoted(&self.value), self.advice)
    }
}

impl Error for Problem {}

/// The user's text in quotes, on one line of bounded length.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// The choice that `word` is most likely a slip for.
fn nearest<'a>(word: &str, choices: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    choices
        .map(|choice| (strsim::jaro_winkler(word, choice), choice))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, choice)| choice)
}
