//! The output folder, whose placeholders each traced process fills in for itself.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use hsatap_settings::{Launcher, expand_output};

/// An absolute `HSATAP_OUTPUT`, which holds wherever the program goes.
pub struct Template(PathBuf);

impl Template {
    pub fn new(output: &Path) -> Result<Self> {
        if output.is_absolute() {
            return Ok(Self(output.into()));
        }
        let here = env::current_dir()
            .context("cannot find the current folder; give --output an absolute path")?;
        let pieces: Vec<_> = here
            .as_os_str()
            .as_bytes()
            .split(|&byte| byte == b'%')
            .collect();
        let escaped = OsString::from_vec(pieces.join(&b"%%"[..]));
        Ok(Self(
            Path::new(&escaped).join(output).components().collect(),
        ))
    }

    pub fn as_path(&self) -> &Path {
        &self.0
    }

    /// The deepest folder that holds the traces of all processes.
    pub fn root(&self) -> PathBuf {
        self.parts()
            .map_while(|part| match part {
                Part::Fixed(name) => Some(name),
                Part::Varying { .. } => None,
            })
            .collect()
    }

    /// The existing folders that some process's expansion could be.
    pub fn expansions(&self) -> Vec<PathBuf> {
        let mut found = vec![PathBuf::new()];
        for part in self.parts() {
            found = found
                .iter()
                .flat_map(|parent| part.folders_in(parent))
                .collect();
        }
        found
    }

    /// Fails now if the trace could not be written later, before a long job has run for nothing.
    pub fn check_writable(&self) -> Result<()> {
        let root = self.root();
        let existing = root.ancestors().find(|path| path.exists()).unwrap_or(&root);
        let check = || {
            ensure!(existing.is_dir(), "{} is not a folder", existing.display());
            // Permissions alone would promise root anything.
            tempfile::tempfile_in(existing).map_err(|error| {
                anyhow::anyhow!(
                    "no file can be made in {} ({})",
                    existing.display(),
                    error.kind()
                )
            })?;
            Ok(())
        };
        check().map_err(|cause: anyhow::Error| {
            anyhow::anyhow!(
                "cannot write the trace to {}: {cause}; choose another folder with --output",
                root.display()
            )
        })
    }

    fn parts(&self) -> impl Iterator<Item = Part> {
        self.0.iter().map(Part::new)
    }
}

/// One component of the path.
enum Part {
    Fixed(OsString),
    /// It has placeholders between these two.
    Varying {
        prefix: Vec<u8>,
        suffix: Vec<u8>,
    },
}

impl Part {
    /// What two processes with nothing in common agree on is not a placeholder.
    fn new(component: &OsStr) -> Self {
        let [a, b] = [1, 2].map(|number: u32| {
            let launcher = Launcher {
                rank: Some(number),
                job: Some(number.to_string()),
                ..Launcher::default()
            };
            expand_output(component.as_ref(), &number.to_string(), number, &launcher)
                .into_os_string()
                .into_vec()
        });
        let mut differences = (0..a.len()).filter(|&index| a[index] != b[index]);
        match differences.next() {
            None => Self::Fixed(OsString::from_vec(a)),
            Some(first) => Self::Varying {
                prefix: a[..first].into(),
                suffix: a[differences.next_back().unwrap_or(first) + 1..].into(),
            },
        }
    }

    fn folders_in(&self, parent: &Path) -> Vec<PathBuf> {
        let names = match self {
            Self::Fixed(name) => vec![name.clone()],
            Self::Varying { prefix, suffix } => (fs::read_dir(parent)
                .into_iter()
                .flatten()
                .flatten())
            .map(|entry| entry.file_name())
            .filter(|name| name.as_bytes().starts_with(prefix) && name.as_bytes().ends_with(suffix))
            .collect(),
        };
        names
            .iter()
            .map(|name| parent.join(name))
            .filter(|path| path.is_dir())
            .collect()
    }
}

/// The path as it would be typed here.
pub fn for_shell(path: &Path) -> String {
    let here = env::current_dir()
        .ok()
        .filter(|here| here.parent().is_some());
    let short = here
        .and_then(|here| path.strip_prefix(here).ok())
        .unwrap_or(path);
    let text = match short.to_string_lossy() {
        text if text.is_empty() || text.starts_with('-') => format!("./{text}"),
        text => text.into(),
    };
    shlex::try_quote(&text).map_or_else(|_| text.clone(), Into::into)
}
