//! Work of newer kinds: vendor packets, and batches of copies.

use std::time::Duration;

use serde_json::json;
use shim_tests::Run;

use crate::stand_in::{assert_reported, scenario};

#[test]
fn extended_dispatches_are_timed_with_their_shape() {
    let run = scenario("newest", "extended_dispatch").check();
    assert_eq!(run.names(), ["stage_b", "stage_a"]);
    let shape = &run.full_report()["shapes"][0];
    assert_eq!(shape["workgroup"], json!([8, 4, 2]));
    assert_eq!(shape["grid"], json!([5 * 2 * 8, 6 * 3 * 4, 7 * 4 * 2]));
}

#[test]
fn serialising_does_not_admit_an_extended_dispatch_before_its_dependency() {
    let run = scenario("newest", "extended_dispatch")
        .env("HSATAP_SERIALIZE", "all")
        .env("HSATAP_SERIALIZE_TIMEOUT", "1h")
        .run();
    assert_eq!(run.names(), ["stage_b", "stage_a"]);
}

#[test]
fn a_gated_extended_dispatch_is_explained_by_its_forgotten_dependency() {
    let job = scenario("newest", "forgotten_dependency")
        .env("HSATAP_SERIALIZE", "all")
        .spawn();
    job.process.wait_for_text("planted");
    job.let_time_pass(Duration::from_millis(600));
    let told = job.tool("explain", &["--stuck-after=100ms"]);
    let signal = format!("{:#x}", job.measurements("signal")[0]);
    job.kill();
    let headline = format!("The host must set signal {signal}");
    assert!(told.stdout.starts_with(&headline), "{told}");
    assert!(told.stdout.contains("Created by: thread"), "{told}");
}

#[test]
fn unknown_packets_pass_unchanged_and_are_counted() {
    let (untraced, traced) = scenario("newest", "unknown_packet").run_both();
    let seen_by_gpu = |run: &Run| -> Vec<_> {
        let log = run.log();
        let packets = log.events("vendor");
        packets.iter().map(|event| event["bytes"].clone()).collect()
    };
    assert_eq!(seen_by_gpu(&untraced).len(), 3);
    assert_eq!(seen_by_gpu(&traced), seen_by_gpu(&untraced));
    traced.assert_complete();
    assert_eq!(traced.full_report()["disturbance"]["unknown_packets"], 3);
    assert_reported(&traced, "unknown");
}

#[test]
fn a_batch_of_copies_is_recorded_as_one() {
    let report = scenario("newest", "batched_copies").check().full_report();
    let copy = &report["copies"][0];
    let found = ["source", "destination", "calls", "bytes"].map(|field| &copy[field]);
    assert_eq!(json!(found), json!([null, 0, 1, 234]), "{report}");
}
