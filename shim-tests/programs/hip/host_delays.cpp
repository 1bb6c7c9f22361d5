// An idle GPU, while the host does one thing.

#include <chrono>
#include <ctime>
#include <functional>
#include <map>
#include <vector>

#include "launch.h"

static int64_t thread_cpu_ns() {
    timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// host_delay ACTIVITY: keeps at it for 300 ms between two kernels, and measures how long that was.
SCENARIO(host_delay) {
    constexpr size_t BYTES = 8 << 20;
    hipStream_t stream = new_stream(), other = new_stream(), capturing = new_stream();
    char *device = device_memory<char>(BYTES);
    std::vector<char> host(BYTES);
    const std::string image = kernels_image("gfx906"), activity = argument(0);
    const auto nap = [](hipStream_t, hipError_t, void *) { sleep_ms(100); };
    const std::map<std::string, std::function<void()>> activities = {
        {"program", [] { sleep_ms(100); }},
        {"synchronizing", [&] { OK(hipStreamAddCallback(other, nap, nullptr, 0)), OK(hipStreamSynchronize(other)); }},
        {"polling", [&] {
            OK(hipStreamAddCallback(other, nap, nullptr, 0));
            while (hipStreamQuery(other) == hipErrorNotReady) {}
        }},
        {"copying", [&] { OK(hipMemcpy(device, host.data(), BYTES, hipMemcpyHostToDevice)); }},
        {"allocating", [] { OK(hipFree(device_memory<char>(BYTES))); }},
        {"loading-code", [&] {
            hipModule_t module;
            OK(hipModuleLoadData(&module, image.data()));
            OK(hipModuleUnload(module));
        }},
        // Captured launches are short, and give the GPU nothing to do.
        {"launching", [&] { for (int i = 0; i < 100; i++) launch(capturing, empty); }},
    };
    const auto &work = activities.at(activity);
    if (activity == "launching") OK(hipStreamBeginCapture(capturing, hipStreamCaptureModeRelaxed));
    work();
    launch(stream, stage_a, 0);
    OK(hipStreamSynchronize(stream));

    using Clock = std::chrono::steady_clock;
    const auto start = Clock::now();
    const int64_t start_cpu_ns = thread_cpu_ns();
    while (Clock::now() - start < std::chrono::milliseconds(300)) work();
    // A busy machine takes the core away between short calls too, and that time is in none of them.
    const bool spins = activity == "polling" || activity == "launching";
    measure("planted_ns", spins ? thread_cpu_ns() - start_cpu_ns : std::chrono::nanoseconds(Clock::now() - start).count());
    launch(stream, stage_b, 0);
    OK(hipStreamSynchronize(stream));
}
