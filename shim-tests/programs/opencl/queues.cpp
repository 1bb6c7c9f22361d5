// None of these scenarios releases anything, so the runtime is never shut down.

#include <vector>

#include "context.h"
#include "kernels.h"

static const char SOURCE[] = R"(
    kernel void produce(global float *values) { values[get_global_id(0)] += 1.0f; }
    kernel void consume(global const float *values, global float *sums) {
        sums[get_global_id(0)] += values[get_global_id(0)];
    }
    kernel void pause(ulong ticks) {
        ulong end = __builtin_amdgcn_s_memrealtime() + ticks;
        while (__builtin_amdgcn_s_memrealtime() < end) __builtin_amdgcn_s_sleep(1);
    }
)";

// Five rounds of produce on one queue and consume on another, joined by events.
SCENARIO(two_queues) {
    Context cl(SOURCE);
    cl_command_queue producer = cl.new_queue(), consumer = cl.new_queue();
    std::vector<float> host(1024);
    const size_t size = host.size() * sizeof(float);
    cl_mem values = cl.new_buffer(size, host.data()), sums = cl.new_buffer(size, host.data());
    cl_event last = nullptr;
    for (int round = 0; round < 5; round++) {
        last = cl.enqueue(producer, last, "produce", host.size(), values);
        OK(clFlush(producer));
        last = cl.enqueue(consumer, last, "consume", host.size(), values, sums);
        OK(clFlush(consumer));
    }
    OK(clEnqueueReadBuffer(consumer, sums, CL_TRUE, 0, size, host.data(), 0, nullptr, nullptr));
    for (float sum : host) CHECK(sum == 1 + 2 + 3 + 4 + 5);
}

// Times four kernels with OpenCL's own profiling.
SCENARIO(profiling_times) {
    Context cl(SOURCE);
    cl_command_queue queue = cl.new_queue(CL_QUEUE_PROFILING_ENABLE);
    for (uint64_t length = 1; length <= 4; length++) {
        cl_event done = cl.enqueue(queue, nullptr, "pause", 1, milliseconds(length));
        OK(clWaitForEvents(1, &done));
        cl_ulong start, end;
        OK(clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_START, sizeof start, &start, nullptr));
        OK(clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_END, sizeof end, &end, nullptr));
        measure("elapsed_ns", end - start);
    }
}

// Ends as soon as the last of 50 kernels has.
SCENARIO(no_release) {
    Context cl(SOURCE);
    cl_command_queue queue = cl.new_queue();
    for (int i = 0; i < 50; i++) cl.enqueue(queue, nullptr, "pause", 1, microseconds(20));
    OK(clFinish(queue));
}
