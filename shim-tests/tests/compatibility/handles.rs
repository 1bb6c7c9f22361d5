//! The program holds a copy of its queue. Newer calls must reach the real one, and not give it away.

use shim_tests::{Scenario, Signal};

use crate::stand_in::scenario;

#[test]
fn the_newest_calls_are_given_the_real_queue() {
    scenario("newest", "newest_calls_on_a_queue").check();
}

#[test]
fn the_metadata_ring_is_hidden() {
    let (untraced, traced) = scenario("newest", "queue_attributes").run_both();
    assert_eq!(untraced.measurements("answered"), Vec::from_iter(0..=9));
    assert_eq!(traced.measurements("answered"), [0, 1, 2, 3, 9]);
}

#[test]
fn the_device_memory_flags_are_cleared_only_where_the_ring_is_ours() {
    let flags = |scenario: Scenario| scenario.run().measurements("flags");
    let wishes = scenario("newest", "device_memory_flags");
    assert_eq!(flags(wishes.clone().untraced()), [0b111; 3]);
    assert_eq!(flags(wishes.clone()), [0b100, 0b111, 0b111]);
    let without_ring = wishes.env("STANDIN_FAULT", "full-regions");
    assert_eq!(flags(without_ring), [0b111; 3]);
}

#[test]
fn the_real_ring_is_never_read() {
    let reader = scenario("newest", "reads_its_ring").env("STANDIN_FAULT", "unreadable-rings");
    let untraced = reader.clone().untraced().run_to_any_end().output;
    untraced.assert_killed_by(Signal::ABORT);
    assert!(untraced.stderr.contains("a ring was read"), "{untraced}");
    for (name, value) in [
        ("HSATAP_MARKERS", "none"),
        ("HSATAP_MARKERS", "kernel"),
        ("HSATAP_SERIALIZE", "all"),
    ] {
        let run = reader.clone().env(name, value).run();
        run.assert_complete();
        assert_eq!(run.report().kernels.timed, 200);
    }
}
