// Ordinary work: kernels, barriers and copies.

#include <hsa/hsa_ven_amd_loader.h>
#include <unistd.h>

#include "raw_hsa.h"

// stages COUNT MICROSECONDS: kernels in order on one queue, then one barrier.
SCENARIO(stages) {
    Session session;
    session.submit_stages(number(0, 8), microseconds(number(1, 0)));
    session.close();
}

// paced_stages COUNT MILLISECONDS: the host pauses before each kernel.
SCENARIO(paced_stages) {
    Session session;
    Packet kernel = session.kernels.call("stage_a", microseconds(100));
    for (uint64_t i = 0; i < number(0, 8); i++) {
        sleep_ms(number(1, 10));
        session.queue.submit(kernel);
    }
    session.close();
}

// The first kernel runs until the second, behind it on the same queue, has finished.
SCENARIO(overtaking) {
    Session session;
    uint32_t *flag = session.gpu.shared<uint32_t>();
    hsa_signal_t overtaken = new_signal();
    session.queue.submit(session.kernels.call("wait_for", flag, 1u).any_order());
    session.queue.submit(session.kernels.call("stage_a", milliseconds(1)).any_order().completing(overtaken));
    wait(overtaken);
    sleep_ms(2);
    __atomic_store_n(flag, 1, __ATOMIC_RELEASE);
    session.queue.submit(session.kernels.call("stage_b", milliseconds(1)));
    session.close();
}

SCENARIO(launch_shapes) {
    Session session;
    const uint32_t count = 1000;
    float *left = session.gpu.shared<float>(count), *sum = session.gpu.shared<float>(count);
    for (uint32_t i = 0; i < count; i++) left[i] = i;
    session.queue.submit(session.kernels.call("vector_add", left, left, sum, count).over({1024, 1, 1}, {GROUP_SIZE, 1, 1}));
    Packet cube = session.kernels.call("empty").over({32, 12, 6}, {8, 4, 2});
    session.queue.submit(cube);
    cube.dispatch.group_segment_size = 2048;
    session.queue.submit(cube);
    session.queue.finish();
    for (uint32_t i = 0; i < count; i++) CHECK(sum[i] == 2 * i);
    measure("thread", gettid());
}

// A second queue waits for the first, with a barrier of each kind.
SCENARIO(barriers) {
    Session session;
    Queue waiter(session.gpu);
    hsa_signal_t first = new_signal(), second = new_signal(), never = new_signal(), level = new_signal(5);

    Packet value(HSA_PACKET_TYPE_VENDOR_SPECIFIC);
    auto &fields = reinterpret_cast<hsa_amd_barrier_value_packet_t &>(value);
    fields.header.AmdFormat = HSA_AMD_PACKET_TYPE_BARRIER_VALUE;
    fields.signal = level;
    fields.value = 7;
    fields.mask = -1;
    fields.cond = HSA_SIGNAL_CONDITION_GTE;

    waiter.submit(barrier({first, never}, HSA_PACKET_TYPE_BARRIER_OR));
    waiter.submit(barrier({first, second}));
    waiter.submit(session.kernels.call("stage_c", microseconds(100)));
    waiter.submit(value);
    waiter.submit(session.kernels.call("stage_d", microseconds(100)));
    session.queue.submit(session.kernels.call("stage_a", milliseconds(2)).completing(first));
    session.queue.submit(session.kernels.call("stage_b", milliseconds(2)).completing(second));
    wait(second);
    set(level, 7);
    waiter.finish();
    measure("first", first.handle), measure("second", second.handle);
    measure("never", never.handle), measure("level", level.handle);
}

// To the device, within it, and back; each copy is half as large as the one before.
SCENARIO(copies) {
    Gpu gpu;
    const size_t size = 1 << 20;
    char *source = gpu.shared<char>(size), *result = gpu.shared<char>(size);
    void *near = gpu.device_memory(size), *far = gpu.device_memory(size);
    for (size_t i = 0; i < size; i++) source[i] = i % 251;
    hsa_signal_t done = new_signal();
    auto copy = [&](void *to, hsa_agent_t to_agent, void *from, hsa_agent_t from_agent, size_t bytes) {
        set(done, 1);
        OK(hsa_amd_memory_async_copy(to, to_agent, from, from_agent, bytes, 0, nullptr, done));
        wait(done);
    };
    copy(near, gpu.agent, source, gpu.cpu, size);
    copy(far, gpu.agent, near, gpu.agent, size / 2);
    copy(result, gpu.cpu, far, gpu.agent, size / 4);
    OK(memcmp(source, result, size / 4));
}

// Dispatches a copy of a kernel's descriptor, at an address that no loader call announced.
SCENARIO(unannounced_kernel) {
    struct Descriptor {
        uint64_t sizes[2], entry_offset, rest[5];
    };
    Session session;
    hsa_ven_amd_loader_1_00_pfn_t loader;
    OK(hsa_system_get_major_extension_table(HSA_EXTENSION_AMD_LOADER, 1, sizeof loader, &loader));
    Packet known = session.kernels.call("stage_a", microseconds(100)), unknown = known;
    const void *original;
    OK(loader.hsa_ven_amd_loader_query_host_address((void *)known.dispatch.kernel_object, &original));

    Descriptor *copy = session.gpu.shared<Descriptor>();
    memcpy(copy, original, sizeof *copy);
    unknown.dispatch.kernel_object = uint64_t(copy);
    copy->entry_offset += known.dispatch.kernel_object - unknown.dispatch.kernel_object;
    measure("address", unknown.dispatch.kernel_object);
    session.queue.submit(unknown);
    session.queue.submit(known);
    session.close();
}
