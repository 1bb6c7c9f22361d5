//! The API table in each of its layouts. Any wrong slot, and any access past its end, is fatal.

use shim_tests::Signal;

use crate::stand_in::{assert_kills_a_plain_tool, assert_said_once, raw_scenario};

/// Makes a test for each release. A flood also wraps the ring and fills the hardware's.
macro_rules! traced_on {
    ($($test:ident: $release:literal),+ $(,)?) => {
        mod a_flood_is_traced_on_the_table_of {$(
            #[test]
            fn $test() {
                let run = super::raw_scenario($release, "flood").arg(5000).check();
                assert_eq!(run.report().calls("stage_d"), 1250);
            }
        )+}
    };
}

traced_on! {
    release_5_2: "5.2",
    release_5_5: "5.5",
    release_5_7: "5.7",
    release_6_0: "6.0",
    release_6_1: "6.1",
    release_6_2: "6.2",
    release_6_3: "6.3",
    release_6_4: "6.4",
    release_7_0: "7.0",
    release_7_1: "7.1",
    release_7_2: "7.2",
    the_newest_release: "newest",
    a_later_release: "larger-table",
}

#[test]
fn the_hardware_ring_of_rocm_5_never_overflows() {
    let flood = raw_scenario("5.7", "flood").arg(5000);
    assert_kills_a_plain_tool(&flood, Signal::ABORT);
    flood.env("HSATAP_MARKERS", "kernel").check();
}

#[test]
fn an_unknown_major_version_is_passed_through_with_a_message() {
    for release in ["unknown-root-major", "unknown-table-major"] {
        let (_, run) = raw_scenario(release, "stages").run_both();
        assert_said_once(&run, "API table");
        let log = run.log();
        let signals: Vec<_> = log.kernels().iter().map(|kernel| kernel.signal).collect();
        assert_eq!(signals, [0; 8], "the packets were changed");
        crate::stand_in::assert_reported(&run, "API table");
    }
}
