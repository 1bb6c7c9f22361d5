// The program that scripts/demo traces: a toy training loop on three streams.
// Its kernels only take time, apart from the one that updates the weights.
//
// With the argument `hang`, the third step's all_reduce waits for a peer that never arrives.

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "device.h"
#include "kernels.h"

#define OK(call)                                                                   \
    if (hipError_t status = (call)) {                                              \
        fprintf(stderr, "%s failed: %s\n", #call, hipGetErrorString(status));      \
        exit(1);                                                                   \
    }

__global__ void load_batch() { delay(microseconds(1500)); }
__global__ void forward() { delay(microseconds(2000)); }
__global__ void backward() { delay(microseconds(4000)); }
__global__ void log_metrics() { delay(microseconds(300)); }

__global__ void all_reduce(uint32_t *arrived, uint32_t peers) {
    spin_until(arrived, peers);
    delay(microseconds(800));
}

__global__ void update_weights(float *weights) { weights[blockIdx.x * GROUP_SIZE + threadIdx.x] += 0.5f; }

int main(int argc, char **argv) {
    const bool hang = argc > 1 && strcmp(argv[1], "hang") == 0;
    const int steps = 3, count = 4096;
    static float result[count];

    hipStream_t input, compute, metrics;
    hipEvent_t loaded, predicted;
    float *weights;
    uint32_t *arrived;
    for (hipStream_t *stream : {&input, &compute, &metrics}) OK(hipStreamCreate(stream));
    for (hipEvent_t *event : {&loaded, &predicted}) OK(hipEventCreate(event));
    OK(hipMalloc(&weights, sizeof result));
    OK(hipMemcpy(weights, result, sizeof result, hipMemcpyHostToDevice));
    OK(hipHostMalloc(&arrived, sizeof *arrived));
    *arrived = 1;

    for (int step = 1; step <= steps; step++) {
        load_batch<<<1, 1, 0, input>>>();
        OK(hipEventRecord(loaded, input));

        OK(hipStreamWaitEvent(compute, loaded, 0));
        forward<<<1, 1, 0, compute>>>();
        OK(hipEventRecord(predicted, compute));
        backward<<<1, 1, 0, compute>>>();
        all_reduce<<<1, 1, 0, compute>>>(arrived, hang && step == steps ? 2 : 1);
        update_weights<<<count / GROUP_SIZE, GROUP_SIZE, 0, compute>>>(weights);

        // Launched last, yet it ends before backward does.
        OK(hipStreamWaitEvent(metrics, predicted, 0));
        log_metrics<<<1, 1, 0, metrics>>>();
    }
    printf("submitted %d steps\n", steps);
    fflush(stdout);
    OK(hipDeviceSynchronize());
    OK(hipMemcpy(result, weights, sizeof result, hipMemcpyDeviceToHost));
    for (float weight : result) {
        if (weight != 0.5f * steps) {
            fprintf(stderr, "wrong weight %g\n", weight);
            return 1;
        }
    }
    puts("the weights are right");
}
