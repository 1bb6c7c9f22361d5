//! The sysfs files that describe one CPU (node 0) and the GPUs (nodes 1 and up).

use crate::isa::WAVE_SYNC_BARRIERS;

/// Where the files appear. ROCr reads the first, and RCCL the second.
const ROOTS: [&str; 2] = [
    "/sys/devices/virtual/kfd/kfd/topology/",
    "/sys/class/kfd/kfd/topology/",
];
pub const VRAM_BYTES: u64 = 4 << 30;
pub const LDS_BYTES: u32 = 64 << 10;

/// The driver's id for the GPU with index `gpu`.
pub fn gpu_id(gpu: usize) -> u32 {
    0x5000 + gpu as u32
}

/// `path` relative to the topology's folder, if it lies in there.
pub fn inside(path: &str) -> Option<&str> {
    ROOTS.iter().find_map(|root| path.strip_prefix(root))
}

/// The contents of `path`, given relative to the topology's folder.
pub fn file(path: &str, gpus: usize) -> Option<String> {
    let parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
    match parts[..] {
        ["generation_id"] => Some("1\n".to_owned()),
        ["system_properties"] => Some(lines(&[
            ("platform_oem", 0),
            ("platform_id", 0),
            ("platform_rev", 0),
        ])),
        ["nodes", node, ref rest @ ..] => match node.parse().ok()? {
            0 => cpu_file(rest, gpus as u64),
            node if node <= gpus => gpu_file(rest, node - 1),
            _ => None,
        },
        _ => None,
    }
}

/// How many numbered folders `path` holds, if it is one that gets listed.
pub fn entries(path: &str, gpus: usize) -> Option<usize> {
    match path.split('/').collect::<Vec<_>>()[..] {
        ["nodes"] => Some(gpus + 1),
        ["nodes", node, "io_links"] | ["nodes", node, "io_links", ""] => match node.parse().ok()? {
            0 => Some(gpus),
            node => (node <= gpus).then_some(1),
        },
        _ => None,
    }
}

fn cpu_file(path: &[&str], gpus: u64) -> Option<String> {
    Some(match path {
        ["gpu_id"] => "0\n".to_owned(),
        ["properties"] => lines(&[
            (
                "cpu_cores_count",
                std::thread::available_parallelism().map_or(1, |n| n.get() as u64),
            ),
            ("simd_count", 0),
            ("mem_banks_count", 1),
            ("caches_count", 0),
            ("io_links_count", gpus),
            ("cpu_core_id_base", 0),
        ]),
        ["mem_banks", "0", "properties"] => memory_bank(0, 8 << 30),
        ["io_links", index, "properties"] => {
            link(0, index.parse::<u64>().ok().filter(|&i| i < gpus)? + 1)
        }
        _ => return None,
    })
}

fn gpu_file(path: &[&str], gpu: usize) -> Option<String> {
    Some(match path {
        ["gpu_id"] => format!("{}\n", gpu_id(gpu)),
        ["name"] => "vega20\n".to_owned(),
        ["properties"] => gpu_properties(gpu as u64),
        // Heap type 1 is memory that the host and other GPUs can reach.
        ["mem_banks", "0", "properties"] => memory_bank(1, VRAM_BYTES),
        ["caches", "0", "properties"] => cache(1, 16),
        ["caches", "1", "properties"] => cache(2, 4096),
        ["io_links", "0", "properties"] => link(gpu as u64 + 1, 0),
        _ => return None,
    })
}

fn gpu_properties(gpu: u64) -> String {
    lines(&[
        ("cpu_cores_count", 0),
        ("simd_count", 16),
        ("mem_banks_count", 1),
        ("caches_count", 2),
        ("io_links_count", 1),
        ("p2p_links_count", 0),
        ("max_waves_per_simd", 10),
        ("lds_size_in_kb", u64::from(LDS_BYTES >> 10)),
        ("num_gws", WAVE_SYNC_BARRIERS as u64),
        ("wave_front_size", 64),
        ("array_count", 1),
        ("simd_arrays_per_engine", 1),
        ("cu_per_simd_array", 4),
        ("simd_per_cu", 4),
        ("max_slots_scratch_cu", 32),
        ("gfx_target_version", 90006),
        ("vendor_id", 0x1002),
        ("device_id", 0xffff),
        // PCI address 0000:10:00.0, then buses 20, 30 and so on.
        ("location_id", (gpu + 1) << 12),
        ("domain", 0),
        ("drm_render_minor", 128 + gpu),
        ("hive_id", 0),
        ("unique_id", 0x50f7_0000_0000_0001 + gpu),
        ("num_sdma_engines", 2),
        ("num_sdma_xgmi_engines", 0),
        ("num_sdma_queues_per_engine", 8),
        ("num_cp_queues", 24),
        ("max_engine_clk_fcompute", 1000),
        ("fw_version", 500),
        ("sdma_fw_version", 100),
        // 64-bit doorbells, and neither a debugger nor shared virtual memory.
        ("capability", 2 << 12),
        ("debug_prop", 0),
        ("num_xcc", 1),
    ])
}

fn memory_bank(heap_type: u64, bytes: u64) -> String {
    lines(&[
        ("heap_type", heap_type),
        ("size_in_bytes", bytes),
        ("width", 64),
        ("mem_clk_max", 1000),
    ])
}

fn cache(level: u64, kilobytes: u64) -> String {
    lines(&[
        ("level", level),
        ("type", 9),
        ("size", kilobytes),
        ("cache_line_size", 64),
        ("sibling_map", 1),
    ])
}

fn link(from: u64, to: u64) -> String {
    lines(&[
        ("type", 2),
        ("node_from", from),
        ("node_to", to),
        ("weight", 20),
        ("flags", 1),
    ])
}

fn lines(properties: &[(&str, u64)]) -> String {
    properties
        .iter()
        .map(|(name, value)| format!("{name} {value}\n"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_configured_gpus_exist() {
        assert!(
            file("nodes/2/properties", 2)
                .unwrap()
                .contains("location_id 8192\n")
        );
        assert!(
            file("nodes/0/io_links/1/properties", 2)
                .unwrap()
                .contains("node_to 2\n")
        );
        assert_eq!(entries("nodes", 2), Some(3));
        assert_eq!(entries("nodes/2/io_links/", 2), Some(1));
        assert_eq!(entries("nodes/3/io_links/", 2), None);
        assert_eq!(file("nodes/3/properties", 2), None);
        assert_eq!(file("nodes/0/io_links/2/properties", 2), None);
    }
}
