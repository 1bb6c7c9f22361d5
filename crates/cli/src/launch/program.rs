//! Telling beforehand that a program would run untraced.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, elf};
use rustix::fs::{Access, access, getxattr};
use rustix::process::getuid;

/// The kernel's limits on a `#!` line, and on scripts that interpret scripts.
const LONGEST_FIRST_LINE: u64 = 256;
const DEEPEST_INTERPRETER: usize = 5;

/// Fails if the program, or an interpreter of it, ignores `LD_PRELOAD`. Whatever cannot be found
/// or read passes, and is left for the kernel to judge.
pub fn check(name: &OsStr) -> Result<()> {
    let chain = std::iter::successors(locate(name), |script| interpreter(script));
    for (depth, path) in chain.take(DEEPEST_INTERPRETER + 1).enumerate() {
        if let Some(obstacle) = obstacle(&path) {
            let subject = match depth {
                0 => "it".into(),
                _ => format!("its interpreter {}", path.display()),
            };
            bail!("cannot trace {}: {subject} {obstacle}", name.display());
        }
    }
    Ok(())
}

/// Why, and the status that a shell would end with.
pub fn could_not_start(name: &OsStr, error: &io::Error) -> (String, u8) {
    let (reason, status) = match error.kind() {
        io::ErrorKind::NotFound => (why_not_found(name), 127),
        io::ErrorKind::PermissionDenied => (why_denied(name), 126),
        _ => (error.to_string(), 126),
    };
    (format!("cannot run {}: {reason}", name.display()), status)
}

/// Why the kernel said that there is no such file.
fn why_not_found(name: &OsStr) -> String {
    match locate(name).filter(|path| path.exists()) {
        Some(path) => match first_line(&path) {
            Some(line) if line.ends_with(b"\r") => {
                "it has Windows line ends; convert it with dos2unix".into()
            }
            _ => "its interpreter or dynamic loader is missing".into(),
        },
        None if is_assignment(name) => "variables go in front of `hsatap run`".into(),
        None if name.as_bytes().contains(&b' ') && !Path::new(name).is_file() => {
            "no such file; if it holds arguments, leave out the quotes".into()
        }
        None if name.as_bytes().contains(&b'/') => "no such file".into(),
        None if Path::new(name).is_file() => {
            format!("it is not in PATH; write ./{}", name.display())
        }
        None => "command not found".into(),
    }
}

/// Why the kernel refused to run it.
fn why_denied(name: &OsStr) -> String {
    let path = Path::new(name);
    if path.is_dir() {
        "it is a folder".into()
    } else if path.is_file() && access(path, Access::EXEC_OK).is_err() {
        "it is not executable; use chmod +x, or put its interpreter in front".into()
    } else {
        "permission denied".into()
    }
}

/// Whether a shell would take the word for `NAME=value`.
fn is_assignment(word: &OsStr) -> bool {
    word.to_string_lossy()
        .split_once('=')
        .is_some_and(|(name, _)| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        })
}

/// The file that `execvp` would run.
fn locate(name: &OsStr) -> Option<PathBuf> {
    if name.as_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let folders = env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
    env::split_paths(&folders)
        .map(|folder| folder.join(name))
        .find(|path| path.is_file() && access(path, Access::EXEC_OK).is_ok())
}

/// Opening a pipe or a device could block.
fn open_regular(path: &Path) -> Option<File> {
    path.is_file().then(|| File::open(path).ok())?
}

/// What follows `#!`, if the file is a script.
fn first_line(path: &Path) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    open_regular(path)?
        .take(LONGEST_FIRST_LINE)
        .read_to_end(&mut start)
        .ok()?;
    Some(
        start
            .strip_prefix(b"#!")?
            .split(|&byte| byte == b'\n')
            .next()?
            .into(),
    )
}

fn interpreter(script: &Path) -> Option<PathBuf> {
    let line = first_line(script)?;
    let mut words = line
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty());
    let first = Path::new(OsStr::from_bytes(words.next()?));
    if !first.ends_with("env") {
        return Some(first.into());
    }
    let program = words.find(|word| !word.starts_with(b"-") && !word.contains(&b'='))?;
    locate(OsStr::from_bytes(program))
}

fn obstacle(path: &Path) -> Option<String> {
    // The kernel ignores a script's privileges.
    if !path.is_file() || first_line(path).is_some() {
        return None;
    }
    if let Some(privilege) = privilege(path) {
        return Some(format!(
            "{privilege}, so the loader ignores LD_PRELOAD; trace an unprivileged copy, or put \
             `hsatap run` after it if it only starts the GPU program"
        ));
    }
    is_static(path)?.then(|| {
        "is statically linked, so no library can be preloaded; link it dynamically, or put \
         `hsatap run` after it if it only starts the GPU program"
            .into()
    })
}

fn privilege(path: &Path) -> Option<&'static str> {
    let mode = path.metadata().ok()?.mode();
    let has_all = |bits| mode & bits == bits;
    let has_capabilities = || getxattr(path, "security.capability", &mut [0_u8; 64]).is_ok();
    if has_all(libc::S_ISUID) {
        Some("is set-uid")
    } else if has_all(libc::S_ISGID | libc::S_IXGRP) {
        Some("is set-gid")
    } else {
        (!getuid().is_root() && has_capabilities()).then_some("has file capabilities")
    }
}

fn is_static(path: &Path) -> Option<bool> {
    let data = &ReadCache::new(open_regular(path)?);
    let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, data).ok()?;
    let names_loader = segments
        .iter()
        .any(|segment| segment.p_type(endian) == elf::PT_INTERP);
    // The loader itself can be run as a program, and then preloads as usual.
    let is_loader = path
        .canonicalize()
        .ok()?
        .file_name()?
        .as_bytes()
        .starts_with(b"ld-");
    Some(!segments.is_empty() && !names_loader && !is_loader)
}
