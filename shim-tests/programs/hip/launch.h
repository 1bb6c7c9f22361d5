// HIP from a plain C++ compiler, which is much quicker than hipcc.
#pragma once

#include <hip/hip_runtime_api.h>

#include "kernels.h"
#include "scenario.h"

/// Keeps an argument out of template deduction, so that it converts to the kernel's parameter type.
template <class T> using Exactly = typename std::enable_if<true, T>::type;

/// kernel<<<blocks, threads, 0, stream>>>(arguments...)
template <class... Parameters>
void launch_over(dim3 blocks, dim3 threads, hipStream_t stream, void (*kernel)(Parameters...), Exactly<Parameters>... arguments) {
    void *pointers[] = {&arguments..., nullptr};
    OK(hipLaunchKernel((void *)kernel, blocks, threads, pointers, 0, stream));
}

/// Launches one thread of the kernel.
template <class... Parameters> void launch(hipStream_t stream, void (*kernel)(Parameters...), Exactly<Parameters>... arguments) {
    launch_over(1, 1, stream, kernel, arguments...);
}

inline hipStream_t new_stream() {
    hipStream_t stream;
    OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
    return stream;
}

inline hipEvent_t new_event() {
    hipEvent_t event;
    OK(hipEventCreate(&event));
    return event;
}

/// Zeroed memory that the host and the GPU both see at once.
template <class T> T *shared(size_t count = 1) {
    T *memory;
    OK(hipHostMalloc((void **)&memory, count * sizeof(T), hipHostMallocCoherent));
    for (size_t i = 0; i < count; i++) memory[i] = {};
    return memory;
}

template <class T> T *device_memory(size_t count) {
    T *memory;
    OK(hipMalloc((void **)&memory, count * sizeof(T)));
    return memory;
}
