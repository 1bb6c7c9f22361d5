// Graphs, which submit their kernels in batches.

#include <vector>

#include "launch.h"
#include "process.h"

template <class Argument>
static hipGraphNode_t add_node(hipGraph_t graph, std::vector<hipGraphNode_t> after, void (*kernel)(Argument), Argument argument) {
    void *arguments[] = {&argument};
    hipKernelNodeParams parameters{};
    parameters.func = (void *)kernel;
    parameters.gridDim = parameters.blockDim = 1;
    parameters.kernelParams = arguments;
    hipGraphNode_t node;
    OK(hipGraphAddKernelNode(&node, graph, after.empty() ? nullptr : after.data(), after.size(), &parameters));
    return node;
}

static void replay(hipGraph_t graph, uint64_t times, bool measuring = false) {
    hipGraphExec_t executable;
    hipStream_t stream = new_stream();
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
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
    hipGraph_t graph;
    OK(hipGraphCreate(&graph, 0));
    std::vector<hipGraphNode_t> last;
    for (uint64_t i = 0; i < nodes; i++) last = {add_node(graph, last, post, counter)};
    replay(graph, replays, number(2, 0));
    CHECK(*counter == nodes * replays);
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
