// The two agents, with their clocks and memory.

#include <time.h>

#include "runtime.h"

namespace standin {

/// The GPU's counter starts elsewhere than the host's, so that mixing them up shows.
constexpr uint64_t FIRST_TICK = 1ull << 40;
constexpr int TICK_RATE_ATTRIBUTE = 0xA016;

uint64_t system_time() {
    timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * 1'000'000'000ull + now.tv_nsec;
}

uint64_t gpu_ticks() { return FIRST_TICK + system_time() / NANOSECONDS_PER_TICK; }

uint64_t ticks_to_system_time(uint64_t ticks) { return (ticks - FIRST_TICK) * NANOSECONDS_PER_TICK; }

hsa_status_t hsa_amd_profiling_convert_tick_to_system_domain(hsa_agent_t agent, uint64_t ticks, uint64_t *time) {
    return agent.handle == GPU.handle ? answer(time, ticks_to_system_time(ticks)) : HSA_STATUS_ERROR_INVALID_AGENT;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void *out) {
    switch (attribute) {
    case HSA_SYSTEM_INFO_VERSION_MAJOR:
    case HSA_SYSTEM_INFO_VERSION_MINOR: return answer<uint16_t>(out, 1);
    case HSA_SYSTEM_INFO_TIMESTAMP: return answer(out, system_time());
    case HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY: return answer<uint64_t>(out, 1'000'000'000);
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data) {
    hsa_status_t status = visit(CPU, data);
    return status == HSA_STATUS_SUCCESS && !has_fault("no-gpu") ? visit(GPU, data) : status;
}

static hsa_status_t answer_text(void *out, const char *text) {
    strncpy(static_cast<char *>(out), text, 64);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *out) {
    const bool is_gpu = agent.handle == GPU.handle;
    switch (int(attribute)) {
    case HSA_AGENT_INFO_NAME: return answer_text(out, is_gpu ? "gfx906" : "host");
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME: return answer_text(out, "Stand-in");
    case HSA_AGENT_INFO_DEVICE: return answer(out, is_gpu ? HSA_DEVICE_TYPE_GPU : HSA_DEVICE_TYPE_CPU);
    case HSA_AGENT_INFO_NODE: return answer<uint32_t>(out, is_gpu);
    case HSA_AGENT_INFO_QUEUE_MIN_SIZE: return answer<uint32_t>(out, 64);
    case HSA_AGENT_INFO_QUEUE_MAX_SIZE: return answer<uint32_t>(out, 131072);
    case HSA_AGENT_INFO_WAVEFRONT_SIZE: return answer<uint32_t>(out, 64);
    case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT: return answer<uint32_t>(out, 32);
    case TICK_RATE_ATTRIBUTE: return answer<uint64_t>(out, 1'000'000'000 / NANOSECONDS_PER_TICK);
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}

// Each agent has one pool, which shares its handle.
hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent, hsa_status_t (*visit)(hsa_amd_memory_pool_t, void *), void *data) {
    return visit({agent.handle}, data);
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool, hsa_amd_memory_pool_info_t attribute, void *out) {
    if (attribute != HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    return answer<uint32_t>(out, pool.handle == GPU.handle ? HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED
                                                           : HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT);
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t, size_t bytes, uint32_t, void **memory) {
    return posix_memalign(memory, 4096, bytes) ? HSA_STATUS_ERROR_OUT_OF_RESOURCES : HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_free(void *memory) {
    free(memory);
    return HSA_STATUS_SUCCESS;
}

// A GPU's regions are those two pools, its own first.
hsa_status_t hsa_agent_iterate_regions(hsa_agent_t, hsa_status_t (*visit)(hsa_region_t, void *), void *data) {
    hsa_status_t status = visit({GPU.handle}, data);
    return status == HSA_STATUS_SUCCESS ? visit({CPU.handle}, data) : status;
}

hsa_status_t hsa_region_get_info(hsa_region_t region, hsa_region_info_t attribute, void *out) {
    if (attribute != HSA_REGION_INFO_GLOBAL_FLAGS) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    return answer<uint32_t>(out, region.handle == GPU.handle ? HSA_REGION_GLOBAL_FLAG_COARSE_GRAINED : HSA_REGION_GLOBAL_FLAG_KERNARG);
}

hsa_status_t hsa_memory_allocate(hsa_region_t region, size_t bytes, void **memory) {
    if (region.handle == GPU.handle) die("the host cannot reach memory from the GPU's region");
    if (has_fault("full-regions")) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    return standin::hsa_amd_memory_pool_allocate({region.handle}, bytes, 0, memory);
}

hsa_status_t hsa_memory_free(void *memory) { return standin::hsa_amd_memory_pool_free(memory); }

hsa_status_t hsa_amd_agents_allow_access(uint32_t, const hsa_agent_t *, const uint32_t *, const void *) { return HSA_STATUS_SUCCESS; }

}  // namespace standin
