//! Why a file or folder yields no trace.

use crate::format::{EXTENSION, VERSION};
use crate::text::printable_path;
use std::path::{Path, PathBuf};
use std::{fmt, io};

/// A path that could not be read as a trace. It displays the cause and the fix.
#[derive(Debug)]
pub struct Error {
    pub path: PathBuf,
    pub cause: Cause,
}

/// What was wrong with the path.
#[derive(Debug)]
pub enum Cause {
    Io(io::Error),
    /// Some other kind of file.
    Foreign,
    /// A trace in this format version, which came after this release.
    Newer(u64),
    /// Nothing of it can be read: it is empty, ends within its header or was converted as text.
    Ruined,
    /// A folder without traces.
    NoTraces,
}

impl Error {
    pub(crate) fn new(path: &Path, cause: impl Into<Cause>) -> Self {
        Self {
            path: path.to_owned(),
            cause: cause.into(),
        }
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = printable_path(&self.path);
        match &self.cause {
            Cause::Io(error) if error.kind() == io::ErrorKind::NotFound => write!(
                f,
                "{path} does not exist; give a .{EXTENSION} file or the folder that a run wrote to"
            ),
            Cause::Io(error) if error.kind() == io::ErrorKind::PermissionDenied => write!(
                f,
                "cannot read {path}: permission denied; only the user who ran the job can read its traces"
            ),
            Cause::Io(error) => write!(f, "cannot read {path}: {error}"),
            Cause::Foreign => write!(
                f,
                "{path} is not an hsatap trace; give a .{EXTENSION} file or the folder that a run wrote to"
            ),
            Cause::Newer(version) => write!(
                f,
                "{path} has trace format {version}, and this hsatap reads formats up to {VERSION}; use a newer hsatap"
            ),
            Cause::Ruined => write!(
                f,
                "{path} is empty, or its header is truncated or damaged; copy it again, as a binary file"
            ),
            Cause::NoTraces => write!(
                f,
                "{path} holds no .{EXTENSION} file; a process writes one only once it starts the GPU runtime under hsatap"
            ),
        }
    }
}

impl std::error::Error for Error {}
