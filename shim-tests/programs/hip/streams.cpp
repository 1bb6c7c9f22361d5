// Streams, events, callbacks and copies.

#include <atomic>
#include <thread>
#include <vector>

#include "launch.h"

// Three streams. The first is held until the second has finished; the third waits for the first's event.
SCENARIO(streams) {
    hipStream_t held = new_stream(), quick = new_stream(), follower = new_stream();
    hipEvent_t released = new_event();
    uint32_t *flag = shared<uint32_t>();
    launch(held, wait_for, flag, 1);
    launch(held, stage_a, milliseconds(2));
    OK(hipEventRecord(released, held));
    OK(hipStreamWaitEvent(follower, released, 0));
    launch(follower, stage_c, milliseconds(1));
    launch(quick, stage_b, milliseconds(3));
    OK(hipStreamSynchronize(quick));
    __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
    OK(hipStreamSynchronize(follower));
    launch(nullptr, stage_d, milliseconds(1));
    OK(hipDeviceSynchronize());
}

// Each of 20 callbacks must see exactly the kernels that were launched before it.
SCENARIO(callbacks) {
    static std::atomic<uint32_t> calls;
    hipStream_t stream = new_stream();
    uint32_t *counter = shared<uint32_t>();
    auto callback = [](hipStream_t, hipError_t status, void *counter) {
        OK(status);
        CHECK(*static_cast<uint32_t *>(counter) == calls + 1);
        calls++;
    };
    for (int i = 0; i < 20; i++) {
        launch(stream, post, counter);
        OK(hipStreamAddCallback(stream, callback, counter, 0));
    }
    launch(stream, stage_a, microseconds(100));
    OK(hipStreamSynchronize(stream));
    CHECK(calls == 20);
}

// Times eight kernels with events: four recorded around the launch, four attached to it.
SCENARIO(event_times) {
    hipStream_t stream = new_stream();
    hipEvent_t start = new_event(), stop = new_event();
    launch(stream, empty);
    OK(hipStreamSynchronize(stream));
    for (uint64_t i = 0; i < 8; i++) {
        uint64_t ticks = milliseconds(1 + i);
        void *arguments[] = {&ticks};
        if (i < 4) {
            OK(hipEventRecord(start, stream));
            launch(stream, stage_a, ticks);
            OK(hipEventRecord(stop, stream));
        } else {
            OK(hipExtLaunchKernel((void *)stage_a, 1, 1, arguments, 0, stream, start, stop, 0));
        }
        OK(hipEventSynchronize(stop));
        float elapsed_ms;
        OK(hipEventElapsedTime(&elapsed_ms, start, stop));
        CHECK(elapsed_ms > 0);
        measure("elapsed_ns", elapsed_ms * 1e6);
    }
}

// One kernel of the program's among the runtime's own fills and copies.
SCENARIO(fills_and_copies) {
    const uint32_t count = 1 << 16;
    const size_t size = count * sizeof(float);
    hipStream_t stream = new_stream();
    float *host = shared<float>(count), *input = device_memory<float>(count), *copy = device_memory<float>(count),
          *sum = device_memory<float>(count);
    for (uint32_t i = 0; i < count; i++) host[i] = i;
    OK(hipMemcpyAsync(input, host, size, hipMemcpyHostToDevice, stream));
    OK(hipMemcpyAsync(copy, input, size, hipMemcpyDeviceToDevice, stream));
    OK(hipMemsetAsync(sum, 0, size, stream));
    launch_over(count / 2 / GROUP_SIZE, GROUP_SIZE, stream, vector_add, input, copy, sum, count / 2);
    OK(hipMemcpyAsync(host, sum, size, hipMemcpyDeviceToHost, stream));
    OK(hipStreamSynchronize(stream));
    for (uint32_t i = 0; i < count; i++) CHECK(host[i] == (i < count / 2 ? 2 * i : 0));
}

// many_threads LAUNCHES: six threads, each with a stream, share HIP's four queues.
SCENARIO(many_threads) {
    std::vector<std::thread> threads;
    for (int i = 0; i < 6; i++) {
        threads.emplace_back([stream = new_stream(), counter = shared<uint32_t>()] {
            for (uint64_t n = 0; n < number(0, 1000); n++) launch(stream, post, counter);
            OK(hipStreamSynchronize(stream));
            CHECK(*counter == number(0, 1000));
        });
    }
    for (std::thread &thread : threads) thread.join();
}

// flood COUNT: more launches than the queue holds, behind a kernel that ends once the launches stall.
SCENARIO(flood) {
    hipStream_t stream = new_stream();
    uint32_t *flag = shared<uint32_t>();
    std::atomic<uint64_t> launched{0};
    launch(stream, wait_for, flag, 1);
    std::thread releaser([&] {
        for (uint64_t before = 0; launched == 0 || launched != before; sleep_ms(50)) before = launched;
        __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
    });
    for (; launched < number(0, 20000); launched++) launch(stream, empty);
    releaser.join();
    OK(hipStreamSynchronize(stream));
}

// Returns from main while 200 kernels are still queued.
SCENARIO(exit_in_flight) {
    hipStream_t stream = new_stream();
    for (int i = 0; i < 200; i++) launch(stream, stage_a, microseconds(200));
}
