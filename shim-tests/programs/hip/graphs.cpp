// Graphs, which submit their kernels in batches.

#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "launch.h"
#include "process.h"

template <class... Values>
static hipGraphNode_t add_node(hipGraph_t graph, std::vector<hipGraphNode_t> after, void (*kernel)(Values...), Values... values) {
    void *arguments[] = {&values..., nullptr};
    hipKernelNodeParams parameters{};
    parameters.func = (void *)kernel;
    parameters.gridDim = parameters.blockDim = 1;
    parameters.kernelParams = arguments;
    hipGraphNode_t node;
    OK(hipGraphAddKernelNode(&node, graph, after.empty() ? nullptr : after.data(), after.size(), &parameters));
    return node;
}

/// A chain of empty kernels, and then of posts.
static hipGraph_t chain(uint64_t empties, uint64_t posts, uint32_t *counter) {
    hipGraph_t graph;
    OK(hipGraphCreate(&graph, 0));
    std::vector<hipGraphNode_t> last;
    while (empties--) last = {add_node(graph, last, empty)};
    while (posts--) last = {add_node(graph, last, post, counter)};
    return graph;
}

static hipGraphExec_t instantiate(hipGraph_t graph) {
    hipGraphExec_t executable;
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    return executable;
}

static void replay(hipGraph_t graph, uint64_t times, bool measuring = false) {
    hipStream_t stream = new_stream();
    hipGraphExec_t executable = instantiate(graph);
    while (times--) {
        OK(hipGraphLaunch(executable, stream));
        if (!measuring) continue;
        OK(hipStreamSynchronize(stream));
        measure_anonymous_memory();
    }
    OK(hipStreamSynchronize(stream));
    OK(hipDeviceSynchronize());
}

// graph_chain NODES REPLAYS [MEASURE_MEMORY]
SCENARIO(graph_chain) {
    const uint64_t nodes = number(0, 64), replays = number(1, 8);
    uint32_t *counter = shared<uint32_t>();
    replay(chain(0, nodes, counter), replays, number(2, 0));
    CHECK(*counter == nodes * replays);
}

// graphs_on_two_threads SECONDS: each thread replays a chain of 1,000 kernels on its own stream.
// All but the last are empty, so that the GPU keeps up and the threads meet often.
SCENARIO(graphs_on_two_threads) {
    constexpr uint32_t NODES = 1000, REPLAYS_AHEAD = 4;
    using Clock = std::chrono::steady_clock;
    std::atomic<uint64_t> replays{0};
    auto keep_replaying = [&](hipGraphExec_t graph, hipStream_t stream) {
        const auto end = Clock::now() + std::chrono::seconds(number(0, 1));
        do {
            for (uint32_t i = 0; i < REPLAYS_AHEAD; i++, replays++) OK(hipGraphLaunch(graph, stream));
            OK(hipStreamSynchronize(stream));
        } while (Clock::now() < end);
    };
    // One for both graphs: HIP 5.2 mixes up the arguments of two threads' nodes.
    uint32_t *counter = shared<uint32_t>();
    const hipGraphExec_t graphs[] = {instantiate(chain(NODES - 1, 1, counter)), instantiate(chain(NODES - 1, 1, counter))};
    const hipStream_t streams[] = {new_stream(), new_stream()};
    std::thread other(keep_replaying, graphs[1], streams[1]);
    keep_replaying(graphs[0], streams[0]);
    other.join();
    CHECK(*counter == replays);
    measure("kernels", replays * NODES);
}

// stage_a, then four stage_b side by side, then stage_c.
SCENARIO(graph_diamond) {
    hipGraph_t graph;
    OK(hipGraphCreate(&graph, 0));
    hipGraphNode_t top = add_node(graph, {}, stage_a, microseconds(500));
    std::vector<hipGraphNode_t> branches;
    for (uint64_t i = 1; i <= 4; i++) branches.push_back(add_node(graph, {top}, stage_b, milliseconds(i)));
    add_node(graph, branches, stage_c, microseconds(500));
    replay(graph, 1);
}
