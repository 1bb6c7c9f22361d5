//! The Prometheus export of a live job, as Prometheus's own tools see it.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use shim_tests::{Process, Scenario, Signal, Stack, on_stacks, prepared, tool, wait_until};

on_stacks!([rocm_7_2], all adds []: node_exporter_serves_a_live_jobs_verdict);

const TIME_LIMIT: Duration = Duration::from_secs(120);

/// Starts node_exporter on a free loopback port, with the text files of `folder` alone.
fn serve(folder: &Path) -> (Process, String) {
    let address = TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr());
    let address = address.unwrap().to_string();
    let mut command = Command::new(prepared("prometheus", &[]).join("prometheus-node-exporter"));
    command.args(["--collector.disable-defaults", "--collector.textfile"]);
    command.arg(format!(
        "--collector.textfile.directory={}",
        folder.display()
    ));
    command.arg(format!("--web.listen-address={address}"));
    let server = Process::start(&mut command, TIME_LIMIT);
    server.wait_for_text("TLS is disabled");
    (server, address)
}

fn scrape(address: &str) -> String {
    let (mut stream, mut page) = (TcpStream::connect(address).unwrap(), String::new());
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    page
}

fn value(page: &str, metric: &str, label: &str) -> Option<f64> {
    let mut lines = page.lines();
    let line = lines.find(|line| line.starts_with(metric) && line.contains(label))?;
    line.rsplit(' ').next()?.parse().ok()
}

fn node_exporter_serves_a_live_jobs_verdict(stack: Stack) {
    // The first call may download for longer than the job may run.
    prepared("prometheus", &[]);
    let job = Scenario::new(stack, "hsa", "stalls_twice")
        .software_gpu()
        .env("HSATAP_RUN", "a \"run\" \\ with {marks}")
        .spawn();
    let file = job.path().join("job.prom");
    let mut command = tool::command();
    command.args([
        "export",
        "--format=prometheus",
        "--watch",
        "--interval=50ms",
    ]);
    command.args(["--stuck-after=300ms", "--output"]).arg(&file);
    let export = Process::start(command.arg(job.trace()), TIME_LIMIT);
    let (server, address) = serve(job.path());

    for (verdict, kernels, cue) in [
        ("stuck-kernel", 1.0, "first"),
        ("waits-for-host", 5.0, "second"),
    ] {
        let mut page = String::new();
        wait_until(verdict, || {
            page = scrape(&address);
            assert_eq!(value(&page, "node_textfile_scrape_error", ""), Some(0.0));
            value(&page, "hsatap_verdict", verdict) == Some(1.0)
        });
        assert_eq!(value(&page, "hsatap_stuck", ""), Some(1.0));
        assert_eq!(
            value(&page, "hsatap_kernels_total", "gpu=\"0\""),
            Some(kernels)
        );
        for metric in [
            "hsatap_oldest_unfinished_seconds",
            "hsatap_busy_seconds_total",
        ] {
            assert!(value(&page, metric, "") > Some(0.2), "{page}");
        }
        let mut check = Command::new(prepared("prometheus", &[]).join("promtool"));
        let check = check
            .args(["check", "metrics"])
            .stdin(File::open(&file).unwrap());
        let checked = check.output().expect("promtool");
        assert!(
            checked.status.success() && checked.stderr.is_empty(),
            "{checked:?}"
        );
        job.cue(cue);
    }
    let run = job.wait();
    run.output.assert_success();
    let serves = |verdict| value(&scrape(&address), "hsatap_verdict", verdict) == Some(1.0);
    wait_until("the job has finished", || serves("finished"));
    let next = Scenario::new(stack, "hsa", "stuck_kernel").software_gpu();
    let next = next.env("HSATAP_OUTPUT", run.trace()).spawn();
    wait_until("the next job is stuck", || serves("stuck-kernel"));
    next.kill();
    export.signal(Signal::TERM);
    export.wait().assert_killed_by(Signal::TERM);
    server.signal(Signal::KILL);
}
