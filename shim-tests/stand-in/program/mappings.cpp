// Faults near a buffer of another process. The stand-in lets the program live on.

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
