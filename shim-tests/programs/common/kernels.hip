#include "device.h"
#include "kernels.h"

#include <hip/hip_cooperative_groups.h>

KERNEL empty() {}
KERNEL empty_with_arguments(float *, const float *, uint32_t) {}

KERNEL stage_a(uint64_t ticks) { delay(ticks); }
KERNEL stage_b(uint64_t ticks) { delay(ticks); }
KERNEL stage_c(uint64_t ticks) { delay(ticks); }
KERNEL stage_d(uint64_t ticks) { delay(ticks); }

// blockDim would read hidden arguments, which raw HSA launches do not fill in.
KERNEL vector_add(const float *left, const float *right, float *sum, uint32_t count) {
    uint32_t i = blockIdx.x * GROUP_SIZE + threadIdx.x;
    if (i < count) sum[i] = left[i] + right[i];
}

KERNEL post(uint32_t *counter) { __atomic_fetch_add(counter, 1, __ATOMIC_RELEASE); }

KERNEL wait_for(uint32_t *counter, uint32_t target) { spin_until(counter, target); }

KERNEL rendezvous(uint32_t *counter, uint32_t target) {
    __atomic_fetch_add(counter, 1, __ATOMIC_RELEASE);
    spin_until(counter, target);
}

KERNEL ncclDevKernel_Generic(uint32_t *rounds, uint32_t own, uint32_t members, uint32_t round) {
    if (rounds) __atomic_store_n(rounds + own, round, __ATOMIC_RELEASE);
    for (int rank = 0; rank < 4; rank++)
        if (members >> rank & 1) spin_until(rounds + rank, round);
}

KERNEL pass_round(uint32_t *values, uint32_t groups, uint32_t steps) {
    cooperative_groups::grid_group grid = cooperative_groups::this_grid();
    while (steps--) {
        uint32_t next = values[(blockIdx.x + 1) % groups];
        grid.sync();
        values[blockIdx.x] = next;
        grid.sync();
    }
}

KERNEL store(uint32_t *address, uint32_t value) { *address = value; }
