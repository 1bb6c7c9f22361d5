//! The shim as a file that the dynamic loader can preload, and the other files that the tool carries.

use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;

const FILE_NAME: &str = "libhsatap.so";
/// Names another build of the shim, to try it without rebuilding the tool.
const REPLACEMENT: &str = "LIBHSATAP_PATH";

/// Where the tool gets the shim from.
#[derive(Clone, Copy)]
pub enum Library {
    /// Release builds carry it inside themselves.
    Carried(&'static [u8]),
    /// Debug builds use the one that `cargo build` left in their target folder.
    Beside,
}

impl Library {
    /// The absolute path of a file with the shim in it, fit for `LD_PRELOAD`.
    pub fn path(self) -> Result<PathBuf> {
        if let Some(path) = env::var_os(REPLACEMENT).filter(|path| !path.is_empty()) {
            let why = || format!("cannot read {}, which {REPLACEMENT} names", path.display());
            return extract_library(&fs::read(&path).with_context(why)?);
        }
        match self {
            Self::Carried(contents) => extract_library(contents),
            Self::Beside => {
                let tool = env::current_exe()?;
                let mut places = tool
                    .ancestors()
                    .skip(1)
                    .take(2)
                    .map(|folder| folder.join(FILE_NAME));
                let path = places.find(|path| path.is_file()).context(
                    "this debug build carries no library: run `cargo build`, or build with --release",
                )?;
                extract_library(&fs::read(path)?)
            }
        }
    }
}

/// A file that the tool carries.
pub struct CarriedFile<'a> {
    pub name: &'a str,
    pub contents: &'a [u8],
}

fn extract_library(contents: &[u8]) -> Result<PathBuf> {
    let name = FILE_NAME;
    Ok(extract("lib-", &[CarriedFile { name, contents }])?.join(name))
}

/// Returns a private folder with these files in it. Its name is `prefix` and a hash of them.
pub fn extract(prefix: &str, files: &[CarriedFile]) -> Result<PathBuf> {
    let mut failures = Vec::new();
    for folder in folders() {
        match extract_into(&folder, prefix, files) {
            Ok(path) => return Ok(path),
            Err(error) => failures.push(format!("{}: {error}", folder.display())),
        }
    }
    let names = Vec::from_iter(files.iter().map(|file| file.name)).join(" and ");
    bail!(
        "found no folder to keep {names} in ({}); set XDG_CACHE_HOME to one of your own that \
         allows execution and has no space or colon in its path",
        failures.join("; ")
    )
}

/// The home folder comes first because other hosts of a parallel job often see it too.
fn folders() -> impl Iterator<Item = PathBuf> {
    let home_cache = env::home_dir().map(|home| home.join(".cache"));
    let caches = [env::var_os("XDG_CACHE_HOME").map(PathBuf::from), home_cache];
    // Under sudo, HOME may still be the caller's.
    let caches = caches.into_iter().flatten().filter(|cache| {
        let owner = cache
            .ancestors()
            .find_map(|path| Some(path.metadata().ok()?.uid()));
        owner.is_some_and(|owner| owner == 0 || owner == geteuid().as_raw())
    });
    let shared = [
        env::temp_dir(),
        "/tmp".into(),
        "/var/tmp".into(),
        "/dev/shm".into(),
    ];
    let name = format!("hsatap-{}", geteuid().as_raw());
    (caches.map(|cache| cache.join("hsatap")))
        .chain(shared.map(|folder| folder.join(&name)))
        .filter(|folder| folder.is_absolute())
}

fn extract_into(base: &Path, prefix: &str, files: &[CarriedFile]) -> Result<PathBuf> {
    // The loader splits LD_PRELOAD at spaces and colons and expands `$`; ROCr unquotes the rest.
    let is_special = |byte: &u8| byte.is_ascii_whitespace() || b":$\"\\".contains(byte);
    ensure!(
        !base.as_os_str().as_bytes().iter().any(is_special),
        "LD_PRELOAD cannot hold this path"
    );
    make_private_folder(base)?;
    ensure!(
        !statvfs(base)?.f_flag.contains(StatVfsMountFlags::NOEXEC),
        "its file system is mounted noexec"
    );

    let mut hasher = DefaultHasher::new();
    for file in files {
        hasher.write(file.contents);
    }
    let folder = base.join(format!("{prefix}{:016x}", hasher.finish()));
    make_private_folder(&folder)?;
    for file in files {
        write_once(&folder, file)?;
    }
    Ok(folder)
}

fn write_once(folder: &Path, &CarriedFile { name, contents }: &CarriedFile) -> Result<()> {
    let path = folder.join(name);
    let is_whole = || fs::read(&path).is_ok_and(|found| found == contents);
    if !is_whole() {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(contents)?;
        file.as_file()
            .set_permissions(Permissions::from_mode(0o500))?;
        // Many ranks get here at once. On NFS, replacing the winner's file would break its mapping.
        if let Err(lost) = file.persist_noclobber(&path)
            && !is_whole()
        {
            lost.file.persist(&path)?;
        }
    }
    Ok(())
}

/// Whoever can write to the folder can run code as this user.
fn make_private_folder(folder: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let found = folder.symlink_metadata()?;
    ensure!(
        found.is_dir() && found.uid() == geteuid().as_raw() && found.mode() & 0o022 == 0,
        "it is a link, or others can write to it"
    );
    Ok(())
}
