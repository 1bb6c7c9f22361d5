//! Our knowledge of HIP's dispatch table, against the libraries themselves.

use std::process::Command;

use shim_tests::{Process, Run, Scenario, Stack, on_stacks};

use super::on_hip_stacks;

on_stacks!([rocm_6_3, rocm_6_4, rocm_7_2], all adds []: each_hook_stands_in_the_slot_of_its_export);
on_hip_stacks!(without_its_source_hip_is_not_patched);

/// How many pointers to the shim HIP's data holds, and HIP's path.
fn patches(run: &Run) -> (usize, &str) {
    let mut lines = run.output.stdout.lines();
    (
        lines.next().unwrap().parse().unwrap(),
        lines.next().unwrap(),
    )
}

fn binutil(program: &str, arguments: &[&str]) -> String {
    let output = Process::output(Command::new(program).args(arguments));
    output.assert_success();
    output.stdout
}

fn each_hook_stands_in_the_slot_of_its_export(stack: Stack) {
    let run = Scenario::new(stack, "hip", "pointers_to_the_shim").run();
    let (patches, library) = patches(&run);
    let symbols = binutil(
        "nm",
        &[
            "--dynamic",
            "--defined-only",
            "--print-size",
            "--without-symbol-versions",
            library,
        ],
    );
    let exports = Vec::from_iter(symbols.lines().filter_map(|line| {
        let [start, size, _, name] = Vec::from_iter(line.split(' '))[..] else {
            return None;
        };
        let [start, size] = [start, size].map(|it| u64::from_str_radix(it, 16).unwrap());
        Some((name, start, start + size))
    }));
    let table = include_str!("../../../../src/hooks/hip/functions.rs").lines();
    let hooked = table.filter_map(|line| line.trim().split_once('/')?.0.split_once(' '));
    let mut checked = 0;
    for (slot, name) in hooked.filter_map(|(slot, name)| Some((slot.parse::<usize>().ok()?, name)))
    {
        let Some((_, start, end)) = exports.iter().find(|it| it.0 == name) else {
            continue;
        };
        let range = [
            format!("--start-address={start}"),
            format!("--stop-address={end}"),
        ];
        let code = binutil("objdump", &["--disassemble", &range[0], &range[1], library]);
        assert!(
            code.contains(&format!("{:#x}(%rax)", 8 + 8 * slot)),
            "{name} is not in slot {slot}:\n{code}"
        );
        checked += 1;
    }
    assert!(
        checked > 140 && patches >= checked,
        "{checked} of {patches}"
    );
}

fn without_its_source_hip_is_not_patched(stack: Stack) {
    for sources in ["none", "python, rccl"] {
        let run = Scenario::new(stack, "hip", "pointers_to_the_shim")
            .env("HSATAP_CONTEXT", sources)
            .run();
        assert_eq!(patches(&run).0, 0);
        assert!(
            matches!(&run.full_order(&["--hide-runtime"])[..], [kernel] if kernel["stream"].is_null())
        );
    }
}
