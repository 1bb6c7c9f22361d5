use super::*;
use hsatap_trace::{Cause, Run};
use std::fs;
use std::path::Path;

fn write(path: &Path, run: &str, rank: &str, unix_ns: u64) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let origin = Origin {
        unix_ns,
        ..Origin::default()
    };
    Synthetic::create_with(path, &[("run", run), ("rank", rank)], 1 << 20, origin)
        .unwrap()
        .exit(1);
}

#[test]
fn the_newest_run_is_taken_whole_and_the_rest_is_mentioned() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    write(&at("z.hsatap"), "old", "0", 100);
    write(&at("node1/a.hsatap"), "new", "10", 200);
    write(&at("node2/deep/b.HSATAP"), "new", "2", 300);
    fs::write(at("junk.hsatap"), "junk").unwrap();
    fs::write(at("notes.txt"), "ignored").unwrap();
    std::os::unix::fs::symlink(folder.path(), at("loop")).unwrap();
    let run = Run::open(folder.path()).unwrap();
    assert_eq!(
        run.traces
            .iter()
            .map(|trace| trace.process.rank)
            .collect::<Vec<_>>(),
        [Some(2), Some(10)]
    );
    let warnings = run.warnings();
    assert!(
        warnings.len() == 2
            && warnings[0].contains("1 other run")
            && warnings[1].contains("junk.hsatap")
    );
    assert_eq!(
        Run::open_named(folder.path(), "old").unwrap().traces.len(),
        1
    );
    assert_eq!(&*Run::open(at("z.hsatap")).unwrap().id, "old");
}

#[test]
fn files_that_name_no_run_are_not_mixed() {
    let folder = tempfile::tempdir().unwrap();
    write(&folder.path().join("a.hsatap"), "", "0", 2);
    write(&folder.path().join("b.hsatap"), "", "1", 1);
    let run = Run::open(folder.path()).unwrap();
    assert_eq!(
        (run.traces.len(), run.traces[0].process.rank, run.other_runs),
        (1, Some(0), 1)
    );
}

#[test]
fn a_folder_without_a_readable_trace_is_refused_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    assert!(matches!(
        Run::open(folder.path()).unwrap_err().cause,
        Cause::NoTraces
    ));
    fs::write(folder.path().join("junk.hsatap"), "junk").unwrap();
    assert!(matches!(
        Run::open(folder.path()).unwrap_err().cause,
        Cause::Foreign
    ));
    assert!(
        Run::open(folder.path().join("absent"))
            .unwrap_err()
            .to_string()
            .contains("does not exist")
    );
}

#[test]
fn hundreds_of_traces_are_open_at_once() {
    let (folder, mut job) = with_queue();
    job.submit(1, Work::kernel(0).ran(20, 30));
    let path = job.file().path();
    job.exit(40);
    for copy in 1..512 {
        fs::hard_link(path, folder.path().join(format!("{copy}.hsatap"))).unwrap();
    }
    let run = Run::open(folder.path()).unwrap();
    assert_eq!(
        run.traces.iter().flat_map(|trace| trace.packets(1)).count(),
        512
    );
}
