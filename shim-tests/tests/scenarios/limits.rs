//! The size limit, a disk that fills up, and memory over a long run.

use std::collections::HashSet;
use std::time::Duration;

use hsatap_trace::{State, Trace};
use shim_tests::{Run, Scenario, Stack, all_packets, on_each_stack, scaled};

on_each_stack!(
    a_long_run_stays_within_its_file_and_its_memory,
    graph_replays_need_no_more_memory,
    bursts_reuse_their_signals,
    a_full_disk_costs_one_warning_and_the_oldest_work,
    a_disk_with_almost_no_room_costs_one_warning,
    a_folder_that_cannot_be_made_costs_one_warning,
    the_program_outlives_its_output_folder,
    run_says_why_there_is_no_trace,
    run_finds_a_trace_in_a_folder_of_the_jobs_choosing,
);

const MIB: u64 = 1 << 20;

fn file_size(trace: &Trace) -> u64 {
    trace.path.metadata().unwrap().len()
}

/// By how many KiB the process grew from the measurement at `from` to the last.
fn growth_kib(run: &Run, from: usize) -> u64 {
    let sizes = run.measurements("anonymous_kib");
    sizes.last().unwrap().saturating_sub(sizes[from])
}

fn a_long_run_stays_within_its_file_and_its_memory(stack: Stack) {
    let (limit, warm_up) = (scaled(4, 64) * MIB, scaled(200_000, 1_000_000));
    let kernels = scaled(1_000_000, 100_000_000);
    let run = Scenario::new(stack, "hsa", "soak")
        .arg(warm_up)
        .arg(kernels - warm_up)
        .env("HSATAP_MAX_SIZE", format!("{}MiB", limit / MIB))
        .without_log()
        .time_limit(Duration::from_secs(scaled(300, 3600)))
        .run();
    let trace = run.read_trace();
    let (size, growth, counts) = (file_size(&trace), growth_kib(&run, 0), trace.accounting);
    println!("{size} bytes, memory grew by {growth} KiB, {counts:?}");
    assert!(size <= limit && growth < 1024);
    assert_eq!(trace.damage, []);
    assert_eq!(counts.timed + counts.overwritten, kernels);
    assert!(counts.timed * 32 > limit / 2, "the file is mostly empty");

    let packets = all_packets(&trace);
    let kernels_in = |state| {
        let chosen =
            move |packet: &&hsatap_trace::Packet| packet.is_kernel() && packet.state == state;
        packets.iter().filter(chosen)
    };
    let oldest = kernels_in(State::Unfinished).map(|kernel| trace.kernel_name(kernel.argument));
    assert_eq!(oldest.collect::<Vec<_>>(), ["stage_d(unsigned long)"; 3]);
    let newest = kernels_in(State::Timed).next_back().unwrap();
    // One barrier stands between the two parts.
    assert_eq!(
        (newest.index, trace.kernel_name(newest.argument)),
        (kernels, "empty()")
    );
}

fn graph_replays_need_no_more_memory(stack: Stack) {
    let (nodes, replays) = (scaled(500, 2000), scaled(80, 200));
    let (untraced, traced) = Scenario::new(stack, "hip", "graph_chain")
        .arg(nodes)
        .arg(replays)
        .arg(1)
        .env("HSATAP_WRITER", "mapped")
        .without_log()
        .run_both();
    assert!(traced.read_trace().accounting.timed >= nodes * replays);
    let [without, with] = [untraced, traced].map(|run| growth_kib(&run, replays as usize / 4));
    assert!(with < without + 1024, "{with} KiB, untraced {without} KiB");
}

/// Each burst is submitted behind a closed gate, so a submission that waited for a signal to come
/// free would hang.
fn bursts_reuse_their_signals(stack: Stack) {
    let (rounds, burst) = (10, 2000);
    let run = Scenario::new(stack, "hsa", "bursts")
        .arg(rounds)
        .arg(burst)
        .software_gpu()
        .run();
    assert_eq!(run.read_trace().accounting.timed, rounds * burst);
    let log = run.log();
    let signals: HashSet<_> = log.kernels().iter().map(|kernel| kernel.signal).collect();
    // Signals come in batches of 64, and the collector may hold one while it is wanted.
    assert!(signals.len() as u64 <= burst + 4 * 64, "{}", signals.len());
}

fn fill_disk(stack: Stack, moment: &str, bytes: u64, kernels: u64) -> Run {
    let running = Scenario::new(stack, "hsa", "disk_fills")
        .env("HSATAP_WRITER", "mapped")
        .arg(moment)
        .arg(bytes)
        .arg(kernels)
        .without_log()
        .spawn();
    running.cue("end");
    running.wait()
}

fn a_full_disk_costs_one_warning_and_the_oldest_work(stack: Stack) {
    for (moment, kernels) in [("before", 50_000), ("during", 600_000)] {
        let run = fill_disk(stack, moment, MIB, kernels);
        run.assert_one_warning(&["cannot grow", "HSATAP_OUTPUT"]);
        let trace = run.read_trace();
        let counts = trace.accounting;
        assert_eq!(trace.damage, []);
        assert_eq!(counts.timed + counts.overwritten, kernels, "{counts:?}");
        assert!(counts.timed > 0 && counts.overwritten > 0, "{counts:?}");
        assert!(
            trace
                .notes
                .iter()
                .any(|note| note.text.contains("cannot grow"))
        );
        let last = all_packets(&trace)
            .into_iter()
            .rfind(|packet| packet.is_kernel());
        assert!(
            trace
                .kernel_name(last.unwrap().argument)
                .starts_with("post(")
        );
    }
}

fn a_disk_with_almost_no_room_costs_one_warning(stack: Stack) {
    let kernels = 10_000;
    let run = fill_disk(stack, "before", 65536, kernels);
    run.assert_one_warning(&["cannot write a trace", "runs untraced"]);
    assert!(run.trace_files().is_empty());
    for chunks in 1..=6 {
        let run = fill_disk(stack, "before", 4096 + chunks * 65536, kernels);
        run.assert_one_warning(&["cannot grow"]);
        let trace = run.read_trace();
        assert_eq!(trace.damage, []);
        assert_eq!(trace.accounting.submitted, kernels, "with {chunks} chunks");
    }
}

fn a_folder_that_cannot_be_made_costs_one_warning(stack: Stack) {
    let file = tempfile::NamedTempFile::new().unwrap();
    // The runtime starts twice.
    let (_, run) = Scenario::new(stack, "dynamic", "restart")
        .env("HSATAP_OUTPUT", file.path().join("traces"))
        .run_both();
    run.assert_one_warning(&["cannot write a trace", "HSATAP_OUTPUT"]);
}

fn the_program_outlives_its_output_folder(stack: Stack) {
    let running = Scenario::new(stack, "hsa", "stalls_twice").spawn();
    running.wait_for_trace("work is submitted", |trace| trace.accounting.submitted > 0);
    std::fs::remove_dir_all(running.trace()).unwrap();
    running.cue("first");
    running.cue("second");
    running.wait().output.assert_success();
}

fn run_says_why_there_is_no_trace(stack: Stack) {
    let full_disk = Scenario::new(stack, "hsa", "disk_fills")
        .arg("before")
        .arg(65536);
    let removed = Scenario::new(stack, "hsa", "disk_fills")
        .arg("never")
        .arg(0);
    for (scenario, reason) in [(full_disk, "File too large"), (removed, "was removed")] {
        let running = scenario.without_log().through_tool(&[]).spawn();
        if reason == "was removed" {
            running.wait_for_trace("work is submitted", |trace| trace.accounting.submitted > 0);
            std::fs::remove_dir_all(running.trace()).unwrap();
        }
        running.cue("end");
        let said = running.wait().output.stderr;
        let last = said.lines().next_back().unwrap();
        assert!(last.contains("no trace") && last.contains(reason), "{said}");
    }
}

fn run_finds_a_trace_in_a_folder_of_the_jobs_choosing(stack: Stack) {
    let scenario = Scenario::command(stack, "env").arg("HSATAP_OUTPUT=elsewhere");
    let scenario = scenario
        .arg(stack.program("hsa").display())
        .arg("stages")
        .arg(4);
    let said = scenario.through_tool(&[]).run().output.stderr;
    assert!(said.contains("elsewhere: 4 kernels"), "{said}");
}
