//! Reads the rows of an SQLite database, which may be gzipped, by their columns' names.

use crate::content;
use anyhow::{Context, Result, anyhow};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io;
use std::path::Path;
use tempfile::NamedTempFile;

pub const MAGIC: &[u8] = b"SQLite format 3\0";

pub struct Database {
    connection: Connection,
    /// SQLite needs a plain file to seek in.
    _unpacked: Option<NamedTempFile>,
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        let mut unpacked = None;
        if !content::head(File::open(path)?)?.starts_with(MAGIC) {
            let file = NamedTempFile::with_prefix("hsatap-import-");
            let file = file.context("cannot unpack it; set TMPDIR to a writable folder")?;
            io::copy(&mut content::bytes(path)?, unpacked.insert(file))?;
        }
        // SQLite would take a relative name that begins with `file:` for a URI.
        let plain = std::path::absolute(unpacked.as_ref().map_or(path, NamedTempFile::path))?;
        let connection = Connection::open_with_flags(plain, OpenFlags::SQLITE_OPEN_READ_ONLY);
        Ok(Self {
            connection: connection.map_err(worded)?,
            _unpacked: unpacked,
        })
    }

    /// Those of its tables and views.
    pub fn names(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let query = "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')";
        self.each(query, |row| {
            names.extend(row.string("name"));
            Ok(())
        })?;
        Ok(names)
    }

    pub fn each(&self, query: &str, mut take: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let mut statement = self.connection.prepare(query).map_err(worded)?;
        let names = statement.column_names().map(String::from);
        let columns = FxHashMap::from_iter(names.zip(0..));
        let mut rows = statement.query([]).map_err(worded)?;
        while let Some(values) = rows.next().map_err(worded)? {
            let columns = &columns;
            let row = Row { columns, values };
            take(&row).with_context(|| format!("the row with id {}", row.size("id")))?;
        }
        Ok(())
    }
}

fn worded(error: rusqlite::Error) -> anyhow::Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => anyhow!(
            "it is an SQLite database that is damaged or cut short; copy it again once the \
             profiler has finished"
        ),
        Some(ErrorCode::DatabaseBusy) => {
            anyhow!("the database is still being written; wait until the profiler has finished")
        }
        _ => {
            let cause = error.to_string();
            let cause =
                hsatap_trace::text::printable(cause.split(" in SELECT").next().unwrap_or(""));
            anyhow!("SQLite cannot read it: {cause}")
        }
    }
}

/// Columns that a version of the schema lacks read as null.
pub struct Row<'a> {
    columns: &'a FxHashMap<String, usize>,
    values: &'a rusqlite::Row<'a>,
}

impl Row<'_> {
    fn value(&self, column: &str) -> Option<ValueRef<'_>> {
        self.values.get_ref(*self.columns.get(column)?).ok()
    }

    pub fn text(&self, column: &str) -> Option<&[u8]> {
        self.value(column)?.as_bytes().ok()
    }

    pub fn string(&self, column: &str) -> Option<String> {
        Some(String::from_utf8_lossy(self.text(column)?).into())
    }

    pub fn number(&self, column: &str) -> Option<u64> {
        self.value(column)?.as_i64().ok()?.try_into().ok()
    }

    /// 0 if it is absent.
    pub fn size(&self, column: &str) -> u64 {
        self.number(column).unwrap_or(0)
    }

    pub fn required(&self, column: &str) -> Result<u64> {
        (self.number(column)).with_context(|| format!("`{column}` is no number of 0 or more"))
    }

    pub fn times(&self) -> Result<(u64, u64)> {
        Ok((self.required("start")?, self.required("end")?))
    }
}
