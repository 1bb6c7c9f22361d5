//! Ranges and tags in GPU time.

use hsatap_analysis::Filter;
use hsatap_trace::format::names::Range;
use hsatap_trace::synthetic::Work;
use hsatap_trace::{Context, Kind, Run};

use crate::{filtered, report, run};

/// Two threads each open `step` and within it `decode`; the kernels run long after both have closed.
fn late_kernels() -> Run {
    run(|job, queues| {
        let step = job.range("step", 0);
        let decode = job.range("decode", step);
        let kernel = Work::kernel(job.kernel("k"));
        for (n, queue) in (0..).zip(queues) {
            let thread = job.thread(10 + n as u32, "worker");
            let [in_step, in_decode] = [step, decode].map(|range| {
                job.context(Context {
                    thread,
                    range,
                    ..Context::default()
                })
            });
            for pass in 0..2 {
                let (host, gpu) = (100 + pass * 100 + n, 10_000 * (pass + 1) + 5_000 * n);
                job.range_instance(step, thread, host, Some(host + 50));
                job.range_instance(decode, thread, host + 20, Some(host + 40));
                job.submit(
                    queue,
                    kernel.context(in_step).at(host + 10).ran(gpu, gpu + 100),
                );
                job.submit(
                    queue,
                    kernel
                        .context(in_decode)
                        .at(host + 30)
                        .ran(gpu + 300, gpu + 500),
                );
            }
        }
        job.submit(queues[0], kernel.at(400).ran(30_000, 31_000));
    })
}

#[test]
fn each_instance_gets_the_kernels_submitted_in_it_however_late_they_run() {
    let report = report(&late_kernels());
    let [step, decode] = &report.ranges[..] else {
        panic!("{:?}", report.ranges)
    };
    assert_eq!(
        (step.path.join("/"), step.calls, step.busy_ns),
        ("step".into(), 8, 1_200)
    );
    assert_eq!(
        (decode.path.join("/"), decode.calls, decode.busy_ns),
        ("step/decode".into(), 4, 800)
    );
    let instances: Vec<_> = step
        .instances
        .iter()
        .map(|i| (i.host_begin_ns, i.start_ns, i.end_ns, i.busy_ns))
        .collect();
    let expected = [(100, 10_000), (200, 20_000), (101, 15_000), (201, 25_000)];
    assert_eq!(
        instances,
        expected.map(|(host, gpu)| (host, gpu, gpu + 500, 300))
    );
}

#[test]
fn the_range_filter_takes_nested_ranges_along() {
    let run = late_kernels();
    let calls = |label: &str| {
        filtered(
            &run,
            Filter {
                range: label.parse().ok(),
                ..Filter::default()
            },
        )
        .top[0]
            .calls
    };
    assert_eq!((calls("step"), calls("decode")), (8, 4));
}

#[test]
fn tags_are_listed_with_the_time_between_them() {
    let report = report(&run(|job, [queue, _]| {
        job.submit(queue, Work::new(Kind::Tag, job.text("before")).ran(90, 100));
        job.submit(queue, Work::kernel(job.kernel("k")).ran(100, 800));
        job.submit(queue, Work::new(Kind::Tag, job.text("after")).ran(800, 810));
    }));
    let tags: Vec<_> = report
        .tags
        .iter()
        .map(|tag| (&*tag.label, tag.time_ns, tag.since_previous_ns))
        .collect();
    assert_eq!(tags, [("before", 100, None), ("after", 810, Some(710))]);
    assert_eq!(report.disturbance.unnatural_order, ["marked"]);
}

#[test]
fn a_process_wide_range_that_outlives_its_parent_keeps_its_instance() {
    let report = report(&run(|job, [queue, _]| {
        let define = |label: &str, parent: u32| {
            let range = Range {
                label: job.text(label),
                parent,
                process_wide: true,
            };
            job.define(&range).id
        };
        let (nested, alone) = (define("request", define("batch", 0)), define("request", 0));
        let context = job.context(Context {
            process_range: alone,
            ..Context::default()
        });
        job.range_instance(nested, 0, 100, Some(300));
        job.submit(
            queue,
            Work::kernel(job.kernel("k"))
                .context(context)
                .at(200)
                .ran(500, 600),
        );
    }));
    let row = &report.ranges[0];
    assert_eq!(
        (row.path.join("/"), row.instances[0].host_begin_ns),
        ("request".into(), 100)
    );
}

#[test]
fn labels_used_once_share_a_row_and_those_that_recur_keep_theirs() {
    let report = report(&run(|job, [queue, _]| {
        let (kernel, thread) = (Work::kernel(job.kernel("k")), job.thread(1, "main"));
        for step in 1..=50 {
            let outer = job.range(format!("epoch 1, step {step}"), 0);
            job.range_instance(outer, thread, step * 1000, Some(step * 1000 + 900));
            for layer in 1..=2 {
                let (range, ns) = (
                    job.range(format!("layer {layer}"), outer),
                    step * 1000 + layer * 100,
                );
                let context = job.context(Context {
                    thread,
                    range,
                    ..Context::default()
                });
                job.range_instance(range, thread, ns, Some(ns + 50));
                job.submit(queue, kernel.context(context).ran(ns + 1, ns + 1 + layer));
            }
        }
    }));
    let rows = report
        .ranges
        .iter()
        .map(|it| (it.path.join("/"), it.instance_count, it.total_ns));
    let expected = [("", 150), ("/layer 2", 100), ("/layer 1", 50)];
    assert_eq!(
        Vec::from_iter(rows),
        expected.map(|(inner, ns)| (format!("epoch 1, step N{inner}"), 50, ns))
    );
    assert_eq!(&*report.ranges[0].instances[16].label, "epoch 1, step 17");
}
