// rccl_job SCENARIO FOLDER: one rank of a job that uses RCCL, healthy or with a planted fault.
//
// RANK and WORLD_SIZE come from the environment, and a rank uses the GPU of its number. Rank 0 passes
// the unique id through FOLDER/id, so each job needs an empty folder. Beside the world's communicator
// there is one for each pair of ranks: {0,1} and {2,3}.
//
// A fault comes in the seventh step, and is rank 2's. Each rank prints `hung` just before the call in
// which it stays, or `done` before it ends with status 0.

#include <hip/hip_runtime.h>
#include <rccl/rccl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <vector>

#define CHECK(call) check(call, #call)

extern "C" __global__ void forward_pass(float *data) { data[threadIdx.x] += 1; }
extern "C" __global__ void backward_pass(float *data) { data[threadIdx.x] += 2; }
extern "C" __global__ void extra_work(float *data) { data[threadIdx.x] += 3; }

namespace {

constexpr int GUILTY = 2, SLOW = 1;
constexpr int STEPS_BEFORE_FAULT = 6, HEALTHY_STEPS = 20;
constexpr size_t PAIR_FLOATS = 1 << 16, WORLD_FLOATS = 1 << 18, STAGE_FLOATS = 1 << 14;
constexpr size_t BUFFER_BYTES = 8 << 20;

[[noreturn]] void fail(const std::string &message) {
    fprintf(stderr, "rccl_job: %s\n", message.c_str());
    _exit(1);
}

void check(int status, const std::string &call) {
    if (status != 0) fail(call + " returned " + std::to_string(status));
}

void say(const char *word) {
    puts(word);
    fflush(stdout);
}

[[noreturn]] void sleep_for_ever() {
    say("hung");
    for (;;) pause();
}

ncclUniqueId share_id(int rank, const std::string &folder) {
    const std::string path = folder + "/id", draft = path + ".new";
    ncclUniqueId id;
    FILE *file;
    if (rank == 0) {
        CHECK(ncclGetUniqueId(&id));
        CHECK(!(file = fopen(draft.c_str(), "w")) || fwrite(&id, sizeof id, 1, file) != 1 || fclose(file));
        CHECK(rename(draft.c_str(), path.c_str()));
    } else {
        while (!(file = fopen(path.c_str(), "r"))) usleep(10000);
        CHECK(fread(&id, sizeof id, 1, file) != 1 || fclose(file));
    }
    return id;
}

struct Rank {
    int rank, size;
    ncclComm_t world = nullptr, pair = nullptr;
    hipStream_t stream;
    float *in, *out;

    Rank(int rank, int size) : rank(rank), size(size) {
        CHECK(hipSetDevice(rank));
        // HIP would spin while it waits, and the ranks may outnumber the cores.
        CHECK(hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
        CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
        CHECK(hipMalloc(&in, BUFFER_BYTES));
        CHECK(hipMalloc(&out, BUFFER_BYTES));
    }

    void compute(void (*kernel)(float *)) {
        void *arguments[] = {&in};
        CHECK(hipLaunchKernel(reinterpret_cast<void *>(kernel), 1, 64, arguments, 0, stream));
    }

    void all_reduce(ncclComm_t comm, size_t count, ncclDataType_t type = ncclFloat) {
        CHECK(ncclAllReduce(in, out, count, type, ncclSum, comm, stream));
    }

    void reduce_pair() { all_reduce(pair, PAIR_FLOATS); }
    void reduce_world() { all_reduce(world, WORLD_FLOATS); }
    void send(int peer) { CHECK(ncclSend(in, STAGE_FLOATS, ncclFloat, peer, world, stream)); }
    void receive(int peer) { CHECK(ncclRecv(out, STAGE_FLOATS, ncclFloat, peer, world, stream)); }
    void wait() { CHECK(hipStreamSynchronize(stream)); }

    hipGraphExec_t capture(const std::function<void()> &work) {
        hipGraph_t graph;
        hipGraphExec_t executable;
        CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal));
        work();
        CHECK(hipStreamEndCapture(stream, &graph));
        CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
        CHECK(hipGraphDestroy(graph));
        return executable;
    }
};

void group(const std::function<void()> &calls) {
    CHECK(ncclGroupStart());
    calls();
    CHECK(ncclGroupEnd());
}

// Each of these submits one step. `guilty` is true for one rank in one step.

void asleep(Rank &r, bool guilty) {
    r.compute(forward_pass);
    if (guilty) sleep_for_ever();
    r.reduce_pair();
    r.reduce_world();
}

void skipped(Rank &r, bool guilty) {
    r.compute(forward_pass);
    if (!guilty) r.reduce_pair();
    r.reduce_world();
}

void mismatch(Rank &r, bool guilty) {
    r.compute(forward_pass);
    r.reduce_pair();
    r.all_reduce(r.world, guilty ? WORLD_FLOATS / 2 : WORLD_FLOATS);
}

void opposite(Rank &r, bool guilty) {
    r.compute(forward_pass);
    if (guilty) r.reduce_world();
    r.reduce_pair();
    if (!guilty) r.reduce_world();
}

void pipeline(Rank &r, bool guilty) {
    if (r.rank > 0) r.receive(r.rank - 1);
    r.compute(forward_pass);
    if (guilty) sleep_for_ever();
    if (r.rank + 1 < r.size) r.send(r.rank + 1);
    r.reduce_world();
}

void killed(Rank &r, bool guilty) {
    r.compute(forward_pass);
    r.reduce_pair();
    if (guilty) {
        r.wait();
        say("hung");
        raise(SIGKILL);
    }
    r.reduce_world();
}

// The fault is the GPU's: give one rank SOFTGPU_HANG=backward_pass:7.
void graph(Rank &r, bool) {
    static const hipGraphExec_t step = r.capture([&] {
        r.compute(forward_pass);
        r.reduce_pair();
        r.compute(backward_pass);
        r.reduce_world();
    });
    CHECK(hipGraphLaunch(step, r.stream));
}

void unlaunched_graph(Rank &r, bool guilty) {
    if (guilty) sleep_for_ever();
    graph(r, false);
}

template <void (*step)(Rank &, bool)> void with_fault(Rank &r) {
    for (int i = 0; i < STEPS_BEFORE_FAULT; i++) {
        step(r, false);
        r.wait();
    }
    step(r, r.rank == GUILTY);
    say("hung");
    r.wait();
    fail("the last step did not hang");
}

// The launcher gives extra_work its 30 ms.
template <bool has_slow_rank> void train(Rank &r) {
    for (int i = 0; i < HEALTHY_STEPS; i++) {
        r.compute(forward_pass);
        if (has_slow_rank && r.rank == SLOW) r.compute(extra_work);
        r.reduce_pair();
        r.compute(backward_pass);
        r.reduce_world();
        r.wait();
    }
}

void kinds(Rank &r) {
    r.compute(forward_pass);
    r.all_reduce(r.world, 1000);
    CHECK(ncclAllGather(r.in, r.out, 2000, ncclHalf, r.world, r.stream));
    CHECK(ncclReduceScatter(r.in, r.out, 3000, ncclBfloat16, ncclSum, r.world, r.stream));
    CHECK(ncclBroadcast(r.in, r.out, 4000, ncclInt64, 1, r.world, r.stream));
    CHECK(ncclReduce(r.in, r.out, 5000, ncclDouble, ncclMax, 0, r.world, r.stream));
    CHECK(ncclAllToAll(r.in, r.out, 6000, ncclInt32, r.world, r.stream));
    group([&] {
        r.send((r.rank + 1) % r.size);
        r.receive((r.rank + r.size - 1) % r.size);
    });
    group([&] {
        r.all_reduce(r.world, 7000);
        r.all_reduce(r.world, 8000, ncclInt8);
        CHECK(ncclBroadcast(r.in, r.out, 9000, ncclUint8, 0, r.world, r.stream));
    });
    group([&] {
        r.all_reduce(r.pair, 10000);
        r.all_reduce(r.world, 11000);
    });

    const hipGraphExec_t captured = r.capture([&] { r.all_reduce(r.world, 12000); });
    for (int i = 0; i < 3; i++) CHECK(hipGraphLaunch(captured, r.stream));
    r.all_reduce(r.world, 13000);
    r.wait();
    CHECK(hipGraphExecDestroy(captured));

    ncclComm_t alone;
    CHECK(ncclCommSplit(r.world, r.rank, 0, &alone, nullptr));
    r.all_reduce(alone, 14000);
    r.wait();
    CHECK(ncclCommDestroy(alone));
}

void one_process(int size) {
    std::vector<ncclComm_t> comms(size);
    std::vector<Rank> ranks;
    CHECK(ncclCommInitAll(comms.data(), size, nullptr));
    for (int gpu = 0; gpu < size; gpu++) ranks.emplace_back(gpu, size).world = comms[gpu];

    for (int i = 0; i <= STEPS_BEFORE_FAULT; i++) {
        const bool is_last = i == STEPS_BEFORE_FAULT;
        for (Rank &r : ranks) {
            CHECK(hipSetDevice(r.rank));
            r.compute(forward_pass);
        }
        group([&] {
            for (Rank &r : ranks)
                if (!is_last || r.rank != GUILTY) r.reduce_world();
        });
        if (is_last) say("hung");
        for (Rank &r : ranks) r.wait();
    }
    fail("the last step did not hang");
}

const std::map<std::string, void (*)(Rank &)> SCENARIOS = {
    {"asleep", with_fault<asleep>},     {"skipped", with_fault<skipped>},
    {"mismatch", with_fault<mismatch>}, {"opposite", with_fault<opposite>},
    {"pipeline", with_fault<pipeline>}, {"killed", with_fault<killed>},
    {"graph", with_fault<graph>},       {"healthy", train<false>},
    {"slow", train<true>},              {"kinds", kinds},
    {"unlaunched-graph", with_fault<unlaunched_graph>},
};

}  // namespace

int main(int argc, char **argv) {
    const char *rank = getenv("RANK"), *size = getenv("WORLD_SIZE");
    const std::string name = argc == 3 ? argv[1] : "";
    if (name == "one-process") one_process(size ? atoi(size) : 4);
    if (!SCENARIOS.count(name) || !rank || !size) {
        fputs("Usage: RANK=R WORLD_SIZE=N rccl_job SCENARIO FOLDER\nScenarios: one-process", stderr);
        for (const auto &scenario : SCENARIOS) fprintf(stderr, " %s", scenario.first.c_str());
        fputs("\n", stderr);
        return 2;
    }
    Rank r(atoi(rank), atoi(size));
    CHECK(ncclCommInitRank(&r.world, r.size, share_id(r.rank, argv[2]), r.rank));
    CHECK(ncclCommSplit(r.world, r.rank / 2, r.rank, &r.pair, nullptr));
    SCENARIOS.at(name)(r);
    CHECK(ncclCommDestroy(r.pair));
    CHECK(ncclCommDestroy(r.world));
    say("done");
}
