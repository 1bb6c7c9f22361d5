// Signals, the times read from them, and copies.

#include "runtime.h"

namespace standin {

static std::atomic<bool> copies_are_timed;

Signal::Signal(int64_t value) {
    shared.kind = AMD_SIGNAL_KIND_USER;
    shared.value = value;
}

Signal &Signal::of(hsa_signal_t handle) {
    auto *signal = (Signal *)handle.handle;
    if (!signal || acquire(signal->shared.kind) == AMD_SIGNAL_KIND_INVALID) die("a null or destroyed signal was used");
    if (signal->check != VALID) die("a signal lacks its check word");
    return *signal;
}

bool holds(uint32_t condition, int64_t value, int64_t wanted) {
    switch (condition) {
    case HSA_SIGNAL_CONDITION_EQ: return value == wanted;
    case HSA_SIGNAL_CONDITION_NE: return value != wanted;
    case HSA_SIGNAL_CONDITION_LT: return value < wanted;
    default: return value >= wanted;
    }
}

hsa_status_t hsa_signal_create(hsa_signal_value_t value, uint32_t, const hsa_agent_t *, hsa_signal_t *signal) {
    return answer(signal, (new Signal(value))->handle());
}

hsa_status_t hsa_amd_signal_create(hsa_signal_value_t value, uint32_t, const hsa_agent_t *, uint64_t, hsa_signal_t *signal) {
    return standin::hsa_signal_create(value, 0, nullptr, signal);
}

hsa_status_t hsa_amd_signal_create_v2(SignalDescriptor *descriptors, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) standin::hsa_signal_create(descriptors[i].value, 0, nullptr, &descriptors[i].signal);
    return HSA_STATUS_SUCCESS;
}

// The memory is kept, so that later use is noticed.
hsa_status_t hsa_signal_destroy(hsa_signal_t signal) {
    publish(Signal::of(signal).shared.kind, AMD_SIGNAL_KIND_INVALID);
    return HSA_STATUS_SUCCESS;
}

hsa_signal_value_t hsa_signal_load_relaxed(hsa_signal_t signal) { return Signal::of(signal).value(); }

void hsa_signal_store_relaxed(hsa_signal_t handle, hsa_signal_value_t value) {
    Signal &signal = Signal::of(handle);
    if (signal.on_store) return signal.on_store();
    publish(signal.shared.value, value);
}

hsa_signal_value_t hsa_signal_wait_relaxed(hsa_signal_t signal, hsa_signal_condition_t condition, hsa_signal_value_t wanted,
                                           uint64_t timeout, hsa_wait_state_t) {
    for (const uint64_t start = system_time();; usleep(50)) {
        int64_t value = Signal::of(signal).value();
        if (holds(condition, value, wanted) || system_time() - start > timeout) return value;
    }
}

template <class Times> static hsa_status_t read_times(hsa_signal_t signal, Times *times) {
    const amd_signal_t &shared = Signal::of(signal).shared;
    return answer(times, Times{ticks_to_system_time(shared.start_ts), ticks_to_system_time(shared.end_ts)});
}

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t, hsa_signal_t signal, hsa_amd_profiling_dispatch_time_t *times) {
    return read_times(signal, times);
}

hsa_status_t hsa_amd_profiling_get_async_copy_time(hsa_signal_t signal, hsa_amd_profiling_async_copy_time_t *times) {
    return copies_are_timed ? read_times(signal, times) : HSA_STATUS_ERROR;
}

hsa_status_t hsa_amd_profiling_async_copy_enable(bool enable) {
    copies_are_timed = enable;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_async_copy(void *to, hsa_agent_t, const void *from, hsa_agent_t, size_t bytes, uint32_t count,
                                       const hsa_signal_t *dependencies, hsa_signal_t done) {
    std::thread([=, earlier = std::vector(dependencies, dependencies + count)] {
        for (hsa_signal_t signal : earlier)
            standin::hsa_signal_wait_relaxed(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
        const uint64_t start = gpu_ticks();
        memcpy(to, from, bytes);
        Signal::of(done).complete(copies_are_timed, start, gpu_ticks());
    }).detach();
    return HSA_STATUS_SUCCESS;
}

// It moves no data, and ends before it returns.
hsa_status_t hsa_amd_memory_async_batch_copy(const CopyOperation *copies, uint32_t count, uint32_t, const hsa_signal_t *) {
    const uint64_t start = gpu_ticks();
    for (uint32_t i = 0; i < count; i++) Signal::of(copies[i].completion).complete(copies_are_timed && i + 1 == count, start, start + 100);
    return HSA_STATUS_SUCCESS;
}

void Signal::complete(bool stamped, uint64_t start, uint64_t end) {
    if (stamped) publish(shared.start_ts, start), publish(shared.end_ts, end);
    __atomic_sub_fetch(&shared.value, 1, __ATOMIC_ACQ_REL);
}

}  // namespace standin
