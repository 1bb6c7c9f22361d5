#include <thread>
#include <vector>

#include "context.h"
#include "steering.h"

static const char SOURCE[] = R"(
    kernel void add(global float *values) { values[get_global_id(0)] += 1.0f; }
    kernel void twice(global float *values) { values[get_global_id(0)] *= 2.0f; }
)";

// `twice` is enqueued first, behind a user event. Another thread completes that once its own `add` has ended.
SCENARIO(late_user_event) {
    Context cl(SOURCE);
    cl_command_queue held = cl.new_queue(), other = cl.new_queue();
    std::vector<float> host(8192, 3);
    const size_t size = host.size() * sizeof(float);
    cl_mem values = cl.new_buffer(size, host.data());
    cl_int status;
    cl_event event = clCreateUserEvent(cl.context, &status);
    OK(status);
    cl.enqueue(held, event, "twice", host.size(), values);
    OK(clFlush(held));
    std::thread releaser([&] {
        cl.enqueue(other, nullptr, "add", host.size(), values);
        OK(clFinish(other));
        OK(clSetUserEventStatus(event, CL_COMPLETE));
    });
    OK(clEnqueueReadBuffer(held, values, CL_TRUE, 0, size, host.data(), 0, nullptr, nullptr));
    releaser.join();
    for (float value : host) CHECK(value == (3 + 1) * 2);
    if (refused(hsatap_tag(nullptr, "tag"), "a runtime thread submits")) measure("tag_refused", 1);
}
