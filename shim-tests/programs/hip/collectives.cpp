// Collectives as RCCL submits them, with a kernel of its name that waits for its peers.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>

#include "launch.h"
#include "newer_function.h"
#include "stand_in_rccl.h"
#include "steering.h"

namespace {

const Operation SUM{"AllReduce", "ncclFloat32", 100};

void submit(Communicator &communicator, hipStream_t stream, const std::vector<Operation> &operations) {
    launch(stream, ncclDevKernel_Generic, nullptr, 0, 0, 0);
    communicator.report(operations);
}

template <class Body> hipGraph_t capture(hipStream_t stream, Body body) {
    hipGraph_t graph;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    body();
    OK(hipStreamEndCapture(stream, &graph));
    return graph;
}

hipGraphExec_t instantiate(hipGraph_t graph) {
    hipGraphExec_t executable;
    OK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
    OK(hipGraphDestroy(graph));
    return executable;
}

void after(hipStream_t earlier, hipStream_t later) {
    hipEvent_t event = new_event();
    OK(hipEventRecord(event, earlier));
    OK(hipStreamWaitEvent(later, event, 0));
}

/// One of four processes, with groups of them that meet through a file.
struct Rank {
    static constexpr int RANKS = 4, WORLD = 3;
    const int own = atoi(getenv("RANK"));
    uint32_t *board, *on_gpu, rounds[RANKS] = {};
    hipStream_t stream;

    Rank() {
        const int file = open("board", O_RDWR | O_CREAT, 0600);
        OK(ftruncate(file, 4096));
        board = (uint32_t *)mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        OK(hipSetDevice(own));
        OK(hipHostRegister(board, 4096, hipHostRegisterMapped));
        OK(hipHostGetDevicePointer((void **)&on_gpu, board, 0));
        stream = new_stream();
        work(0);
        wait();
        __atomic_fetch_add(board + 1000, 1, __ATOMIC_SEQ_CST);
        while (__atomic_load_n(board + 1000, __ATOMIC_SEQ_CST) < RANKS) sleep_ms(1);
    }

    void meet(int group, unsigned members) {
        launch(stream, ncclDevKernel_Generic, on_gpu + RANKS * group, own, members, ++rounds[group]);
    }

    void meet_all() { meet(WORLD, (1 << RANKS) - 1); }
    void receive() { own > 0 ? meet(own - 1, 3u << (own - 1)) : (void)0; }
    void send() { own + 1 < RANKS ? meet(own, 3u << own) : (void)0; }
    void work(unsigned length) { launch(stream, stage_a, milliseconds(length)); }
    void wait() { OK(hipStreamSynchronize(stream)); }
};

} // namespace

// reported_operations VERSION: launches of each kind, in two communicators.
SCENARIO(reported_operations) {
    const int version = number(0, 4);
    hipStream_t stream = new_stream(), side = new_stream();
    Communicator world(version, 0xFEDCBA9876543210, 2, 8, "world"), pair(version, 0xAB, 0, 2);
    submit(world, stream, {SUM});
    submit(pair, stream, {{"Broadcast", "Unknown", 7, 1}, {"AllGather", "ncclInt8", 9}});
    submit(world, stream, {{"Send", "ncclFloat16", 3, 5}, {"Recv", "ncclFloat16", 3, 5}});
    submit(world, stream, {{"Send", "ncclFloat16", 4, 5}});

    // Each communicator has a stream of its own, as in PyTorch.
    hipGraph_t original = capture(stream, [&] {
        submit(world, stream, {SUM});
        after(stream, side);
        launch(side, empty);
        submit(pair, side, {SUM});
        after(side, stream);
    }), clone;
    OK(hipGraphClone(&clone, original));
    OK(hipGraphDestroy(original));
    hipGraphExec_t in_order = instantiate(clone);
    hipGraphExec_t without = instantiate(capture(stream, [&] { launch(stream, empty); }));
    hipGraphExec_t branched = instantiate(capture(stream, [&] {
        after(stream, side);
        submit(world, stream, {SUM});
        submit(pair, side, {SUM});
        after(side, stream);
    }));
    for (hipGraphExec_t graph : {in_order, without, in_order, branched}) {
        OK(hipGraphLaunch(graph, stream));
        OK(hipStreamSynchronize(stream));
    }

    OK(roctxProfilerPause(0));
    submit(world, stream, {SUM});
    OK(hipGraphLaunch(in_order, stream));
    OK(hipStreamSynchronize(stream));
    OK(roctxProfilerResume(0));
    submit(world, stream, {SUM});
    OK(hipStreamSynchronize(stream));
}

// RCCL reports captured work that needs the network from a callback, at each replay.
SCENARIO(operations_by_callback) {
    hipStream_t stream = new_stream();
    Communicator world(4, 0xAB, 0, 2);
    const auto launch_on_host = newer_function<hipError_t(hipStream_t, void (*)(void *), void *)>("hipLaunchHostFunc");
    submit(world, stream, {SUM});
    hipGraphExec_t graph = instantiate(capture(stream, [&] {
        OK(launch_on_host(stream, [](void *it) { ((Communicator *)it)->report({SUM}); }, &world));
        launch(stream, ncclDevKernel_Generic, nullptr, 0, 0, 0);
    }));
    for (int i = 0; i < 3; i++) OK(hipGraphLaunch(graph, stream));
    OK(hipStreamSynchronize(stream));
    submit(world, stream, {SUM});
    OK(hipStreamSynchronize(stream));
}

// unreported_rank pipeline|skipped|dies_inside|slow_stage: a rank whose RCCL has no profiler interface.
// Rank 2 is at fault in the sixth step, except that the slow stage is rank 1.
SCENARIO(unreported_rank) {
    const std::string name = argument(0);
    Rank rank;
    for (int step = 0; step < 6; step++) {
        const bool is_last = step == 5, is_guilty = is_last && rank.own == 2;
        if (name == "pipeline" || name == "slow_stage") {
            while (is_guilty && name == "pipeline") pause();
            rank.receive();
            rank.work(name == "pipeline" ? 1 : rank.own == 1 ? 80 : 20);
            rank.send();
            if (name == "slow_stage") continue;
            if (is_last) rank.meet_all();
        } else if (name == "skipped") {
            rank.work(1);
            if (!is_guilty) rank.meet(rank.own / 2, 3u << (rank.own & ~1));
            rank.meet_all();
        } else {
            // In the last step the ranks are in different groups, so the kernel of none can end.
            is_last ? rank.meet(rank.own % 2, 15) : rank.meet_all();
            if (is_guilty) raise(SIGKILL);
        }
        rank.wait();
    }
    rank.wait();
}
