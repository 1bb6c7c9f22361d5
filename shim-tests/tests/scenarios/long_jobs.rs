//! A job of any length gives the answers of a short one.

use std::time::Duration;

use hsatap_trace::{Packet, Trace};
use shim_tests::{Scenario, Stack, WRITERS, on_stacks, scaled, wait_until};

on_stacks!([rocm_7_2], all adds []: what_survives_has_its_names_and_the_hang_is_explained);

const SHAPES: u64 = 100_000;

fn what_survives_has_its_names_and_the_hang_is_explained(stack: Stack) {
    for (mode, writer) in [("full", 0), ("light", 0), ("full", 1), ("light", 1)] {
        println!("{mode}, {}", WRITERS[writer]);
        run_for_weeks(stack, mode, WRITERS[writer]);
    }
}

fn run_for_weeks(stack: Stack, mode: &str, writer: &str) {
    let (steps, per_step, mib) = (scaled(5000, 100_000), scaled(100, 1000), scaled(8, 64));
    let running = Scenario::new(stack, "hsa", "weeks")
        .arg(steps)
        .arg(per_step)
        .arg(SHAPES)
        .env("HSATAP_MODE", mode)
        .env("HSATAP_WRITER", writer)
        .env("HSATAP_MAX_SIZE", format!("{mib}MiB"))
        .without_log()
        .time_limit(Duration::from_secs(scaled(300, 3600)))
        .spawn();
    running.process.wait_for_text("planted");
    let mut told = String::new();
    wait_until("the hang is explained", || {
        told = running.tool("explain", &["--stuck-after=300ms"]).stdout;
        told.starts_with("Kernel wait_for")
    });
    let range = format!("Range: job > step {steps} > backward");
    for part in [
        &range,
        "Submitted by: thread",
        "Last finished on that queue: stage_",
    ] {
        assert!(told.contains(part), "no {part:?} in {told}");
    }

    let run = running.kill();
    let trace = run.read_trace();
    let kernels = trace
        .packets(1)
        .filter(|it| it.is_kernel() && it.index < steps * per_step);
    let named = kernels.inspect(|it| assert_named(&trace, it, per_step));
    assert!(
        named.count() as u64 * 200 > mib << 20,
        "names crowd out the records"
    );
    assert_eq!(trace.accounting.submitted, steps * per_step + 1);
    assert!(trace.path.metadata().unwrap().len() <= mib << 20);
    assert_eq!(trace.damage, []);
    let losses = trace.losses();
    assert!(
        losses.iter().all(|it| it.contains("last moments")),
        "{losses:?}"
    );

    let report = run.full_report();
    let rows = report["ranges"].as_array().unwrap().iter();
    let paths = Vec::from_iter(rows.map(|row| row["path"].to_string()));
    assert!(
        paths.len() == 5 && paths.contains(&r#"["job","step N","backward"]"#.into()),
        "{paths:?}"
    );

    let sizes = run.measurements("anonymous_kib");
    println!("{:?}\nanonymous KiB: {sizes:?}", trace.accounting);
    let growth = sizes
        .last()
        .unwrap()
        .saturating_sub(sizes[sizes.len() * 2 / 3]);
    assert!(growth < 2048);
}

fn assert_named(trace: &Trace, kernel: &Packet, per_step: u64) {
    let (step, name) = (kernel.index / per_step, trace.kernel_name(kernel.argument));
    if (kernel.index + 1).is_multiple_of(per_step) {
        let letter = char::from(b'e' + (step / 10 % 20) as u8);
        assert_eq!(name, format!("stage_{letter}(unsigned long)"));
    } else {
        let grid = trace.launches.get(kernel.argument).unwrap().grid;
        assert_eq!(
            (name, u64::from(grid[0])),
            ("empty()", 1 + kernel.index % SHAPES)
        );
    }
    let context = trace.context(kernel.context).unwrap();
    let ranges = trace.enclosing_ranges(context.range).take(2);
    let labels = Vec::from_iter(ranges.map(|(_, range)| range.label.to_string()));
    assert_eq!(labels, ["backward", &format!("step {step}")]);
    let is_main = trace.thread(context.thread).unwrap().tid == u64::from(trace.process.pid);
    assert_eq!(is_main, step % 10 != 0);
}
