//! `hsatap export` and `report --html` as commands. `consumer-tests/` checks what they write.

use std::fs;
use std::path::{Path, PathBuf};

use hsatap_cli::{Captured, capture};
use hsatap_trace::format::event::CallPart;
use hsatap_trace::synthetic::{Synthetic, Work};
use hsatap_trace::{Activity, Context};
use serde_json::Value;
use tempfile::TempDir;

const FORMATS: [&str; 6] = ["perfetto", "chrome", "csv", "rpd", "parquet", "folded"];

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

    /// One process with a GPU and a queue, which `fill` gets.
    fn of_job(fill: impl FnOnce(&mut Synthetic, u32)) -> Self {
        let place = Self::with(0, &[""; 0]);
        let mut job = Synthetic::create(place.path("run/a.hsatap"), &[]).unwrap();
        let gpu = job.gpu();
        let queue = job.queue(gpu);
        fill(&mut job, queue);
        job.exit(0);
        place
    }

    /// A kernel and a copy on each of these streams.
    fn with_streams(streams: &[Option<u32>]) -> Self {
        Self::of_job(|job, queue| {
            let kernel = Work::kernel(job.kernel("k"));
            for (&stream, ns) in streams.iter().zip((101..).step_by(100)) {
                let context = job.context(Context {
                    stream,
                    ..Context::default()
                });
                job.submit(queue, kernel.context(context).ran(ns, ns + 32));
                let copy = Work::copy(None, Some(0), 8, &[]).context(context);
                job.copy(copy.ran(ns + 40, ns + 50));
            }
        })
    }

    fn exported(&self, format: &str, filters: &str) -> String {
        self.succeed(format!("export @run -f {format} -o @out --force {filters}").trim_end());
        fs::read_to_string(self.path("out")).unwrap()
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

#[test]
fn streams_survive_the_csv_and_none_is_invented() {
    let after_csv = |streams: &[Option<u32>]| {
        let place = Place::with_streams(streams);
        place.succeed("export @run -f csv -o @k.csv");
        let lines = place.succeed("order @k.csv --json").stdout;
        let stream = |line| serde_json::from_str::<Value>(line).unwrap()["stream"].as_u64();
        Vec::from_iter(lines.lines().map(stream))
    };
    assert_eq!(
        after_csv(&[Some(7), Some(0), Some(2)]),
        [Some(7), Some(0), Some(2)]
    );
    assert_eq!(after_csv(&[None, None]), [None, None]);

    let place = Place::with_streams(&[Some(7)]);
    place.succeed("export @run -f csv -o @tables");
    let copies = fs::read_to_string(place.path("tables/node0_1000_memory_copy_trace.csv")).unwrap();
    assert!(copies.contains("_HOST_TO_DEVICE\",7,"), "{copies}");
}

#[test]
fn chrome_gives_each_row_a_positive_number_of_its_own() {
    let numbers = |streams: &[Option<u32>], filters| {
        let text = Place::with_streams(streams).exported("chrome", filters);
        let document: Value = serde_json::from_str(&text).unwrap();
        let events = document["traceEvents"].as_array().unwrap().iter();
        Vec::from_iter(events.filter_map(|event| {
            let number = event["args"]["stream"].as_u64()?;
            assert_eq!(event["tid"], number);
            Some(number)
        }))
    };
    assert_eq!(numbers(&[None], ""), [1, 2]);
    assert_eq!(
        numbers(&[None, Some(0), Some(1)], ""),
        [1001, 1002, 1000, 1000, 1, 1]
    );
    assert_eq!(
        numbers(&[Some(0), Some(1000)], ""),
        [10_000, 10_000, 1000, 1000]
    );
    assert_eq!(numbers(&[Some(0), Some(1000)], "--stream 0"), [10_000; 2]);
}

#[test]
fn folded_stacks_go_from_ranges_through_lines_and_graphs_to_kernels() {
    let place = Place::of_job(|job, queue| {
        let (thread, epoch) = (job.thread(1000, "main"), job.range("# epoch;1", 0));
        job.range_instance(epoch, thread, 1, Some(9000));
        let frame = job.frames(&[("<module>", "/a/t.py", 3), ("f\n", "/a/x;y.py", 8)]);
        let [scale, odd] = ["_Z5scalePf", "k;2"].map(|name| Work::kernel(job.kernel(name)));
        for (step, graph) in [(1, 0), (2, 0), (3, 4)] {
            let (range, ns) = (job.range(format!("step {step}"), epoch), step * 1000);
            job.range_instance(range, thread, ns - 10, Some(ns + 10));
            let stream = Some(graph);
            let context = job.context(Context {
                thread,
                range,
                frame,
                graph,
                stream,
                ..Context::default()
            });
            job.submit(queue, scale.context(context).at(ns).ran(ns, ns + 100));
        }
        job.submit(queue, odd.ran(10_000, 10_007));
        job.submit(queue, odd.at(11_000));
    });
    let callers = r"\u{23} epoch\u{3b}1;step N;<module> (t.py:3);f\n (x\u{3b}y.py:8)";
    let in_graph = format!("{callers};graph 4;scale 100\n");
    let all = format!("{in_graph}{callers};scale 200\nk\\u{{3b}}2 7\n");
    assert_eq!(place.exported("folded", ""), all);
    assert_eq!(place.exported("folded", "--stream 4"), in_graph);
}

#[test]
fn the_page_stays_small_with_many_streams_nodes_calls_and_lines() {
    let place = Place::of_job(|job, queue| {
        let (thread, kernel) = (job.thread(1000, "main"), Work::kernel(job.kernel("k")));
        for number in 1..=2600 {
            let (text, ns) = (
                format!("{number}{}", "</\x01".repeat(300)),
                u64::from(number) * 10_000,
            );
            let context = job.context(Context {
                thread,
                function: job.text(&text),
                activity: Some(Activity::Launching),
                frame: job.frames(&[(&text, &text, number)]),
                stream: Some(number),
                graph: number,
                ..Context::default()
            });
            job.call_event(&CallPart {
                host_tick: ns,
                context,
                queue,
                continues: false,
                amount: 1,
                source: None,
                destination: None,
            });
            job.host_call(context, ns - 1000, ns + 10);
            for start in (ns + 20..).step_by(10).take(10) {
                job.submit(queue, kernel.context(context).at(ns).ran(start, start + 5));
            }
        }
    });
    place.succeed("report @run --html @page.html");
    let page = fs::read_to_string(place.path("page.html")).unwrap();
    assert!(page.len() < hsatap_export::page::MAX_BYTES);
    for note in [
        "of the 2600 streams",
        "of the 2600 launch sites",
        "lack their node, line or shape",
    ] {
        assert!(page.contains(note), "{note}");
    }
    assert_eq!(page.matches("</script").count(), 2);
}
