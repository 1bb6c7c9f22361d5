// A program that links no ROCm library and finds every function with dlsym.

#include <dlfcn.h>
#include <link.h>

static void *runtime;
#define API(function) reinterpret_cast<decltype(&function)>(dlsym(runtime, #function))

#include "raw_hsa.h"

static const char SYSTEM_RUNTIME[] = "libhsa-runtime64.so.1";

static void load(const char *path) {
    runtime = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!runtime) fail(__FILE__, __LINE__, dlerror(), 0);
}

// Two lives of the runtime: three stage_a in the first, five stage_b in the second.
SCENARIO(restart) {
    for (auto [kernel, count] : {std::pair("stage_a", 3), std::pair("stage_b", 5)}) {
        load(SYSTEM_RUNTIME);
        Session session;
        session.queue.submit(session.kernels.call(kernel, microseconds(200)), count);
        session.close();
        OK(dlclose(runtime));
        printf("the runtime is %s\n", dlopen(SYSTEM_RUNTIME, RTLD_NOW | RTLD_NOLOAD) ? "still loaded" : "unloaded");
    }
}

// private_runtime PATH: uses a copy of the runtime, as Python wheels do.
SCENARIO(private_runtime) {
    load(argument(0));
    Session session;
    session.submit_stages(8, microseconds(100));
    session.queue.finish();
    CHECK(read_file("/proc/self/maps").find("/libhsa-runtime64.so") == std::string::npos);
}

SCENARIO(runtime_path) {
    load(SYSTEM_RUNTIME);
    link_map *library;
    OK(dlinfo(runtime, RTLD_DI_LINKMAP, &library));
    puts(library->l_name);
}

// Loads the runtime and never starts it.
SCENARIO(no_gpu_work) {
    load(SYSTEM_RUNTIME);
    CHECK(read_file("/proc/self/status").find("\nThreads:\t1\n") != std::string::npos);
}

// opens_library PATH
SCENARIO(opens_library) { load(argument(0)); }

// A second copy of the runtime starts and ends while the first has a queue. The driver serves only
// one, so this makes the two calls that the shim would get from it.
SCENARIO(second_runtime) {
    load(SYSTEM_RUNTIME);
    Session session;
    session.submit_stages(4);
    auto on_load = (bool (*)(void *, uint64_t, uint64_t, void *))dlsym(RTLD_DEFAULT, "OnLoad");
    auto on_unload = (void (*)())dlsym(RTLD_DEFAULT, "OnUnload");
    uint32_t table[8] = {};
    CHECK(on_load(table, 0, 0, nullptr));
    on_unload();
    session.submit_stages(4);
    session.close();
}
