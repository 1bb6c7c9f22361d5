// RCCL's side of its profiler interface, in each version from 3 to 8. Only one real RCCL is at hand.
#pragma once

#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "scenario.h"

struct Operation {
    const char *function, *type;
    size_t count;
    int peer = 0;
};

class Communicator {
  public:
    /// Without a plugin, or with version 0, it reports nothing, as RCCL before ROCm 7.0.
    Communicator(int version, uint64_t hash, int rank, int size, const char *name = nullptr)
        : version(version), rank(rank), hash(hash) {
        const char *path = getenv("NCCL_PROFILER_PLUGIN");
        void *library = path && version ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : nullptr;
        if (!library) return;
        CHECK(plugin = (Plugin *)dlsym(library, ("ncclProfiler_v" + std::to_string(version)).c_str()));
        int mask = 0;
        void *none = nullptr;
        if (version == 3) OK(call(plugin->init, &context, &mask));
        if (version == 4) OK(call(plugin->init, &context, &mask, name, hash, 1, size, rank, none));
        if (version >= 5) OK(call(plugin->init, &context, hash, &mask, name, 1, size, rank, none, none));
        CHECK(mask == (GROUP | COLLECTIVE | POINT_TO_POINT));
    }

    Communicator(const Communicator &) = delete;

    ~Communicator() {
        if (plugin) OK(call(plugin->finalize, context));
    }

    /// What RCCL does just after it has launched the kernel of these operations.
    void report(const std::vector<Operation> &operations) {
        if (!plugin) return;
        void *none = nullptr, *api_call = version >= 5 ? start(header(API_CALL, none)) : none;
        void *group = start(header(GROUP, none));
        if (!group) return;
        for (const Operation &it : operations) {
            const bool is_transfer = !strcmp(it.function, "Send") || !strcmp(it.function, "Recv");
            Words event = header(is_transfer ? POINT_TO_POINT : COLLECTIVE, version >= 5 ? api_call : group);
            const uint64_t function = (uint64_t)it.function, type = (uint64_t)it.type, peer = it.peer;
            if (version == 3) event.insert(event.end(), {0, hash});
            if (is_transfer) event.insert(event.end(), {function, JUNK, type, it.count, peer | JUNK << 32});
            if (!is_transfer) event.insert(event.end(), {JUNK, function, JUNK, JUNK, it.count, peer, type, JUNK, JUNK, JUNK});
            event.push_back(version >= 5 ? (uint64_t)group : JUNK);
            if (void *handle = start(event)) OK(call(plugin->stop, handle, none));
        }
        OK(call(plugin->stop, group, none));
    }

  private:
    using Words = std::vector<uint64_t>;
    static constexpr uint64_t GROUP = 1, COLLECTIVE = 2, POINT_TO_POINT = 4, API_CALL = 1 << 9, JUNK = 0xBAD0BAD0BAD;

    struct Plugin {
        const char *name;
        void *init, *start, *stop, *record_state, *finalize;
    } *plugin = nullptr;
    void *context = nullptr;
    int version, rank;
    uint64_t hash;

    template <class... Arguments> static int call(void *function, Arguments... arguments) {
        return ((int (*)(Arguments...))function)(arguments...);
    }

    /// The type is one byte before version 5, and version 8 has two words of time.
    Words header(uint64_t type, void *parent) const {
        Words words{version < 5 ? type | JUNK << 8 : type, (uint64_t)parent, (uint64_t)rank};
        if (version == 8) words.insert(words.end(), {JUNK, JUNK});
        return words;
    }

    void *start(Words event) {
        void *handle = nullptr;
        event.resize(32, JUNK);
        OK(call(plugin->start, context, &handle, event.data()));
        return handle;
    }
};
