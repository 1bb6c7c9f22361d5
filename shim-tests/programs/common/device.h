// Building blocks of kernels.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdint>

__device__ inline uint64_t gpu_clock() {
#if HIP_VERSION_MAJOR >= 6
    return wall_clock64();
#else
    return __builtin_amdgcn_s_memrealtime();
#endif
}

__device__ inline void delay(uint64_t ticks) {
    uint64_t end = gpu_clock() + ticks;
    while (gpu_clock() < end) __builtin_amdgcn_s_sleep(1);
}

__device__ inline void spin_until(uint32_t *counter, uint32_t target) {
    while (__atomic_load_n(counter, __ATOMIC_ACQUIRE) < target) __builtin_amdgcn_s_sleep(1);
}
