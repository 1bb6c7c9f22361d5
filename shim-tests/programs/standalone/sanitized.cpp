// A raw HSA program for the tests to build with each sanitizer.

#include <thread>

#include "raw_hsa.h"

#ifdef OWN_DEFAULTS
extern "C" const char *__asan_default_options() { return "exitcode=42"; }
#endif

/// Enough laps of a small ring, and rests, for all of the shim's threads to have work.
static void submit(Session &session) {
    for (int round = 0; round < 5; round++) {
        session.submit_stages(200);
        session.queue.finish();
        sleep_ms(20);
    }
}

SCENARIO(closes) {
    Session session(64);
    submit(session);
    session.close();
}

SCENARIO(stays_open) {
    Session session(64);
    submit(session);
    session.queue.destroy();
    session.kernels.unload();
}

SCENARIO(overflows) {
    scenario_closes();
    volatile size_t size = 8;
    volatile char *block = new char[size];
    block[size] = 1;
}

SCENARIO(leaks) {
    scenario_closes();
    // Many, since a stale copy of a pointer hides its block.
    for (int i = 0; i < 100; i++) *(volatile char *)new char[1234] = 1;
}

SCENARIO(races) {
    scenario_closes();
    static volatile int shared;
    static std::atomic<bool> written;
    // A relaxed flag keeps the writes apart in time, but does not order them.
    std::thread other([] {
        shared = 1;
        written.store(true, std::memory_order_relaxed);
    });
    while (!written.load(std::memory_order_relaxed)) sched_yield();
    shared = 2;
    other.join();
}
