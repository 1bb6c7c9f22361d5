// Memory from HIP's stream-ordered pool, and from the virtual memory API that newer pools are built on.

#include "launch.h"

static uint32_t read_word(hipStream_t stream, const uint32_t *address) {
    uint32_t word = 0;
    OK(hipMemcpyAsync(&word, address, sizeof word, hipMemcpyDeviceToHost, stream));
    OK(hipStreamSynchronize(stream));
    return word;
}

// memory_pool ROUNDS: each round runs store and post in a block twice as large as the last, up to 16 MiB.
SCENARIO(memory_pool) {
    hipStream_t stream = new_stream();
    for (uint32_t round = 0; round < number(0, 4); round++) {
        const size_t words = size_t(1) << (19 + round % 4);
        uint32_t *block;
        OK(hipMallocAsync((void **)&block, words * sizeof *block, stream));
        uint32_t *last = block + words - 1;
        launch(stream, store, last, 100 * round);
        launch(stream, post, last);
        CHECK(read_word(stream, last) == 100 * round + 1);
        OK(hipFreeAsync(block, stream));
    }
    OK(hipStreamSynchronize(stream));
}

/// hipMemAllocationProp as the runtimes with a working hipMemCreate have it. HIP 5.2's header orders it otherwise.
struct AllocationProperties {
    hipMemAllocationType type = hipMemAllocationTypePinned;
    hipMemAllocationHandleType handle_type = hipMemHandleTypeNone;
    hipMemLocation location = {hipMemLocationTypeDevice, 0};
    void *windows_metadata = nullptr;
    uint32_t flags = 0;
};

constexpr size_t CHUNK_BYTES = 2 << 20;
constexpr size_t CHUNK_WORDS = CHUNK_BYTES / sizeof(uint32_t);

static hipMemGenericAllocationHandle_t new_chunk() {
    const AllocationProperties properties;
    hipMemGenericAllocationHandle_t chunk;
    OK(hipMemCreate(&chunk, CHUNK_BYTES, (const hipMemAllocationProp *)&properties, 0));
    return chunk;
}

static uint32_t *reserve_chunks(size_t count) {
    void *range;
    OK(hipMemAddressReserve(&range, count * CHUNK_BYTES, 0, nullptr, 0));
    return (uint32_t *)range;
}

static void map_chunk(uint32_t *address, hipMemGenericAllocationHandle_t chunk) {
    const hipMemAccessDesc access = {{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite};
    OK(hipMemMap(address, CHUNK_BYTES, 0, chunk, 0));
    OK(hipMemSetAccess(address, CHUNK_BYTES, &access, 1));
}

// store writes to a chunk, which then moves to another address. post finds the value there.
SCENARIO(mapped_memory) {
    hipStream_t stream = new_stream();
    hipMemGenericAllocationHandle_t chunk = new_chunk();
    uint32_t *first = reserve_chunks(2), *second = first + CHUNK_WORDS;
    map_chunk(first, chunk);
    launch(stream, store, first + 5, 41);
    OK(hipStreamSynchronize(stream));
    OK(hipMemUnmap(first, CHUNK_BYTES));

    map_chunk(second, chunk);
    launch(stream, post, second + 5);
    CHECK(read_word(stream, second + 5) == 42);
    OK(hipMemUnmap(second, CHUNK_BYTES));
    OK(hipMemRelease(chunk));
    OK(hipMemAddressFree(first, 2 * CHUNK_BYTES));
}

// store succeeds; post faults at the same address, which has been unmapped in between.
SCENARIO(unmapped_memory) {
    hipStream_t stream = new_stream();
    uint32_t *address = reserve_chunks(1);
    measure("address", uintptr_t(address));
    map_chunk(address, new_chunk());
    launch(stream, store, address, 1);
    OK(hipStreamSynchronize(stream));
    OK(hipMemUnmap(address, CHUNK_BYTES));
    launch(stream, post, address);
    OK(hipStreamSynchronize(stream));
}
