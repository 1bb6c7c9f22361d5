//! Writes a run in the formats that other tools read, and as a page. See `docs/exports.md`.
//!
//! Each format is a module that streams from `source` into drafts, which `output` publishes.

#![forbid(unsafe_code)]

mod chrome;
mod csv;
mod facts;
mod folded;
mod lanes;
mod output;
pub mod page;
mod parquet;
mod perfetto;
pub mod prometheus;
mod rpd;
mod source;
mod work;

pub use output::Output;

use anyhow::{Context, Result};
use hsatap_analysis::Scope;
use hsatap_analysis::report::Options;
use hsatap_trace::Collectives;
use hsatap_trace::text::printable_path;
use source::Source;
use std::cell::LazyCell;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// One file for Perfetto's viewer
    Perfetto,
    /// JSON as PyTorch's profiler writes it: one file, or in a folder one for each process
    #[value(alias = "json")]
    Chrome,
    /// rocprofv3's CSV files in a folder, or only the kernels if OUT ends in .csv
    Csv,
    /// One SQLite database for rocmProfileData's tools
    #[value(alias = "sqlite")]
    Rpd,
    /// A data set in a folder, to which other nodes may add their processes
    Parquet,
    /// Stacks weighted by GPU time, for flame graphs
    Folded,
}

/// Follows an export, and may end it early.
pub trait Progress {
    /// The export will read about this many packets.
    fn begin(&self, _packets: u64) {}
    /// It has read this many more.
    fn advance(&self, _packets: u64) {}
    /// Once this is true, the export returns soon, with drafts that must not be committed.
    fn should_stop(&self) -> bool {
        false
    }
}

impl Progress for () {}

/// One export.
pub struct Export<'a> {
    /// The run and the chosen part of it, which must hold a process.
    pub scope: &'a Scope<'a>,
    /// How steps are found, for the formats that list them.
    pub options: &'a Options,
    pub format: Format,
    /// A file, or a folder for the formats that write several.
    pub path: &'a Path,
    pub progress: &'a dyn Progress,
}

impl Export<'_> {
    /// Writes drafts for [`Output::commit`], and returns how many timed kernels they hold.
    pub fn write(&self, output: &mut Output) -> Result<u64> {
        let sources = Source::all(self.scope, self.progress);
        let packets = |source: &Source| -> u64 {
            source.queues().map(|(id, _)| source.packet_count(id)).sum()
        };
        // The statistics take a pass of their own.
        let passes = if self.format == Format::Csv && self.is_folder() {
            2
        } else {
            1
        };
        self.progress
            .begin(passes * sources.iter().map(packets).sum::<u64>());
        let written = match self.is_folder() {
            true => self.write_folder(&sources, output),
            false => self.write_file(&sources, output),
        };
        written.with_context(|| format!("nothing was written to {}", printable_path(self.path)))?;
        Ok(sources.iter().map(Source::timed_kernels_read).sum::<u64>() / passes)
    }

    fn is_folder(&self) -> bool {
        let named_so = self.path.is_dir() || self.path.as_os_str().as_bytes().ends_with(b"/");
        let extension = self.path.extension().unwrap_or_default();
        match self.format {
            Format::Perfetto | Format::Rpd | Format::Folded => false,
            Format::Chrome => named_so,
            Format::Csv => named_so || !extension.eq_ignore_ascii_case("csv"),
            Format::Parquet => true,
        }
    }

    fn write_file(&self, sources: &[Source], output: &mut Output) -> Result<()> {
        match self.format {
            Format::Rpd => rpd::write(sources, output.draft(self.path)?)?,
            Format::Chrome => chrome::write(sources, output.create(self.path)?)?,
            Format::Csv => csv::kernel_trace(sources, &mut output.create(self.path)?)?,
            Format::Folded => folded::write(sources, output.create(self.path)?)?,
            _ => perfetto::write(sources, output.create(self.path)?)?,
        }
        Ok(())
    }

    fn write_folder(&self, sources: &[Source], output: &mut Output) -> Result<()> {
        let out_of_step =
            LazyCell::new(|| Collectives::out_of_step(sources.iter().map(|it| it.trace)));
        for source in sources.iter().take_while(|_| !self.progress.should_stop()) {
            let path = |ending: &str| self.path.join(format!("{}{ending}", source.file_stem));
            match self.format {
                Format::Chrome => {
                    chrome::write(std::slice::from_ref(source), output.create(&path(".json"))?)?
                }
                Format::Csv => {
                    for (ending, write) in csv::TABLES {
                        write(source, &mut output.create(&path(ending))?)?;
                    }
                }
                _ => parquet::write(source, self.options, &out_of_step, self.path, output)?,
            }
        }
        Ok(())
    }
}
