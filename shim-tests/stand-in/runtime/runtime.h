// A stand-in for ROCr, which behaves towards tools as the release named by STANDIN_ROCM does.
//
// It has one CPU and one GPU. Kernels take a moment and do nothing. Whatever would be undefined
// in the real runtime ends the process here, by a message or on a guard page.
#pragma once

#include <amd_hsa_queue.h>
#include <amd_hsa_signal.h>
#include <hsa_api_trace.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "newer_api.h"
#include "poller.h"

namespace standin {

struct Release {
    const char *name;
    uint32_t root_major, table_major, amd_table_bytes;

    bool asks_the_sdk_first() const { return root_major >= 3; }
};

const Release &release();
[[noreturn]] void die(const std::string &why);

/// Whether STANDIN_FAULT asks for this failure.
bool has_fault(const std::string &name);

/// Answers a query for an attribute.
template <class T> hsa_status_t answer(void *out, T value) {
    *static_cast<T *>(out) = value;
    return HSA_STATUS_SUCCESS;
}

/// Zeroed memory whose last byte is followed by an inaccessible page.
void *before_guard_page(size_t bytes);

/// One ring at two addresses: the GPU's, and the host's, where a read ends the process.
/// A thread that writes must block neither SIGSEGV nor SIGTRAP.
struct WriteOnlyRing {
    void *for_gpu, *for_host;
    explicit WriteOnlyRing(size_t bytes);
};

/// Puts the runtime's own functions into every slot, and returns the root table.
void *reset_tables();

template <class T> T acquire(const volatile T &cell) { return __atomic_load_n(&cell, __ATOMIC_ACQUIRE); }
template <class T, class V> void publish(volatile T &cell, V value) { __atomic_store_n(&cell, value, __ATOMIC_RELEASE); }

constexpr hsa_agent_t CPU{0x100}, GPU{0x200};
constexpr uint64_t NANOSECONDS_PER_TICK = 10;
uint64_t system_time();
uint64_t gpu_ticks();
uint64_t ticks_to_system_time(uint64_t ticks);

/// The mangled name of the loaded kernel at this address.
std::string kernel_name(uint64_t kernel_object);

struct alignas(64) Signal {
    amd_signal_t shared{};
    /// Set for an intercept queue's doorbell: what a store through the API does.
    std::function<void()> on_store;
    /// As in ROCr, a signal's block has 128 bytes, and a word in its second half vouches for it.
    static constexpr uint64_t VALID = 0x71fcca6a3d5d5276;
    uint64_t unused[3] = {}, check = VALID;

    explicit Signal(int64_t value);
    static Signal &of(hsa_signal_t handle);
    hsa_signal_t handle() const { return {uint64_t(this)}; }
    int64_t value() const { return acquire(shared.value); }
    /// What the GPU does to the completion signal of finished work.
    void complete(bool stamped, uint64_t start, uint64_t end);
};

static_assert(sizeof(Signal) == 128);

bool holds(uint32_t condition, int64_t value, int64_t wanted);

union Packet {
    uint16_t header;
    uint8_t bytes[64];
    hsa_kernel_dispatch_packet_t dispatch;
    hsa_barrier_and_packet_t barrier;
    ExtendedDispatch extended;

    static bool is_ready(const Packet &slot) { return uint8_t(acquire(slot.header)) != HSA_PACKET_TYPE_INVALID; }
};

/// What both kinds of queue have. A handle is the address of `shared`.
struct alignas(4096) Queue {
    amd_queue_t shared{};
    Signal doorbell{-1};
    /// The queue that the GPU reads: this one, or the one behind an intercept queue.
    struct HardwareQueue *hardware = nullptr;
    /// Tells the queue from a copy of it.
    const Queue *const self = this;
    Packet *ring;

    Queue(uint32_t size, uint32_t type);
    static Queue &of(const hsa_queue_t *handle);
    hsa_queue_t *handle() { return &shared.hsa_queue; }
    uint32_t size() const { return shared.hsa_queue.size; }
    Packet &slot(uint64_t index) { return ring[index % size()]; }
};

struct HardwareQueue : Queue {
    using Queue::Queue;
    uint32_t priority = NORMAL_PRIORITY, cu_mask = UINT32_MAX;
    uint64_t next_packet = 0;
    /// Cooperative and counted queues are handed out many times.
    std::atomic<int> users{1};
};

Poller<HardwareQueue> &gpu();

// The functions that the stand-in has. Those of the core table take their types from AMD's header.
#define CORE_FUNCTIONS(X)                                                                                             \
    X(hsa_init) X(hsa_shut_down) X(hsa_status_string) X(hsa_system_get_info) X(hsa_system_get_major_extension_table)  \
    X(hsa_iterate_agents) X(hsa_agent_get_info) X(hsa_queue_create) X(hsa_queue_destroy)                              \
    X(hsa_queue_load_read_index_relaxed) X(hsa_queue_load_write_index_relaxed) X(hsa_queue_store_write_index_relaxed) \
    X(hsa_queue_add_write_index_relaxed) X(hsa_queue_cas_write_index_relaxed) X(hsa_signal_create)                    \
    X(hsa_signal_destroy) X(hsa_signal_load_relaxed) X(hsa_signal_store_relaxed) X(hsa_signal_wait_relaxed)           \
    X(hsa_code_object_reader_create_from_memory) X(hsa_code_object_reader_destroy) X(hsa_executable_create_alt)       \
    X(hsa_executable_load_agent_code_object) X(hsa_executable_freeze) X(hsa_executable_destroy)                       \
    X(hsa_executable_iterate_symbols) X(hsa_executable_iterate_agent_symbols) X(hsa_executable_symbol_get_info)      \
    X(hsa_agent_iterate_regions) X(hsa_region_get_info) X(hsa_memory_allocate) X(hsa_memory_free)

#define AMD_FUNCTIONS(X)                                                                                          \
    X(hsa_amd_profiling_set_profiler_enabled) X(hsa_amd_profiling_async_copy_enable)                              \
    X(hsa_amd_profiling_get_dispatch_time) X(hsa_amd_profiling_get_async_copy_time)                               \
    X(hsa_amd_profiling_convert_tick_to_system_domain) X(hsa_amd_queue_cu_set_mask) X(hsa_amd_queue_cu_get_mask)  \
    X(hsa_amd_queue_set_priority) X(hsa_amd_memory_pool_get_info) X(hsa_amd_agent_iterate_memory_pools)           \
    X(hsa_amd_memory_pool_allocate) X(hsa_amd_memory_pool_free) X(hsa_amd_agents_allow_access)                    \
    X(hsa_amd_pointer_info)                                                                                       \
    X(hsa_amd_memory_async_copy) X(hsa_amd_signal_create) X(hsa_amd_register_system_event_handler)                \
    X(hsa_amd_queue_intercept_create) X(hsa_amd_queue_intercept_register) X(hsa_amd_ipc_memory_attach)            \
    X(hsa_amd_ipc_memory_detach)

#define DECLARE(name) decltype(::name) name;
CORE_FUNCTIONS(DECLARE)
AMD_FUNCTIONS(DECLARE)
#undef DECLARE

#define NEWER_FUNCTIONS(X)                                                                    \
    X(hsa_amd_queue_create) X(hsa_amd_counted_queue_acquire) X(hsa_amd_counted_queue_release) \
    X(hsa_amd_memory_async_batch_copy) X(hsa_amd_signal_create_v2) X(hsa_amd_queue_get_info)  \
    X(hsa_amd_queue_signal_external_semaphore) X(hsa_amd_queue_wait_external_semaphore)
decltype(create_signals) hsa_amd_signal_create_v2;
decltype(get_queue_info) hsa_amd_queue_get_info;
decltype(signal_semaphore) hsa_amd_queue_signal_external_semaphore;
decltype(wait_for_semaphore) hsa_amd_queue_wait_external_semaphore;
decltype(copy_batch) hsa_amd_memory_async_batch_copy;
decltype(create_queues) hsa_amd_queue_create;
decltype(acquire_counted_queue) hsa_amd_counted_queue_acquire;
decltype(release_counted_queue) hsa_amd_counted_queue_release;

}  // namespace standin
