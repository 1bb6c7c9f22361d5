//! Faults near buffers that the software GPU cannot map: those of IPC and the virtual memory API.

use crate::stand_in::scenario;

const MIB: u64 = 1 << 20;

/// For each fault, its nearest buffer's offset from the scenario's, its size, and whether it is freed.
fn nearest_buffers(release: &str, name: &str) -> Vec<(u64, u64, bool)> {
    let run = scenario(release, name).run();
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
    for release in ["5.2", "5.5", "5.7", "newest"] {
        let found = nearest_buffers(release, "faults_near_attached");
        assert_eq!(
            found,
            [(0, 3 * MIB, false), (0, 3 * MIB, true)],
            "{release}"
        );
    }
}

#[test]
fn an_unmapped_range_frees_each_of_its_mappings_and_no_other() {
    for release in ["6.0", "newest"] {
        let expected = [
            (0, 2 * MIB, true),
            (2 * MIB, 2 * MIB, true),
            (4 * MIB, 2 * MIB, false),
        ];
        assert_eq!(
            nearest_buffers(release, "faults_near_mapped"),
            expected,
            "{release}"
        );
    }
}
