//! Gets the files of `python/startup` into the program's Python processes.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use crate::library::{self, CarriedFile};

const VARIABLE: &str = "PYTHONPATH";
const FOLDER_PREFIX: &str = "hsatap-python-";
const FILES: [CarriedFile; 2] = [
    CarriedFile {
        name: "hsatap_torch.py",
        contents: include_str!("../../../../../python/startup/hsatap_torch.py").as_bytes(),
    },
    CarriedFile {
        name: "sitecustomize.py",
        contents: include_str!("../../../../../python/startup/sitecustomize.py").as_bytes(),
    },
];

/// Puts the folder in front of the user's `PYTHONPATH`, once.
pub fn add_startup_folder(command: &mut Command) -> Result<()> {
    let mut entries = inherited_entries();
    entries.retain(|entry| !is_startup_folder(entry));
    entries.insert(0, library::extract(FOLDER_PREFIX, &FILES)?.into());
    command.env(VARIABLE, entries.join(":".as_ref()));
    Ok(())
}

/// Takes out what an enclosing `hsatap run` has added, and otherwise leaves `PYTHONPATH` alone.
pub fn remove_startup_folder(command: &mut Command) {
    let (ours, users): (Vec<_>, Vec<_>) =
        (inherited_entries().into_iter()).partition(|entry| is_startup_folder(entry));
    if ours.is_empty() {
        return;
    }
    if users.is_empty() {
        command.env_remove(VARIABLE);
    } else {
        command.env(VARIABLE, users.join(":".as_ref()));
    }
}

/// An empty entry means the working directory, but an empty variable has no entries.
fn inherited_entries() -> Vec<OsString> {
    let given = env::var_os(VARIABLE).filter(|given| !given.is_empty());
    let entries = given.iter().flat_map(env::split_paths);
    entries.map(OsString::from).collect()
}

/// Whether it is the folder of this or another build of the tool.
fn is_startup_folder(entry: &OsStr) -> bool {
    let name = Path::new(entry).file_name().unwrap_or_default();
    (name.as_bytes().strip_prefix(FOLDER_PREFIX.as_bytes()))
        .is_some_and(|hash| hash.len() == 16 && hash.iter().all(u8::is_ascii_hexdigit))
}
