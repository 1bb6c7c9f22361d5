// An OpenCL context on the first AMD GPU, with kernels built from source.
#pragma once

#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

#include "scenario.h"

struct Context {
    cl_device_id device;
    cl_context context;
    cl_program program;

    explicit Context(const char *source) {
        cl_platform_id platform;
        cl_int status;
        OK(clGetPlatformIDs(1, &platform, nullptr));
        OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_GPU, 1, &device, nullptr));
        context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
        OK(status);
        program = clCreateProgramWithSource(context, 1, &source, nullptr, &status);
        OK(status);
        OK(clBuildProgram(program, 1, &device, "", nullptr, nullptr));
    }

    cl_command_queue new_queue(cl_command_queue_properties flags = 0) const {
        const cl_queue_properties properties[] = {CL_QUEUE_PROPERTIES, flags, 0};
        cl_int status;
        cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, properties, &status);
        OK(status);
        return queue;
    }

    cl_mem new_buffer(size_t size, void *contents) const {
        cl_int status;
        cl_mem buffer = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size, contents, &status);
        OK(status);
        return buffer;
    }

    /// Enqueues `items` work-items of a kernel, after an event unless that is null.
    template <class... Arguments>
    cl_event enqueue(cl_command_queue queue, cl_event after, const char *name, size_t items, Arguments... arguments) const {
        cl_int status;
        cl_kernel kernel = clCreateKernel(program, name, &status);
        OK(status);
        cl_uint index = 0;
        (OK(clSetKernelArg(kernel, index++, sizeof arguments, &arguments)), ...);
        cl_event done;
        OK(clEnqueueNDRangeKernel(queue, kernel, 1, nullptr, &items, nullptr, after ? 1 : 0, after ? &after : nullptr, &done));
        return done;
    }
};
