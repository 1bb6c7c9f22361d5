// Faults near buffers that are mapped, not allocated. The stand-in lets the program live on.

#include "newer_api.h"
#include "raw_hsa.h"

constexpr size_t MIB = 1 << 20;

// Faults just past another process's buffer, and then in it once it is detached.
SCENARIO(faults_near_attached) {
    Session session;
    hsa_amd_ipc_memory_t handle{};
    char *buffer;
    OK(hsa_amd_ipc_memory_attach(&handle, 3 * MIB, 1, &session.gpu.agent, (void **)&buffer));
    measure("buffer", uintptr_t(buffer));
    standin_report_fault(buffer + 3 * MIB);
    OK(hsa_amd_ipc_memory_detach(buffer));
    standin_report_fault(buffer + MIB);
    session.close();
}

// Of three adjacent mappings, one call unmaps the first two. Then there is a fault in each.
SCENARIO(faults_near_mapped) {
    Session session;
    char *start = static_cast<char *>(aligned_alloc(MIB, 6 * MIB));
    measure("buffer", uintptr_t(start));
    for (size_t i = 0; i < 3; i++) OK(map_memory(start + 2 * i * MIB, 2 * MIB, 0, i + 1, 0));
    OK(unmap_memory(start, 4 * MIB));
    CHECK(map_memory(start + 4 * MIB, MIB, 0, 1, 0) == HSA_STATUS_ERROR_INVALID_ARGUMENT);
    CHECK(unmap_memory(start + 4 * MIB, MIB) == HSA_STATUS_ERROR_INVALID_ALLOCATION);
    for (size_t i = 0; i < 3; i++) standin_report_fault(start + (2 * i + 1) * MIB);
    session.close();
}
