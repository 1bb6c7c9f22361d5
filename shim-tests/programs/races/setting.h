// What the racy and the correct programs share.
#pragma once

#include <tuple>
#include <vector>

#include "../hip/launch.h"
#include "work.h"

constexpr size_t BYTES = WORDS * sizeof(int);

/// A macro, so that a launch has the line of its scenario.
#define RUN(stream, kernel, ...) \
    OK(hipLaunchKernel((void *)kernel, 1, WORDS, pack(kernel, __VA_ARGS__).pointers().data(), 0, stream))

template <class... Parameters> struct Pack {
    std::tuple<Parameters...> values;
    std::vector<void *> pointers() {
        return std::apply([](auto &...value) { return std::vector<void *>{&value...}; }, values);
    }
};

template <class... Parameters> Pack<Parameters...> pack(void (*)(Parameters...), Exactly<Parameters>... values) {
    return {{values...}};
}

inline int *zeroes(size_t words = WORDS) {
    int *memory = device_memory<int>(words);
    OK(hipMemset(memory, 0, words * sizeof(int)));
    OK(hipDeviceSynchronize());
    return memory;
}

/// Two streams that wait for nothing, and two buffers of zeroes.
struct Setting {
    hipStream_t one = new_stream(), two = new_stream();
    int *data = zeroes(), *result = zeroes();
};

/// Makes `waiter` wait for all that `stream` has been given.
inline void wait_for(hipStream_t waiter, hipStream_t stream) {
    hipEvent_t event = new_event();
    OK(hipEventRecord(event, stream));
    OK(hipStreamWaitEvent(waiter, event, 0));
}

inline void expect(const int *memory, int value) {
    std::vector<int> words(WORDS);
    OK(hipDeviceSynchronize());
    OK(hipMemcpy(words.data(), memory, BYTES, hipMemcpyDefault));
    for (int word : words) CHECK(word == value);
}

template <class... Parameters>
hipGraphNode_t add_node(hipGraph_t graph, std::vector<hipGraphNode_t> after, void (*kernel)(Parameters...), Exactly<Parameters>... values) {
    void *pointers[] = {&values...};
    hipKernelNodeParams node = {};
    node.func = (void *)kernel, node.gridDim = 1, node.blockDim = WORDS, node.kernelParams = pointers;
    hipGraphNode_t added;
    OK(hipGraphAddKernelNode(&added, graph, after.data(), after.size(), &node));
    return added;
}

inline hipGraph_t new_graph() {
    hipGraph_t graph;
    OK(hipGraphCreate(&graph, 0));
    return graph;
}

inline void launch_graph(hipGraph_t graph, hipStream_t stream) {
    hipGraphExec_t executable;
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    OK(hipGraphLaunch(executable, stream));
}

inline hipGraph_t end_capture(hipStream_t stream) {
    hipGraph_t graph;
    OK(hipStreamEndCapture(stream, &graph));
    return graph;
}
