// HIP through pointers, as libraries that load it for themselves call it.

#include <dlfcn.h>
#include <hip/hip_runtime_api.h>

#include <cstring>
#include <thread>
#include <vector>

#include "scenario.h"

static void *hip;
static hipError_t (*get_address)(const char *, void **, int, uint64_t, void *);

static void *find(const char *name) {
    void *function = nullptr;
    if (get_address) OK(get_address(name, &function, 600, 0, nullptr));
    else function = dlsym(hip, name);
    CHECK(function);
    return function;
}

#define HIP(function, ...) OK(reinterpret_cast<decltype(&function)>(find(#function))(__VA_ARGS__))

constexpr unsigned THREADS = 4, STREAMS = 8, CHAIN = 20;

static hipFunction_t empty;

/// The workgroup's size tells the test the kernel's stream, and its node plus 1.
static void launch(hipStream_t on, unsigned stream, unsigned node) {
    HIP(hipModuleLaunchKernel, empty, 1, 1, 1, stream, node + 1, 1, 0, on, nullptr, nullptr);
}

/// A chain. With side streams, an even stream's has branches in its middle, each with two nodes.
static hipGraphExec_t capture(hipStream_t on, unsigned stream, const std::vector<hipStream_t> &sides) {
    unsigned node = 0;
    auto follow = [](hipStream_t later, hipStream_t earlier) {
        hipEvent_t event;
        HIP(hipEventCreate, &event);
        HIP(hipEventRecord, event, earlier);
        HIP(hipStreamWaitEvent, later, event, 0);
    };
    HIP(hipStreamBeginCapture, on, hipStreamCaptureModeGlobal);
    launch(on, stream, ++node);
    if (stream % 2 == 0) {
        for (hipStream_t side : sides) follow(side, on);
        for (hipStream_t side : sides) for (int i = 0; i < 2; i++) launch(side, stream, ++node);
        for (hipStream_t side : sides) follow(on, side);
    }
    while (node < CHAIN) launch(on, stream, ++node);
    hipGraph_t graph;
    hipGraphExec_t executable;
    HIP(hipStreamEndCapture, on, &graph);
    HIP(hipGraphInstantiate, &executable, graph, nullptr, nullptr, 0);
    return executable;
}

// eight_streams global|local|proc-address ROUNDS BRANCHES
// In each round, each thread launches five kernels and one graph on each of its two streams.
SCENARIO(eight_streams) {
    hip = dlopen("libamdhip64.so.5", RTLD_NOW | (strcmp(argument(0), "global") ? RTLD_LOCAL : RTLD_GLOBAL));
    if (!hip) fail(__FILE__, __LINE__, dlerror(), 0);
    if (!strcmp(argument(0), "proc-address")) get_address = decltype(get_address)(find("hipGetProcAddress"));

    std::vector<hipStream_t> streams(STREAMS), sides(number(2, 0));
    for (auto *list : {&streams, &sides})
        for (hipStream_t &stream : *list) HIP(hipStreamCreateWithFlags, &stream, hipStreamNonBlocking);
    const std::string image = kernels_image("gfx906");
    hipModule_t module;
    HIP(hipModuleLoadData, &module, image.data());
    HIP(hipModuleGetFunction, &empty, module, "_Z5emptyv");
    std::vector<hipGraphExec_t> graphs;
    for (unsigned at = 0; at < STREAMS; at++) graphs.push_back(capture(streams[at], at + 1, sides));

    std::vector<std::thread> threads;
    for (unsigned thread = 0; thread < THREADS; thread++) {
        threads.emplace_back([&, thread] {
            for (uint64_t round = 0; round < number(1, 10); round++) {
                for (unsigned i = 0; i < 10; i++) {
                    const unsigned at = thread + i % 2 * THREADS;
                    launch(streams[at], at + 1, 0);
                }
                for (unsigned at : {thread, thread + THREADS}) HIP(hipGraphLaunch, graphs[at], streams[at]);
            }
        });
    }
    for (auto &thread : threads) thread.join();
    OK(reinterpret_cast<decltype(&hipDeviceSynchronize)>(find("hipDeviceSynchronize"))());
}
