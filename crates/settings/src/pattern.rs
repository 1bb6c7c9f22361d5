//! Patterns on kernel names.

use std::fmt;
use std::str::FromStr;

use regex_lite::Regex;

use crate::problem::Invalid;

/// An unanchored regular expression, or a shell glob if it starts with `*`, as no expression can.
///
/// A name that contains the pattern's very text matches too, so a signature pasted from a report
/// needs no escapes. In such a text, `…` stands for what a report has left out.
#[derive(Clone, Debug)]
pub struct Pattern {
    source: String,
    /// Nothing for a text that can only be a name.
    regex: Option<Regex>,
}

impl Pattern {
    /// Whether it matches any part of `name`.
    pub fn is_match(&self, name: &str) -> bool {
        has_in_order(name, self.source.split('…'))
            || self.regex.as_ref().is_some_and(|it| it.is_match(name))
    }

    /// Whether it matches a kernel's name or symbol, or spells one of its short names.
    pub fn selects<S: IntoIterator<Item = String>>(
        &self,
        whole: [&str; 2],
        short: impl FnOnce() -> S,
    ) -> bool {
        whole.iter().any(|name| self.is_match(name))
            || short().into_iter().any(|name| self.spells(&name))
    }

    /// Whether the pattern is all of `name`, apart from what a `…` leaves out.
    pub fn spells(&self, name: &str) -> bool {
        let Some((first, rest)) = self.source.split_once('…') else {
            return self.source == name;
        };
        let (middle, last) = rest.rsplit_once('…').unwrap_or(("", rest));
        let between = name
            .strip_prefix(first)
            .and_then(|it| it.strip_suffix(last));
        between.is_some_and(|between| has_in_order(between, middle.split('…')))
    }
}

fn has_in_order<'a>(text: &str, mut pieces: impl Iterator<Item = &'a str>) -> bool {
    let rest = pieces.try_fold(text, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some()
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
        let regex = match regex {
            _ if source.contains('…') => None,
            Ok(regex) => Some(regex),
            Err(_) if is_like_a_name(&source) => None,
            Err(error) => {
                return Err(Invalid(format!(
                    "not a valid pattern: {error} (a backslash makes a symbol literal)"
                )));
            }
        };
        Ok(Self { source, regex })
    }
}

/// A C++ name such as `f<{lambda()#1}>(char**)` is no valid expression, but closes its brackets.
fn is_like_a_name(text: &str) -> bool {
    let count = |bracket| text.matches(bracket).count();
    let is_closed = |[open, close]: [char; 2]| count(open) == count(close);
    text.starts_with(|first: char| first.is_alphabetic() || "_(".contains(first))
        && !text.contains(['\\', '|', '?', '^'])
        && [['(', ')'], ['[', ']'], ['{', '}']]
            .into_iter()
            .all(is_closed)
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
