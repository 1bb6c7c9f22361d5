//! Faults near buffers that are mapped, not allocated: those of IPC and the virtual memory API.

use shim_tests::{Run, Scenario, Stack, on_stacks};

use crate::stand_in::scenario;

// Up to 6.4, a call unmaps only one mapping.
on_stacks!([rocm_7_2], all adds []: an_unmapped_range_frees_each_of_its_mappings_and_no_other);

const MIB: u64 = 1 << 20;

/// For each fault, its nearest buffer's offset from the scenario's, its size, and whether it is freed.
fn nearest_buffers(run: &Run) -> Vec<(u64, u64, bool)> {
    let (trace, start) = (run.read_trace(), run.measurements("buffer")[0]);
    let nearest = trace.faults.iter().filter_map(|fault| fault.nearest);
    nearest
        .map(|buffer| {
            (
                buffer.address.wrapping_sub(start),
                buffer.bytes,
                buffer.freed_ns.is_some(),
            )
        })
        .collect()
}

#[test]
fn a_fault_is_related_to_a_buffer_of_another_process() {
    for release in ["5.5", "5.7", "newest"] {
        let found = nearest_buffers(&scenario(release, "faults_near_attached").run());
        assert_eq!(
            found,
            [(0, 3 * MIB, false), (0, 3 * MIB, true)],
            "{release}"
        );
    }
}

fn an_unmapped_range_frees_each_of_its_mappings_and_no_other(stack: Stack) {
    for (index, is_freed) in [(0, true), (1, true), (2, false)] {
        let fault = Scenario::new(stack, "hsa", "fault_in_mapping").arg(index);
        let run = fault.software_gpu().run_to_any_end();
        let expected = (index * 2 * MIB, 2 * MIB, is_freed);
        assert_eq!(nearest_buffers(&run), [expected], "{}", run.output);
    }
}
