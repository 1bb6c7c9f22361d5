// HIP programs to serialise, shuffle and run under the runtime's settings.

#include <thread>
#include <vector>

#include "launch.h"
#include "steering.h"

// semaphore_pair ROUNDS: a kernel spins on a semaphore that a kernel on another stream, launched by another thread, posts.
SCENARIO(semaphore_pair) {
    hipStream_t waiter = new_stream(), poster = new_stream();
    for (uint64_t round = 0; round < number(0, 1); round++) {
        uint32_t *semaphore = shared<uint32_t>();
        std::thread other([=] {
            await_count(semaphore, 1);
            launch(poster, post, semaphore);
            OK(hipStreamSynchronize(poster));
        });
        launch(waiter, rendezvous, semaphore, 2);
        OK(hipStreamSynchronize(waiter));
        other.join();
    }
}

// hand_over WAITS: one stream stores a value and another overwrites it, eight times. Without WAITS the
// second relies on coming later: the host gives the first a head start, counted in the GPU's own progress.
SCENARIO(hand_over) {
    hipStream_t first = new_stream(), second = new_stream();
    uint32_t *values = shared<uint32_t>(8);
    hipEvent_t stored = new_event();
    for (int i = 0; i < 8; i++) {
        launch(first, store, values + i, 1);
        if (number(0, 0)) {
            OK(hipEventRecord(stored, first));
            OK(hipStreamWaitEvent(second, stored, 0));
        }
        launch(second, stage_a, milliseconds(2));
        launch(second, store, values + i, 2);
        OK(hipDeviceSynchronize());
    }
    for (int i = 0; i < 8; i++) CHECK(values[i] == 2);
}

// Prints what streams of each priority, each flag and with a compute-unit mask say of themselves.
SCENARIO(stream_properties) {
    int least, greatest;
    OK(hipDeviceGetStreamPriorityRange(&least, &greatest));
    std::vector<hipStream_t> streams;
    for (int priority = greatest; priority <= least; priority++) {
        for (unsigned flags : {hipStreamDefault, hipStreamNonBlocking}) {
            OK(hipStreamCreateWithPriority(&streams.emplace_back(), flags, priority));
        }
    }
    const uint32_t mask = 0b0101;
    OK(hipExtStreamCreateWithCUMask(&streams.emplace_back(), 1, &mask));
    for (hipStream_t stream : streams) {
        int priority;
        unsigned flags;
        uint32_t units = 0;
        launch(stream, stage_a, microseconds(10));
        OK(hipStreamSynchronize(stream));
        OK(hipStreamGetPriority(stream, &priority));
        OK(hipStreamGetFlags(stream, &flags));
        OK(hipExtStreamGetCUMask(stream, 1, &units));
        printf("priority %d, flags %u, units %#x\n", priority, flags, units);
    }
}

// Pageable, pinned and device copies, a fill, and kernels on three streams that events join.
SCENARIO(relay) {
    const uint32_t count = 1 << 13;
    const size_t size = count * sizeof(float);
    std::vector<float> pageable(count);
    for (uint32_t i = 0; i < count; i++) pageable[i] = i;
    float *pinned = shared<float>(count), *input = device_memory<float>(count), *copy = device_memory<float>(count),
          *sum = device_memory<float>(count);
    OK(hipMemcpy(input, pageable.data(), size, hipMemcpyHostToDevice));
    hipStream_t stream = new_stream();
    OK(hipMemcpyAsync(copy, input, size, hipMemcpyDeviceToDevice, stream));
    OK(hipMemsetAsync(sum, 0, size, stream));
    for (int leg = 0; leg < 3; leg++) {
        hipEvent_t baton = new_event();
        OK(hipEventRecord(baton, stream));
        stream = new_stream();
        OK(hipStreamWaitEvent(stream, baton, 0));
        launch_over(count / GROUP_SIZE, GROUP_SIZE, stream, vector_add, sum, copy, sum, count);
    }
    OK(hipMemcpyAsync(pinned, sum, size, hipMemcpyDeviceToHost, stream));
    OK(hipStreamSynchronize(stream));
    for (uint32_t i = 0; i < count; i++) CHECK(pinned[i] == 3 * i);
}

// stage_b waits for a value that another stream writes after stage_a.
SCENARIO(wait_value) {
    hipStream_t waiter = new_stream(), writer = new_stream();
    void *value;
    OK(hipExtMallocWithFlags(&value, 8, hipMallocSignalMemory));
    *static_cast<uint64_t *>(value) = 0;
    OK(hipStreamWaitValue64(waiter, value, 7, hipStreamWaitValueEq, UINT64_MAX));
    launch(waiter, stage_b, microseconds(100));
    launch(writer, stage_a, milliseconds(2));
    OK(hipStreamWriteValue64(writer, value, 7, 0));
    OK(hipDeviceSynchronize());
}
