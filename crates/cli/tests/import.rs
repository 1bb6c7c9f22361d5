//! Real profilers' files, and our own exports, as the commands read them.

use std::io::Write;
use std::path::Path;

use hsatap_cli::capture;
use hsatap_trace::Context;
use hsatap_trace::synthetic::{Synthetic, Work};
use serde_json::Value;

/// Each file's kernels, the sum of their durations and their union, computed without hsatap.
#[rustfmt::skip]
const SAMPLES: [(&str, [u64; 3]); 8] = [
    ("kineto-mi250-rocm6.2.json.gz", [14, 110_881, 110_881]),
    ("kineto-mi300-resnet.json.gz", [2_995, 97_255_826, 81_364_527]),
    ("kineto-sglang-decode.json.gz", [555, 9_765_437, 9_759_749]),
    ("llamacpp-decode_kernel_trace.csv.gz", [144, 1_857_381, 1_857_381]),
    ("llamacpp-prefill_kernel_trace.csv.gz", [1_128, 66_066_571, 66_066_571]),
    ("hipkittens_counter_collection.csv.gz", [383, 972_425, 972_425]),
    ("rocprofv1-stencil-results.csv.gz", [1_023, 1_837_699_354, 1_837_699_354]),
    ("rpd-matmul_result.rpd", [29, 26_399_795, 26_399_795]),
];

/// The steps of those that show them, and their evidence.
const STEPS: [(&str, u64, &str); 3] = [
    ("kineto-mi300-resnet.json.gz", 3, "step-mark"),
    ("kineto-sglang-decode.json.gz", 1, "graph"),
    ("llamacpp-decode_kernel_trace.csv.gz", 6, "names"),
];

fn output(arguments: &[&str]) -> String {
    let result = capture(arguments);
    assert_eq!(result.status, 0, "{arguments:?}: {}", result.stderr);
    result.stdout
}

/// The files are not ours to distribute.
#[test]
fn real_files_give_their_known_figures() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/samples");
    if !samples.exists() {
        // Past the test harness, which would swallow it.
        let mut loudly = std::io::stderr();
        return writeln!(
            loudly,
            "NOT CHECKED: the real files in {}",
            samples.display()
        )
        .unwrap();
    }
    for (name, expected) in SAMPLES {
        let report = output(&["report", samples.join(name).to_str().unwrap(), "--json"]);
        let report: Value = serde_json::from_str(&report).unwrap();
        let figures = [
            &report["kernels"]["timed"],
            &report["kernel_ns"],
            &report["busy_ns"],
        ];
        assert_eq!(figures.map(|it| it.as_u64().unwrap()), expected, "{name}");
        for (_, count, evidence) in STEPS.into_iter().filter(|it| it.0 == name) {
            let steps = &report["steps"];
            assert!(
                steps["count"] == count && steps["evidence"] == evidence,
                "{name}: {}",
                report["phases"]
            );
            assert!(count > 1 || steps["layers"] == 36, "{}", steps["layers"]);
        }
    }
}

/// Two GPUs, with a range, a copy, and kernels that overlap on one queue.
fn write_rank(folder: &Path, rank: u64) {
    let path = folder.join(format!("{rank}.hsatap"));
    let mut job = Synthetic::create(path, &[("rank", &rank.to_string())]).unwrap();
    let (thread, range) = (
        job.thread(1000 + rank as u32, "main"),
        job.range("a \"step\"", 0),
    );
    let context = job.context(Context {
        thread,
        range,
        stream: Some(3),
        ..Context::default()
    });
    let at = |ns: u64| 9_876_543_210_987 + ns + rank;
    job.range_instance(range, thread, at(0), Some(at(90)));
    for (name, ns) in [("_Z5scalePf", 10), ("=odd, \"name\"\n", 20)] {
        let (gpu, kernel) = (job.gpu(), Work::kernel(job.kernel(name)).context(context));
        let queue = job.queue(gpu);
        job.submit(queue, kernel.at(at(ns)).ran(at(ns + 101), at(ns + 1_999)));
        job.submit(
            queue,
            kernel.at(at(ns + 2)).ran(at(ns + 97), at(ns + 2_503)),
        );
    }
    let copy = Work::copy(None, Some(1), 4096, &[]).context(context);
    job.copy(copy.at(at(50)).ran(at(60), at(80)));
    job.exit(0);
}

#[test]
fn our_exports_import_to_the_same_kernels_and_times() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    std::fs::create_dir(path("run")).unwrap();
    (0..2).for_each(|rank| write_rank(path("run").as_ref(), rank));
    let facts = |trace: &str| {
        let fields = [
            "name", "pid", "gpu", "queue", "dispatch", "stream", "range", "start_ns", "end_ns",
        ];
        let rows = output(&["order", trace, "--json"]);
        let rows = rows
            .lines()
            .map(|it| serde_json::from_str::<Value>(it).unwrap());
        let kernels = rows.map(|row| fields.map(|it| row.get(it).expect(it).clone()));
        let report: Value = serde_json::from_str(&output(&["report", trace, "--json"])).unwrap();
        (
            Vec::from_iter(kernels),
            report.get("copies").unwrap().clone(),
        )
    };
    let original = facts(&path("run"));
    assert_eq!(original.0.len(), 8);
    for (format, name) in [
        ("rpd", "run.rpd"),
        ("chrome", "run.json"),
        ("chrome", "ranks"),
    ] {
        output(&["export", &path("run"), "-f", format, "-o", &path(name)]);
        assert_eq!(facts(&path(name)), original, "{name}");
    }

    // ROCm Optiq looks a marker's label up in the other table of texts.
    let query = "SELECT group_concat(string, '|') FROM rocpd_api JOIN rocpd_string text ON text.id = args_id";
    let database = rusqlite::Connection::open(path("run.rpd")).unwrap();
    let labels: String = database.query_row(query, [], |row| row.get(0)).unwrap();
    assert_eq!(labels, "a \"step\"|a \"step\"");
}
