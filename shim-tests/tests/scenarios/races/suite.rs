//! Racy programs, their mended forms, and correct ones.

use super::{grades, line_of, program, races};
use serde_json::json;
use shim_tests::{Stack, on_stacks, scaled};

fn racy(stack: Stack, name: &str, [first, second]: [&str; 2], fix: &str) {
    for _ in 0..scaled(1, 20) {
        program(stack, name).untraced().run();
    }
    let report = races(program(stack, name), &[]);
    assert_eq!(grades(&report), ["confirmed"], "{report:#}");
    let race = &report["races"][0];
    assert_eq!(
        json!([race["first"]["name"], race["second"]["name"]]),
        json!([first, second]),
        "{race:#}"
    );
    assert!(race["fix"].as_str().unwrap().contains(fix), "{race:#}");
    for side in ["first", "second"] {
        if let Some(line) = line_of("racy.cpp", name, side) {
            assert_eq!(race[side]["site"]["line"], line, "{race:#}");
        }
    }
    let mended = races(program(stack, name).arg(1), &[]);
    assert_eq!(grades(&mended), [""; 0], "{mended:#}");
}

enum Expected {
    /// HIP's calls alone show that all is in order.
    Ordered,
    Dropped(&'static str),
    Possible,
}
use Expected::*;

fn correct(stack: Stack, name: &str, expected: Expected) {
    program(stack, name).untraced().run();
    let report = races(program(stack, name), &[]);
    assert!(
        grades(&report).iter().all(|&it| it == "possible"),
        "{report:#}"
    );
    assert!(report["operations"].as_u64().unwrap() >= 2, "{report:#}");
    let is_as_expected = match expected {
        Ordered => report["runs"] == 1 && report["limits"].as_array().unwrap().len() == 4,
        Dropped(why) => report["dropped"][why].as_u64().unwrap() > 0,
        Possible => grades(&report).len() == 1,
    };
    assert!(is_as_expected, "{report:#}");
}

macro_rules! suite {
    ($check:ident { $($name:ident: $($expected:expr),+;)* }) => {
        $(fn $name(stack: Stack) {
            $check(stack, stringify!($name), $($expected),+);
        })*
        on_stacks!([rocm_6_4, rocm_7_2], all adds [rocm_6_3]: $($name),*);
    };
}

const WAIT: &str = "make stream 2 wait for an event recorded after `produce`";

suite!(racy {
    missing_wait: ["produce", "consume"], WAIT;
    wrong_event: ["produce", "consume"], WAIT;
    event_recorded_too_early: ["produce", "consume_plainly"], WAIT;
    event_recorded_again: ["produce", "consume"], WAIT;
    shared_queue: ["produce", "consume"], WAIT;
    overwritten_too_early: ["consume", "produce"], "recorded after `consume`";
    two_writers: ["produce", "twice"], WAIT;
    copy_then_kernel: ["hipMemcpyAsync", "consume"], "recorded after `hipMemcpyAsync`";
    kernel_then_copy: ["produce", "hipMemcpyAsync"], WAIT;
    blocking_copy: ["produce", "hipMemcpy"], "make the default stream wait";
    fill_then_kernel: ["hipMemsetD32Async", "twice"], "make stream 2 wait";
    early_free: ["consume", "hipFreeAsync"], "Before `hipFreeAsync`, make stream 2 wait";
    missing_edge: ["produce", "consume"], "Add an edge";
    missing_wait_in_capture: ["produce", "consume"], "Add an edge";
    graph_then_kernel: ["produce", "consume"], WAIT;
    two_gpus: ["produce", "consume"], "make stream 3 wait";
    in_a_loop: ["produce", "consume"], WAIT;
    inside_a_structure: ["produce", "consume_packed"], WAIT;
    overlapping_views: ["produce", "produce"], WAIT;
    joined_but_not_waited_for: ["produce", "consume"], WAIT;
    one_after_another: ["produce", "consume"], WAIT;
});

suite!(correct {
    stream_wait: Ordered;
    wait_for_a_finished_event: Ordered;
    through_a_third_stream: Ordered;
    stream_synchronised: Ordered;
    event_synchronised: Ordered;
    event_polled: Ordered;
    stream_polled: Ordered;
    waited_for_by_another_thread: Ordered;
    free_waits: Ordered;
    default_stream: Ordered;
    written_and_awaited_value: Ordered;
    double_buffering: Ordered;
    pool_shared_by_streams: Ordered;
    diamond_graph: Ordered;
    two_gpus_in_order: Ordered;
    host_function: Dropped("irreversible");
    flag_polled_by_the_host: Dropped("irreversible");
    flag_polled_before_a_free: Dropped("irreversible");
    flag_polled_by_a_kernel: Dropped("irreversible");
    readers_through_plain_pointers: Dropped("disjoint");
    readers_through_structures: Dropped("disjoint");
    halves_by_pointer: Dropped("disjoint");
    halves_by_index: Dropped("disjoint");
    pipelined_chunks: Dropped("disjoint");
    halves_of_random_values: Possible;
    integer_atomics: Possible;
    same_value_twice: Possible;
});
