// Memory of other processes, and faults. Kernels touch nothing here, so a mapping is only its addresses.

#include "runtime.h"

namespace standin {

static std::vector<std::pair<hsa_amd_system_event_callback_t, void *>> event_handlers;

// It knows no memory's owner, so a copy's agents decide its direction.
hsa_status_t hsa_amd_pointer_info(const void *, hsa_amd_pointer_info_t *info, void *(*)(size_t), uint32_t *, hsa_agent_t **) {
    info->type = HSA_EXT_POINTER_TYPE_UNKNOWN;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_ipc_memory_attach(const hsa_amd_ipc_memory_t *, size_t bytes, uint32_t, const hsa_agent_t *, void **memory) {
    return answer(memory, before_guard_page(bytes));
}

hsa_status_t hsa_amd_ipc_memory_detach(void *) { return HSA_STATUS_SUCCESS; }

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
