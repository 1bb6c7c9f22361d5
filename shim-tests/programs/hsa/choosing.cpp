// Programs that are recorded in part.

#include "raw_hsa.h"
#include "steering.h"

// A queue on each of two GPUs.
struct Pair {
    Gpu gpus[2] = {Gpu(0), Gpu(1)};
    Module kernels[2] = {Module(gpus[0]), Module(gpus[1])};
    Queue queues[2] = {Queue(gpus[0]), Queue(gpus[1])};

    /// Runs the kernel on GPU 0, then on GPU 1.
    void run(const char *name) {
        for (int gpu : {0, 1}) {
            queues[gpu].submit(kernels[gpu].call(name, microseconds(100)));
            queues[gpu].finish();
        }
    }
};

SCENARIO(stages_on_two_gpus) {
    Pair pair;
    for (const char *name : {"stage_a", "stage_b"}) pair.run(name);
}

// Holds GPU 1 for stage_a, both for stage_b, GPU 0 for stage_c and none for stage_d.
SCENARIO(claims) {
    CHECK(refused(hsatap_stop(2), "GPU 1 is not held"));
    OK(hsatap_start(2));
    Pair pair;
    CHECK(refused(hsatap_start(3), "GPU 1 is still held"));
    CHECK(refused(hsatap_start(HSATAP_ALL_DEVICES), "GPU 1 is still held"));
    CHECK(refused(hsatap_stop(3), "GPU 0 is not held"));
    CHECK(refused(hsatap_start(0), "names no GPU"));
    CHECK(refused(hsatap_start(4), "there is no GPU 2"));
    pair.run("stage_a");
    OK(hsatap_start(1));
    pair.run("stage_b");
    OK(hsatap_stop(2));
    pair.run("stage_c");
    OK(hsatap_stop(1));
    OK(hsatap_start(HSATAP_ALL_DEVICES));
    OK(hsatap_stop(HSATAP_ALL_DEVICES));
    pair.run("stage_d");
}

// Runs each stage on both GPUs once the test has had its turn.
SCENARIO(stages_when_told) {
    Pair pair;
    for (const char *name : {"stage_a", "stage_b", "stage_c", "stage_d"}) {
        meet_test(name);
        pair.run(name);
    }
}

// A kernel every millisecond or so, until the test has seen enough.
SCENARIO(steady) {
    Session session;
    Packet kernel = session.kernels.call("empty");
    puts("started");
    for (; !is_told("enough"); sleep_ms(1)) session.queue.submit(kernel);
    session.close();
}

// private_library PATH: loads a library privately, as Python does, once the runtime has started.
SCENARIO(private_library) {
    Session session;
    CHECK(dlopen(argument(0), RTLD_NOW | RTLD_LOCAL));
    session.submit_stages(1);
    session.close();
}
