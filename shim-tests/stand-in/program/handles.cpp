// What a program can do with a queue's handle besides submitting to it.

#include <errno.h>
#include <signal.h>

#include "newer_api.h"
#include "raw_hsa.h"

// Measures the attributes that are answered.
SCENARIO(queue_attributes) {
    Session session;
    for (uint32_t attribute = 0; attribute <= LAST_QUEUE_INFO; attribute++) {
        uint64_t value = 0;
        const hsa_status_t status = get_queue_info(session.queue.raw, attribute, &value);
        if (!status) measure("answered", attribute);
        CHECK(status ? status == HSA_STATUS_ERROR_INVALID_ARGUMENT && value == 0 : value != 0);
        CHECK(attribute != QUEUE_AGENT || value == session.gpu.agent.handle);
    }
    session.close();
}

// The stand-in dies if one of these is given a copy of a queue, or a doorbell without its check word.
SCENARIO(newest_calls_on_a_queue) {
    Session session;
    uint64_t semaphore = 0;
    OK(signal_semaphore(session.queue.raw, &semaphore, 7));
    CHECK(semaphore == 7);
    OK(wait_for_semaphore(session.queue.raw, &semaphore, 7));
    CHECK(release_counted_queue(session.queue.raw) == HSA_STATUS_ERROR_INVALID_QUEUE);
    hsa_signal_load_relaxed(session.queue.raw->doorbell_signal);
    session.submit_stages(1);
    session.close();
}

// A write to an unreadable ring works through two signals, and a tool may write from a thread that blocks all.
static bool keeps_traps_unblocked;

extern "C" int pthread_sigmask(int how, const sigset_t *asked, sigset_t *before) noexcept {
    sigset_t granted;
    if (keeps_traps_unblocked && asked && how != SIG_UNBLOCK) {
        granted = *asked;
        sigdelset(&granted, SIGSEGV);
        sigdelset(&granted, SIGTRAP);
        asked = &granted;
    }
    return sigprocmask(how, asked, before) ? errno : 0;
}

// After ringing, the newest HIP reads its last slot back, as this does at the end.
SCENARIO(reads_its_ring) {
    keeps_traps_unblocked = true;
    Session session(64);
    session.submit_stages(200);
    CHECK(static_cast<volatile Packet *>(session.queue.raw->base_address)[199 % 64].dispatch.kernel_object != 0);
    session.close();
}
