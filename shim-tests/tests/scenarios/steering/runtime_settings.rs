//! The runtimes behave as they do untraced, however they and their queues are set up.

use super::rows;
use shim_tests::{
    Run, Scenario, Signal, Stack, on_each_stack, on_opencl_stacks, scaled, wait_until,
};

on_each_stack!(
    streams_keep_their_priority_flags_and_mask,
    an_error_callback_gets_the_programs_queue_and_data,
    hip_is_right_under_each_setting,
    a_stream_may_wait_for_a_value,
);

on_opencl_stacks!(opencl_is_right_under_each_setting);

const NO_INTERRUPTS: (&str, &str) = ("ROC_SYSTEM_SCOPE_SIGNAL", "0");

/// Settings that change what the runtimes submit, in groups that can be set together.
const SETTINGS: [&[(&str, &str)]; 3] = [
    &[
        ("ROC_CPU_WAIT_FOR_SIGNAL", "1"),
        ("HIP_FORCE_DEV_KERNARG", "1"),
        ("GPU_FORCE_BLIT_COPY_SIZE", "1024"),
        ("GPU_MAX_HW_QUEUES", "1"),
        ("AMD_OPT_FLUSH", "0"),
    ],
    &[
        ("AMD_DIRECT_DISPATCH", "0"),
        ("ROC_USE_FGS_KERNARG", "1"),
        ("HSA_ENABLE_SDMA", "0"),
        ("HSA_ENABLE_INTERRUPT", "0"),
        ("DEBUG_CLR_LIMIT_BLIT_WG", "1"),
    ],
    &[
        NO_INTERRUPTS,
        ("ROC_CPU_WAIT_FOR_SIGNAL", "0"),
        ("HSA_KERNARG_POOL_SIZE", "16384"),
        ("GPU_STREAMOPS_CP_WAIT", "1"),
        ("GPU_MAX_HW_QUEUES", "8"),
        ("GPU_PINNED_MIN_XFER_SIZE", "0"),
        ("GPU_PINNED_XFER_SIZE", "1"),
        ("GPU_STAGING_BUFFER_SIZE", "1"),
        ("ROC_P2P_SDMA_SIZE", "0"),
    ],
];

/// Without interrupts HIP 6.3 and 6.4 hang in their exit handlers on the software GPU, untraced too.
fn run_without_exit(scenario: &Scenario) -> Run {
    let job = scenario.spawn();
    job.process.wait_for_text(": done");
    wait_until("all kernels are timed", || {
        job.read_trace().accounting.unfinished == 0
    });
    job.process.signal(Signal::KILL);
    let run = job.wait();
    run.assert_matches_log();
    run
}

/// Runs under each group, and in a full run under each setting alone.
fn assert_right_under_each_setting(scenario: &Scenario, names: &[&str], is_hip_6: bool) {
    let alone = SETTINGS.iter().flat_map(|group| group.chunks(1));
    for settings in SETTINGS
        .into_iter()
        .chain(alone)
        .take(scaled(3, u64::MAX) as usize)
    {
        println!("under {settings:?}");
        let set = |scenario: Scenario, &(name, value): &(&str, &str)| scenario.env(name, value);
        let scenario = settings.iter().fold(scenario.clone(), set);
        let run = if is_hip_6 && settings.contains(&NO_INTERRUPTS) {
            run_without_exit(&scenario)
        } else {
            let run = scenario.run();
            run.assert_complete();
            run
        };
        assert_eq!(run.names(), names);
        let (report, text) = (run.full_report(), run.tool("report", &[]).stdout);
        for &(name, value) in settings {
            assert_eq!(rows(&report["settings"][name]), [value]);
            assert!(text.contains(&format!("{name}={value}")), "{text}");
        }
        assert!(!text.contains("HIP_LAUNCH_BLOCKING"), "{text}");
    }
}

fn hip_is_right_under_each_setting(stack: Stack) {
    assert_right_under_each_setting(
        &Scenario::new(stack, "hip", "relay"),
        &["vector_add"; 3],
        matches!(stack, Stack::Rocm63 | Stack::Rocm64),
    );
}

fn opencl_is_right_under_each_setting(stack: Stack) {
    let scenario = Scenario::new(stack, "opencl", "late_user_event");
    assert_right_under_each_setting(&scenario, &["add", "twice"], false);
}

fn a_stream_may_wait_for_a_value(stack: Stack) {
    let scenario = Scenario::new(stack, "hip", "wait_value").software_gpu();
    assert_eq!(scenario.check().names(), ["stage_a", "stage_b"]);
    let with_packets = scenario.env("GPU_STREAMOPS_CP_WAIT", "1");
    for kernels in ["none", "all"] {
        let run = with_packets.clone().serialised(kernels).check();
        assert_eq!(run.names(), ["stage_a", "stage_b"]);
        assert!(
            run.log()
                .packets
                .iter()
                .any(|packet| packet.kind.as_deref() == Some("value"))
        );
    }
}

/// The priority and the compute-unit mask that the driver had for each stage_a's queue.
fn driver_view(run: &Run) -> Vec<String> {
    let log = run.log();
    let view = |queue: u64| {
        let last = |kind| {
            log.events(kind)
                .into_iter()
                .rfind(|event| event["queue"] == queue)
        };
        let mut updates = log.events("update").into_iter();
        let priority = updates
            .rfind(|event| event["queue"] == queue)
            .or(last("queue"));
        format!(
            "{:?} {:?}",
            priority.map(|event| &event["priority"]),
            last("cu_mask").map(|event| &event["mask"])
        )
    };
    let stages = log
        .kernels()
        .into_iter()
        .filter(|kernel| super::is_called(kernel, "stage_a"));
    stages.map(|kernel| view(kernel.queue)).collect()
}

fn streams_keep_their_priority_flags_and_mask(stack: Stack) {
    let (untraced, traced) = Scenario::new(stack, "hip", "stream_properties")
        .software_gpu()
        .run_both();
    let mut views = driver_view(&traced);
    assert_eq!(views, driver_view(&untraced));
    views.dedup();
    assert_eq!(views.len(), 4, "three priorities and a mask: {views:?}");
}

fn an_error_callback_gets_the_programs_queue_and_data(stack: Stack) {
    let (_, traced) = Scenario::new(stack, "hsa", "error_callback")
        .software_gpu()
        .run_both();
    assert_eq!(traced.read_trace().faults.len(), 2);
}
