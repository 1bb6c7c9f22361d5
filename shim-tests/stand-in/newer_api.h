// What ROCm added after the oldest headers that the tests build with. The names are our own, so
// that they do not clash with newer headers.
#pragma once

#include <hsa.h>

#include <cstdint>

using ErrorCallback = void (*)(hsa_status_t, hsa_queue_t *, void *);

enum Priority : uint32_t { LOW_PRIORITY, NORMAL_PRIORITY, HIGH_PRIORITY };
enum Engine : uint8_t { COMPUTE_ENGINE, COPY_ENGINE };
constexpr uint16_t RING_IN_DEVICE_MEMORY = 1, RECORD_IN_DEVICE_MEMORY = 2;

/// Attributes of hsa_amd_queue_get_info. The stand-in answers all up to the last.
enum QueueInfo : uint32_t { QUEUE_AGENT = 0, LAST_QUEUE_INFO = 9 };

/// One queue that hsa_amd_queue_create is asked for.
struct QueueDescriptor {
    uint16_t version = 1, flags = 0;
    uint8_t engine = COMPUTE_ENGINE, reserved_header[3] = {};
    uint32_t ring_bytes = 1024 * 64, priority = NORMAL_PRIORITY;
    ErrorCallback callback = nullptr;
    void *callback_data = nullptr;
    hsa_queue_t *queue = nullptr;
    const uint32_t *cu_mask = nullptr;
    uint32_t type = HSA_QUEUE_TYPE_MULTI, private_bytes = UINT32_MAX, cu_mask_bits = 0;
    uint32_t reserved[9] = {};
};
static_assert(sizeof(QueueDescriptor) == 96);

constexpr uint8_t BARRIER_VALUE_FORMAT = 2, EXTENDED_DISPATCH_FORMAT = 3;

/// The vendor packet that launches a kernel in clusters of workgroups.
struct ExtendedDispatch {
    uint16_t header;
    uint8_t format, setup;
    uint16_t workgroup[3], reserved;
    uint32_t clusters_x;
    uint16_t clusters_y, clusters_z;
    uint8_t cluster_size[3], hints;
    uint32_t private_bytes, group_bytes;
    uint64_t kernel_object;
    void *arguments;
    hsa_signal_t dependency, completion;
};
static_assert(sizeof(ExtendedDispatch) == 64);

/// One copy of a batch. With entries, its destination and its size are lists.
struct CopyOperation {
    uint16_t version = 1, kind = 0, entries = 0, traffic_class = 0;
    hsa_signal_t completion;
    const void *from;
    hsa_agent_t source;
    union {
        hsa_agent_t destination;
        const hsa_agent_t *destinations;
    };
    void *to;
    union {
        size_t bytes;
        const size_t *sizes;
    };
    uint64_t rest[9] = {};
};
static_assert(sizeof(CopyOperation) == 128);

/// One signal that hsa_amd_signal_create_v2 is asked for.
struct SignalDescriptor {
    uint16_t version = 1, flags = 0;
    hsa_signal_value_t value = 1;
    uint64_t attributes = 0;
    uint32_t consumer_count = 0;
    const hsa_agent_t *consumers = nullptr;
    hsa_signal_t signal{};
    uint8_t reserved[16] = {};
};
static_assert(sizeof(SignalDescriptor) == 64);

// The exports of the stand-in, and of the newest runtimes.
hsa_status_t create_queues(hsa_agent_t, QueueDescriptor *, uint32_t count) asm("hsa_amd_queue_create");
hsa_status_t acquire_counted_queue(hsa_agent_t, uint32_t type, uint32_t priority, ErrorCallback, void *data,
                                   uint64_t flags, hsa_queue_t **) asm("hsa_amd_counted_queue_acquire");
hsa_status_t release_counted_queue(hsa_queue_t *) asm("hsa_amd_counted_queue_release");
hsa_status_t copy_batch(const CopyOperation *, uint32_t count, uint32_t dependency_count,
                        const hsa_signal_t *dependencies) asm("hsa_amd_memory_async_batch_copy");
hsa_status_t create_signals(SignalDescriptor *, uint32_t count) asm("hsa_amd_signal_create_v2");
hsa_status_t get_queue_info(hsa_queue_t *, uint32_t attribute, void *out) asm("hsa_amd_queue_get_info");
hsa_status_t signal_semaphore(hsa_queue_t *, uint64_t *semaphore, uint64_t value) asm("hsa_amd_queue_signal_external_semaphore");
hsa_status_t wait_for_semaphore(hsa_queue_t *, uint64_t *semaphore, uint64_t value) asm("hsa_amd_queue_wait_external_semaphore");

/// Only the stand-in has this: tells the system event handlers of a memory fault.
extern "C" void standin_report_fault(const void *address);

/// Only the stand-in has this: the priority of the hardware queue behind a handle, or behind a copy of its page.
extern "C" uint32_t standin_queue_priority(const hsa_queue_t *);
