//! Two hosts with the same pids, whose workers each see one GPU as their GPU 0, in every output.

use std::collections::BTreeSet;
use std::fs;

use hsatap_trace::Context;
use hsatap_trace::synthetic::{Synthetic, Work};
use hsatap_trace::write::Origin;
use parquet::file::reader::SerializedFileReader;
use serde_json::{Value, json};
use tempfile::TempDir;

/// The host, the pid, the PCI bus, and the number that the GPU is to have. All inherit one rank.
const WORKERS: [(&str, u32, u32, u32); 4] = [
    ("a", 7, 0x20, 1),
    ("a", 8, 0x10, 0),
    ("b", 7, 0x10, 0),
    ("b", 8, 0x20, 1),
];
const KERNEL_NS: u64 = 660_000;

struct Job(TempDir);

impl Job {
    fn new() -> Self {
        let job = Self(TempDir::new().unwrap());
        job.write("run", [0, 1, 2, 3], "gemm");
        job
    }

    /// Starts the workers in this order. Each runs two kernels, and the last worker's second is
    /// `last`. Host b was booted a second before host a.
    fn write(&self, run: &str, order: [usize; 4], last: &str) {
        fs::create_dir(self.path(run)).unwrap();
        for (worker, turn) in order.into_iter().zip(0..) {
            let (host, pid, bus, _) = WORKERS[worker];
            let (pid, boot_ns) = (
                pid.to_string(),
                turn + u64::from(host == "b") * 1_000_000_000,
            );
            let properties = [
                ("host", host),
                ("boot_id", host),
                ("pid", &pid),
                ("rank", "0"),
            ];
            let origin = Origin {
                host_tick: boot_ns,
                boot_ns,
                unix_ns: 5_000_000_000 + turn,
            };
            let path = self.path(&format!("{run}/{worker}.hsatap"));
            let mut trace = Synthetic::create_with(path, &properties, 1 << 24, origin).unwrap();
            let gpu = trace.gpu_on_bus(bus);
            let queue = trace.queue(gpu);
            let context = trace.context(Context {
                stream: Some(1),
                ..Context::default()
            });
            let second = if worker == 3 { last } else { "gemm" };
            for (name, start) in [("gemm", 1_000_000), (second, 2_000_000)] {
                let (work, start) = (Work::kernel(trace.kernel(name)), boot_ns + start);
                trace.submit(queue, work.context(context).ran(start, start + KERNEL_NS));
            }
            trace.exit(0);
        }
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// The output of a command line in which `@NAME` stands for a path in the folder.
    fn ask(&self, line: &str) -> String {
        let word = |it: &str| it.strip_prefix('@').map_or(it.into(), |it| self.path(it));
        let result = hsatap_cli::capture(line.split(' ').map(word));
        assert!(result.status < 2, "{line}: {}", result.stderr);
        result.stdout
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ask(line)).unwrap()
    }

    fn exported(&self, format: &str) -> String {
        self.ask(&format!("export @run -f {format} -o @out.{format}"));
        String::from_utf8_lossy(&fs::read(self.path(&format!("out.{format}"))).unwrap()).into()
    }
}

/// `rows` are `[host, pid, gpu]`, in any order and with repeats.
#[track_caller]
fn assert_workers(rows: impl IntoIterator<Item = Value>) {
    let expected = WORKERS.map(|(host, pid, _, gpu)| json!([host, pid, gpu]).to_string());
    let found = BTreeSet::from_iter(rows.into_iter().map(|row| row.to_string()));
    assert_eq!(found, BTreeSet::from(expected));
}

fn rows(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// Whether a line has these words in a row.
fn has_words(text: &str, words: &str) -> bool {
    let squeezed = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
    text.lines().any(|line| squeezed(line).contains(words))
}

#[test]
fn the_report_has_four_gpus_and_four_processes_without_a_rank() {
    let job = Job::new();
    let report = job.json("report @run --json");
    assert!(rows(&report["processes"]).all(|row| row["rank"].is_null()));
    assert!(rows(&report["gpus"]).all(|row| row["busy_ns"] == 2 * KERNEL_NS));
    assert_workers(rows(&report["gpus"]).map(|it| json!([it["host"], it["pids"][0], it["gpu"]])));
    for table in ["queues", "streams"] {
        assert_workers(rows(&report[table]).map(|row| {
            let process = &report["processes"][row["process"].as_u64().unwrap() as usize];
            json!([process["host"], row["pid"], row["gpu"]])
        }));
    }
    let text = job.ask("report @run");
    for (host, pid, _, gpu) in WORKERS {
        assert!(has_words(&text, &format!("{host}:{pid} {gpu} 1")), "{text}");
    }
    assert!(text.contains("Critical path of process a:7"), "{text}");
    // A gap's time counts on its own host's clock.
    assert!(!text.contains("1.00 s"), "{text}");
}

#[test]
fn order_names_the_host_and_filters_choose_by_it() {
    let job = Job::new();
    let order = |filters: &str| {
        let lines = job.ask(&format!("order @run --json{filters}"));
        let kernels = lines.lines().map(|it| serde_json::from_str(it).unwrap());
        Vec::from_iter(kernels.map(|it: Value| json!([it["host"], it["pid"], it["gpu"]])))
    };
    assert_workers(order(""));
    assert_eq!(order(" --host b --pid 7"), vec![json!(["b", 7, 0]); 2]);
    assert_eq!(order(" --host a,c --gpu 1"), vec![json!(["a", 7, 1]); 2]);
    assert!(has_words(&job.ask("order @run"), "b 8 1 1 1"));
}

#[test]
fn diff_pairs_workers_by_their_gpus_and_not_by_their_starts() {
    let job = Job::new();
    job.write("other", [3, 2, 1, 0], "norm");
    let difference = &job.json("diff @other @run --json")["first_order_difference"];
    assert_eq!(
        json!([difference["host"], difference["pid"]]),
        json!(["b", 8])
    );
    job.write("same", [0, 1, 2, 3], "norm");
    assert!(job.json("diff @other @same --json")["first_order_difference"].is_null());
    assert!(job.ask("diff @other @run").contains("of A's pid 8 on b"));
}

#[test]
fn explain_and_the_metrics_tell_them_apart() {
    let job = Job::new();
    let explanation = job.json("explain @run --json");
    assert_workers(rows(&explanation["queues"]).map(|queue| {
        let process = &explanation["processes"][queue["process"].as_u64().unwrap() as usize];
        let host = process["label"].as_str().unwrap().rsplit(' ').next();
        json!([host, queue["pid"], queue["gpu"]])
    }));
    let metrics = job.exported("prometheus");
    for (worker, (host, pid, _, gpu)) in WORKERS.iter().enumerate() {
        let series = format!(r#"host="{host}",pid="{pid}",trace="{worker}",gpu="{gpu}"}} 0.00132"#);
        assert!(metrics.contains(&series), "{metrics}");
    }
}

#[test]
fn the_timelines_tell_them_apart() {
    let job = Job::new();
    let (chrome, csv) = (job.exported("chrome"), job.exported("csv"));
    for (host, pid, _, gpu) in WORKERS {
        assert!(chrome.contains(&format!("(pid {pid} on {host}), GPU {gpu}")));
        assert!(csv.contains(&format!(
            r#""{host}_{pid}","KERNEL_DISPATCH","Agent {gpu}""#
        )));
    }
    let perfetto = job.exported("perfetto");
    let processes = perfetto.split("synthetic (pid ").skip(1);
    assert_workers(processes.map(|text| {
        let gpu = text.split_once("GPU ").unwrap().1;
        let [pid, gpu] = [text, gpu].map(|it| it[..1].parse::<u32>().unwrap());
        json!([text[5..6], pid, gpu])
    }));
    job.ask("report @run --html @page.html");
    let page = fs::read_to_string(job.path("page.html")).unwrap();
    assert!(page.contains(r#""hosts":{"0":"a","1":"a","2":"b","3":"b"}"#));
    assert_eq!(job.exported("folded"), format!("gemm {}\n", 8 * KERNEL_NS));
}

#[test]
fn a_file_for_holistic_trace_analysis_claims_no_real_rank() {
    let job = Job::new();
    job.ask("export @run -f chrome -o @one.json --host b --pid 8");
    let file: Value = serde_json::from_slice(&fs::read(job.path("one.json")).unwrap()).unwrap();
    assert_eq!(file["distributedInfo"], json!({"rank": 1_000_000}));
}

#[test]
fn no_gpu_of_the_rpd_export_is_more_than_busy() {
    let job = Job::new();
    job.exported("rpd");
    let query = "SELECT DISTINCT pid, gpuId, GpuTime FROM busy JOIN rocpd_op USING (gpuId) \
                 JOIN rocpd_api_ops ON op_id = rocpd_op.id JOIN rocpd_api ON api_id = rocpd_api.id";
    let database = rusqlite::Connection::open(job.path("out.rpd")).unwrap();
    let mut query = database.prepare(query).unwrap();
    let found = query.query_map([], |row| <(u32, u32, u32)>::try_from(row));
    assert_workers(found.unwrap().map(Result::unwrap).map(|(pid, gpu, ns)| {
        assert_eq!(
            (u64::from(ns), pid / 10_000_000),
            (2 * KERNEL_NS, gpu / 1000)
        );
        let host = ["a", "b"][gpu as usize / 1000];
        json!([host, pid % 10_000_000, gpu % 1000])
    }));
}

#[test]
fn the_data_set_tells_them_apart() {
    let job = Job::new();
    job.ask("export @run -f parquet -o @set");
    assert_workers(WORKERS.map(|(host, pid, ..)| {
        let folder = job.path(&format!("set/kernels/run=synthetic/host={host}/pid={pid}"));
        let file = fs::read_dir(folder).unwrap().next().unwrap().unwrap();
        let reader = SerializedFileReader::try_from(file.path().as_path()).unwrap();
        let row = reader.into_iter().next().unwrap().unwrap();
        let cell = |name| {
            row.get_column_iter()
                .find(|it| it.0 == name)
                .unwrap()
                .1
                .to_string()
        };
        assert_eq!(cell("rank"), "null");
        json!([host, pid, cell("gpu").parse::<u32>().unwrap()])
    }));
}
