// Raw HSA in few words: the runtime, signals, packets, queues and code objects.
//
// Nothing is released implicitly, so each scenario decides what it leaves behind.
#pragma once

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <sched.h>

#include <atomic>
#include <cstring>
#include <initializer_list>
#include <mutex>
#include <vector>

#include "kernels.h"
#include "scenario.h"

// A program that loads the runtime itself defines API to look functions up.
#ifndef API
#define API(function) function
#endif

/// One GPU of a started runtime.
struct Gpu {
    hsa_agent_t agent{}, cpu{};
    hsa_amd_memory_pool_t host_pool{};

    /// Calls hsa_init, which counts its callers.
    explicit Gpu(size_t index = 0) {
        OK(API(hsa_init)());
        CHECK(index < agents(HSA_DEVICE_TYPE_GPU).size());
        agent = agents(HSA_DEVICE_TYPE_GPU)[index];
        cpu = agents(HSA_DEVICE_TYPE_CPU)[0];
        host_pool = pool(cpu, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT);
    }

    static std::vector<hsa_agent_t> agents(hsa_device_type_t type) {
        std::vector<hsa_agent_t> all, chosen;
        OK(API(hsa_iterate_agents)(collect<hsa_agent_t>, &all));
        for (hsa_agent_t agent : all) {
            hsa_device_type_t found;
            OK(API(hsa_agent_get_info)(agent, HSA_AGENT_INFO_DEVICE, &found));
            if (found == type) chosen.push_back(agent);
        }
        return chosen;
    }

    /// Zeroed memory that the host and this GPU both see, aligned to 64 bytes. It is never freed.
    template <class T> T *shared(size_t count = 1) {
        std::lock_guard<std::mutex> hold(lock);
        size_t size = (count * sizeof(T) + 63) / 64 * 64;
        if (size > spare_size) {
            spare_size = size + (1 << 16);
            OK(API(hsa_amd_memory_pool_allocate)(host_pool, spare_size, 0, (void **)&spare));
            OK(API(hsa_amd_agents_allow_access)(1, &agent, nullptr, spare));
        }
        void *memory = memset(spare, 0, size);
        spare += size;
        spare_size -= size;
        return static_cast<T *>(memory);
    }

    hsa_amd_memory_pool_t device_pool() const { return pool(agent, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED); }

    void *device_memory(size_t size) const {
        void *memory;
        OK(API(hsa_amd_memory_pool_allocate)(device_pool(), size, 0, &memory));
        return memory;
    }

    std::string architecture() const {
        char name[64];
        OK(API(hsa_agent_get_info)(agent, HSA_AGENT_INFO_NAME, name));
        return name;
    }

    /// A callback for the runtime's iterators that fills a vector.
    template <class T> static hsa_status_t collect(T item, void *all) {
        static_cast<std::vector<T> *>(all)->push_back(item);
        return HSA_STATUS_SUCCESS;
    }

private:
    std::mutex lock;
    char *spare = nullptr;
    size_t spare_size = 0;

    static hsa_amd_memory_pool_t pool(hsa_agent_t owner, uint32_t flag) {
        std::vector<hsa_amd_memory_pool_t> pools;
        OK(API(hsa_amd_agent_iterate_memory_pools)(owner, collect<hsa_amd_memory_pool_t>, &pools));
        for (hsa_amd_memory_pool_t pool : pools) {
            uint32_t flags = 0;
            API(hsa_amd_memory_pool_get_info)(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, &flags);
            if (flags & flag) return pool;
        }
        fail(__FILE__, __LINE__, "finding a memory pool", flag);
    }
};

inline hsa_signal_t new_signal(hsa_signal_value_t value = 1) {
    hsa_signal_t signal;
    OK(API(hsa_signal_create)(value, 0, nullptr, &signal));
    return signal;
}

inline void set(hsa_signal_t signal, hsa_signal_value_t value) { API(hsa_signal_store_screlease)(signal, value); }

/// Sleeps until the signal is zero.
inline void wait(hsa_signal_t signal) {
    while (API(hsa_signal_wait_scacquire)(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED) != 0) {
    }
}

/// An AQL packet. It starts with the barrier bit, system fences and no completion signal.
union Packet {
    hsa_kernel_dispatch_packet_t dispatch;
    hsa_barrier_and_packet_t barrier;
    uint32_t words[16];

    explicit Packet(hsa_packet_type_t type) : words{} {
        dispatch.header = type | 1 << HSA_PACKET_HEADER_BARRIER |
                          HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE |
                          HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
    }

    Packet &completing(hsa_signal_t signal) {
        dispatch.completion_signal = signal;
        return *this;
    }

    /// Clears the barrier bit, so the packet may overlap earlier ones.
    Packet &any_order() {
        dispatch.header &= ~(1 << HSA_PACKET_HEADER_BARRIER);
        return *this;
    }

    Packet &over(hsa_dim3_t grid, hsa_dim3_t workgroup) {
        dispatch.setup = 3;
        dispatch.grid_size_x = grid.x, dispatch.workgroup_size_x = workgroup.x;
        dispatch.grid_size_y = grid.y, dispatch.workgroup_size_y = workgroup.y;
        dispatch.grid_size_z = grid.z, dispatch.workgroup_size_z = workgroup.z;
        return *this;
    }
};

inline Packet barrier(std::initializer_list<hsa_signal_t> signals = {}, hsa_packet_type_t type = HSA_PACKET_TYPE_BARRIER_AND) {
    Packet packet(type);
    hsa_signal_t *next = packet.barrier.dep_signal;
    for (hsa_signal_t signal : signals) *next++ = signal;
    return packet;
}

/// What a queue's error callback has been told.
struct QueueError {
    std::atomic<hsa_queue_t *> queue{nullptr};
    hsa_status_t status;

    static void note(hsa_status_t status, hsa_queue_t *queue, void *error) {
        static_cast<QueueError *>(error)->status = status;
        static_cast<QueueError *>(error)->queue = queue;
    }

    /// Waits for the callback, which must name this queue.
    hsa_status_t await(const hsa_queue_t *expected) {
        while (!queue) sleep_ms(1);
        CHECK(queue == expected);
        return status;
    }
};

/// A queue that any number of threads may submit to.
struct Queue {
    hsa_queue_t *raw;
    /// Set once a thread has had to wait for a free slot.
    std::atomic<bool> was_full{false};

    explicit Queue(const Gpu &gpu, uint32_t size = 1024, hsa_queue_type_t type = HSA_QUEUE_TYPE_MULTI, QueueError *error = nullptr) {
        // ROCr adds each new queue to a vector without a lock, so two creations at once can corrupt the heap.
        static std::mutex creating;
        std::lock_guard alone(creating);
        OK(API(hsa_queue_create)(gpu.agent, size, type, error ? QueueError::note : nullptr, error, UINT32_MAX, UINT32_MAX, &raw));
    }

    /// A small one with an error callback.
    Queue(const Gpu &gpu, QueueError &error) : Queue(gpu, 64, HSA_QUEUE_TYPE_MULTI, &error) {}

    void destroy() { OK(API(hsa_queue_destroy)(raw)); }

    /// Takes the next `count` slots, waits until they are free and returns the index of the first.
    uint64_t reserve(uint64_t count = 1) {
        uint64_t index = API(hsa_queue_add_write_index_screlease)(raw, count);
        while (index + count > API(hsa_queue_load_read_index_scacquire)(raw) + raw->size) {
            was_full = true;
            sched_yield();
        }
        return index;
    }

    /// Fills a slot, header last.
    void write(uint64_t index, const Packet &packet) {
        Packet *slot = static_cast<Packet *>(raw->base_address) + index % raw->size;
        memcpy(slot->words + 1, packet.words + 1, sizeof packet - sizeof packet.words[0]);
        __atomic_store_n(slot->words, packet.words[0], __ATOMIC_RELEASE);
    }

    void ring(uint64_t index) { set(raw->doorbell_signal, index); }

    void submit(const Packet &packet, uint64_t times = 1) {
        while (times--) {
            uint64_t index = reserve();
            write(index, packet);
            ring(index);
        }
    }

    /// Submits one barrier and waits for it, and so for all earlier packets.
    void finish() {
        hsa_signal_t done = new_signal();
        submit(barrier().completing(done));
        wait(done);
        OK(API(hsa_signal_destroy)(done));
    }
};

/// A loaded code object: by default, the kernels of kernels.h.
class Module {
public:
    explicit Module(Gpu &gpu) : Module(gpu, kernels_image(gpu.architecture())) {}

    Module(Gpu &gpu, std::string code) : gpu(gpu), image(std::move(code)) {
        OK(API(hsa_code_object_reader_create_from_memory)(image.data(), image.size(), &reader));
        OK(API(hsa_executable_create_alt)(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr, &executable));
        OK(API(hsa_executable_load_agent_code_object)(executable, gpu.agent, reader, nullptr, nullptr));
        OK(API(hsa_executable_freeze)(executable, nullptr));
    }

    /// The shared kernels, with `stage_a` called `stage_<letter>`.
    static Module renamed(Gpu &gpu, char letter) {
        std::string code = kernels_image(gpu.architecture());
        for (size_t at = 0; (at = code.find("stage_a", at)) != code.npos; at++) code[at + strlen("stage_")] = letter;
        return Module(gpu, code);
    }

    void unload() {
        OK(API(hsa_executable_destroy)(executable));
        OK(API(hsa_code_object_reader_destroy)(reader));
    }

    uint64_t kernel_object(const std::string &name) const { return info<uint64_t>(find(name), HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT); }

    /// A packet that runs one work-item of the kernel. Each argument must have its parameter's exact type.
    template <class... Arguments> Packet call(const std::string &name, Arguments... arguments) {
        hsa_executable_symbol_t symbol = find(name);
        Packet packet(HSA_PACKET_TYPE_KERNEL_DISPATCH);
        packet.dispatch.kernel_object = kernel_object(name);
        char *block = gpu.shared<char>(1 + info<uint32_t>(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE));
        packet.dispatch.kernarg_address = block;
        (append(block, arguments), ...);
        return packet.over({1, 1, 1}, {1, 1, 1});
    }

private:
    Gpu &gpu;
    std::string image;
    hsa_code_object_reader_t reader;
    hsa_executable_t executable;

    template <class T> static void append(char *&next, T value) {
        next += -uintptr_t(next) % alignof(T);
        memcpy(next, &value, sizeof value);
        next += sizeof value;
    }

    template <class T> static T info(hsa_executable_symbol_t symbol, hsa_executable_symbol_info_t attribute) {
        T value{};
        OK(API(hsa_executable_symbol_get_info)(symbol, attribute, &value));
        return value;
    }

    hsa_executable_symbol_t find(const std::string &name) const {
        std::vector<hsa_executable_symbol_t> symbols;
        auto collect = [](hsa_executable_t, hsa_agent_t, hsa_executable_symbol_t symbol, void *all) {
            return Gpu::collect(symbol, all);
        };
        OK(API(hsa_executable_iterate_agent_symbols)(executable, gpu.agent, collect, &symbols));
        std::string mangled = "_Z" + std::to_string(name.size()) + name;
        for (hsa_executable_symbol_t symbol : symbols) {
            std::string found(info<uint32_t>(symbol, HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH), 0);
            OK(API(hsa_executable_symbol_get_info)(symbol, HSA_EXECUTABLE_SYMBOL_INFO_NAME, found.data()));
            if (found.rfind(mangled, 0) == 0) return symbol;
        }
        fail(__FILE__, __LINE__, name.c_str(), 0);
    }
};

/// How most scenarios begin: the first GPU, the shared kernels and one queue.
struct Session {
    Gpu gpu;
    Module kernels{gpu};
    Queue queue;

    explicit Session(uint32_t queue_size = 1024) : queue(gpu, queue_size) {}

    /// Submits `count` kernels without signals: stage_a to stage_d, round and round.
    void submit_stages(uint64_t count, uint64_t ticks = 0) {
        const Packet stages[] = {kernels.call("stage_a", ticks), kernels.call("stage_b", ticks),
                                 kernels.call("stage_c", ticks), kernels.call("stage_d", ticks)};
        for (uint64_t i = 0; i < count; i++) queue.submit(stages[i % 4]);
    }

    /// Waits for the queue, releases everything and shuts the runtime down.
    void close() {
        queue.finish();
        queue.destroy();
        kernels.unload();
        OK(API(hsa_shut_down)());
    }
};
