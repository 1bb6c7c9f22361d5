//! A wrapped trace gives the answers that a whole one gives for the same span.

use std::time::Duration;

use fastrand::Rng;
use hsatap_analysis::Filter;
use hsatap_analysis::report::Report;
use hsatap_trace::synthetic::{Synthetic, Work};
use hsatap_trace::{Context, Run};
use serde_json::Value;

use crate::{filtered, report};

/// A job of labelled steps, on queues of very different pace, with copies and idle time.
fn play(seed: u64, job: &mut Synthetic) {
    let mut random = Rng::with_seed(seed);
    let gpus = [job.gpu(), job.gpu()];
    let queues = Vec::from_iter((0..random.usize(2..5)).map(|n| job.queue(gpus[n / 3])));
    let (thread, whole_job) = (job.thread(1, "main"), job.range("job", 0));
    let symbols = ["load", "gemm", "norm", "store"].map(|name| job.symbol(name));
    let (mut free_ns, mut host_ns) = (vec![0; queues.len()], 100);
    let (rarity, per_step) = (random.u32(2..3000), random.usize(4..40));
    job.range_edge(whole_job, thread, host_ns, None);
    for step in 0..random.usize(100_000..130_000) / per_step {
        job.with_passing_names(|job| {
            let (range, begin_ns) = (job.range(format!("step {step}"), whole_job), host_ns);
            let context = job.context(Context {
                thread,
                range,
                ..Context::default()
            });
            job.range_edge(range, thread, begin_ns, None);
            let launches = symbols.map(|it| job.launch(it, [random.u32(1..50), 1, 1], [1; 3]));
            for nth in 0..per_step {
                let lane = match random.u32(..rarity) {
                    0 => random.usize(1..queues.len()),
                    _ => 0,
                };
                host_ns += random.u64(1..1500);
                let start_ns = free_ns[lane].max(host_ns) + random.u64(1..50);
                free_ns[lane] = start_ns + random.u64(1..1200);
                let kernel = Work::kernel(launches[nth % 4]).context(context).at(host_ns);
                job.submit(queues[lane], kernel.ran(start_ns, free_ns[lane]));
            }
            let copy = Work::copy(None, Some(0), random.u64(1..9999), &[]).context(context);
            job.copy(copy.at(host_ns).ran(host_ns + 5, host_ns + 90));
            job.range_edge(range, thread, begin_ns, Some(host_ns + 1));
            host_ns += random.u64(2..20_000);
        });
        if random.u8(..30) == 0 {
            job.file().maintain();
        }
    }
}

fn run(seed: u64, max_bytes: u64) -> Run {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("job.hsatap");
    let mut job = Synthetic::create_with(path, &[], max_bytes, Default::default()).unwrap();
    play(seed, &mut job);
    job.exit(0);
    Run::open(folder.path()).unwrap()
}

/// All but what is said of the file itself.
fn answers(report: &Report) -> serde_json::Map<String, Value> {
    let Ok(Value::Object(mut all)) = serde_json::to_value(report) else {
        unreachable!()
    };
    for key in ["kernels", "complete_span", "processes"] {
        all.remove(key);
    }
    for key in ["findings", "notes"] {
        let sentences = all[key].as_array_mut().unwrap();
        let is_of_file = |text: &str| text.contains("has wrapped") || text.contains("overwritten");
        sentences.retain(|it| !is_of_file(&it.to_string()));
    }
    all
}

#[test]
fn the_report_on_a_wrapped_trace_is_that_on_the_same_span_of_the_whole() {
    let seeds = std::env::var_os("SCENARIOS_FULL").map_or(6, |_| 200);
    for seed in 0..seeds {
        let wrapped = report(&run(seed, 3 << 20));
        let span = wrapped.complete_span.expect("it has wrapped");
        assert!(
            span.to_ns - span.from_ns > span.to_ns / 20,
            "seed {seed}: {span:?}"
        );
        let from = Filter {
            from: Some(Duration::from_nanos(span.from_ns)),
            ..Filter::default()
        };
        let whole = filtered(&run(seed, 1 << 30), from);
        assert_eq!((whole.complete_span, whole.kernels.overwritten), (None, 0));
        assert_eq!(whole.kernels.submitted, wrapped.kernels.submitted);
        let expected = answers(&whole);
        for (key, value) in &answers(&wrapped) {
            assert!(
                value == &expected[key],
                "seed {seed}, {key}:\n{value}\n{}",
                expected[key]
            );
        }
    }
}
