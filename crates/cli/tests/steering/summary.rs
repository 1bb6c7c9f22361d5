//! What `hsatap run` says about traces, here made up beforehand.

use std::fs;

use hsatap_trace::synthetic::{Synthetic, Work};
use hsatap_trace::write::Origin;

use crate::{Place, succeeded};

/// A start that is later than the tool's.
const LATER: u64 = u64::MAX / 2;

/// A trace from this host whose last `unfinished` kernels never ran.
fn plant(
    place: &Place,
    file: &str,
    properties: &[(&str, &str)],
    unix_ns: u64,
    [timed, unfinished]: [u64; 2],
) {
    let path = place.path(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let system = rustix::system::uname();
    let own = [
        ("run", "this"),
        ("host", system.nodename().to_str().unwrap()),
    ];
    let origin = Origin {
        unix_ns,
        ..Origin::default()
    };
    let mut job =
        Synthetic::create_with(path, &[&own, properties].concat(), 1 << 30, origin).unwrap();
    let gpu = job.gpu();
    let (queue, kernel) = (job.queue(gpu), job.kernel("scale"));
    for time in 1..=timed + unfinished {
        let work = Work::kernel(kernel).at(time);
        job.submit(
            queue,
            if time <= timed {
                work.ran(100 * time, 100 * time + 50)
            } else {
                work
            },
        );
    }
    job.exit(1_000_000);
}

fn summary(place: &Place, flags: &[&str], variables: &[(&str, &str)]) -> String {
    let mut command = place.shell(flags, "true");
    succeeded(
        command
            .env("HSATAP_RUN", "this")
            .envs(variables.iter().copied()),
    )
    .stderr
}

#[test]
fn it_counts_this_run_only_and_says_what_to_type() {
    let place = Place::new();
    plant(&place, "my traces/a.hsatap", &[], LATER, [1200, 0]);
    plant(
        &place,
        "my traces/other.hsatap",
        &[("run", "other")],
        LATER,
        [5, 0],
    );
    plant(&place, "my traces/same-id-yesterday.hsatap", &[], 1, [7, 0]);
    assert_eq!(
        summary(&place, &["-o", "my traces"], &[]),
        "hsatap: trace in 'my traces': 1,200 kernels (1,200 timed)\nhsatap: next: hsatap report 'my traces'\n"
    );
}

#[test]
fn it_follows_placeholders_and_points_at_unfinished_work() {
    let place = Place::new();
    plant(&place, "t/pid-1/a.hsatap", &[], LATER, [1, 0]);
    plant(&place, "t/pid-22/b.hsatap", &[], LATER, [2, 1]);
    plant(&place, "t/copy/b.hsatap", &[], LATER, [2, 1]);
    assert_eq!(
        summary(&place, &["-o", "t/pid-%p"], &[]),
        "hsatap: trace from 2 processes in t: 4 kernels (3 timed, 1 unfinished)\nhsatap: next: hsatap explain t\n"
    );
}

#[test]
fn a_percent_sign_in_the_current_folder_is_no_placeholder() {
    let place = Place::new();
    plant(&place, "100%pure/hsatap.out/a.hsatap", &[], LATER, [1, 0]);
    let output = succeeded(
        place
            .shell(&["--run", "this"], "echo $HSATAP_OUTPUT")
            .current_dir(place.path("100%pure")),
    );
    assert!(
        output.stdout.ends_with("/100%%pure/hsatap.out\n"),
        "{output}"
    );
    assert!(
        output
            .stderr
            .contains("trace in hsatap.out: 1 kernel (1 timed)"),
        "{output}"
    );
}

#[test]
fn each_rank_speaks_for_itself() {
    let place = Place::new();
    for (rank, timed) in [("0", 10), ("1", 20)] {
        let properties = [("rank", rank), ("world_size", "3")];
        plant(
            &place,
            &format!("hsatap.out/{rank}.hsatap"),
            &properties,
            LATER,
            [timed, 0],
        );
    }
    let of_rank = |rank| {
        summary(
            &place,
            &["--ranks", "0-1"],
            &[("PMI_RANK", rank), ("PMI_SIZE", "3")],
        )
    };
    assert_eq!(
        of_rank("1"),
        "hsatap: rank 1: trace in hsatap.out: 20 kernels (20 timed)\n"
    );
    assert_eq!(
        of_rank("2"),
        "hsatap: rank 2: no trace: HSATAP_RANKS=0-1 leaves this rank out\n"
    );
    // Here the ranks belong to a launcher that we started.
    assert!(summary(&place, &[], &[("PMI_RANK", "0"), ("PMI_SIZE", "2")]).contains("30 kernels"));
}

#[test]
fn after_a_restart_it_counts_the_last_attempt() {
    let place = Place::new();
    for (attempt, start, kernels) in [("0", LATER, [3, 1]), ("1", LATER + 1, [5, 0])] {
        let properties = [("attempt", attempt), ("attempt_slot", "0")];
        let file = format!("hsatap.out/{attempt}.hsatap");
        plant(&place, &file, &properties, start, kernels);
    }
    assert_eq!(
        summary(&place, &[], &[]),
        "hsatap: this is the last of 2 launches or attempts; `hsatap runs hsatap.out` lists them\n\
         hsatap: trace in hsatap.out: 5 kernels (5 timed)\nhsatap: next: hsatap report hsatap.out\n"
    );
}

#[test]
fn an_empty_or_missing_trace_has_a_reason() {
    let place = Place::new();
    assert!(summary(&place, &["--mode", "off"], &[]).contains("no trace: HSATAP_MODE is off"));
    assert!(
        summary(&place, &["--ranks", "5"], &[]).contains("no process has a rank in HSATAP_RANKS=5")
    );
    assert!(!place.path("hsatap.out").exists());
    plant(&place, "hsatap.out/a.hsatap", &[], LATER, [0, 0]);
    assert!(summary(&place, &[], &[]).contains("the trace is empty: the program"));
}

#[test]
fn a_pattern_that_chose_nothing_is_pointed_out() {
    let place = Place::new();
    plant(&place, "hsatap.out/a.hsatap", &[], LATER, [1, 0]);
    let said = summary(
        &place,
        &["--serialize", "scale,gemm", "--include", "^sca"],
        &[],
    );
    assert!(
        said.contains("HSATAP_SERIALIZE=scale,gemm matches no"),
        "{said}"
    );
    assert!(!said.contains("HSATAP_INCLUDE"), "{said}");
    let is_blamed = |start| {
        summary(&place, &["--include", "gemm", "--start", start], &[]).contains("matches no")
    };
    assert_eq!(["on", "paused"].map(is_blamed), [true, false]);
}

#[test]
fn commands_read_where_run_writes_unless_told_otherwise() {
    let place = Place::new();
    plant(&place, "hsatap.out/a.hsatap", &[], LATER, [1, 0]);
    plant(&place, "t/0/a.hsatap", &[], LATER, [2, 0]);
    let kernels = |output| {
        let mut command = place.hsatap(&["order", "--json"]);
        succeeded(command.env("HSATAP_OUTPUT", output))
            .stdout
            .lines()
            .count()
    };
    assert_eq!(["", "t", "t/%r"].map(kernels), [1, 2, 2]);
}
