// The kernels that raw HSA and HIP scenarios share.
#pragma once

#include <cstdint>

#ifdef __HIP__
#define KERNEL __global__ void
#else
#define KERNEL void
#endif

/// A duration in ticks of the GPU's 100 MHz clock.
constexpr uint64_t microseconds(uint64_t count) { return count * 100; }
constexpr uint64_t milliseconds(uint64_t count) { return microseconds(count * 1000); }

/// The workgroup size that vector_add expects.
constexpr uint32_t GROUP_SIZE = 64;

KERNEL empty();
KERNEL empty_with_arguments(float *out, const float *in, uint32_t count);

/// One delay under four names.
KERNEL stage_a(uint64_t ticks);
KERNEL stage_b(uint64_t ticks);
KERNEL stage_c(uint64_t ticks);
KERNEL stage_d(uint64_t ticks);

KERNEL vector_add(const float *left, const float *right, float *sum, uint32_t count);

/// Adds 1 to the counter.
KERNEL post(uint32_t *counter);
/// Spins until the counter reaches `target`.
KERNEL wait_for(uint32_t *counter, uint32_t target);
/// post, then wait_for: ends only once `target` such kernels have started.
KERNEL rendezvous(uint32_t *counter, uint32_t target);
/// Under RCCL's name: notes its own round, if it has a place for that, and waits for those of the
/// four ranks that are `members`.
KERNEL ncclDevKernel_Generic(uint32_t *rounds, uint32_t own, uint32_t members, uint32_t round);

/// For cooperative launches. Passes each workgroup's value to the one before it, `steps` times,
/// with the whole grid meeting in between.
KERNEL pass_round(uint32_t *values, uint32_t groups, uint32_t steps);

KERNEL store(uint32_t *address, uint32_t value);
