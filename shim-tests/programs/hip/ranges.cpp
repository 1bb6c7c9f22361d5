// Ranges, tags and launch sites in HIP programs.

#include <thread>
#include <vector>

#include "launch.h"
#include "steering.h"

// All ranges are closed before any of their kernels may run.
SCENARIO(late_ranges) {
    CHECK(roctxRangePushA("job") == 0);
    hipStream_t stream = new_stream();
    uint32_t *flag = shared<uint32_t>();
    launch(stream, wait_for, flag, 1);
    for (int step = 0; step < 2; step++) {
        CHECK(roctxRangePushA("step") == 1);
        launch(stream, stage_a, milliseconds(1));
        CHECK(roctxRangePushA("inner") == 2);
        launch(stream, stage_b, milliseconds(2));
        CHECK(roctxRangePop() == 2);
        CHECK(roctxRangePop() == 1);
    }
    CHECK(roctxRangePop() == 0);
    CHECK(roctxRangePop() < 0);
    launch(stream, stage_c, milliseconds(1));
    sleep_ms(20);
    add_one(flag);
    OK(hipStreamSynchronize(stream));
}

// Two process-wide ranges that overlap without nesting. Another thread launches, and closes the first.
SCENARIO(overlapping_ranges) {
    hipStream_t stream = new_stream();
    uint64_t first = roctxRangeStartA("first");
    launch(stream, stage_a, microseconds(100));
    uint64_t second = roctxRangeStartA("second");
    std::thread([=] {
        launch(stream, stage_b, microseconds(100));
        roctxRangeStop(first);
    }).join();
    launch(stream, stage_c, microseconds(100));
    roctxRangeStop(second);
    launch(stream, stage_d, microseconds(100));
    OK(hipStreamSynchronize(stream));
}

// Four threads, each with a stream, a stage and a range named after it, launch at once.
SCENARIO(ranges_of_threads) {
    std::vector<std::thread> threads;
    for (auto named : {std::pair(stage_a, "stage_a"), {stage_b, "stage_b"}, {stage_c, "stage_c"}, {stage_d, "stage_d"}}) {
        threads.emplace_back([named, stream = new_stream()] {
            for (int i = 0; i < 250; i++) {
                roctxRangePushA(named.second);
                launch(stream, named.first, 0);
                roctxRangePop();
            }
            OK(hipStreamSynchronize(stream));
        });
    }
    for (std::thread &thread : threads) thread.join();
}

// A tag on each side of stage_b. Where a runtime thread submits, they are refused.
SCENARIO(tagged_stream) {
    hipStream_t stream = new_stream();
    launch(stream, stage_a, milliseconds(1));
    if (refused(hsatap_tag(nullptr, "before"), "a runtime thread submits")) return (void)puts("refused");
    launch(stream, stage_b, milliseconds(2));
    int64_t after = new_tag(nullptr, "after");
    launch(stream, stage_c, milliseconds(1));
    OK(hipStreamSynchronize(stream));
    measure("after_ns", time_of(after));
}

// Launches once, and measures the line that does so.
#define LAUNCH_HERE(kernel, stream)                                      \
    do {                                                                 \
        uint64_t ticks = 0;                                              \
        void *arguments[] = {&ticks};                                    \
        OK(hipLaunchKernel((void *)kernel, 1, 1, arguments, 0, stream)); \
        measure("line", __LINE__);                                       \
    } while (0)

[[gnu::noinline]] void forward_pass(hipStream_t stream) {
    LAUNCH_HERE(stage_a, stream);
    LAUNCH_HERE(stage_a, stream);
}

[[gnu::noinline]] void backward_pass(hipStream_t stream) { LAUNCH_HERE(stage_b, stream); }

SCENARIO(launch_sites) {
    hipStream_t stream = new_stream();
    for (int i = 0; i < 3; i++) {
        forward_pass(stream);
        backward_pass(stream);
    }
    OK(hipStreamSynchronize(stream));
}
