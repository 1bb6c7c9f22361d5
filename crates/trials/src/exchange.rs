//! The folder through which the tool and one run of the program talk.

use crate::trial::{Outcome, Trial};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Names the folder. It is not for users to set.
pub const VARIABLE: &str = "LIBHSATAP_RACES";
const CLAIM: &str = "process";

/// One process's part of the folder. Its name is the same in every run: the process's rank, and
/// how many of that rank started HIP before it.
pub struct Exchange {
    folder: PathBuf,
    pub name: String,
}

impl Exchange {
    pub fn new(folder: &Path, name: String) -> Self {
        Self {
            folder: folder.into(),
            name,
        }
    }

    /// Takes the next name of this rank for the calling process, which writes this trace.
    pub fn claim(folder: &Path, rank: u32, trace: &Path) -> io::Result<Self> {
        let mut nth = 0;
        loop {
            let own = Self::new(folder, format!("{rank}-{nth}"));
            match File::create_new(own.path(CLAIM)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => nth += 1,
                file => {
                    return file?
                        .write_all(trace.as_os_str().as_encoded_bytes())
                        .map(|()| own);
                }
            }
        }
    }

    /// The names that were claimed, in order, each with its trace.
    pub fn claims(folder: &Path) -> io::Result<Vec<(String, PathBuf)>> {
        let mut claims = Vec::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            if let Some(name) = path
                .file_stem()
                .filter(|_| path.extension() == Some(CLAIM.as_ref()))
            {
                claims.push((
                    name.to_string_lossy().into(),
                    fs::read_to_string(&path)?.into(),
                ));
            }
        }
        claims.sort();
        Ok(claims)
    }

    pub fn ask(&self, trials: &[Trial]) -> io::Result<()> {
        self.write("trials", &trials)
    }

    /// None in the first run.
    pub fn trials(&self) -> Vec<Trial> {
        self.read("trials").unwrap_or_default()
    }

    pub fn answer(&self, trial: usize, outcome: &Outcome) -> io::Result<()> {
        self.write(&trial.to_string(), outcome)
    }

    /// Nothing if the run did not get through that trial.
    pub fn outcome(&self, trial: usize) -> Option<Outcome> {
        self.read(&trial.to_string())
    }

    fn path(&self, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", self.name))
    }

    fn write(&self, extension: &str, value: &impl Serialize) -> io::Result<()> {
        fs::write(
            self.path(extension),
            rmp_serde::to_vec(value).map_err(io::Error::other)?,
        )
    }

    fn read<T: DeserializeOwned>(&self, extension: &str) -> Option<T> {
        rmp_serde::from_slice(&fs::read(self.path(extension)).ok()?).ok()
    }
}
