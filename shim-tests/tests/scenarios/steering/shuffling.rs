//! Holding queues back at random.

use super::rows;
use hsatap_trace::format::record::Kind;
use shim_tests::{Run, Scenario, Stack, all_packets, on_each_stack, scaled};

on_each_stack!(
    a_missing_wait_shows,
    the_mended_program_passes_every_shuffle,
    a_seed_always_gives_the_same_delays,
    dependencies_still_hold,
);

fn hand_over(stack: Stack, waits: bool) -> Scenario {
    Scenario::new(stack, "hip", "hand_over")
        .arg(u8::from(waits))
        .software_gpu()
}

fn shuffled(scenario: Scenario, seed: u64) -> Scenario {
    scenario.env("HSATAP_SHUFFLE", seed.to_string())
}

fn a_missing_wait_shows(stack: Stack) {
    for _ in 0..scaled(2, 20) {
        hand_over(stack, false).run();
    }
    let fails = |&seed: &u64| {
        let run = shuffled(hand_over(stack, false), seed).run_to_any_end();
        run.output.stderr.contains("failed: values[i] == 2")
    };
    let failing = Vec::from_iter((1..=20).filter(fails).take(scaled(1, 20) as usize));
    println!("failing seeds: {failing:?}");
    assert!(!failing.is_empty());
}

fn the_mended_program_passes_every_shuffle(stack: Stack) {
    for seed in 1..=scaled(3, 20) {
        shuffled(hand_over(stack, true), seed).run();
    }
}

/// Each delay's kernel and length in microseconds, once the GPU is seen to have waited as long.
pub(super) fn delays(run: &Run) -> Vec<(u64, u32)> {
    let packets = all_packets(&run.read_trace());
    let gates = packets
        .windows(3)
        .filter(|gate| gate[1].kind == Kind::Delay);
    let delay = |gate: &[hsatap_trace::Packet]| {
        let waited_ns = gate[2].start_ns - gate[0].end_ns;
        assert!(
            waited_ns + 1000 >= u64::from(gate[1].argument) * 999,
            "{gate:?}"
        );
        (gate[2].index, gate[1].argument)
    };
    gates.map(delay).collect()
}

fn a_seed_always_gives_the_same_delays(stack: Stack) {
    let stages = Scenario::new(stack, "hsa", "stages").arg(40).arg(100);
    let [first, again, other] = [7, 7, 8].map(|seed| shuffled(stages.clone(), seed).run());
    assert!(delays(&first).len() > 5);
    assert_eq!(delays(&first), delays(&again));
    assert_ne!(delays(&first), delays(&other));
    first.assert_complete();
    let report = first.full_report();
    assert_eq!(
        rows(&report["disturbance"]["unnatural_order"]),
        ["shuffled"]
    );
}

fn dependencies_still_hold(stack: Stack) {
    for seed in 1..=scaled(1, 10) {
        shuffled(Scenario::new(stack, "hip", "relay"), seed)
            .run()
            .assert_complete();
        let run = shuffled(Scenario::new(stack, "hsa", "user_event"), seed).run();
        assert_eq!(run.names(), ["stage_a", "stage_b", "stage_c"]);
    }
}
