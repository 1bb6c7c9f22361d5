//! `hsatap run` stands in for the program, or says why it cannot.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use shim_tests::{Process, Signal, wait_until};

use crate::{Place, assert_refused, succeeded};

const LIMIT: Duration = Duration::from_secs(120);

#[test]
fn output_arguments_and_status_are_the_programs() {
    let script = r#"printf '%s|' "$@"; echo mine >&2; exit 7"#;
    let output = Process::output(
        Place::new()
            .shell(&[], script)
            .args(["sh", "a b", "--mode", ""]),
    );
    assert_eq!(
        (output.status.code(), &*output.stdout),
        (Some(7), "a b|--mode||")
    );
    assert!(
        output
            .stderr
            .starts_with("mine\nhsatap: no trace: the program never started"),
        "{output}"
    );
}

#[test]
fn it_dies_of_the_programs_signal() {
    for signal in [libc::SIGTERM, libc::SIGSEGV, libc::SIGKILL, libc::SIGPIPE] {
        let output = Process::output(
            &mut Place::new().shell(&[], &format!("ulimit -c 0; kill -{signal} $$")),
        );
        assert_eq!(output.status.signal(), Some(signal), "{output}");
        assert!(
            !output.status.core_dumped() && output.stderr.contains("no trace"),
            "{output}"
        );
    }
}

#[test]
fn signals_are_passed_on() {
    let place = Place::new();
    for signal in [Signal::TERM, Signal::USR1, Signal::USR2, Signal::ALARM] {
        let script = format!(
            "trap 'exit 42' {}; echo ready; while :; do sleep 0.05; done",
            signal.as_raw()
        );
        let job = Process::start(&mut place.shell(&[], &script), LIMIT);
        job.wait_for_text("ready");
        job.signal(signal);
        assert_eq!(job.wait().status.code(), Some(42), "{signal:?}");
    }
}

#[test]
fn ctrl_c_reaches_the_program_once() {
    let program = "import signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print('ready', flush=True)
print('senders', signal.sigwaitinfo([signal.SIGINT]).si_pid, signal.sigtimedwait([signal.SIGINT], 0.5))";
    let terminal = "import os, pty, sys
pid, terminal = pty.fork()
if pid == 0: os.execv(sys.argv[1], sys.argv[1:])
lines = open(terminal)
lines.readline()
os.write(terminal, b'\\x03')
print(lines.readline())
sys.exit(os.waitpid(pid, 0)[1] != 0)";
    let place = Place::new();
    let mut command = place.command("python3");
    command.args(["-c", terminal]).arg(shim_tests::tool_path());
    let output = succeeded(command.args(["run", "python3", "-c", program]));
    assert!(output.stdout.contains("senders 0 None"), "{output}");
}

#[test]
fn killing_it_kills_the_program() {
    let place = Place::new();
    let job = Process::start(&mut place.shell(&[], "echo $$; exec sleep 600"), LIMIT);
    job.wait_for_text("\n");
    job.signal(Signal::KILL);
    let status = format!("/proc/{}/status", job.stdout().trim());
    wait_until("the program is dead", || {
        fs::read_to_string(&status).map_or(true, |status| status.contains("zombie"))
    });
}

#[test]
fn ignored_and_blocked_signals_are_inherited_as_they_were() {
    let place = Place::new();
    let signals = |wrapper: &[&std::path::Path]| {
        let mut command = place.command("env");
        command
            .args(["--ignore-signal=HUP,CHLD", "--block-signal=USR1"])
            .args(wrapper);
        let status = succeeded(command.args(["grep", "^Sig[BI]", "/proc/self/status"])).stdout;
        // Signals from 32 up belong to the C library.
        status
            .lines()
            .map(|line| line[line.len() - 7..].to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        signals(&[&shim_tests::tool_path(), "run".as_ref()]),
        signals(&[])
    );
}

#[test]
fn flags_override_variables_and_reach_the_program() {
    let place = Place::new();
    let flags = [
        "--mode",
        "light",
        "--markers=5 ms",
        "-o",
        "a b/%r",
        "--stacks",
    ];
    let script =
        "cd /; echo $HSATAP_MODE,$HSATAP_MARKERS,$HSATAP_STACKS,$HSATAP_DEVICES,$HSATAP_OUTPUT";
    let variables = [("HSATAP_MODE", "bad"), ("HSATAP_DEVICES", "1")];
    let output = succeeded(place.shell(&flags, script).envs(variables));
    assert_eq!(
        output.stdout,
        format!("light,5 ms,1,1,{}\n", place.path("a b/%r").display())
    );
}

#[test]
fn flags_are_taken_as_people_type_them() {
    let flags = "run --mode off --mode light --gpu 1 --rank 2 --serialise all --stacks";
    let place = Place::new();
    let words: Vec<_> = flags.split(' ').chain(["printenv"]).collect();
    let variables = succeeded(&mut place.hsatap(&words)).stdout;
    for setting in [
        "MODE=light",
        "DEVICES=1",
        "RANKS=2",
        "SERIALIZE=all",
        "STACKS=1",
    ] {
        assert!(
            variables.contains(&format!("HSATAP_{setting}\n")),
            "{variables}"
        );
    }
}

#[test]
fn each_run_has_its_own_id_unless_it_shares_a_launch() {
    let place = Place::new();
    let id = |variables: &[(&str, &str)]| {
        succeeded(
            place
                .shell(&[], "printf %s $HSATAP_RUN")
                .envs(variables.iter().copied()),
        )
        .stdout
    };
    assert_ne!(id(&[]), id(&[]));
    assert_eq!(id(&[("HSATAP_RUN", "mine")]), "mine");
    assert_eq!(
        id(&[("OMPI_COMM_WORLD_RANK", "1"), ("PMIX_NAMESPACE", "job7")]),
        "job7"
    );
}

#[test]
fn the_users_preloads_are_kept_and_the_shim_is_loaded_once() {
    let place = Place::new();
    let library = succeeded(&mut place.hsatap(&["lib"])).stdout;
    let library = library.trim();
    let script = "echo $LD_PRELOAD; grep -o -m1 libresolv /proc/$$/maps; grep -o -m1 libhsatap /proc/$$/maps";
    let given = format!("libresolv.so.2 {library}:libm.so.6");
    let output = succeeded(place.shell(&[], script).env("LD_PRELOAD", given));
    assert_eq!(
        output.stdout,
        format!("{library}:libresolv.so.2:libm.so.6\nlibresolv\nlibhsatap\n")
    );
}

#[test]
fn bad_settings_are_refused_before_the_program_runs() {
    let place = Place::new();
    let run = |flags| place.shell(flags, "echo ran");
    assert_refused(
        &mut run(&["--mode", "ful"]),
        2,
        "--mode: HSATAP_MODE=\"ful\"",
    );
    assert_refused(run(&[]).env("HSATAP_WATCHDOG", "5"), 2, "needs a unit");
    assert_refused(
        run(&[]).env("HSATAP_MAKERS", "5"),
        2,
        "did you mean HSATAP_MARKERS?",
    );
    place.program("file", "", 0o644);
    assert_refused(&mut run(&["-o", "file/traces"]), 2, "is not a folder");
    assert_refused(&mut run(&["-o", "/proc/traces"]), 2, "no file can be made");
    assert_refused(&mut run(&["--include", "a", "--include", "b"]), 2, "'a|b'");
    assert_refused(&mut run(&["--stacks", "1"]), 2, "write --stacks=1");
}

#[test]
fn a_program_that_cannot_start_ends_as_in_a_shell() {
    let place = Place::new();
    place.program("data", "", 0o644);
    place.program("windows", "#!/bin/sh\r\n", 0o755);
    place.program("orphan", "#!/no/such/shell\n", 0o755);
    for (program, status, reason) in [
        ("no-such\nprogram", 127, "command not found"),
        ("windows", 127, "write ./windows"),
        ("./windows", 127, "Windows line ends"),
        ("./orphan", 127, "interpreter"),
        ("./data", 126, "chmod +x"),
        ("/", 126, "it is a folder"),
        ("A=/b", 127, "variables go in front"),
        ("./windows -x", 127, "leave out the quotes"),
    ] {
        assert_refused(&mut place.hsatap(&["run", program]), status, reason);
    }
}

#[test]
fn programs_that_ignore_preloads_are_refused() {
    let place = Place::new();
    place.program("main.c", "int main(void) { return 0; }", 0o644);
    for (name, linking) in [
        ("static", "-static"),
        ("pie", "-static-pie"),
        ("setuid", "-pie"),
    ] {
        succeeded(
            place
                .command("cc")
                .args(["main.c", "-fPIE", linking, "-o", name]),
        );
    }
    place.chmod("setuid", 0o4755);
    place.program("script", "#! ./static -x\n", 0o755);
    place.program("by-env", "#!/usr/bin/env -S A=b ./script\n", 0o755);
    for (program, reason) in [
        ("./static", "it is statically linked"),
        ("pie", "it is statically linked"),
        ("./setuid", "it is set-uid"),
        ("./script", "its interpreter ./static is statically linked"),
        ("./by-env", "its interpreter ./static is statically linked"),
    ] {
        assert_refused(
            place.hsatap(&["run", program]).env("PATH", place.path("")),
            2,
            reason,
        );
    }

    place.program("harmless", "#!/bin/sh\n", 0o4755);
    succeeded(&mut place.hsatap(&["run", "./harmless"]));
    succeeded(&mut place.hsatap(&["run", "/lib64/ld-linux-x86-64.so.2", "/bin/true"]));
}
