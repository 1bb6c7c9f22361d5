//! A name lives as long as a record that uses it, however many come and go.

use super::*;
use fastrand::Rng;
use hsatap_trace::format::names::Module;
use hsatap_trace::{Bookmarks, Context};

/// Submits the kernels of one step under names that all tell its number, and are never used again.
fn step(job: &mut Synthetic, random: &mut Rng, (number, whole_job): (u64, u32)) {
    let (ns, padding) = (
        number * 1000,
        "x".repeat(random.usize(..9000) / random.usize(1..60)),
    );
    job.with_passing_names(|job| {
        let thread = job.thread(number as u32, "worker");
        let range = job.range(format!("step {number}"), whole_job);
        let module = Module {
            path: format!("/lib/{number}.so").into(),
            ..Module::default()
        };
        let context = job.context(Context {
            thread,
            range,
            site: job.site(&[number], &[module]),
            ..Context::default()
        });
        let symbol = job.symbol(format!("kernel{number}{padding}"));
        job.range_edge(range, thread, ns, None);
        for nth in 1..random.u64(2..20) {
            let launch = job.launch(symbol, [number as u32, nth as u32, 1], [1; 3]);
            let work = Work::kernel(launch).context(context).at(ns + nth);
            job.submit(1, work.ran(ns + nth * 10, ns + nth * 10 + 5));
        }
        job.range_edge(range, thread, ns, Some(ns + 500));
    });
    if random.u8(..20) == 0 {
        job.file().maintain();
    }
}

/// Returns how many kernels there are.
fn assert_all_named(trace: &Trace, queue: u32) -> usize {
    let check = |packet: &Packet| {
        let number = packet.submit_ns / 1000;
        let name = trace.kernel_name(packet.argument).trim_end_matches('x');
        assert_eq!(name, format!("kernel{number}"));
        let grid = trace.launches.get(packet.argument).unwrap().grid;
        assert_eq!(
            grid,
            [number, packet.submit_ns % 1000, 1].map(|it| it as u32)
        );
        let context = trace.context(packet.context).unwrap();
        let ranges = trace.enclosing_ranges(context.range);
        let labels = Vec::from_iter(ranges.map(|(_, range)| range.label.to_string()));
        assert_eq!(labels, [&format!("step {number}"), "job"]);
        assert_eq!(trace.thread(context.thread).unwrap().tid, number);
        let path = &trace.site(context.site).unwrap().modules[0].path;
        assert_eq!(path.to_str(), Some(&*format!("/lib/{number}.so")));
    };
    let kernels = trace.packets(queue).inspect(check).count();
    assert_eq!((&trace.damage, trace.losses()), (&vec![], vec![]));
    kernels
}

fn long_job(writer: Writer) -> (TempDir, Synthetic, u32) {
    let (folder, mut job) = create_by(writer, 4 << 20);
    let (gpu, whole_job) = (job.gpu(), job.range("job", 0));
    job.queue(gpu);
    job.range_edge(whole_job, 0, 1, None);
    (folder, job, whole_job)
}

#[test]
fn every_record_in_a_wrapped_trace_has_its_names() {
    for (seed, writer) in (0..).zip(WRITERS) {
        let ((_folder, mut job, whole_job), mut random) = (long_job(writer), Rng::with_seed(seed));
        for number in 1..=30_000 {
            step(&mut job, &mut random, (number, whole_job));
            if number % 6000 == 0 {
                assert!(
                    assert_all_named(&open(&job), 1) > 2000,
                    "the newest chunk is always there"
                );
            }
        }
        let path = job.file().path();
        job.exit(0);
        let trace = Trace::open(path).unwrap();
        assert_all_named(&trace, 1);
        let open = trace.range_instances().filter(|it| it.end_ns.is_none());
        assert_eq!(
            Vec::from_iter(open.map(|it| (it.range, it.begin_ns))),
            [(whole_job, 1)]
        );
    }
}

#[test]
fn a_refreshed_trace_is_what_opening_it_again_gives() {
    let ((_folder, mut job, whole_job), mut random) = (long_job(Writer::Mapped), Rng::with_seed(7));
    let (mut followed, mut bookmarks, mut finished) = (open(&job), Bookmarks::default(), 0);
    for number in 1..=6000 {
        step(&mut job, &mut random, (number, whole_job));
        if number % 100 == 0 {
            followed.refresh().unwrap();
            let new = followed.newly_finished(&mut bookmarks).flat_map(|it| it.1);
            finished += new.count() as u64;
            assert_eq!(finished, followed.accounting.submitted);
        }
        if number % 1000 == 0 {
            let fresh = open(&job);
            assert_eq!(followed.accounting, fresh.accounting);
            assert!(followed.packets(1).eq(fresh.packets(1)));
        }
    }
    assert!(followed.accounting.overwritten > 0);
    assert_all_named(&followed, 1);
}

#[test]
fn a_name_that_took_the_id_of_an_overwritten_one_is_not_taken_for_it() {
    let (_folder, mut job) = create(1 << 20, Origin::default());
    let mark = |job: &mut Synthetic, ns: u64| {
        // A lasting text keeps its chunk in place.
        ns.is_multiple_of(1000).then(|| job.text("lasting"));
        job.with_passing_names(|job| job.mark(ns.to_string(), 0, ns));
    };
    (0..1000).for_each(|ns| mark(&mut job, ns));
    let early = open(&job);
    let ids = Vec::from_iter(early.marks().map(|mark| mark.text));
    (1000..100_000).for_each(|ns| mark(&mut job, ns));
    let late = open(&job);
    assert!(ids.iter().any(|&id| !late.text(id).is_empty()));
    assert!(ids.iter().all(|&id| early.text(id).is_empty()));
    assert!(early.losses()[0].contains("overwrote some names"));
}

#[test]
fn names_that_find_no_room_are_counted_and_said() {
    let (_folder, mut job) = create(1 << 20, Origin::default());
    let gpu = job.gpu();
    job.queue(gpu);
    for number in 0..200 {
        let launch = job.kernel(format!("{number:7000}"));
        job.submit(1, Work::kernel(launch));
    }
    assert!(open(&job).losses()[0].contains("no room for"));
}
