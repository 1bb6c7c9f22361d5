// Kernels that launch kernels. The runtime's scheduler, itself a kernel, writes their packets.

#include "context.h"

static const char *SOURCE = R"(
    kernel void parent(global uint *count) {
        enqueue_kernel(get_default_queue(), CLK_ENQUEUE_FLAGS_WAIT_KERNEL, ndrange_1D(1), ^{ *count += 1; });
    })";

// Runs parent three times, and so three children.
SCENARIO(device_enqueue) {
    Context cl("kernel void unused() {}");
    cl_int status;
    cl.program = clCreateProgramWithSource(cl.context, 1, &SOURCE, nullptr, &status);
    OK(status);
    OK(clBuildProgram(cl.program, 1, &cl.device, "-cl-std=CL2.0", nullptr, nullptr));
    cl.new_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT);
    cl_command_queue queue = cl.new_queue();
    cl_uint count = 0;
    cl_mem buffer = cl.new_buffer(sizeof count, &count);
    for (int round = 0; round < 3; round++) {
        cl.enqueue(queue, nullptr, "parent", 1, buffer);
        OK(clFinish(queue));
    }
    OK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof count, &count, 0, nullptr, nullptr));
    CHECK(count == 3);
}
