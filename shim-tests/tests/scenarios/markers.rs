//! What the shim adds to a queue: nothing by default, and exactly the markers asked for.

use shim_tests::tool::Injected;
use shim_tests::{Run, Scenario, Stack, all_packets, core_on_each_stack, on_each_stack};

on_each_stack!(
    timing_adds_no_packet,
    timing_adds_no_packet_to_hip,
    a_marker_follows_every_fifth_kernel,
    a_marker_follows_each_period,
);

core_on_each_stack!(a_marker_follows_each_kernel);

/// Each packet's type, barrier bit and fences.
fn headers(run: &Run) -> Vec<u16> {
    run.log()
        .only_queue()
        .iter()
        .map(|packet| packet.header)
        .collect()
}

fn assert_same_packets(scenario: Scenario) {
    let (untraced, traced) = scenario.software_gpu().run_both();
    assert_eq!(headers(&traced), headers(&untraced));
    assert_eq!(
        traced.report().injected,
        Injected {
            markers: 0,
            barriers: 0
        }
    );
}

fn timing_adds_no_packet(stack: Stack) {
    assert_same_packets(Scenario::new(stack, "hsa", "stages").arg(5000));
    // Every kernel carries a signal of the program's, so none of the shim's shows how far the GPU is.
    assert_same_packets(Scenario::new(stack, "hsa", "signal_reuse").arg(100));
    assert_same_packets(Scenario::new(stack, "hsa", "overtaking"));
}

fn timing_adds_no_packet_to_hip(stack: Stack) {
    assert_same_packets(Scenario::new(stack, "hip", "graph_chain").arg(200).arg(1));
}

/// Runs a scenario whose only barrier is its last packet, and checks the markers before that one.
fn marked_layout(scenario: Scenario, markers: &str) -> String {
    let run = scenario
        .software_gpu()
        .env("HSATAP_MARKERS", markers)
        .check();
    let log = run.log();
    let packets = log.only_queue();
    let mut count = 0;
    for window in packets.windows(3).filter(|window| window[1].is_barrier()) {
        let [before, marker, after] = window else {
            unreachable!()
        };
        assert!(marker.has_barrier_bit() && marker.signal != 0, "{marker:?}");
        assert!(marker.kind.as_deref() == Some("and") && marker.deps.iter().all(|&dep| dep == 0));
        assert!(before.end_tick <= marker.end_tick && marker.end_tick <= after.start_tick);
        count += 1;
    }
    assert_eq!(
        run.report().injected,
        Injected {
            markers: count,
            barriers: 0
        }
    );
    let recorded = all_packets(&run.read_trace());
    let stamps = recorded
        .iter()
        .map(|packet| (packet.is_injected(), packet.end_tick));
    let is_marker = |at: usize| packets[at].is_barrier() && at + 1 < packets.len();
    let ran = (0..packets.len()).map(|at| (is_marker(at), packets[at].end_tick));
    assert_eq!(Vec::from_iter(stamps), Vec::from_iter(ran));
    log.layout()
        .strip_suffix('B')
        .expect("the program's barrier")
        .to_owned()
}

fn a_marker_follows_each_kernel(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "stages").arg(12).arg(100);
    assert_eq!(marked_layout(scenario, "kernel"), "kB".repeat(12));
}

fn a_marker_follows_every_fifth_kernel(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "stages").arg(12).arg(100);
    assert_eq!(marked_layout(scenario, "5"), "kkkkkBkkkkkBkk");
}

fn a_marker_follows_each_period(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "paced_stages").arg(6).arg(20);
    assert_eq!(marked_layout(scenario.clone(), "5ms"), "kB".repeat(6));
    assert_eq!(marked_layout(scenario, "600s"), "k".repeat(6));
}
