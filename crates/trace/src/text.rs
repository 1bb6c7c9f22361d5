//! Users' text and figures, made fit to be read.

use std::borrow::Cow;
use std::fmt::{self, Write};

/// `text` as one line that cannot steer a terminal: control characters and those that reorder
/// text are written as escapes, and bytes that are not UTF-8 become U+FFFD.
pub fn printable<T: AsRef<[u8]> + ?Sized>(text: &T) -> Cow<'_, str> {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    let text = String::from_utf8_lossy(text.as_ref());
    if !text.contains(steers) {
        return text;
    }
    let mut safe = String::new();
    for c in text.chars() {
        if steers(c) {
            safe.extend(c.escape_default())
        } else {
            safe.push(c)
        }
    }
    safe.into()
}

/// A path as [`printable`] text.
pub fn printable_path(path: &std::path::Path) -> Cow<'_, str> {
    printable(path.as_os_str().as_encoded_bytes())
}

/// A number with its noun: `1 kernel`, `2 kernels`.
pub fn count(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        crate::units::count(number),
        if number == 1 { "" } else { "s" }
    )
}

/// A copy's ends, such as `host to GPU 0`.
pub fn direction(source: Option<u32>, destination: Option<u32>) -> String {
    let end = |gpu: Option<u32>| gpu.map_or("host".into(), |gpu| format!("GPU {gpu}"));
    format!("{} to {}", end(source), end(destination))
}

/// A kernel's symbol as its source spells it, or unchanged if it is not a C++ symbol.
pub fn demangle(symbol: &str) -> Cow<'_, str> {
    let symbol = symbol.strip_suffix(".kd").unwrap_or(symbol);
    let demangled = || {
        let mangled = symbol
            .split('.')
            .next()
            .filter(|name| name.starts_with("_Z"))?;
        // Back-references let a short symbol stand for a name of any length.
        let mut name = Bounded {
            text: String::new(),
            room: mangled.len() * 64,
        };
        let parsed = cpp_demangle::Symbol::new(mangled).ok()?;
        parsed
            .structured_demangle(&mut name, &Default::default())
            .ok()?;
        Some(name.text)
    };
    demangled().map_or(symbol.into(), Cow::Owned)
}

struct Bounded {
    text: String,
    room: usize,
}

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.room = self.room.checked_sub(text.len()).ok_or(fmt::Error)?;
        self.text.write_str(text)
    }
}
