// The ways to make a queue, and its indices and settings.

#include "runtime.h"

namespace standin {

Queue::Queue(uint32_t size, uint32_t type) {
    static std::atomic<uint64_t> next_id;
    shared.hsa_queue = {type, HSA_QUEUE_FEATURE_KERNEL_DISPATCH};
    if (has_fault("unreadable-rings")) {
        const WriteOnlyRing memory(size * sizeof(Packet));
        ring = static_cast<Packet *>(memory.for_gpu);
        shared.hsa_queue.base_address = memory.for_host;
    } else {
        shared.hsa_queue.base_address = ring = static_cast<Packet *>(before_guard_page(size * sizeof(Packet)));
    }
    shared.hsa_queue.doorbell_signal = doorbell.handle();
    shared.hsa_queue.size = size;
    shared.hsa_queue.id = next_id++;
    for (uint32_t index = 0; index < size; index++) slot(index).header = HSA_PACKET_TYPE_INVALID;
}

Queue &Queue::of(const hsa_queue_t *handle) {
    auto *queue = (Queue *)handle;
    if (queue->self != queue) die("a call was given a copy of a queue");
    return *queue;
}

static HardwareQueue *new_hardware_queue(uint32_t size, uint32_t type) {
    auto *queue = new HardwareQueue(size, type);
    queue->hardware = queue;
    queue->doorbell.shared.kind = AMD_SIGNAL_KIND_DOORBELL;
    gpu().add(queue);
    return queue;
}

/// Hands out a queue that the runtime keeps for itself too.
static hsa_status_t share(HardwareQueue *queue, hsa_queue_t **handle) {
    queue->users++;
    return answer(handle, queue->handle());
}

hsa_status_t hsa_queue_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, ErrorCallback, void *, uint32_t, uint32_t,
                              hsa_queue_t **queue) {
    if (!queue || !size || (size & (size - 1)) || type > HSA_QUEUE_TYPE_COOPERATIVE) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    if (agent.handle != GPU.handle) return HSA_STATUS_ERROR_INVALID_AGENT;
    if (size > 131072) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    if (type != HSA_QUEUE_TYPE_COOPERATIVE) return answer(queue, new_hardware_queue(size, type)->handle());
    static HardwareQueue *cooperative = new_hardware_queue(1024, type);
    return share(cooperative, queue);
}

hsa_status_t hsa_queue_destroy(hsa_queue_t *handle) {
    if (!handle) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    HardwareQueue *hardware = Queue::of(handle).hardware;
    if (--hardware->users == 0) gpu().remove(hardware);
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t create_described(hsa_agent_t agent, QueueDescriptor &wish) {
    wish.queue = nullptr;
    const bool reserved_is_used = std::any_of(std::begin(wish.reserved), std::end(wish.reserved), [](uint32_t word) { return word; });
    if (wish.version != 1 || wish.priority > HIGH_PRIORITY || wish.cu_mask_bits % 32 || wish.ring_bytes % sizeof(Packet) || reserved_is_used)
        return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    if (wish.engine > COPY_ENGINE) return HSA_STATUS_ERROR_INVALID_QUEUE_CREATION;
    const uint32_t type = wish.engine == COMPUTE_ENGINE ? wish.type : uint32_t(HSA_QUEUE_TYPE_SINGLE);
    if (hsa_status_t status = standin::hsa_queue_create(agent, wish.ring_bytes / sizeof(Packet), type, nullptr, nullptr, 0, 0, &wish.queue))
        return status;
    // Only a compute queue takes packets.
    if (wish.engine == COPY_ENGINE) wish.queue->features = 0;
    if (wish.cu_mask_bits) standin::hsa_amd_queue_cu_set_mask(wish.queue, wish.cu_mask_bits, wish.cu_mask);
    return standin::hsa_amd_queue_set_priority(wish.queue, hsa_amd_queue_priority_t(wish.priority));
}

hsa_status_t hsa_amd_queue_create(hsa_agent_t agent, QueueDescriptor *wishes, uint32_t count) {
    if (!wishes || !count) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    hsa_status_t first_error = HSA_STATUS_SUCCESS;
    for (uint32_t i = 0; i < count; i++) {
        hsa_status_t status = create_described(agent, wishes[i]);
        if (!first_error) first_error = status;
    }
    return first_error;
}

hsa_status_t hsa_amd_counted_queue_acquire(hsa_agent_t, uint32_t type, uint32_t, ErrorCallback, void *, uint64_t, hsa_queue_t **queue) {
    static HardwareQueue *counted = new_hardware_queue(16384, type);
    return share(counted, queue);
}

hsa_status_t hsa_amd_counted_queue_release(hsa_queue_t *queue) {
    return Queue::of(queue).hardware->users > 1 ? standin::hsa_queue_destroy(queue) : HSA_STATUS_ERROR_INVALID_QUEUE;
}

uint64_t hsa_queue_load_read_index_relaxed(const hsa_queue_t *queue) { return acquire(Queue::of(queue).shared.read_dispatch_id); }

uint64_t hsa_queue_load_write_index_relaxed(const hsa_queue_t *queue) { return acquire(Queue::of(queue).shared.write_dispatch_id); }

void hsa_queue_store_write_index_relaxed(const hsa_queue_t *queue, uint64_t index) { publish(Queue::of(queue).shared.write_dispatch_id, index); }

uint64_t hsa_queue_add_write_index_relaxed(const hsa_queue_t *queue, uint64_t count) {
    return __atomic_fetch_add(&Queue::of(queue).shared.write_dispatch_id, count, __ATOMIC_ACQ_REL);
}

uint64_t hsa_queue_cas_write_index_relaxed(const hsa_queue_t *queue, uint64_t expected, uint64_t index) {
    return __sync_val_compare_and_swap(&Queue::of(queue).shared.write_dispatch_id, expected, index);
}

hsa_status_t hsa_amd_profiling_set_profiler_enabled(hsa_queue_t *queue, int enable) {
    publish(Queue::of(queue).hardware->shared.queue_properties, enable ? AMD_QUEUE_PROPERTIES_ENABLE_PROFILING : 0);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_queue_set_priority(hsa_queue_t *queue, hsa_amd_queue_priority_t priority) {
    if (uint32_t(priority) > HIGH_PRIORITY) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    return answer<uint32_t>(&Queue::of(queue).hardware->priority, priority);
}

hsa_status_t hsa_amd_queue_cu_set_mask(const hsa_queue_t *queue, uint32_t bits, const uint32_t *mask) {
    if (bits % 32) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    return answer(&Queue::of(queue).hardware->cu_mask, bits ? *mask : UINT32_MAX);
}

hsa_status_t hsa_amd_queue_cu_get_mask(const hsa_queue_t *queue, uint32_t, uint32_t *mask) {
    return answer(mask, Queue::of(queue).hardware->cu_mask);
}

// Only the agent has a true answer.
hsa_status_t hsa_amd_queue_get_info(hsa_queue_t *queue, uint32_t attribute, void *out) {
    if (attribute > LAST_QUEUE_INFO) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    return answer(out, attribute == QUEUE_AGENT ? GPU.handle : uint64_t(Queue::of(queue).hardware));
}

hsa_status_t hsa_amd_queue_signal_external_semaphore(hsa_queue_t *queue, uint64_t *semaphore, uint64_t value) {
    Queue::of(queue);
    return answer(semaphore, value);
}

hsa_status_t hsa_amd_queue_wait_external_semaphore(hsa_queue_t *queue, uint64_t *semaphore, uint64_t value) {
    Queue::of(queue);
    return *semaphore == value ? HSA_STATUS_SUCCESS : HSA_STATUS_ERROR;
}

// No tool can hook this, so like ROCr it follows a pointer that a copy of the page has too.
extern "C" uint32_t standin_queue_priority(const hsa_queue_t *queue) { return ((const Queue *)queue)->hardware->priority; }

}  // namespace standin
