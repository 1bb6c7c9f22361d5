// The HIP workloads of scripts/bench. The argument of each is a number of kernels.

#include "launch.h"
#include "timing.h"

SCENARIO(bench_launches) {
    hipStream_t stream = new_stream();
    time_kernels(number(0, 0), [&](uint64_t count) {
        while (count--) launch(stream, empty);
        OK(hipStreamSynchronize(stream));
    });
}

constexpr uint64_t NODES = 1000;

template <class Launch> static hipGraphExec_t chain_of(hipStream_t stream, Launch add_node) {
    hipGraph_t graph;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    for (uint64_t node = 0; node < NODES; node++) add_node();
    OK(hipStreamEndCapture(stream, &graph));
    hipGraphExec_t executable;
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    return executable;
}

SCENARIO(bench_graph) {
    hipStream_t stream = new_stream();
    hipGraphExec_t chain = chain_of(stream, [&] { launch(stream, empty); });
    time_kernels(number(0, 0), [&](uint64_t count) {
        for (uint64_t replay = 0; replay < count / NODES; replay++) OK(hipGraphLaunch(chain, stream));
        OK(hipStreamSynchronize(stream));
    });
}

/// What callgrind counts. It sleeps where HIP would spin, so that waiting adds next to nothing.
extern "C" [[gnu::noinline]] void submit_paced(hipGraphExec_t chain, hipStream_t stream) {
    for (uint64_t burst = 0; burst < number(0, 0) / (4 * NODES); burst++) {
        for (int replay = 0; replay < 4; replay++) OK(hipGraphLaunch(chain, stream));
        while (hipStreamQuery(stream) == hipErrorNotReady) sleep_ms(20);
    }
}

SCENARIO(bench_paced) {
    hipStream_t stream = new_stream();
    submit_paced(chain_of(stream, [&] { launch(stream, empty); }), stream);
}

SCENARIO(bench_paced_with_pointers) {
    hipStream_t stream = new_stream();
    float *out = device_memory<float>(1), *in = device_memory<float>(1);
    submit_paced(chain_of(stream, [&] { launch(stream, empty_with_arguments, out, in, 1); }), stream);
}
