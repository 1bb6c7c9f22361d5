//! The runs that a folder holds, and `FOLDER@N`, which names one of them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Context, Result};
use hsatap_trace::run::{Listing, identify_all, into_runs};
use hsatap_trace::text::count;
use hsatap_trace::{Identity, Run};

use crate::folder::for_shell;

/// One run in a folder.
pub struct Entry<'a> {
    folder: &'a Path,
    /// At least one, the earliest first.
    pub files: Vec<Identity>,
}

impl Entry<'_> {
    pub fn first(&self) -> &Identity {
        &self.files[0]
    }

    pub fn open(self) -> Result<Run> {
        let mut run = match self.first() {
            file if file.run.is_empty() => Run::open(&file.path)?,
            file => Run::open_named(self.folder, &file.run)?,
        };
        // The user has chosen, and needs no word of the others.
        run.other_runs = 0;
        Ok(run)
    }
}

/// At least one run. The oldest comes first, so that a new one leaves the numbers as they were.
pub fn list(folder: &Path) -> Result<Vec<Entry<'_>>> {
    let mut files = identify_all(folder)?;
    if files.is_empty() {
        // This says why.
        files = Listing::newest(folder)?.files;
    }
    let entry = |files| Entry { folder, files };
    Ok(into_runs(files).into_iter().map(entry).collect())
}

/// `FOLDER@N`: 1 is the oldest run, and -1 the newest.
pub struct Numbered<'a> {
    pub folder: &'a Path,
    number: isize,
}

impl<'a> Numbered<'a> {
    /// A path that exists means itself, whatever it is called.
    pub fn parse(path: &'a Path) -> Option<Self> {
        let mut parts = (path.as_os_str().as_bytes()).rsplitn(2, |&byte| byte == b'@');
        let number = str::from_utf8(parts.next()?).ok()?.parse().ok()?;
        let folder = Path::new(OsStr::from_bytes(parts.next()?));
        (!path.exists() && folder.is_dir()).then_some(Self { folder, number })
    }

    pub fn find(&self) -> Result<Entry<'a>> {
        let runs = list(self.folder)?;
        let total = runs.len();
        let index = match self.number {
            ..0 => total.checked_add_signed(self.number),
            number => number.unsigned_abs().checked_sub(1),
        };
        let run = index.and_then(|index| runs.into_iter().nth(index));
        run.with_context(|| {
            format!(
                "there is no run {}; `hsatap runs {}` lists {}, numbered from 1",
                self.number,
                for_shell(self.folder),
                count(total as u64, "run")
            )
        })
    }
}
