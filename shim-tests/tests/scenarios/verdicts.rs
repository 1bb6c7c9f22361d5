//! What `hsatap explain` says of planted hangs and faults: live and after SIGKILL, in both modes.

use serde_json::Value;
use shim_tests::{
    Folder, Run, Running, Scenario, Signal, Stack, core_on_each_stack, on_each_stack,
    on_opencl_stacks, on_stacks, tool,
};

on_each_stack!(
    a_stuck_kernel_is_named,
    one_stuck_kernel_among_eight_gpus_is_the_only_cause,
    a_forgotten_signal_is_traced_to_its_creator,
    a_blocked_callback_is_a_wait_for_the_host,
    a_value_that_nobody_writes_is_a_wait_for_the_host,
    a_cycle_through_two_gpus_is_a_deadlock,
    a_fault_names_its_kernel_and_buffer,
    a_hip_fault_names_its_kernel_and_buffer,
    a_use_after_free_names_the_freed_buffer,
    a_fault_names_locked_host_memory,
    a_long_freed_buffer_is_not_mistaken_for_its_neighbour,
    a_fault_leads_the_summary_and_the_findings,
    a_malformed_packet_is_a_queue_error,
    an_idle_job_is_not_stuck,
    a_long_backlog_is_not_stuck,
    a_job_that_ended_has_finished,
);

core_on_each_stack!(a_stuck_hip_kernel_is_named);

on_stacks!([rocm_7_2], all adds [rocm_6_4]: a_fault_names_managed_memory, a_fatal_memory_error_is_a_fault);

on_opencl_stacks!(
    a_stuck_opencl_kernel_is_named,
    an_opencl_fault_names_its_kernel_and_buffer,
    work_behind_a_user_event_leaves_the_gpu_idle
);

const MODES: [&str; 2] = ["full", "light"];
const STUCK_AFTER_MS: u64 = 300;

/// An explanation in both forms.
struct Told {
    json: Value,
    text: String,
    is_light: bool,
}

impl Told {
    #[track_caller]
    fn of(folder: &Folder, mode: &str, stuck_after_ms: u64) -> Self {
        let limit = format!("--stuck-after={stuck_after_ms}ms");
        let (json, text) = (
            folder.tool("explain", &[&limit, "--json"]),
            folder.tool("explain", &[&limit]),
        );
        assert_eq!(text.stderr, "");
        println!("{mode}:\n{}", text.stdout);
        let told = Self {
            json: tool::parse(&json.stdout),
            text: text.stdout,
            is_light: mode == "light",
        };
        let has_findings = !told.list("findings").is_empty();
        assert_eq!(text.status.code(), Some(has_findings.into()));
        told
    }

    fn list(&self, name: &str) -> &[Value] {
        self.json[name].as_array().expect("a list")
    }

    #[track_caller]
    fn has_one_cause(&self, verdict: &str) {
        assert_eq!(self.json["verdict"], verdict);
        assert_eq!(self.list("findings").len(), 1);
    }

    #[track_caller]
    fn says(&self, parts: &[&str]) {
        for part in parts {
            assert!(self.text.contains(part), "{part:?} is missing");
        }
    }

    fn headline(&self) -> &str {
        self.json["headline"].as_str().expect("a headline")
    }

    /// Light mode may name suspects beside it; full mode must not.
    #[track_caller]
    fn blames(&self, kernel: &str) {
        let finding = self.list("findings")[0].to_string();
        assert!(finding.contains(kernel), "{kernel} is not blamed");
        if !self.is_light {
            assert!(self.headline().contains(kernel) && !self.headline().contains("stage_"));
        }
    }
}

/// Starts the scenario, and returns once its trace has lived on for `milliseconds` after planting.
fn plant(scenario: &Scenario, mode: &str, milliseconds: u64) -> Running {
    let running = scenario
        .clone()
        .software_gpu()
        .env("HSATAP_MODE", mode)
        .spawn();
    running.process.wait_for_text("planted");
    let mut since = None;
    running.wait_for_trace("time has passed", |trace| {
        let last_ends = trace.queues.iter().map(|(id, _)| trace.tail(id).count());
        let state = (trace.accounting.submitted, last_ends.sum::<usize>());
        let now_ns = trace.process.heartbeat_ns;
        if milliseconds <= 2 * STUCK_AFTER_MS && since.is_some_and(|(before, _)| before != state) {
            since = None;
        }
        now_ns - since.get_or_insert((state, now_ns)).1 > milliseconds * 1_000_000
    });
    running
}

/// Checks the explanation of a hang in each mode, while the job lives and after it is killed.
fn explain_hang(scenario: Scenario, check: impl Fn(&Told, &Folder)) {
    for mode in MODES {
        let running = plant(&scenario, mode, 2 * STUCK_AFTER_MS);
        let live = Told::of(&running, mode, STUCK_AFTER_MS);
        assert_eq!(live.list("processes")[0]["state"], "running");
        check(&live, &running);
        let run = running.kill();
        let dead = Told::of(&run, mode, STUCK_AFTER_MS);
        assert_eq!(dead.list("processes")[0]["state"], "cut-short");
        check(&dead, &run);
    }
}

fn assert_stuck_in_wait_for(told: &Told, shape: &str) {
    told.has_one_cause("stuck-kernel");
    told.blames("wait_for");
    told.says(&[shape, "stage_b", "Usual duration"]);
    if !told.is_light {
        told.says(&["in 5 timed calls", "times as long"]);
    }
}

fn a_stuck_kernel_is_named(stack: Stack) {
    explain_hang(Scenario::new(stack, "hsa", "stuck_kernel"), |told, _| {
        assert_stuck_in_wait_for(told, "grid 6×2×1 work-items, workgroup 3×1×1");
    });
}

fn a_stuck_hip_kernel_is_named(stack: Stack) {
    explain_hang(Scenario::new(stack, "hip", "stuck_kernel"), |told, _| {
        assert_stuck_in_wait_for(told, "grid 6×2×1 work-items, workgroup 3×1×1");
        told.says(&["stage_c"]);
    });
}

fn one_stuck_kernel_among_eight_gpus_is_the_only_cause(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "stuck_kernel").arg(5).gpus(8);
    explain_hang(scenario, |told, _| {
        told.has_one_cause("stuck-kernel");
        told.blames("wait_for");
        assert!(told.headline().contains("GPU 5"));
        let held_up = told
            .list("queues")
            .iter()
            .filter(|queue| queue["stuck"] == true);
        assert_eq!(held_up.count(), 8);
    });
}

fn a_forgotten_signal_is_traced_to_its_creator(stack: Stack) {
    for waiter in ["and", "or", "copy"] {
        let scenario = Scenario::new(stack, "hsa", "forgotten_signal").arg(waiter);
        explain_hang(scenario, |told, folder| {
            told.has_one_cause("waits-for-host");
            let signal = format!("{:#x}", folder.measurements("signal")[0]);
            assert!(told.headline().contains(&signal));
            told.says(&["Created by", "loader"]);
        });
    }
}

fn a_blocked_callback_is_a_wait_for_the_host(stack: Stack) {
    explain_hang(
        Scenario::new(stack, "hip", "blocked_callback"),
        |told, _| {
            told.has_one_cause("waits-for-host");
            told.says(&["callback", "Created by", "stage_b"]);
        },
    );
}

fn a_value_that_nobody_writes_is_a_wait_for_the_host(stack: Stack) {
    let scenario = Scenario::new(stack, "hip", "unwritten_value");
    explain_hang(scenario.env("GPU_STREAMOPS_CP_WAIT", "1"), |told, _| {
        told.has_one_cause("waits-for-host");
        told.says(&["== 7", "stage_b"]);
    });
}

fn a_cycle_through_two_gpus_is_a_deadlock(stack: Stack) {
    explain_hang(Scenario::new(stack, "hsa", "cycle").gpus(2), |told, _| {
        told.has_one_cause("deadlock");
        assert_eq!(told.headline().matches("GPU 0").count(), 2);
        assert_eq!(told.headline().matches("GPU 1").count(), 1);
        told.says(&["The cycle:", "stage_a", "stage_b", "stage_c"]);
    });
}

/// The runtime's message, less what depends on where memory was mapped: the addresses, and
/// 5.2's list of the allocations near the fault.
fn steady_words(run: &Run) -> Vec<&str> {
    let is_of_list = |line: &str| {
        ["0x", "PtrInfo:", "\t"]
            .iter()
            .any(|start| line.starts_with(start))
    };
    let lines = run.output.stderr.lines().filter(|line| !is_of_list(line));
    lines
        .flat_map(str::split_whitespace)
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()))
        .collect()
}

fn assert_aborted(run: &Run) {
    run.output.assert_killed_by(Signal::ABORT);
}

/// HIP 7.2 returns `hipErrorIllegalAddress` where the others abort, and the program then exits.
fn assert_hip_returned_the_fault(run: &Run) {
    let output = &run.output;
    assert_eq!(output.status.code(), Some(1), "{output}");
    assert!(output.stderr.contains("(status 700)"), "{output}");
}

fn explain_fault(scenario: Scenario, check: impl Fn(&Told, &Run)) {
    explain_fault_that_ends(scenario, assert_aborted, check);
}

/// Checks how the program ends, traced or not, and then the explanation in each mode.
fn explain_fault_that_ends(scenario: Scenario, assert_end: fn(&Run), check: impl Fn(&Told, &Run)) {
    let scenario = scenario.software_gpu();
    let untraced = scenario.clone().untraced().run_to_any_end();
    assert_end(&untraced);
    for mode in MODES {
        let run = scenario.clone().env("HSATAP_MODE", mode).run_to_any_end();
        assert_end(&run);
        assert_eq!(
            steady_words(&run),
            steady_words(&untraced),
            "the runtime's message changed"
        );
        let told = Told::of(&run, mode, 10_000);
        told.has_one_cause("fault");
        told.blames("store");
        check(&told, &run);
    }
}

fn assert_overran(told: &Told, run: &Run) {
    let address = run.log().events("fault")[0]["address"].as_u64().unwrap();
    let page = format!("{:#x}", address & !0xfff);
    told.says(&[
        &page,
        "page not present",
        "0 to 4,095 bytes past the end of a 4 MiB buffer",
    ]);
}

fn assert_third_of_five_overran(told: &Told, run: &Run) {
    assert_overran(told, run);
    told.says(&[&format!("buffer at {:#x}", run.measurements("buffer")[0])]);
    let counts = run.read_trace().accounting;
    assert_eq!(counts.submitted, 5);
    if !told.is_light {
        assert_eq!((counts.timed, counts.unfinished), (2, 3));
        told.says(&["stage_c", "stage_d"]);
    }
}

fn a_fault_names_its_kernel_and_buffer(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "third_faults").arg("overrun");
    explain_fault(scenario, assert_third_of_five_overran);
}

fn a_hip_fault_names_its_kernel_and_buffer(stack: Stack) {
    let scenario = Scenario::new(stack, "hip", "third_faults");
    let assert_end = match stack {
        Stack::Rocm72 => assert_hip_returned_the_fault,
        _ => assert_aborted,
    };
    explain_fault_that_ends(scenario, assert_end, assert_third_of_five_overran);
}

fn a_use_after_free_names_the_freed_buffer(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "third_faults").arg("freed");
    explain_fault(scenario, |told, _| {
        told.says(&["8,192 to 12,287 bytes into a 4 MiB buffer", "was freed"]);
    });
}

fn a_fault_names_locked_host_memory(stack: Stack) {
    for (how, place) in [
        ("plain", "past the end of"),
        ("pool", "past the end of"),
        ("unlocked", "8,192 to 12,287 bytes into"),
    ] {
        let scenario = Scenario::new(stack, "hsa", "locked_faults").arg(how);
        explain_fault(scenario, |told, run| {
            let buffer = run.measurements("buffer")[0];
            told.says(&[&format!("{place} a 3 MiB buffer at {buffer:#x}")]);
            assert_eq!(told.text.contains("was freed"), how == "unlocked");
        });
    }
}

fn a_long_freed_buffer_is_not_mistaken_for_its_neighbour(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "uses_a_long_freed_buffer");
    explain_fault(scenario, |told, _| {
        told.says(&["has forgotten", "older frees"]);
        assert!(!told.text.contains("buffer at"));
    });
}

fn a_fault_names_managed_memory(stack: Stack) {
    let scenario = Scenario::new(stack, "odd_system", "overruns_managed_memory");
    explain_fault(scenario, |told, _| {
        told.says(&["past the end of a 3 MiB managed buffer"]);
    });
}

fn a_fatal_memory_error_is_a_fault(stack: Stack) {
    let scenario = Scenario::new(stack, "odd_system", "frees_memory_in_use").software_gpu();
    // Otherwise the runtime keeps the memory for later.
    let scenario = scenario.env("HSA_DISABLE_FRAGMENT_ALLOCATOR", "1");
    let [untraced, run] = [scenario.clone().untraced(), scenario].map(|it| it.run_to_any_end());
    assert_eq!(run.output.status, untraced.output.status);
    assert_eq!(steady_words(&run), steady_words(&untraced));
    let told = Told::of(&run, "full", 10_000);
    told.has_one_cause("fault");
    told.says(&["fatal memory error", "freeing a 4 MiB buffer"]);
}

fn a_fault_leads_the_summary_and_the_findings(stack: Stack) {
    for writer in shim_tests::WRITERS {
        let scenario = Scenario::new(stack, "hip", "third_faults").software_gpu();
        let run = scenario
            .through_tool(&["--writer", writer])
            .run_to_any_end();
        let mut ours = run
            .output
            .stderr
            .lines()
            .filter(|it| it.starts_with("hsatap:"));
        let finding = run.full_report()["findings"][0].to_string();
        for first in [ours.next().unwrap(), &finding] {
            assert!(
                first.contains("memory fault") && first.contains("store"),
                "{first}"
            );
        }
    }
}

fn a_malformed_packet_is_a_queue_error(stack: Stack) {
    let scenario = Scenario::new(stack, "hsa", "third_faults").arg("packet");
    explain_fault(scenario, |told, _| {
        told.says(&["had an error", "HSA_STATUS_ERROR"])
    });
}

fn assert_idle(scenario: Scenario) {
    explain_hang(scenario, |told, _| {
        let is_live = told.list("processes")[0]["state"] == "running";
        assert_eq!(
            told.json["verdict"],
            if is_live { "idle" } else { "cut-short" }
        );
        told.says(&["pending on the GPU", "holding work back"]);
    });
}

fn an_idle_job_is_not_stuck(stack: Stack) {
    assert_idle(Scenario::new(stack, "hsa", "goes_idle"));
}

/// All that waits has waited for longer than the limit, but the queue moves.
fn a_long_backlog_is_not_stuck(stack: Stack) {
    let limit_ms = 2000;
    for mode in MODES {
        let running = plant(
            &Scenario::new(stack, "hsa", "long_backlog"),
            mode,
            limit_ms + 500,
        );
        assert_eq!(
            Told::of(&running, mode, limit_ms).json["verdict"],
            "progressing"
        );
        assert_eq!(
            Told::of(&running.kill(), mode, limit_ms).json["verdict"],
            "cut-short"
        );
    }
}

fn a_job_that_ended_has_finished(stack: Stack) {
    for mode in MODES {
        let run = Scenario::new(stack, "hip", "streams")
            .env("HSATAP_MODE", mode)
            .run();
        assert_eq!(Told::of(&run, mode, 1).json["verdict"], "finished");
    }
}

fn a_stuck_opencl_kernel_is_named(stack: Stack) {
    explain_hang(Scenario::new(stack, "opencl", "stuck_kernel"), |told, _| {
        assert_stuck_in_wait_for(told, "grid 6×1×1");
    });
}

fn an_opencl_fault_names_its_kernel_and_buffer(stack: Stack) {
    explain_fault(
        Scenario::new(stack, "opencl", "third_faults"),
        assert_overran,
    );
}

fn work_behind_a_user_event_leaves_the_gpu_idle(stack: Stack) {
    assert_idle(Scenario::new(stack, "opencl", "forgotten_user_event"));
}
