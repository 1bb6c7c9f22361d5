// Faults in ranges of the virtual memory API.

#include "newer_function.h"
#include "process.h"
#include "raw_hsa.h"

constexpr size_t MIB = 1 << 20;

static hsa_amd_memory_pool_t device_pool(const Gpu &gpu) {
    std::vector<hsa_amd_memory_pool_t> pools;
    OK(hsa_amd_agent_iterate_memory_pools(gpu.agent, Gpu::collect<hsa_amd_memory_pool_t>, &pools));
    return pools.at(0);
}

// fault_in_mapping INDEX: of three adjacent mappings, one call unmaps the first two. A kernel then
// writes to one of the three. The last faults too, since the GPU was never given access.
SCENARIO(fault_in_mapping) {
    auto reserve = newer_function<hsa_status_t(char **, size_t, uint64_t, uint64_t)>("hsa_amd_vmem_address_reserve");
    auto create = newer_function<hsa_status_t(hsa_amd_memory_pool_t, size_t, int, uint64_t, uint64_t *)>("hsa_amd_vmem_handle_create");
    auto map = newer_function<hsa_status_t(void *, size_t, size_t, uint64_t, uint64_t)>("hsa_amd_vmem_map");
    auto unmap = newer_function<hsa_status_t(void *, size_t)>("hsa_amd_vmem_unmap");
    forbid_core_dumps();
    Session session;
    char *start;
    uint64_t memory[3];
    OK(reserve(&start, 6 * MIB, 0, 0));
    measure("buffer", uintptr_t(start));
    for (size_t i = 0; i < 3; i++) {
        OK(create(device_pool(session.gpu), 2 * MIB, 0, 0, &memory[i]));
        OK(map(start + 2 * i * MIB, 2 * MIB, 0, memory[i], 0));
    }
    OK(unmap(start, 4 * MIB));
    // Calls that fail must leave no mark in the trace.
    CHECK(map(start + 4 * MIB, MIB, 0, memory[0], 0) != HSA_STATUS_SUCCESS);
    CHECK(unmap(start + 4 * MIB, MIB) != HSA_STATUS_SUCCESS);
    session.queue.submit(session.kernels.call("store", start + (2 * number(0, 0) + 1) * MIB, 1u));
    session.close();
}
