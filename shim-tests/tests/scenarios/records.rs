//! The raw facts in the trace file: shapes, threads, ticks, barriers and copies.

use hsatap_trace::{Comparison, Condition, Packet, State, Trace, Waits};
use shim_tests::{Scenario, Stack, all_packets, assert_close, on_each_stack};

on_each_stack!(
    launches_keep_their_shape_and_registers,
    a_kernel_belongs_to_the_thread_that_reserved_its_slot,
    raw_ticks_are_the_gpus,
    barriers_name_the_signals_they_wait_for,
    copies_have_direction_size_and_times,
    a_copys_direction_is_that_of_its_memory,
    hips_copies_are_recorded,
    times_are_the_processs_own_in_a_time_namespace,
);

fn kernels(trace: &Trace) -> Vec<Packet> {
    all_packets(trace)
        .into_iter()
        .filter(Packet::is_kernel)
        .collect()
}

fn thread_of(trace: &Trace, packet: &Packet) -> Option<u64> {
    let context = trace.context(packet.context)?;
    Some(trace.thread(context.thread)?.tid)
}

fn launches_keep_their_shape_and_registers(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "launch_shapes").check();
    let trace = run.read_trace();
    let kernels = kernels(&trace);
    let shape = |packet: &Packet| {
        let launch = trace.launches.get(packet.argument).unwrap();
        (
            launch.grid,
            launch.workgroup,
            launch.group_bytes,
            launch.private_bytes,
        )
    };
    assert_eq!(
        Vec::from_iter(kernels.iter().map(shape)),
        [
            ([1024, 1, 1], [64, 1, 1], 0, 0),
            ([32, 12, 6], [8, 4, 2], 0, 0),
            ([32, 12, 6], [8, 4, 2], 2048, 0),
        ]
    );
    assert_eq!(
        thread_of(&trace, &kernels[0]),
        Some(run.measurements("thread")[0])
    );

    let vector_add = trace.kernel_of(kernels[0].argument).unwrap();
    assert_eq!(&*vector_add.raw_name, "_Z10vector_addPKfS0_Pfj");
    // Three pointers and a count, and perhaps hidden arguments.
    assert!(vector_add.argument_bytes >= 28, "{vector_add:?}");
    // It holds three 64-bit addresses for each work-item; the compiler decides the rest.
    let registers = vector_add.registers.unwrap();
    assert!(
        (4..=16).contains(&registers.vector) && registers.scalar >= 16,
        "{registers:?}"
    );
}

fn a_kernel_belongs_to_the_thread_that_reserved_its_slot(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "late_slot").run();
    let trace = run.read_trace();
    let threads = Vec::from_iter(
        kernels(&trace)
            .iter()
            .map(|packet| thread_of(&trace, packet)),
    );
    assert_eq!(
        threads,
        ["first_thread", "second_thread"].map(|name| Some(run.measurements(name)[0]))
    );
}

fn raw_ticks_are_the_gpus(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "stages")
        .arg(3000)
        .software_gpu()
        .run();
    let (recorded, log) = (kernels(&run.read_trace()), run.log());
    assert_eq!((recorded.len(), log.kernels().len()), (3000, 3000));
    for (packet, ran) in recorded.iter().zip(log.kernels()) {
        assert_eq!(
            (packet.index, packet.start_tick, packet.end_tick),
            (ran.index, ran.start_tick, ran.end_tick)
        );
    }
}

fn barriers_name_the_signals_they_wait_for(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "barriers")
        .software_gpu()
        .check();
    assert_eq!(run.names(), ["stage_a", "stage_b", "stage_c", "stage_d"]);
    let [first, second, never, level] =
        ["first", "second", "never", "level"].map(|name| run.measurements(name)[0]);
    let packets = all_packets(&run.read_trace());
    let waits = packets.iter().map(|packet| packet.waits);
    assert_eq!(
        Vec::from_iter(waits.filter(|waits| waits.signals().count() > 0)),
        [
            Waits::Any([first, never, 0, 0, 0]),
            Waits::All([first, second, 0, 0, 0]),
            Waits::Value {
                signal: level,
                until: Comparison::new(Condition::AtLeast, 7)
            },
        ]
    );
    assert_eq!([packets[0].signal, packets[1].signal], [first, second]);
    assert!(
        packets.iter().all(|packet| packet.state.is_finished()),
        "{packets:?}"
    );
}

fn copies_have_direction_size_and_times(stack: Stack) {
    let (_, run) = Scenario::new(stack, "hsa", "copies")
        .software_gpu()
        .run_both();
    let copies = Vec::from_iter(run.read_trace().copies());
    let facts = copies
        .iter()
        .map(|copy| (copy.source, copy.destination, copy.bytes, copy.state));
    assert_eq!(
        Vec::from_iter(facts),
        [
            (None, Some(0), 1 << 20, State::Timed),
            (Some(0), Some(0), 1 << 19, State::Timed),
            (Some(0), None, 1 << 18, State::Timed),
        ]
    );
    // The copy engine moves the data to and from the host. Its two stamps are commands of their
    // own around the copy, so they enclose the time in the log.
    let log = run.log();
    for copy in [copies[0], copies[2]] {
        let ran = log
            .events("copy")
            .into_iter()
            .find(|ran| ran["bytes"] == copy.bytes)
            .unwrap();
        let [start, end] = ["start_ns", "end_ns"].map(|field| ran[field].as_u64().unwrap());
        assert_close(copy.start_ns.max(start), start, 20_000, "a late start");
        assert_close(copy.end_ns.min(end), end, 20_000, "an early end");
        assert_close(
            copy.submit_ns.min(copy.start_ns),
            copy.submit_ns,
            20_000,
            "a start before submission",
        );
    }
    assert!(
        copies
            .windows(2)
            .all(|pair| pair[0].end_ns <= pair[1].start_ns),
        "{copies:?}"
    );
}

fn a_copys_direction_is_that_of_its_memory(stack: Stack) {
    let run = Scenario::new(stack, "hsa", "copies_by_the_gpu")
        .software_gpu()
        .run();
    let trace = run.read_trace();
    let ends = trace.copies().map(|copy| (copy.source, copy.destination));
    assert_eq!(
        Vec::from_iter(ends),
        [(None, Some(0)), (Some(0), None), (None, Some(0))]
    );
}

fn times_are_the_processs_own_in_a_time_namespace(stack: Stack) {
    for (scenario, offset_s) in [("stages", 1000), ("stages", -3), ("copies", 1000)] {
        let run = Scenario::new(stack, "hsa", scenario)
            .software_gpu()
            .env("SOFTGPU_CLOCK_OFFSET_S", offset_s.to_string())
            .run();
        let trace = run.read_trace();
        let measured_ns = trace.process.clock_offset_ns;
        assert!(
            measured_ns.abs_diff(offset_s * 1_000_000_000) < 100_000,
            "{measured_ns}"
        );
        let copies = trace
            .copies()
            .map(|it| [it.submit_ns, it.start_ns, it.end_ns]);
        let kernels = kernels(&trace)
            .into_iter()
            .map(|it| [it.submit_ns, it.start_ns, it.end_ns]);
        let all = Vec::from_iter(kernels.chain(copies));
        assert!(!all.is_empty());
        for [submit_ns, start_ns, end_ns] in all {
            assert_close(
                submit_ns.min(start_ns),
                submit_ns,
                200_000,
                "an early start",
            );
            assert_close(
                end_ns.max(trace.end_ns()),
                trace.end_ns(),
                200_000,
                "a late end",
            );
        }
    }
}

fn hips_copies_are_recorded(stack: Stack) {
    let run = Scenario::new(stack, "hip", "fills_and_copies")
        .software_gpu()
        .run();
    let copies = Vec::from_iter(run.read_trace().copies());
    for direction in [(None, Some(0)), (Some(0), None)] {
        let found = copies
            .iter()
            .filter(|copy| (copy.source, copy.destination) == direction);
        assert_eq!(
            found.filter(|copy| copy.bytes == 1 << 18).count(),
            1,
            "{copies:?}"
        );
    }
    assert!(
        copies.iter().all(|copy| copy.state == State::Timed),
        "{copies:?}"
    );
}
