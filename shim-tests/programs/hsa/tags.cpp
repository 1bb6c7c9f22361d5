// Profiling tags on queues that the program names itself.

#include <thread>

#include "raw_hsa.h"
#include "steering.h"

// Five rounds of a tag between kernels that may all overlap: slow ones before it, quick ones after.
SCENARIO(tags_out_of_order) {
    Session session;
    std::vector<int64_t> tags;
    for (int round = 0; round < 5; round++) {
        for (uint64_t length : {3, 2, 1}) session.queue.submit(session.kernels.call("stage_a", milliseconds(length)).any_order());
        tags.push_back(new_tag(round % 2 ? nullptr : session.queue.raw, ("round " + std::to_string(round)).c_str()));
        session.queue.submit(session.kernels.call("stage_b", microseconds(10)).any_order());
    }
    session.queue.finish();
    for (int64_t tag : tags) measure("tag_ns", time_of(tag));
    session.close();
}

template <class Body> static void on_another_thread(Body body) { std::thread(body).join(); }

SCENARIO(tag_errors) {
    uint64_t nanoseconds;
    CHECK(refused(hsatap_tag(nullptr, "early"), "has not started"));
    Session session;
    CHECK(refused(hsatap_tag(nullptr, "no queue"), "has not submitted"));
    CHECK(refused(hsatap_tag(&nanoseconds, "not a queue"), "not traced"));
    for (int64_t tag : {-1, 0, 12345}) CHECK(refused(hsatap_tag_time(tag, &nanoseconds), "no such tag"));

    hsa_queue_t *single;
    OK(hsa_queue_create(session.gpu.agent, 64, HSA_QUEUE_TYPE_SINGLE, nullptr, nullptr, UINT32_MAX, UINT32_MAX, &single));
    new_tag(single, "own");
    on_another_thread([&] {
        CHECK(!*hsatap_last_error());
        CHECK(refused(hsatap_tag(single, "foreign"), "single producer"));
        new_tag(session.queue.raw, nullptr);
    });

    Queue held(session.gpu);
    held.submit(barrier({new_signal()}));
    int64_t stuck = new_tag(nullptr, "stuck");
    CHECK(hsatap_tag_time(stuck, &nanoseconds) == HSATAP_NOT_READY);
    held.destroy();
    CHECK(refused(hsatap_tag_time(stuck, &nanoseconds), "destroyed"));
    CHECK(refused(hsatap_tag(nullptr, "gone"), "destroyed"));
    // The new queue is likely to get the old one's address, but this thread has not submitted to it.
    Queue successor(session.gpu);
    CHECK(refused(hsatap_tag(nullptr, "gone"), "destroyed"));
    successor.destroy();
    OK(hsa_queue_destroy(single));
    session.close();
    CHECK(refused(hsatap_tag_time(stuck, &nanoseconds), "no HSA runtime"));
}

// tag_flood COUNT: four threads each put COUNT kernels and tags into one small queue.
SCENARIO(tag_flood) {
    const uint64_t count = number(0, 500), kept = 65536;
    Session session(64);
    Packet kernel = session.kernels.call("empty");
    std::vector<int64_t> tags[4];
    std::vector<std::thread> threads;
    for (auto &own : tags) {
        threads.emplace_back([&] {
            while (own.size() < count) {
                session.queue.submit(kernel);
                own.push_back(new_tag(nullptr, "flood"));
            }
        });
    }
    for (std::thread &thread : threads) thread.join();
    session.queue.finish();
    for (auto &own : tags) {
        uint64_t last = 0;
        for (int64_t tag : own) {
            if (tag + kept <= 4 * count) {
                CHECK(refused(hsatap_tag_time(tag, &last), "latest 65536"));
            } else {
                // Each call translates the clock anew, which may differ by a little.
                CHECK(time_of(tag) + 50000 >= last);
                last = time_of(tag);
            }
        }
    }
    session.close();
}
