//! The API table in the layouts that no real stack has. Any wrong slot, and any access past its end, is fatal.

use crate::stand_in::{assert_said_once, scenario};

/// Makes a test for each release. A flood also wraps the ring and fills it.
macro_rules! traced_on {
    ($($test:ident: $release:literal),+ $(,)?) => {
        mod a_flood_is_traced_on_the_table_of {$(
            #[test]
            fn $test() {
                let run = super::scenario($release, "flood").check();
                assert_eq!(run.report().calls("stage_d"), 1250);
            }
        )+}
    };
}

traced_on! {
    release_5_5: "5.5",
    release_5_7: "5.7",
    release_6_0: "6.0",
    release_6_2: "6.2",
    release_7_0: "7.0",
    the_newest_release: "newest",
    a_later_release: "larger-table",
}

#[test]
fn an_unknown_major_version_is_passed_through_with_a_message() {
    for release in ["unknown-root-major", "unknown-table-major"] {
        let (_, run) = scenario(release, "stages").run_both();
        assert_said_once(&run, "API table");
        let log = run.log();
        let signals: Vec<_> = log.kernels().iter().map(|kernel| kernel.signal).collect();
        assert_eq!(signals, [0; 8], "the packets were changed");
        crate::stand_in::assert_reported(&run, "API table");
    }
}
