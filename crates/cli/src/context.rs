//! What a command gets to talk to the user with.

use std::fmt::Display;
use std::io::{self, Write};

use hsatap_trace::text::printable;

use crate::library::Library;

/// A command's streams and surroundings. Commands never print past it, so tests see everything.
pub struct Context<'a> {
    /// The standard output. It is buffered: flush it before waiting.
    pub out: &'a mut dyn Write,
    /// The standard error; see [`Context::note`].
    pub err: &'a mut dyn Write,
    /// The columns that output should fit in; `None` when it goes to a file or a pipe.
    pub width: Option<u16>,
    /// The shim that goes with this tool.
    pub library: Library,
}

impl Context<'_> {
    /// Prints `hsatap: MESSAGE` on the standard error, as one line that is safe for a terminal.
    pub fn note(&mut self, message: impl Display) {
        // One write, so that the lines of several ranks do not mix.
        let line = format!("hsatap: {}\n", printable(&message.to_string()));
        // Flushing keeps the two streams in order. A failure there shows again at the last flush,
        // and one of the standard error has nowhere to be reported.
        let _ = self.out.flush();
        let _ = self.err.write_all(line.as_bytes());
    }
}

/// `COLUMNS` if it is exported, else the width of the terminal on the standard output.
pub(crate) fn terminal_width() -> Option<u16> {
    let asked = std::env::var("COLUMNS")
        .ok()
        .and_then(|columns| columns.trim().parse().ok());
    let measured = || terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0);
    asked.filter(|&columns| columns > 0).or_else(measured)
}

/// The standard output. It remembers a closed pipe, whichever error a command wraps that in.
pub(crate) struct Output<'a> {
    stream: &'a mut dyn Write,
    closed: bool,
}

impl<'a> Output<'a> {
    pub(crate) fn new(stream: &'a mut dyn Write) -> Self {
        Self {
            stream,
            closed: false,
        }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed
    }

    fn failed(&mut self, error: io::Error) -> io::Error {
        self.closed |= error.kind() == io::ErrorKind::BrokenPipe;
        io::Error::new(error.kind(), format!("cannot write the output: {error}"))
    }
}

impl Write for Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write(bytes).map_err(|error| self.failed(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush().map_err(|error| self.failed(error))
    }
}
