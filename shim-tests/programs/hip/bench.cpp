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

SCENARIO(bench_graph) {
    constexpr uint64_t NODES = 1000;
    hipStream_t stream = new_stream();
    hipGraph_t graph;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    for (uint64_t node = 0; node < NODES; node++) launch(stream, empty);
    OK(hipStreamEndCapture(stream, &graph));
    hipGraphExec_t executable;
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    time_kernels(number(0, 0), [&](uint64_t count) {
        for (uint64_t replay = 0; replay < count / NODES; replay++) OK(hipGraphLaunch(executable, stream));
        OK(hipStreamSynchronize(stream));
    });
}
