//! Queues that a plain `hsa_queue_create` does not make. The program checks their settings itself.

use shim_tests::Signal;

use crate::stand_in::{assert_kills_a_plain_tool, assert_reported, scenario};

#[test]
fn described_queues_are_traced_and_keep_priority_and_cu_mask() {
    for release in ["newest", "larger-table"] {
        let run = scenario(release, "described_queues").check();
        assert_eq!(run.names(), ["stage_a"; 3]);
    }
}

#[test]
fn a_partly_failing_batch_keeps_its_good_queues_and_its_status() {
    let run = scenario("newest", "partly_failing_batch").check();
    assert_eq!(run.names(), ["stage_a", "stage_b"]);
}

#[test]
fn a_copy_engines_queue_is_left_alone() {
    let (_, run) = scenario("newest", "copy_engine_queue").run_both();
    run.assert_complete();
}

/// The shared queue runs `stage_c` and `stage_d`, an ordinary one `stage_a`.
fn assert_works_and_is_named_untraced(name: &str, kind: &str) {
    let (_, run) = scenario("newest", name).run_both();
    assert_eq!(run.log().kernels().len(), 3);
    assert_eq!(run.names(), ["stage_a"]);
    assert_reported(&run, kind);
}

#[test]
fn the_shared_cooperative_queue_outlives_one_of_its_users() {
    assert_kills_a_plain_tool(&scenario("newest", "cooperative_queue"), Signal::ABORT);
    assert_works_and_is_named_untraced("cooperative_queue", "cooperative");
    assert_works_and_is_named_untraced("described_cooperative_queue", "cooperative");
}

#[test]
fn counted_queues_work_and_are_named_as_untraced() {
    assert_works_and_is_named_untraced("counted_queue", "counted");
}

#[test]
fn kernels_that_the_gpu_enqueues_are_traced() {
    for release in ["5.7", "7.0", "7.2", "newest"] {
        let run = scenario(release, "device_enqueue").check();
        assert_eq!(run.report().calls("stage_a"), 6000);
    }
}
