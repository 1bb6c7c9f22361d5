// Mapped memory and faults. Kernels touch nothing here, so a mapping is only its addresses.

#include <map>

#include "runtime.h"

namespace standin {

static std::map<char *, size_t> mappings;
static std::vector<std::pair<hsa_amd_system_event_callback_t, void *>> event_handlers;

hsa_status_t hsa_amd_vmem_map(void *start, size_t bytes, size_t, uint64_t, uint64_t) {
    return mappings.emplace(static_cast<char *>(start), bytes).second ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

// As in ROCr, the range must consist of whole mappings.
hsa_status_t hsa_amd_vmem_unmap(void *start, size_t bytes) {
    char *const first = static_cast<char *>(start), *next = first;
    while (next < first + bytes && mappings.count(next)) next += mappings[next];
    if (next != first + bytes) return HSA_STATUS_ERROR_INVALID_ALLOCATION;
    mappings.erase(mappings.find(first), mappings.lower_bound(next));
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_ipc_memory_attach(const hsa_amd_ipc_memory_t *, size_t bytes, uint32_t, const hsa_agent_t *, void **memory) {
    *memory = before_guard_page(bytes);
    return standin::hsa_amd_vmem_map(*memory, bytes, 0, 0, 0);
}

hsa_status_t hsa_amd_ipc_memory_detach(void *memory) {
    return mappings.erase(static_cast<char *>(memory)) ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

hsa_status_t hsa_amd_register_system_event_handler(hsa_amd_system_event_callback_t handler, void *data) {
    event_handlers.emplace_back(handler, data);
    return HSA_STATUS_SUCCESS;
}

extern "C" void standin_report_fault(const void *address) {
    hsa_amd_event_t event{HSA_AMD_GPU_MEMORY_FAULT_EVENT};
    event.memory_fault = {GPU, uint64_t(address), HSA_AMD_MEMORY_FAULT_PAGE_NOT_PRESENT};
    for (auto [handler, data] : event_handlers) handler(&event, data);
}

}  // namespace standin
