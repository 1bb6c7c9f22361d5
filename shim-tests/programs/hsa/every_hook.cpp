// Programs for a shim with a planted panic. They ignore what the shim's own functions return.

#include <thread>

#include "newer_function.h"
#include "raw_hsa.h"
#include "stand_in_rccl.h"
#include "steering.h"

template <class... Arguments> static void call_newer(const char *name, Arguments... arguments) {
    check_status(__FILE__, __LINE__, name, newer_function<hsa_status_t(Arguments...)>(name)(arguments...));
}

static void use_virtual_memory(Gpu &gpu) {
    const size_t size = 2 << 20;
    const uint64_t none = 0;
    void *range;
    uint64_t memory;
    call_newer("hsa_amd_vmem_address_reserve", &range, size, none, none);
    call_newer("hsa_amd_vmem_handle_create", gpu.device_pool(), size, none, none, &memory);
    call_newer("hsa_amd_vmem_map", range, size, none, memory, none);
    call_newer("hsa_amd_vmem_unmap", range, size);
    call_newer("hsa_amd_vmem_handle_release", memory);
    call_newer("hsa_amd_vmem_address_free", range, size);
}

static void use_memory(Gpu &gpu) {
    OK(hsa_amd_memory_pool_free(gpu.device_memory(4096)));
    OK(hsa_memory_free(gpu.device_memory(4096)));
    void *host = aligned_alloc(4096, 4096), *locked;
    OK(hsa_amd_memory_lock(host, 4096, &gpu.agent, 1, &locked));
    OK(hsa_amd_memory_unlock(host));
    printf("detaching nothing: %#x\n", hsa_amd_ipc_memory_detach(nullptr));
    use_virtual_memory(gpu);
}

static void copy(Gpu &gpu) {
    OK(hsa_amd_profiling_async_copy_enable(false));
    hsa_signal_t done = new_signal();
    void *host = gpu.shared<char>(4096);
    printf("copying to nowhere: %#x\n", hsa_amd_memory_async_copy(nullptr, gpu.agent, host, gpu.cpu, 4096, 0, nullptr, done));
    OK(hsa_amd_memory_async_copy(gpu.device_memory(4096), gpu.agent, host, gpu.cpu, 4096, 0, nullptr, done));
    wait(done);
    OK(hsa_signal_destroy(done));
}

static void share_the_cooperative_queue(Session &session, const Packet &kernel) {
    Queue first(session.gpu, 64, HSA_QUEUE_TYPE_COOPERATIVE), second(session.gpu, 64, HSA_QUEUE_TYPE_COOPERATIVE);
    for (Queue *queue : {&first, &second}) {
        queue->submit(kernel);
        queue->finish();
        queue->destroy();
    }
}

static void break_a_queue(Gpu &gpu) {
    QueueError error;
    Queue queue(gpu, error);
    queue.submit(Packet(hsa_packet_type_t(6)));
    printf("queue error: %#x\n", error.await(queue.raw));
    queue.destroy();
}

static void steer(Queue &queue, const Packet &kernel) {
    const bool has_roctx = roctxRangePushA;
    uint64_t range = 0, nanoseconds;
    if (has_roctx) roctxMarkA("mark"), roctxRangePushA("pushed"), range = roctxRangeStartA("started");
    queue.submit(kernel);
    if (has_roctx) roctxRangeStop(range), roctxRangePop();
    const int64_t tag = hsatap_tag(queue.raw, "tag");
    queue.finish();
    hsatap_tag_time(tag, &nanoseconds);
    hsatap_start(1), hsatap_stop(1);
    if (has_roctx) roctxProfilerPause(0);
    queue.submit(kernel);
    if (has_roctx) roctxProfilerResume(0);
}

/// Fills the blocked ring, so that markers and gates make a backlog, and waits for its end.
static void work_off_a_backlog(Queue &queue, Packet kernel) {
    hsa_signal_t gate = new_signal(), done = new_signal();
    queue.submit(barrier({gate}));
    queue.submit(kernel, 40);
    queue.submit(kernel.completing(done));
    std::thread releaser([&] {
        meet_test("go on");
        set(gate, 0);
    });
    hsa_signal_condition_t condition = HSA_SIGNAL_CONDITION_EQ;
    hsa_signal_value_t wanted = 0, found;
    while (hsa_amd_signal_wait_any(1, &done, &condition, &wanted, UINT64_MAX, HSA_WAIT_STATE_BLOCKED, &found) != 0) {
    }
    releaser.join();
    // Storing to the signal of a kernel in flight makes the shim look for that kernel's end.
    set(gate, 1), set(done, 1);
    queue.submit(barrier({gate}));
    queue.submit(kernel);
    set(done, 1), set(gate, 0);
    wait(done);
    for (hsa_signal_t signal : {gate, done}) OK(hsa_signal_destroy(signal));
}

// Needs ROCr 6.1 or later. It stops halfway, with a backlog, until the cue "go on".
SCENARIO(every_hook) {
    Session session(64);
    uint32_t *counter = session.gpu.shared<uint32_t>();
    const Packet kernel = session.kernels.call("post", counter);
    OK(hsa_init());
    OK(hsa_shut_down());
    Communicator(4, 1, 0, 2).report({{"Send", "ncclInt8", 1, 1}});
    use_memory(session.gpu);
    copy(session.gpu);
    share_the_cooperative_queue(session, kernel);
    steer(session.queue, kernel);
    session.queue.finish();
    work_off_a_backlog(session.queue, kernel);
    break_a_queue(session.gpu);
    // Twice round the ring.
    session.queue.submit(kernel, 130);
    session.queue.finish();
    printf("%u kernels ran\n", *counter);
    session.close();
}

// marks_halfway KERNELS: 8 kernels, a mark, and on the cue "go on" many more than the queue holds.
SCENARIO(marks_halfway) {
    Session session(64);
    uint32_t *counter = session.gpu.shared<uint32_t>();
    Packet kernel = session.kernels.call("post", counter);
    session.queue.submit(kernel, 8);
    session.queue.finish();
    roctxMarkA("halfway");
    await_cue("go on");
    session.queue.submit(session.kernels.call("stage_a", milliseconds(50)));
    session.queue.submit(kernel, number(0, 1000));
    session.queue.finish();
    CHECK(*counter == 8 + number(0, 1000));
    session.close();
}
