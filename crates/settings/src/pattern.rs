//! Patterns on kernel names.

use std::fmt;
use std::str::FromStr;

use regex_lite::Regex;

use crate::problem::Invalid;

/// An unanchored regular expression, or a shell glob if it starts with `*`, as no expression can.
///
/// A name that contains the pattern's very text matches too, so a signature pasted from a report
/// needs no escapes.
#[derive(Clone, Debug)]
pub struct Pattern {
    source: String,
    regex: Regex,
}

impl Pattern {
    /// Whether the pattern selects the kernel called `name`.
    pub fn is_match(&self, name: &str) -> bool {
        name.contains(&self.source) || self.regex.is_match(name)
    }
}

impl FromStr for Pattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let source = crate::text::unwrapped(text.as_ref())
            .to_string_lossy()
            .into_owned();
        if source.is_empty() {
            return Err(Invalid::new("the pattern is empty"));
        }
        let regex = if source.starts_with('*') {
            Regex::new(&glob_to_regex(&source))
        } else {
            Regex::new(&source)
        };
        let regex = regex.map_err(|error| {
            Invalid(format!(
                "not a valid pattern: {error} (a backslash makes a symbol literal)"
            ))
        })?;
        Ok(Self { source, regex })
    }
}

fn glob_to_regex(glob: &str) -> String {
    let mut regex = String::from("(?s)^");
    let mut in_class = false;
    for c in glob.chars() {
        match c {
            '!' if in_class && regex.ends_with('[') => regex.push('^'),
            '[' | ']' => {
                in_class = c == '[';
                regex.push(c);
            }
            _ if in_class => regex.push(c),
            '*' => regex.push_str(".*"),
            '?' => regex.push('.'),
            _ => regex.push_str(&regex_lite::escape(&c.to_string())),
        }
    }
    regex + "$"
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.source)
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Eq for Pattern {}
