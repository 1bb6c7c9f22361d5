// Programs whose kernels overlap, depend on each other, or run while serialising is switched.

#include <thread>

#include "raw_hsa.h"
#include "steering.h"

// crowd KERNELS: four threads, each with a queue and a stage. Every second kernel may overlap its predecessor.
SCENARIO(crowd) {
    Session session;
    std::vector<std::thread> threads;
    for (const char *name : {"stage_a", "stage_b", "stage_c", "stage_d"}) {
        threads.emplace_back([&, ordered = session.kernels.call(name, microseconds(200))] {
            Queue queue(session.gpu, 256);
            for (uint64_t i = 0; i < number(0, 400) / 4; i++) queue.submit(i % 2 ? Packet(ordered).any_order() : ordered);
            queue.finish();
            queue.destroy();
        });
    }
    for (std::thread &thread : threads) thread.join();
    session.close();
}

// One kernel on each of two GPUs. Neither ends before the other has started.
SCENARIO(two_gpus_meet) {
    Session first;
    Gpu gpu(1);
    Module kernels(gpu);
    Queue queue(gpu);
    uint32_t *counter = gpu.shared<uint32_t>();
    first.queue.submit(first.kernels.call("rendezvous", counter, 2u));
    queue.submit(kernels.call("rendezvous", counter, 2u));
    queue.finish();
    first.queue.finish();
}

// Each kernel has a new signal, which is likely to get its predecessor's handle. Then ten share one.
SCENARIO(short_lived_signals) {
    Session session;
    Packet kernel = session.kernels.call("stage_a", microseconds(10));
    for (int i = 0; i < 200; i++) {
        hsa_signal_t done = new_signal();
        session.queue.submit(kernel.completing(done));
        while (hsa_signal_load_scacquire(done) != 0) sched_yield();
        OK(hsa_signal_destroy(done));
    }
    session.queue.submit(kernel.any_order().completing(new_signal(10)), 10);
    session.close();
}

// A user event as newer OpenCL makes it: a signal that another thread clears with a silent store.
// The work is submitted in the reverse of the only order in which it can run.
SCENARIO(user_event) {
    Session session;
    Queue follower(session.gpu), free_queue(session.gpu);
    hsa_signal_t event = new_signal(), held_done = new_signal();
    follower.submit(barrier({held_done}));
    follower.submit(session.kernels.call("stage_c", microseconds(100)).any_order());
    session.queue.submit(barrier({event}));
    session.queue.submit(session.kernels.call("stage_b", microseconds(100)).completing(held_done));
    std::thread releaser([&] {
        free_queue.submit(session.kernels.call("stage_a", microseconds(100)));
        free_queue.finish();
        hsa_signal_silent_store_screlease(event, 0);
    });
    follower.finish();
    releaser.join();
    follower.destroy();
    free_queue.destroy();
    session.close();
}

// Threads that keep the GPU busy with stage_c, on queues that come and go.
class Load {
public:
    explicit Load(Session &session) {
        for (int i = 0; i < 3; i++) {
            threads.emplace_back([this, &session, kernel = session.kernels.call("stage_c", microseconds(50))] {
                while (!stopping) {
                    Queue queue(session.gpu, 64);
                    queue.submit(kernel, 12);
                    queue.finish();
                    queue.destroy();
                    rounds++;
                }
            });
        }
        while (rounds < 3) sleep_ms(1);
    }

    ~Load() {
        stopping = true;
        for (std::thread &thread : threads) thread.join();
        measure("queues", rounds);
    }

private:
    std::atomic<bool> stopping{false};
    std::atomic<uint64_t> rounds{0};
    std::vector<std::thread> threads;
};

// toggling COUNT: under load, submits a stage_a after each resume and a stage_b after each pause.
SCENARIO(toggling) {
    Session session;
    Packet recorded = session.kernels.call("stage_a", microseconds(50)), hidden = session.kernels.call("stage_b", microseconds(50));
    {
        Load load(session);
        for (uint64_t i = 0; i < number(0, 1000); i++) {
            OK(roctxProfilerResume(0));
            session.queue.submit(recorded);
            OK(roctxProfilerPause(0));
            session.queue.submit(hidden);
            if (i % 8 == 0) session.queue.finish();
        }
    }
    session.close();
}

// Keeps up the load until the test has finished with it.
SCENARIO(under_load) {
    Session session;
    {
        Load load(session);
        meet_test("loaded");
    }
    session.close();
}

// Starts a rendezvous, which runs until the returned counter is raised.
static uint32_t *occupy(Session &session) {
    uint32_t *counter = session.gpu.shared<uint32_t>();
    session.queue.submit(session.kernels.call("rendezvous", counter, 2u));
    await_count(counter, 1);
    return counter;
}

// Pauses while one kernel runs and stage_a waits at its gate, and then submits stage_b.
SCENARIO(pause_at_a_gate) {
    Session session;
    Queue gated(session.gpu), later(session.gpu);
    uint32_t *counter = occupy(session);
    gated.submit(session.kernels.call("stage_a", milliseconds(2)));
    OK(roctxProfilerPause(0));
    later.submit(session.kernels.call("stage_b", milliseconds(2)));
    meet_test("draining");
    add_one(counter);
    later.finish();
    gated.finish();
    session.close();
}

// switched_while_running NEEDED: the test switches serialising on while one kernel runs. A post on another queue follows,
// which with NEEDED is what ends that kernel.
SCENARIO(switched_while_running) {
    Session session;
    Queue later(session.gpu);
    uint32_t *counter = occupy(session);
    meet_test("running");
    later.submit(session.kernels.call("post", number(0, 0) ? counter : session.gpu.shared<uint32_t>()));
    if (!number(0, 0)) meet_test("draining"), add_one(counter);
    later.finish();
    session.close();
}

// Destroys a queue whose kernels are still at their gates, and goes on with another.
SCENARIO(destroyed_at_a_gate) {
    Session session;
    Queue doomed(session.gpu);
    uint32_t *counter = occupy(session);
    doomed.submit(session.kernels.call("stage_a", microseconds(10)), 5);
    meet_test("submitted");
    doomed.destroy();
    add_one(counter);
    Queue successor(session.gpu);
    successor.submit(session.kernels.call("stage_b", microseconds(10)), 5);
    successor.finish();
    session.close();
}
