// Timing for the benchmark's workloads.
#pragma once

#include <chrono>

#include "scenario.h"

/// Calls `submit` with a tenth of `kernels` to warm up, then times it with all of them.
/// `submit` must wait for its kernels.
template <class Submit> void time_kernels(uint64_t kernels, Submit submit) {
    submit(kernels / 10);
    auto start = std::chrono::steady_clock::now();
    submit(kernels);
    measure("ns", std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count());
    measure("kernels", kernels);
    measure("all_kernels", kernels + kernels / 10);
}
