//! Files that get their final names only once all of them are whole.

use anyhow::{Context, Result, bail, ensure};
use hsatap_trace::Run;
use hsatap_trace::text::printable_path;
use std::fs::{self, File, Permissions};
use std::io::{BufWriter, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::TempPath;

const BUFFER_BYTES: usize = 256 * 1024;

/// A set of hidden drafts. Dropping it removes them, and the folders that were made for them.
pub struct Output {
    force: bool,
    inputs: Vec<PathBuf>,
    drafts: Vec<(TempPath, PathBuf)>,
    new_folders: Vec<PathBuf>,
}

impl Output {
    /// With `force`, existing files are replaced, but never a trace of `run`.
    pub fn new(force: bool, run: &Run) -> Self {
        let inputs = run
            .traces
            .iter()
            .flat_map(|it| it.path.canonicalize())
            .collect();
        Self {
            force,
            inputs,
            drafts: Vec::new(),
            new_folders: Vec::new(),
        }
    }

    /// Fails unless `path` may be written, so that long work need not end in a refusal.
    pub fn check(&self, path: &Path) -> Result<()> {
        let Ok(existing) = path.symlink_metadata() else {
            return Ok(());
        };
        let shown = printable_path(path);
        ensure!(
            existing.is_file(),
            "{shown} is a folder, link or device; name a regular file"
        );
        ensure!(
            !self.inputs.contains(&path.canonicalize()?),
            "{shown} is the trace that is being read; choose another name"
        );
        ensure!(self.force, already_exists(path));
        Ok(())
    }

    /// Creates an empty draft of `path` beside it, and returns the draft's own path.
    pub fn draft(&mut self, path: &Path) -> Result<&Path> {
        self.check(path)?;
        let folder = path.parent().unwrap_or(path);
        let missing = folder.ancestors().take_while(|folder| !folder.exists());
        self.new_folders.extend(missing.map(Path::to_owned));
        let mut builder = tempfile::Builder::new();
        builder.prefix(".hsatap-").suffix(".partial");
        builder.permissions(Permissions::from_mode(0o666));
        let draft = fs::create_dir_all(folder)
            .and_then(|()| builder.tempfile_in(folder))
            .with_context(|| format!("cannot create {}", printable_path(path)))?;
        let entry = (draft.into_temp_path(), path.to_owned());
        Ok(&self.drafts.push_mut(entry).0)
    }

    /// Like [`Self::draft`], opened for writing. The caller must flush it.
    pub fn create(&mut self, path: &Path) -> Result<BufWriter<File>> {
        let file = File::create(self.draft(path)?)?;
        Ok(BufWriter::with_capacity(BUFFER_BYTES, file))
    }

    /// Creates a draft with these contents.
    pub fn write(&mut self, path: &Path, contents: &[u8]) -> Result<()> {
        fs::write(self.draft(path)?, contents)
            .with_context(|| format!("cannot write {}", printable_path(path)))
    }

    /// Gives every draft its name, and returns the names.
    pub fn commit(mut self) -> Result<Vec<PathBuf>> {
        for (draft, path) in &self.drafts {
            // A network file system may report a full disk only now.
            (File::open(draft).and_then(|file| file.sync_all()))
                .with_context(|| format!("cannot write {}", printable_path(path)))?;
        }
        let mut paths = Vec::new();
        for (draft, path) in self.drafts.drain(..) {
            let named = match self.force {
                true => draft.persist(&path),
                false => draft.persist_noclobber(&path),
            };
            match named.map_err(|failure| failure.error) {
                Ok(()) => paths.push(path),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    bail!(already_exists(&path))
                }
                Err(error) => bail!("cannot create {}: {error}", printable_path(&path)),
            }
        }
        self.new_folders.clear();
        Ok(paths)
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        self.drafts.clear();
        self.new_folders.sort();
        for folder in self.new_folders.iter().rev() {
            // This fails, as it should, if another node has put its files there meanwhile.
            let _ = fs::remove_dir(folder);
        }
    }
}

fn already_exists(path: &Path) -> String {
    let path = printable_path(path);
    format!("{path} already exists; choose another name, or add --force to replace it")
}
