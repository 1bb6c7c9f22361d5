//! Light mode: every submission is recorded, and few kernels get a signal.

use hsatap_trace::State;
use shim_tests::{Run, Scenario, Stack, all_packets, on_each_stack};

on_each_stack!(
    at_most_one_kernel_a_millisecond_gets_a_signal,
    kernels_that_come_slowly_are_all_timed,
    the_programs_own_signals_still_time_their_kernels,
    a_graph_is_recorded_to_its_last_node_in_both_modes,
    large_rings_do_not_clog_a_small_file,
);

fn run_light(scenario: Scenario) -> Run {
    scenario
        .env("HSATAP_MODE", "light")
        .software_gpu()
        .run_both()
        .1
}

fn at_most_one_kernel_a_millisecond_gets_a_signal(stack: Stack) {
    let run = run_light(Scenario::new(stack, "hsa", "stages").arg(20_000));
    let (trace, log) = (run.read_trace(), run.log());
    let mut recorded = all_packets(&trace);
    recorded.retain(|packet| packet.is_kernel());
    let ran = log.kernels();
    assert_eq!((recorded.len(), ran.len()), (20_000, 20_000));
    let mut sampled = Vec::new();
    for (position, (recorded, ran)) in recorded.iter().zip(ran).enumerate() {
        assert_eq!(trace.kernel_name(recorded.argument), ran.demangled());
        if ran.signal == 0 {
            assert_eq!(recorded.state, State::Untimed);
        } else {
            assert_eq!(
                (recorded.state, recorded.end_tick),
                (State::Timed, ran.end_tick)
            );
            sampled.push((position, recorded.submit_ns, ran.start_ns));
        }
    }
    // A signal is given between its kernel's submission and start.
    for (earlier, &(_, submit_ns, _)) in sampled.iter().enumerate() {
        for (later, &(position, _, start_ns)) in sampled.iter().enumerate().skip(earlier + 1) {
            let least_ns = (later - earlier) as u64 * 1_000_000;
            assert!(
                start_ns + 50_000 >= submit_ns + least_ns,
                "kernel {position}"
            );
        }
    }
    assert!(sampled.len() >= 2, "{sampled:?}");
}

fn kernels_that_come_slowly_are_all_timed(stack: Stack) {
    run_light(Scenario::new(stack, "hsa", "paced_stages").arg(8).arg(3)).assert_complete();
}

fn the_programs_own_signals_still_time_their_kernels(stack: Stack) {
    run_light(Scenario::new(stack, "hsa", "signal_reuse").arg(100)).assert_complete();
}

fn a_graph_is_recorded_to_its_last_node_in_both_modes(stack: Stack) {
    let scenario = Scenario::new(stack, "hip", "graph_chain").arg(64).arg(100);
    for run in [scenario.run(), run_light(scenario)] {
        let trace = run.read_trace();
        let finished = all_packets(&trace).into_iter().filter(|packet| {
            packet.is_kernel()
                && packet.state.is_finished()
                && trace.kernel_name(packet.argument).starts_with("post(")
        });
        assert_eq!(finished.count(), 6400);
    }
}

/// What the four queues would like to keep is more than the file holds.
fn large_rings_do_not_clog_a_small_file(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "large_rings")
        .arg(45_000)
        .env("HSATAP_MODE", "light")
        .env("HSATAP_MAX_SIZE", "4MiB")
        .without_log()
        .run();
    let trace = run.read_trace();
    assert_eq!(trace.accounting.submitted, 4 * 45_001);
    for (id, _) in trace.queues.iter() {
        let last = trace.packets(id).filter(|packet| packet.is_kernel()).last();
        assert_eq!(
            trace.kernel_name(last.unwrap().argument),
            "stage_d(unsigned long)"
        );
    }
}
