//! The applications' traces that are kept in the repository, each with its run's output.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hsatap_trace::format::entry::Head;
use hsatap_trace::format::{CHUNK_BYTES, HEADER_BYTES, chunk};
use shim_tests::{Folder, Process, in_checkout};

use super::OUTPUT;

const SLOT_BYTES: usize = 32;

fn archive(name: &str) -> PathBuf {
    in_checkout(&format!("shim-tests/traces/{name}.tar.gz"))
}

fn tar(folder: &Path, name: &str, mode: &[&str]) {
    let mut tar = Command::new("tar");
    Process::output(
        tar.current_dir(folder)
            .arg("--file")
            .arg(archive(name))
            .args(mode),
    )
    .assert_success();
}

pub fn load(name: &str) -> Folder {
    let folder = Folder::empty();
    tar(folder.path(), name, &["--extract", "--gzip"]);
    folder
}

/// With `KEEP_TRACES` set, replaces the kept trace with this run's, less what names this machine.
pub fn store_if_asked(name: &str, run: &Folder) {
    if std::env::var_os("KEEP_TRACES").is_none() {
        return;
    }
    let process = hsatap_trace::Trace::open(&run.trace_files()[0])
        .unwrap()
        .process;
    let folders = [
        Some(in_checkout("")),
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from),
        std::env::home_dir(),
        Some(run.path().into()),
    ];
    let folders = Vec::from_iter(folders.into_iter().flatten());
    let paths = folders
        .iter()
        .map(|it| it.to_str().unwrap().trim_end_matches('/'));
    let secrets = Vec::from_iter(paths.chain([&*process.boot_id]));

    let (copy, mut output) = (Folder::empty(), fs::read(run.path().join(OUTPUT)).unwrap());
    blank(&mut output, &secrets);
    fs::create_dir(copy.trace()).unwrap();
    for (number, file) in run.trace_files().iter().enumerate() {
        let mut trace = fs::read(file).unwrap();
        trace[HEADER_BYTES..]
            .chunks_mut(CHUNK_BYTES)
            .for_each(|it| blank_names(it, &secrets));
        fs::write(copy.trace().join(format!("{name}_{number}.hsatap")), trace).unwrap();
    }
    fs::write(copy.path().join(OUTPUT), output).unwrap();
    fs::create_dir_all(archive(name).parent().unwrap()).unwrap();
    tar(
        copy.path(),
        name,
        &[
            "--create",
            "--gzip",
            "--numeric-owner",
            "hsatap.out",
            OUTPUT,
        ],
    );
}

fn blank(bytes: &mut [u8], secrets: &[&str]) {
    for secret in secrets.iter().map(|it| it.as_bytes()) {
        while let Some(at) = bytes.windows(secret.len()).position(|it| it == secret) {
            bytes[at + 1..at + secret.len()].fill(b'x');
        }
    }
}

/// Changes the texts in a chunk of names, and gives each entry its new check.
fn blank_names(chunk: &mut [u8], secrets: &[&str]) {
    let word = |bytes: &[u8]| u64::from_le_bytes(bytes[..8].try_into().unwrap());
    if !chunk::parse_tag(word(chunk)).is_some_and(|(kind, _)| kind.holds_names()) {
        return;
    }
    let mut at = SLOT_BYTES;
    while at < chunk.len() {
        let head = Head::decode(word(&chunk[at..]));
        if head.kind != 0 {
            let (first, fixed) = chunk[at..][..8 + 8 * head.fixed_words].split_at_mut(8);
            blank(fixed, secrets);
            first.copy_from_slice(&head.encode(fixed.chunks(8).map(word)).to_le_bytes());
        }
        at += head.slots() * SLOT_BYTES;
    }
}
