#include "device.h"
#include "work.h"

__global__ void produce(int *out, int value) { out[threadIdx.x] = value; }
__global__ void produce_from(int *out, int first, int value) { out[first + threadIdx.x] = value; }
__global__ void consume(const int *in, int *out) { out[threadIdx.x] = in[threadIdx.x] + 1; }
__global__ void consume_plainly(int *in, int *out) { out[threadIdx.x] = in[threadIdx.x] + 1; }
__global__ void consume_packed(Packed packed) { packed.out[threadIdx.x] = packed.in[threadIdx.x] + packed.step; }
__global__ void twice(int *data) { data[threadIdx.x] *= 2; }
__global__ void count_up(int *counter) { atomicAdd(counter, 1); }

__global__ void produce_and_tell(int *out, int value, int *flag) {
    out[threadIdx.x] = value;
    __threadfence_system();
    __syncthreads();
    if (threadIdx.x == 0) __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
}

__global__ void await_and_consume(const int *in, int *out, int *flag) {
    spin_until((uint32_t *)flag, 1);
    out[threadIdx.x] = in[threadIdx.x] + 1;
}

__global__ void linger(unsigned ticks) { delay(ticks); }
