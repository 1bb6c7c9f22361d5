// Another profiler, to run beside the shim. Like AMD's, it makes every queue an intercept queue
// without calling the function that it replaced. It counts kernels, and says how many at exit.
//
// It is built once for each way in: named in HSA_TOOLS_LIB; preloaded, with a priority that puts it
// after the shim; and preloaded, posing as AMD's profiler SDK. A fourth is named too, but keeps the
// live table in place of a copy.
//
// These variables give it a habit:
//   OTHER_TOOL_REFUSES=N    the Nth hsa_memory_allocate fails
//   OTHER_TOOL_RINGS        for each kernel, its handler rings that queue's doorbell through the live table
//   OTHER_TOOL_HOLDS        at the first queue it calls hsa_init through its saved table, and never shuts down

#include <hsa_api_trace.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "newer_api.h"

static decltype(hsa_amd_queue_intercept_create) *intercept_create;
static decltype(hsa_amd_queue_intercept_register) *intercept_register;
static decltype(intercept_create) *creator = &intercept_create;
static CoreApiTable saved, *live;
static std::atomic<unsigned long> kernels, rings, starts;

static void on_packets(const void *first, uint64_t count, uint64_t index, void *queue, hsa_amd_queue_intercept_packet_writer write) {
    static const bool wants_to_ring = getenv("OTHER_TOOL_RINGS");
    auto *packets = static_cast<const hsa_kernel_dispatch_packet_t *>(first);
    for (uint64_t i = 0; i < count; i++) {
        if (uint8_t(packets[i].header) != HSA_PACKET_TYPE_KERNEL_DISPATCH) continue;
        kernels++;
        if (wants_to_ring) rings++, live->hsa_signal_store_screlease_fn(static_cast<hsa_queue_t *>(queue)->doorbell_signal, index + i);
    }
    write(first, count);
}

static hsa_status_t create_queue(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, ErrorCallback callback, void *data,
                                 uint32_t private_bytes, uint32_t group_bytes, hsa_queue_t **queue) {
    // OnLoad is too early for this: the runtime holds its start-up lock there.
    static const hsa_status_t held = getenv("OTHER_TOOL_HOLDS") ? saved.hsa_init_fn() : HSA_STATUS_SUCCESS;
    if (held) return held;
    // Destroying an intercept queue would free the shared queue behind it.
    if (type == HSA_QUEUE_TYPE_COOPERATIVE)
        return saved.hsa_queue_create_fn(agent, size, type, callback, data, private_bytes, group_bytes, queue);
    hsa_status_t status = (*creator)(agent, size, type, callback, data, private_bytes, group_bytes, queue);
    return status ? status : intercept_register(*queue, on_packets, *queue);
}

static hsa_status_t allocate(hsa_region_t region, size_t bytes, void **memory) {
    static std::atomic<int> until_refusal = atoi(getenv("OTHER_TOOL_REFUSES") ?: "0");
    return --until_refusal == 0 ? HSA_STATUS_ERROR_OUT_OF_RESOURCES : saved.hsa_memory_allocate_fn(region, bytes, memory);
}

static hsa_status_t create_described_queues(hsa_agent_t agent, QueueDescriptor *wishes, uint32_t count) {
    for (QueueDescriptor *wish = wishes; wish != wishes + count; wish++)
        if (hsa_status_t status = create_queue(agent, wish->ring_bytes / 64, wish->type, wish->callback, wish->callback_data,
                                               wish->private_bytes, UINT32_MAX, &wish->queue))
            return status;
    return HSA_STATUS_SUCCESS;
}

static void attach(HsaApiTable *table) {
    const uint32_t bytes = table->amd_ext_->version.minor_id;
    void **slots = (void **)(&table->amd_ext_->version + 1), **pair = slots + (bytes < 456 ? 35 : 37);
    intercept_create = (decltype(intercept_create))pair[0];
    intercept_register = (decltype(intercept_register))pair[1];
#ifdef WAY_IN_live
    creator = (decltype(creator))pair;
#endif
    // The SDK wraps every function when it traces the API.
    pair[1] = (void *)+[](hsa_queue_t *queue, hsa_amd_queue_intercept_handler handler, void *data) {
        return intercept_register(queue, handler, data);
    };
    live = table->core_;
    saved = *live;
    live->hsa_queue_create_fn = create_queue;
    live->hsa_memory_allocate_fn = allocate;
    starts++;
    if (bytes >= 712) slots[86] = (void *)create_described_queues;
}

__attribute__((destructor)) static void report() {
    if (starts) fprintf(stderr, "the other tool saw %lu kernels, rang %lu times and was started %lu times\n", +kernels, +rings, +starts);
}

extern "C" {

#ifdef WAY_IN_sdk
// rocprofiler-register only looks whether the first is there, and gives the tables to the second.
void *rocprofiler_configure(uint32_t, const char *, uint32_t, void *) { return nullptr; }

int rocprofiler_set_api_table(const char *library, uint64_t, uint64_t, void **tables, uint64_t) {
    if (strcmp(library, "hsa") == 0) attach(static_cast<HsaApiTable *>(*tables));
    return 0;
}
#else
bool OnLoad(HsaApiTable *table, uint64_t, uint64_t, const char *const *) {
    attach(table);
    return true;
}
#endif

#ifdef WAY_IN_priority
uint32_t HSA_AMD_TOOL_PRIORITY = 1'000'000;
#endif
}
