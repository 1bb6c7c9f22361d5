// Planted hangs and faults.

#include <vector>

#include "context.h"
#include "process.h"

static const char SOURCE[] = R"(
    kernel void stage_a() {}
    kernel void stage_b() {}
    kernel void wait_for(ulong tick) {
        while (__builtin_amdgcn_s_memrealtime() < tick) __builtin_amdgcn_s_sleep(1);
    }
    kernel void store(global uint *values, ulong index) { values[index] = 1; }
)";

// wait_for ends five times, then never. Two kernels follow it.
SCENARIO(stuck_kernel) {
    Context cl(SOURCE);
    cl_command_queue queue = cl.new_queue();
    for (int i = 0; i < 5; i++) cl.enqueue(queue, nullptr, "wait_for", 6, cl_ulong(0));
    OK(clFinish(queue));
    cl.enqueue(queue, nullptr, "stage_a", 1);
    cl.enqueue(queue, nullptr, "wait_for", 6, cl_ulong(-1));
    for (int i = 0; i < 2; i++) cl.enqueue(queue, nullptr, "stage_b", 1);
    announce_planted();
    OK(clFinish(queue));
}

// The runtime keeps the second kernel on the host, behind an event that is never completed.
SCENARIO(forgotten_user_event) {
    Context cl(SOURCE);
    cl_command_queue queue = cl.new_queue();
    cl.enqueue(queue, nullptr, "stage_a", 1);
    OK(clFinish(queue));
    cl.enqueue(queue, clCreateUserEvent(cl.context, nullptr), "stage_b", 1);
    announce_planted();
    OK(clFinish(queue));
}

// The third kernel writes past a 4 MiB buffer.
SCENARIO(third_faults) {
    forbid_core_dumps();
    Context cl(SOURCE);
    cl_command_queue queue = cl.new_queue();
    const cl_ulong count = 1 << 20;
    cl_mem buffer = cl.new_buffer(count * sizeof(cl_uint), std::vector<cl_uint>(count).data());
    cl.enqueue(queue, nullptr, "stage_a", 1);
    cl.enqueue(queue, nullptr, "stage_b", 1);
    cl.enqueue(queue, nullptr, "store", 1, buffer, count + 16);
    OK(clFinish(queue));
}
