//! `hsatap export` and `report --html` as commands. `consumer-tests/` checks what they write.

use std::fs;
use std::path::{Path, PathBuf};

use hsatap_cli::{Captured, capture};
use hsatap_trace::synthetic::{Synthetic, Work};
use serde_json::Value;
use tempfile::TempDir;

const FORMATS: [&str; 5] = ["perfetto", "chrome", "csv", "rpd", "parquet"];

/// A folder with a run in `run/`.
struct Place(TempDir);

impl Place {
    /// Each rank runs each of the kernels once, a millisecond apart.
    fn with(ranks: u64, names: &[impl AsRef<[u8]>]) -> Self {
        let place = Self(TempDir::new().unwrap());
        fs::create_dir(place.path("run")).unwrap();
        for rank in 0..ranks {
            let (path, text) = (place.path(&format!("run/{rank}.hsatap")), rank.to_string());
            let mut trace = Synthetic::create(path, &[("rank", &text)]).unwrap();
            let gpu = trace.gpu();
            let queue = trace.queue(gpu);
            for (name, number) in names.iter().zip(1..) {
                let start = number * 1_000_000 + rank;
                trace.submit(
                    queue,
                    Work::kernel(trace.kernel(name)).ran(start, start + 77 + number),
                );
            }
            trace.exit(0);
        }
        place
    }

    fn new() -> Self {
        Self::with(2, &["first", "=second(\"a,b\")", "third\nline"])
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Runs a command line in which `@NAME` stands for a path in the folder.
    fn run(&self, line: &str) -> Captured {
        let word = |word: &str| {
            word.strip_prefix('@')
                .map_or(word.into(), |name| self.path(name))
        };
        capture(line.split(' ').map(word))
    }

    fn succeed(&self, line: &str) -> Captured {
        let result = self.run(line);
        assert_eq!(result.status, 0, "{line}: {}", result.stderr);
        result
    }

    fn refuse(&self, line: &str, cause: &str) {
        let before = contents(self.0.path());
        let result = self.run(line);
        assert_eq!(result.status, 2, "{line}");
        assert!(result.stderr.contains(cause), "{line}: {}", result.stderr);
        assert!(contents(self.0.path()) == before, "{line} changed a file");
    }

    fn order(&self, trace: &str) -> Vec<[Value; 6]> {
        let fields = ["name", "gpu", "queue", "dispatch", "start_ns", "end_ns"];
        let row = |line| {
            let row: Value = serde_json::from_str(line).unwrap();
            fields.map(|field| row[field].clone())
        };
        self.succeed(&format!("order {trace} --json"))
            .stdout
            .lines()
            .map(row)
            .collect()
    }
}

fn contents(path: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut all = vec![(path.to_owned(), fs::read(path).unwrap_or_default())];
    for entry in fs::read_dir(path).into_iter().flatten() {
        all.extend(contents(&entry.unwrap().path()));
    }
    all.sort();
    all
}

#[test]
fn nothing_is_replaced_without_force() {
    let place = Place::new();
    let exports = FORMATS.map(|format| format!("export @run --format {format} -o @new/{format}"));
    for line in exports
        .iter()
        .map(String::as_str)
        .chain(["report @run --html @page.html"])
    {
        place.succeed(line);
        place.refuse(line, "add --force");
        place.succeed(&format!("{line} --force"));
    }
}

#[test]
fn one_existing_file_stops_a_whole_folder() {
    let place = Place::new();
    place.succeed("export @run --format parquet -o @data --rank 1");
    place.refuse("export @run --format parquet -o @data", "already exists");
    place.succeed("export @run --format parquet -o @data --rank 0");
}

#[test]
fn force_never_replaces_the_trace_a_folder_or_a_link() {
    let place = Place::new();
    place.succeed("export @run --format csv -o @k.csv");
    std::os::unix::fs::symlink(place.path("k.csv"), place.path("link")).unwrap();
    place.refuse("export @run -f rpd -o @run/0.hsatap --force", "being read");
    place.refuse("export @k.csv -f csv -o @k.csv --force", "being read");
    place.refuse("report @k.csv --html @k.csv --force", "being read");
    place.refuse(
        "export @run -f perfetto -o @run --force",
        "name a regular file",
    );
    place.refuse(
        "export @run -f perfetto -o @link --force",
        "name a regular file",
    );
    place.refuse("export @run -f parquet -o @k.csv --force", "cannot create");
    place.refuse("export @run -f chrome -o -", "name a file");
}

#[test]
fn filters_choose_what_each_format_holds() {
    let place = Place::new();
    for format in FORMATS {
        let export = |filters| {
            place.succeed(&format!(
                "export @run -f {format} -o @{format} --force {filters}"
            ))
        };
        assert!(export("--gpu 0").stderr.contains("wrote 6 timed kernels"));
        assert!(
            export("--rank 1 --from 1.5ms")
                .stderr
                .contains("wrote 2 timed kernels")
        );
        assert!(
            export("--name absent")
                .stderr
                .contains("the filters match none")
        );
    }
    place.succeed("export @run -f csv -o @k.csv --name first");
    assert_eq!(place.order("@k.csv"), place.order("@run --name first"));
    place.refuse(
        "export @run -f csv -o @none --rank 9",
        "match none of the run's processes",
    );
}

#[test]
fn every_reading_command_takes_an_exported_csv_file() {
    let place = Place::new();
    place.succeed("export @run --format CSV -o @k.csv");
    assert_eq!(place.order("@k.csv").len(), 6);
    assert_eq!(place.order("@k.csv"), place.order("@run"));
    place.succeed("diff @run @k.csv");
    for format in FORMATS {
        let result = place.succeed(&format!("export @k.csv --format {format} -o @{format}"));
        assert!(result.stderr.contains("wrote 6 timed kernels"));
    }
    let report: Value =
        serde_json::from_str(&place.succeed("report @k.csv --json").stdout).unwrap();
    assert_eq!(report["gaps"][0]["cause"], "unknown");
    assert_eq!(report["queues"][0]["latency"], Value::Null);
}

#[test]
fn the_page_stays_small_with_many_long_names() {
    let name = |number| format!("kernel_{number}_{}", "</\x01".repeat(1000));
    let place = Place::with(1, &(0..2100).map(name).collect::<Vec<_>>());
    place.succeed("report @run --html @page.html");
    let page = fs::read_to_string(place.path("page.html")).unwrap();
    assert!(page.len() < hsatap_export::page::MAX_BYTES);
    assert!(page.contains("of the 2100 kernels"));
    assert_eq!(page.matches("</script").count(), 2);
}

#[test]
fn steps_survive_the_csv_where_a_queue_runs_ahead() {
    let place = Place(TempDir::new().unwrap());
    let mut job = Synthetic::create(place.path("run.hsatap"), &[]).unwrap();
    let gpu = job.gpu();
    let (main, loader) = (job.queue(gpu), job.queue(gpu));
    let [load, forward, backward] =
        ["load", "forward", "backward"].map(|name| Work::kernel(job.kernel(name)));
    for n in 1..=4 {
        let begin = n * 1_000;
        job.submit(loader, load.at(n * 10).ran(n * 100, n * 100 + 50));
        job.submit(main, forward.at(n * 10 + 1).ran(begin, begin + 401));
        job.submit(main, backward.at(n * 10 + 2).ran(begin + 401, begin + 999));
    }
    job.exit(0);
    place.succeed("export @run.hsatap --format csv -o @kernels.csv");
    let [original, imported] = ["run.hsatap", "kernels.csv"].map(|trace| {
        let report = place.succeed(&format!("report @{trace} --json")).stdout;
        serde_json::from_str::<Value>(&report).unwrap()["steps"]["each"].take()
    });
    assert_eq!(original.as_array().unwrap().len(), 4);
    assert_eq!(imported, original);
}

#[test]
fn metrics_count_overlapping_kernels_once_and_give_the_latest_step() {
    const MS: u64 = 1_000_000;
    let place = Place::with(0, &[""; 0]);
    let mut job = Synthetic::create(place.path("run/a.hsatap"), &[("rank", "3")]).unwrap();
    let gpus = [job.gpu(), job.gpu()];
    let queues = [job.queue(gpus[1]), job.queue(gpus[1])];
    let [forward, backward] = ["forward", "backward"].map(|name| Work::kernel(job.kernel(name)));
    for ms in [10, 20, 30, 40, 50, 75] {
        job.submit(queues[0], forward.ran(ms * MS, (ms + 3) * MS));
        job.submit(queues[1], backward.ran((ms + 2) * MS, (ms + 4) * MS));
    }
    job.submit(queues[1], backward.at(100 * MS));
    job.kill(20_100 * MS);
    place.succeed("export @run -f prometheus -o @job.prom");
    let text = fs::read_to_string(place.path("job.prom")).unwrap();
    let labels = r#"run="synthetic",host="node0",pid="1003",rank="3",trace="a""#;
    for sample in [
        r#"hsatap_verdict{,verdict="stuck-kernel"} 1"#,
        r#"hsatap_verdict{,verdict="finished"} 0"#,
        "hsatap_oldest_unfinished_seconds{} 20.000000000",
        r#"hsatap_kernels_total{,gpu="0"} 0"#,
        r#"hsatap_kernels_total{,gpu="1"} 13"#,
        r#"hsatap_busy_seconds_total{,gpu="1"} 0.024000000"#,
        r#"hsatap_step_seconds{,gpu="1"} 0.025000000"#,
    ] {
        let line = sample.replace('{', &format!("{{{labels}"));
        assert!(text.lines().any(|it| it == line), "no {line} in {text}");
    }
}

#[test]
fn metrics_replace_only_earlier_metrics() {
    let place = Place::new();
    (0..2).for_each(|_| _ = place.succeed("export @run -f prometheus -o @job.prom"));
    fs::write(place.path("other.prom"), "theirs 1\n").unwrap();
    assert_eq!(
        place.run("export @run -f prometheus -o @other.prom").status,
        2
    );
    assert_eq!(fs::read(place.path("other.prom")).unwrap(), b"theirs 1\n");
}

#[test]
fn the_latest_step_is_not_that_of_a_phase_that_is_over() {
    let place = Place::with(0, &[""; 0]);
    let mut job = Synthetic::create(place.path("run/a.hsatap"), &[]).unwrap();
    let gpu = job.gpu();
    let (queue, mut ns) = (job.queue(gpu), 100);
    for (names, steps, kernel_ns) in [(["a", "b"], 100, 10), (["c", "d"], 20, 500)] {
        for kernel in names.map(|name| job.kernel(name)).repeat(steps) {
            job.submit(queue, Work::kernel(kernel).ran(ns, ns + kernel_ns));
            ns += kernel_ns;
        }
    }
    job.exit(0);
    place.succeed("export @run -f prometheus -o @job.prom");
    let text = fs::read_to_string(place.path("job.prom")).unwrap();
    assert!(text.ends_with("gpu=\"0\"} 0.000001000\n"), "{text}");
}
