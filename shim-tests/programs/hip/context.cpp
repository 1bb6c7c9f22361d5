// What a program means by its work: streams, graphs, copies, modules and ranges.

#include <dlfcn.h>
#include <link.h>

#include <thread>
#include <vector>

#include "launch.h"
#include "steering.h"

static hipGraphExec_t captured(hipStream_t stream, void (*body)(hipStream_t), hipGraphExec_t to_update = nullptr) {
    hipGraph_t graph;
    OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    body(stream);
    OK(hipStreamEndCapture(stream, &graph));
    hipGraphNode_t wrong;
    hipGraphExecUpdateResult result;
    OK(to_update ? hipGraphExecUpdate(to_update, graph, &wrong, &result)
                 : hipGraphInstantiate(&to_update, graph, nullptr, nullptr, 0));
    return to_update;
}

// Of the streams 0, 1, 3 and 4, each runs the stage of its place in that list. The second is
// destroyed first, so the third may have its handle, and the last is the thread's own.
SCENARIO(kinds_of_streams) {
    hipStream_t first = new_stream(), gone = new_stream();
    launch(gone, empty);
    OK(hipStreamDestroy(gone));
    hipStream_t third = new_stream();
    launch(third, stage_c, 0);
    launch(first, stage_b, 0);
    launch(nullptr, stage_a, 0);
    launch(hipStreamPerThread, stage_d, 0);
    OK(hipDeviceSynchronize());
}

// graph_use replay|instantiate|update: ten launches of a graph of three nodes.
SCENARIO(graph_use) {
    const std::string how = argument(0);
    hipStream_t stream = new_stream();
    auto body = [](hipStream_t stream) {
        launch(stream, stage_a, microseconds(200));
        launch(stream, stage_b, milliseconds(2));
        launch(stream, stage_a, microseconds(200));
    };
    hipGraphExec_t graph = captured(stream, body);
    for (int i = 0; i < 10; i++) {
        if (i > 0 && how == "instantiate") OK(hipGraphExecDestroy(graph));
        if (i > 0 && how != "replay") graph = captured(stream, body, how == "update" ? graph : nullptr);
        OK(hipGraphLaunch(graph, stream));
        OK(hipStreamSynchronize(stream));
    }
}

// Small copies, which HIP runs as kernels, and a large one: all on stream 1, and none saying its kind.
SCENARIO(copies_of_all_sizes) {
    hipStream_t stream = new_stream();
    char *host = shared<char>(1 << 22), *device = device_memory<char>(1 << 22), *other = device_memory<char>(4096);
    OK(hipMemcpyAsync(device, host, 100, hipMemcpyDefault, stream));
    OK(hipMemcpyAsync(other, device, 4096, hipMemcpyDefault, stream));
    OK(hipMemcpyAsync(host, other, 24, hipMemcpyDefault, stream));
    OK(hipMemcpyAsync(device, host, 1 << 22, hipMemcpyDefault, stream));
    OK(hipStreamSynchronize(stream));
}

// same_name IMAGE IMAGE: in each step the first module's kernel runs three times, and then the second's.
SCENARIO(same_name) {
    hipFunction_t kernels[2];
    for (int i = 0; i < 2; i++) {
        hipModule_t module;
        OK(hipModuleLoad(&module, argument(i)));
        OK(hipModuleGetFunction(&kernels[i], module, "generated"));
    }
    for (int step = 0; step < 12; step++) {
        for (int i = 0; i < 4; i++) OK(hipModuleLaunchKernel(kernels[i == 3], 1, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
        OK(hipDeviceSynchronize());
    }
}

// As autograd does, another thread launches while the first waits inside "backward".
SCENARIO(helper_thread) {
    hipStream_t stream = new_stream();
    for (int step = 0; step < 5; step++) {
        roctxRangePushA("step");
        roctxRangePushA("forward");
        for (int i = 0; i < 4; i++) launch(stream, stage_a, microseconds(200));
        roctxRangePop();
        roctxRangePushA("backward");
        launch(stream, stage_b, 0);
        std::thread([&] { for (int i = 0; i < 8; i++) launch(stream, stage_c, microseconds(200)); }).join();
        roctxRangePop();
        OK(hipStreamSynchronize(stream));
        roctxRangePop();
    }
    launch(stream, stage_d, milliseconds(5));
    OK(hipStreamSynchronize(stream));
}

// shared_queue kernels|values: the first stream waits for the second. Run it with one hardware queue.
SCENARIO(shared_queue) {
    hipStream_t first = new_stream(), second = new_stream();
    if (argument(0) == std::string("kernels")) {
        uint32_t *flag = shared<uint32_t>();
        launch(first, wait_for, flag, 1);
        launch(second, post, flag);
    } else {
        uint64_t *value;
        OK(hipExtMallocWithFlags((void **)&value, sizeof *value, hipMallocSignalMemory));
        *value = 0;
        OK(hipStreamWaitValue64(first, value, 7, hipStreamWaitValueEq));
        OK(hipStreamWriteValue64(second, value, 7, 0));
    }
    announce_planted();
    OK(hipStreamSynchronize(first));
}

// Of 40 layers in a graph, the 27th hangs in the fourth launch.
SCENARIO(stuck_node) {
    static uint32_t *flags = shared<uint32_t>(40);
    std::fill_n(flags, 40, 1);
    hipStream_t stream = new_stream();
    hipGraphExec_t graph = captured(stream, [](hipStream_t stream) {
        for (int i = 0; i < 40; i++) launch(stream, empty), launch(stream, wait_for, flags + i, 1);
    });
    for (int i = 1; i <= 4; i++) {
        flags[26] = i < 4;
        OK(hipGraphLaunch(graph, stream));
        if (i == 4) announce_planted();
        OK(hipStreamSynchronize(stream));
    }
}

// Prints how many pointers to the shim's code HIP's data holds, and where HIP is.
SCENARIO(pointers_to_the_shim) {
    launch(new_stream(), empty);
    OK(hipDeviceSynchronize());
    static std::vector<std::pair<uintptr_t, uintptr_t>> shim, data;
    dl_iterate_phdr([](dl_phdr_info *module, size_t, void *) {
        for (const auto *header = module->dlpi_phdr; header < module->dlpi_phdr + module->dlpi_phnum; header++) {
            const uintptr_t start = module->dlpi_addr + header->p_vaddr, end = start + header->p_memsz;
            if (header->p_type != PT_LOAD) continue;
            if (strstr(module->dlpi_name, "libhsatap") && header->p_flags & PF_X) shim.push_back({start, end});
            if (strstr(module->dlpi_name, "libamdhip") && header->p_flags & PF_W) data.push_back({start, end});
        }
        return 0;
    }, nullptr);
    CHECK(shim.size() == 1 && !data.empty());
    uint64_t found = 0;
    for (auto [start, end] : data) {
        for (auto *word = (const uintptr_t *)(start & ~7); uintptr_t(word + 1) <= end; word++) {
            Dl_info symbol;
            // Those that the loader has bound to our exports are not patches.
            found += *word >= shim[0].first && *word < shim[0].second && dladdr((void *)*word, &symbol) && !symbol.dli_sname;
        }
    }
    Dl_info library;
    CHECK(dladdr((void *)data[0].first, &library));
    printf("%lu\n%s\n", found, library.dli_fname);
}
