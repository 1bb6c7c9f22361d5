//! `report`, `order` and `diff` as a user sees them.
//!
//! The expected tables are in `tables/`. `UPDATE_TABLES=1 cargo test` rewrites them.

use std::path::Path;

use hsatap_cli::{Captured, capture, capture_at};
use hsatap_trace::synthetic::{Synthetic, Work};
use hsatap_trace::{Context, Kind, NoteKind};
use serde_json::Value;
use tempfile::TempDir;

const US: u64 = 1_000;

struct Made(TempDir);

impl Made {
    fn new(properties: &[(&str, &str)], fill: impl FnOnce(&mut Synthetic, [u32; 2])) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut job = Synthetic::create(folder.path().join("a.hsatap"), properties).unwrap();
        let gpu = job.gpu();
        let queues = [job.queue(gpu), job.queue(gpu)];
        fill(&mut job, queues);
        job.exit(0);
        Self(folder)
    }

    fn path(&self) -> &str {
        self.0.path().to_str().unwrap()
    }
}

/// Eight steps, each with a copy, a kernel in two shapes, two queues and a late host.
fn training(gemm_us: u64) -> Made {
    Made::new(&[("env.GPU_MAX_HW_QUEUES", "2")], |job, [main, side]| {
        let symbol = job.symbol("_Z4gemmIfEvPT_");
        let [wide, narrow] =
            [[512, 512, 1], [512, 64, 1]].map(|grid| job.launch(symbol, grid, [16, 16, 1]));
        let [fill, scale] =
            ["__amd_rocclr_fillBufferAligned", "scale"].map(|name| job.kernel(name));
        let (thread, range) = (job.thread(1, "main"), job.range("step", 0));
        let context = job.context(Context {
            thread,
            range,
            ..Context::default()
        });
        for begin in (1..=8).map(|step| step * 2_000 * US) {
            let ran = |work: Work, start, us| {
                work.context(context)
                    .at(begin)
                    .ran(begin + start * US, begin + (start + us) * US)
            };
            job.range_instance(range, thread, begin, Some(begin + US));
            job.submit(main, ran(Work::kernel(fill), 10, 20));
            job.copy(ran(Work::copy(None, Some(0), 4 << 20, &[]), 10, 200).signal(8));
            job.submit(main, ran(Work::barrier_and(&[8]), 30, 182));
            job.submit(main, ran(Work::kernel(wide), 215, gemm_us));
            job.submit(side, ran(Work::kernel(scale), 300, 50).at(begin + US));
            job.submit(
                main,
                ran(Work::kernel(narrow), 215 + gemm_us, 100).at(begin + 2 * US),
            );
        }
        job.submit(
            main,
            Work::new(Kind::Tag, job.text("done")).ran(18_000 * US, 18_001 * US),
        );
        job.note(
            NoteKind::UntracedQueue,
            1,
            "A cooperative queue on GPU 0 is not traced.",
        );
    })
}

#[track_caller]
fn assert_table(name: &str, output: &Captured) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/tables/{name}.txt"));
    if std::env::var_os("UPDATE_TABLES").is_some() {
        std::fs::write(&path, &output.stdout).unwrap();
    }
    let expected = std::fs::read_to_string(path).unwrap();
    assert!(
        output.stdout == expected,
        "{}{}",
        output.stdout,
        output.stderr
    );
    assert!(output.stdout.lines().all(|line| line.chars().count() <= 80));
}

#[test]
fn the_tables_at_80_columns() {
    let (before, after) = (training(800), training(900));
    assert_table("report", &capture_at(Some(80), ["report", before.path()]));
    assert_table(
        "order",
        &capture_at(Some(80), ["order", before.path(), "--to", "6ms"]),
    );
    assert_table(
        "diff",
        &capture_at(Some(80), ["diff", before.path(), after.path()]),
    );
}

#[test]
fn the_json_has_its_documented_keys() {
    let trace = training(800);
    let report: Value =
        serde_json::from_str(&capture(["report", trace.path(), "--json"]).stdout).unwrap();
    let expected = [
        ("/kernels/submitted", 32),
        ("/injected/markers", 1),
        ("/busy_ns", 8 * 920 * US),
        ("/top/0/calls", 16),
        ("/top/0/total_ns", 8 * 900 * US),
        ("/steps/count", 8),
        ("/processes/0/pid", 1000),
    ];
    for (key, value) in expected {
        assert_eq!(report.pointer(key), Some(&value.into()), "{key}");
    }
    assert_eq!(report["top"][0]["name"], "void gemm<float>(float*)");
    assert_eq!(report["processes"][0]["state"], "exited");

    let order = capture(["order", trace.path(), "--json"]).stdout;
    let row: Value = serde_json::from_str(order.lines().nth(1).unwrap()).unwrap();
    let expected = serde_json::json!({
        "name": "scale", "short_name": "scale", "pid": 1000, "rank": null, "gpu": 0, "queue": 2,
        "dispatch": 0, "submit_ns": 2_001_000, "start_ns": 2_300_000, "end_ns": 2_350_000,
        "range": "step", "tie": false, "overtaken_by": null, "order": "chance",
        "stream": null, "call": null, "graph": null, "copy": null, "site": null, "range_inferred": false,
        "host": "node0", "collective": null, "arguments": null,
    });
    assert_eq!(row, expected);
}

#[test]
fn the_gate_sets_the_status() {
    let (before, after) = (training(800), training(890));
    let gate = |a: &Made, b: &Made, limit| {
        capture([
            "diff",
            a.path(),
            b.path(),
            "--name=gemm",
            "--fail-above",
            limit,
        ])
    };
    for limit in ["5%", "5", " 5,0 % "] {
        let output = gate(&before, &after, limit);
        assert_eq!(output.status, 1);
        assert!(
            output
                .stderr
                .contains("B is 10.0% slower, most of all through the time of gemm<float>"),
            "{}",
            output.stderr
        );
    }
    assert_eq!(gate(&before, &after, "15%").status, 0);
    // The GPU waits for the host in each step, so the whole is no slower.
    assert_eq!(
        capture(["diff", before.path(), after.path(), "--fail-above=5%"]).status,
        0
    );
    assert_eq!(gate(&after, &before, "5%").status, 0);
    assert_eq!(capture(["diff", before.path(), after.path()]).status, 0);
    for unclear in ["0.05", "nan", "fast"] {
        assert_eq!(gate(&before, &after, unclear).status, 2);
    }
}

#[test]
fn a_gate_that_can_judge_nothing_does_not_pass() {
    let once = Made::new(&[], |job, [queue, _]| {
        _ = job.submit(queue, Work::kernel(job.kernel("k")).ran(100, 200))
    });
    let output = capture([
        "diff",
        training(800).path(),
        once.path(),
        "--fail-above",
        "5%",
    ]);
    assert_eq!(output.status, 2);
    assert!(output.stderr.contains("cannot be compared"));
}

#[test]
fn an_empty_trace_comes_with_its_reason() {
    let empty = Made::new(&[], |_, _| {});
    let cases: [(&[&str], u8); 5] = [
        (&["report"], 0),
        (&["report", "--json"], 0),
        (&["order"], 0),
        (&["order", "--json"], 0),
        (&["diff", empty.path()], 2),
    ];
    for (command, status) in cases {
        let output = capture(command.iter().chain([&empty.path()]));
        assert_eq!(output.status, status);
        assert!(
            (output.stdout + &output.stderr).contains("submitted no kernel"),
            "{command:?}"
        );
    }
}

#[test]
fn bad_arguments_are_refused_with_their_cause() {
    let trace = training(800);
    let cases: [(&[&str], &str); 4] = [
        (
            &["--from", "2s", "--to", "1s"],
            "--to must be later than --from",
        ),
        (&["--from", "2"], "unit"),
        (&["--gpu", "first"], "neither a number nor a range"),
        (&["--name", "gemm("], "not a valid pattern"),
    ];
    for (flags, cause) in cases {
        let output = capture(["report", trace.path()].iter().chain(flags));
        assert!(
            output.status == 2 && output.stderr.contains(cause),
            "{output:?}"
        );
    }
}

#[test]
fn hostile_names_stay_text() {
    let name = b"=a,\"b\"\n</script>\x1b[2J\xff\xe2\x80\xae";
    let hostile = |us: u64| {
        Made::new(
            &[("env.HSA_X", "\x1b[2J"), ("host", "\x1b[2J")],
            |job, [queue, _]| {
                let context = job.context(Context {
                    range: job.range(name, 0),
                    ..Context::default()
                });
                let kernel = Work::kernel(job.kernel(name)).context(context);
                (1..=5).for_each(|n| {
                    _ = job.submit(queue, kernel.ran(n * 100 * US, (n * 100 + us) * US))
                });
                job.submit(
                    queue,
                    Work::new(Kind::Tag, job.text(name)).ran(900 * US, 901 * US),
                );
                job.note(NoteKind::Warning, 1, "\x1b[2J");
            },
        )
    };
    let (a, b) = (hostile(10), hostile(20));
    let commands: [(&[&str], &str); 3] = [
        (&["report", a.path()], "/top/0/name"),
        (&["order", a.path()], "/name"),
        (
            &["diff", a.path(), b.path(), "--fail-above=5%"],
            "/kernels/0/name",
        ),
    ];
    for (command, key) in commands {
        for width in [None, Some(30)] {
            let output = capture_at(width, command);
            let text = output.stdout + &output.stderr;
            assert!(
                text.contains("=a,")
                    && !text.contains(['\x1b', '\u{202e}'])
                    && !text.contains("\"b\"\n<"),
                "{text}"
            );
        }
        let json = capture(command.iter().chain(&["--json"])).stdout;
        let first: Value = serde_json::from_str(json.lines().next().unwrap()).unwrap();
        assert_eq!(first.pointer(key).unwrap(), &*String::from_utf8_lossy(name));
    }
}

fn keys(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(keys).collect(),
        Value::Object(fields) => {
            let own = fields.keys().map(String::as_str);
            let nested = fields.iter().filter(|(key, _)| *key != "settings");
            own.chain(nested.flat_map(|(_, value)| keys(value)))
                .collect()
        }
        _ => Vec::new(),
    }
}

#[test]
fn the_manual_names_the_keys_of_report_and_diff() {
    let manual = include_str!("../../../docs/json.md");
    let (before, after) = (training(800), training(900));
    let outputs = [
        capture(["report", before.path(), "--json"]),
        capture(["diff", before.path(), after.path(), "--json"]),
    ];
    for key in
        keys(&Value::from_iter(outputs.map(|it| {
            serde_json::from_str::<Value>(&it.stdout).unwrap()
        })))
    {
        let forms = [format!("`{key}`"), format!("`{key}[]`")];
        assert!(forms.iter().any(|form| manual.contains(form)), "{key}");
    }
}

/// One rank of a 50-step PyTorch job on an MI350X. The file is not ours to distribute.
#[test]
fn a_real_training_run_gives_its_known_figures_and_steps() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples");
    let sample = samples.join("mi350x-training-kernel_trace.csv.gz");
    if !sample.exists() {
        // Past the test harness, which would swallow it.
        let note = format!("not checked: {} is absent\n", sample.display());
        return std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
    }
    let output = capture(["report", sample.to_str().unwrap(), "--json"]);
    assert_eq!(output.status, 0, "{}", output.stderr);
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let expected: [(&str, u64); 7] = [
        ("/kernels/timed", 43_915),
        ("/kernel_ns", 4_441_741_378),
        ("/busy_ns", 4_233_112_334),
        ("/span_ns", 15_122_023_494),
        ("/top/0/calls", 1_310),
        ("/top/0/total_ns", 4_158_756_678),
        ("/steps/count", 50),
    ];
    for (key, value) in expected {
        assert_eq!(report.pointer(key), Some(&value.into()), "{key}");
    }
    let length = |key: &str| report[key].as_array().unwrap().len();
    assert_eq!(
        (length("top"), length("queues"), length("gaps")),
        (80, 5, 1)
    );
    assert_eq!(report["top"][0]["short_name"], "ncclDevKernel_Generic_1");
    assert_eq!(report["gaps"][0]["cause"], "unknown");
    assert!(report["queues"][0]["latency"].is_null() && report["critical_path"].is_null());
}

#[test]
fn a_kernel_that_was_never_timed_has_no_share() {
    let made = Made::new(&[], |job, [queue, _]| {
        job.submit(queue, Work::kernel(job.kernel("timed")).ran(US, 2 * US));
        job.submit(queue, Work::kernel(job.kernel("unknown")));
    });
    let report = capture(["report", made.path()]).stdout;
    let row = report.lines().find(|line| line.ends_with("  unknown"));
    assert!(
        row.is_some_and(|row| row.trim_start().starts_with("- ")),
        "{report}"
    );
}
