//! The library that the tool carries.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use shim_tests::Process;
use tempfile::TempDir;

use crate::{Place, succeeded};

/// The checkout's path may have spaces, so caches go to the system's temporary folder.
fn extracting(place: &Place, root: &TempDir, cache: &str) -> Command {
    let mut command = place.hsatap(&["lib"]);
    command.env("XDG_CACHE_HOME", root.path().join(cache));
    command.env("HOME", root.path().join("home"));
    command
}

fn printed_path(command: &mut Command) -> PathBuf {
    succeeded(command).stdout.trim_end().into()
}

#[test]
fn many_ranks_at_once_get_one_private_file_that_is_never_unloaded() {
    let (place, root) = (Place::new(), TempDir::new().unwrap());
    let start = |()| {
        Process::start(
            &mut extracting(&place, &root, "cache"),
            Duration::from_secs(120),
        )
    };
    let paths = [(); 8].map(start).map(|rank| rank.wait().stdout);
    assert!(paths.iter().all(|path| *path == paths[0]));

    let library = PathBuf::from(paths[0].trim_end());
    assert!(library.starts_with(root.path().join("cache")));
    let folder = library.parent().unwrap();
    assert_eq!(
        (
            folder.metadata().unwrap().mode() & 0o77,
            folder.read_dir().unwrap().count()
        ),
        (0, 1)
    );
    assert!(
        succeeded(place.command("readelf").arg("-d").arg(library))
            .stdout
            .contains("NODELETE")
    );
}

#[test]
fn a_damaged_copy_is_replaced() {
    let (place, root) = (Place::new(), TempDir::new().unwrap());
    let library = printed_path(&mut extracting(&place, &root, "cache"));
    let whole = fs::read(&library).unwrap();
    fs::remove_file(&library).unwrap();
    fs::write(&library, &whole[..100]).unwrap();
    assert_eq!(
        printed_path(&mut extracting(&place, &root, "cache")),
        library
    );
    assert!(fs::read(&library).unwrap() == whole);
}

#[test]
fn folders_that_are_unfit_or_not_private_are_passed_over() {
    let (place, root) = (Place::new(), TempDir::new().unwrap());
    for folder in ["open/hsatap", "linked"] {
        fs::create_dir_all(root.path().join(folder)).unwrap();
    }
    place.chmod(root.path().join("open/hsatap").to_str().unwrap(), 0o777);
    symlink(root.path(), root.path().join("linked/hsatap")).unwrap();
    for cache in ["a b", "a:b", "$LIB", "open", "linked"] {
        let library = printed_path(&mut extracting(&place, &root, cache));
        assert!(
            library.starts_with(root.path().join("home")),
            "{cache}: {library:?}"
        );
    }
}

#[test]
fn a_closed_pipe_is_no_error_but_a_full_disk_is() {
    let place = Place::new();
    let (_, closed) = std::io::pipe().unwrap();
    let output = place.hsatap(&["lib"]).stdout(closed).output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]));

    let full = File::options().write(true).open("/dev/full").unwrap();
    let output = place.hsatap(&["lib"]).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(
        output
            .stderr
            .starts_with(b"hsatap: cannot write the output: No space left")
    );
}
