// The releases, their API tables, and the exports, which jump through those tables as ROCr's do.

#include <sys/mman.h>

#include <sstream>
#include <utility>

#include "runtime.h"

namespace standin {

// Only those whose tables no real stack of the tests has.
static const Release RELEASES[] = {
    {"5.5", 1, 1, 424},
    {"5.7", 1, 1, 456},
    {"6.0", 2, 2, 552},
    {"6.2", 3, 2, 576},
    {"7.0", 3, 2, 608},
    {"newest", 3, 2, 760},
    {"larger-table", 3, 2, 1016},
    {"unknown-root-major", 4, 2, 760},
    {"unknown-table-major", 3, 3, 760},
};

// The AMD table's slots in order, without their prefix. A star marks the two that 5.6 inserted.
static const char AMD_SLOTS[] = R"(
    coherency_get_type coherency_set_type profiling_set_profiler_enabled profiling_async_copy_enable
    profiling_get_dispatch_time profiling_get_async_copy_time profiling_convert_tick_to_system_domain
    signal_async_handler async_function signal_wait_any queue_cu_set_mask memory_pool_get_info
    agent_iterate_memory_pools memory_pool_allocate memory_pool_free memory_async_copy
    memory_async_copy_on_engine* memory_copy_engine_status* agent_memory_pool_get_info agents_allow_access
    memory_pool_can_migrate memory_migrate memory_lock memory_unlock memory_fill interop_map_buffer
    interop_unmap_buffer image_create pointer_info pointer_info_set_userdata ipc_memory_create ipc_memory_attach
    ipc_memory_detach signal_create ipc_signal_create ipc_signal_attach register_system_event_handler
    queue_intercept_create queue_intercept_register queue_set_priority memory_async_copy_rect
    runtime_queue_create_register memory_lock_to_pool register_deallocation_callback
    deregister_deallocation_callback signal_value_pointer svm_attributes_set svm_attributes_get svm_prefetch_async
    spm_acquire spm_release spm_set_dest_buffer queue_cu_get_mask portable_export_dmabuf portable_close_dmabuf
    vmem_address_reserve vmem_address_free vmem_handle_create vmem_handle_release vmem_map vmem_unmap
    vmem_set_access vmem_get_access vmem_export_shareable_handle vmem_import_shareable_handle
    vmem_retain_alloc_handle vmem_get_alloc_properties_from_handle agent_set_async_scratch_limit queue_get_info
    vmem_address_reserve_align enable_logging signal_wait_all memory_get_preferred_copy_engine
    portable_export_dmabuf_v2 ais_file_write ais_file_read counted_queue_acquire counted_queue_release
    memory_async_batch_copy agent_preload svm_discard_batch_async signal_get_event_id
    external_semaphore_handle_open external_semaphore_handle_close vmem_export_fabric_handle
    vmem_import_fabric_handle queue_create queue_signal_external_semaphore queue_wait_external_semaphore
    image_create_v2 interop_map_buffer_with_size svm_discard_and_prefetch_batch_async signal_create_v2)";

void die(const std::string &why) {
    fprintf(stderr, "stand-in runtime: %s\n", why.c_str());
    abort();
}

const Release &release() {
    static const Release *chosen = [] {
        const char *name = getenv("STANDIN_ROCM");
        for (const Release &release : RELEASES)
            if (name && release.name == std::string(name)) return &release;
        die("STANDIN_ROCM must name one of the releases in tables.cpp");
    }();
    return *chosen;
}

void *before_guard_page(size_t bytes) {
    const size_t page = getpagesize(), room = (bytes + page - 1) / page * page;
    char *start = (char *)mmap(nullptr, room + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED || mprotect(start + room, page, PROT_NONE)) die("out of memory");
    return start + room - bytes;
}

template <size_t slot> static void missing() { die("slot " + std::to_string(slot) + " of a table is not implemented"); }

template <size_t... slots> static void *missing_slot(size_t slot, std::index_sequence<slots...>) {
    void (*const all[])() = {missing<slots>...};
    return (void *)all[slot];
}

static void not_in_release() { die("this release lacks a function that was called"); }

struct Table {
    ApiTableVersion version;
    void *slots[125];

    static Table *make(uint32_t major, uint32_t bytes) {
        auto *table = static_cast<Table *>(before_guard_page(bytes));
        table->version = {major, bytes, 0, 0};
        return table;
    }

    size_t count() const { return (version.minor_id - sizeof version) / sizeof(void *); }

    void clear() {
        for (size_t slot = 0; slot < count(); slot++) slots[slot] = missing_slot(slot, std::make_index_sequence<125>());
    }

    /// The place of an AMD function in this table.
    void **amd_slot(const std::string &function) {
        static void *absent = (void *)not_in_release;
        std::istringstream names(AMD_SLOTS);
        std::string name;
        for (size_t slot = 0; slot < count() && names >> name;) {
            if ("hsa_amd_" + name == function) return &slots[slot];
            slot += name.back() != '*' || version.minor_id >= 456;
        }
        return &absent;
    }
};

// The functions that differ from another only in their memory order.
#define VARIANTS(X)                                                               \
    X(hsa_queue_load_read_index_scacquire, hsa_queue_load_read_index_relaxed)     \
    X(hsa_queue_load_write_index_scacquire, hsa_queue_load_write_index_relaxed)   \
    X(hsa_queue_store_write_index_screlease, hsa_queue_store_write_index_relaxed) \
    X(hsa_queue_add_write_index_scacquire, hsa_queue_add_write_index_relaxed)     \
    X(hsa_queue_add_write_index_screlease, hsa_queue_add_write_index_relaxed)     \
    X(hsa_queue_add_write_index_scacq_screl, hsa_queue_add_write_index_relaxed)   \
    X(hsa_queue_cas_write_index_scacquire, hsa_queue_cas_write_index_relaxed)     \
    X(hsa_queue_cas_write_index_screlease, hsa_queue_cas_write_index_relaxed)     \
    X(hsa_queue_cas_write_index_scacq_screl, hsa_queue_cas_write_index_relaxed)   \
    X(hsa_signal_load_scacquire, hsa_signal_load_relaxed)                         \
    X(hsa_signal_store_screlease, hsa_signal_store_relaxed)                       \
    X(hsa_signal_silent_store_relaxed, hsa_signal_store_relaxed)                  \
    X(hsa_signal_silent_store_screlease, hsa_signal_store_relaxed)                \
    X(hsa_signal_wait_scacquire, hsa_signal_wait_relaxed)

// A jump leaves the arguments alone, so one form of export serves every signature.
#define EXPORT(name, ...)                                              \
    extern "C" {                                                       \
    __attribute__((visibility("hidden"))) void **slot_of_##name;       \
    }                                                                  \
    asm(".pushsection .text; .globl " #name "; .type " #name ", @function\n" #name \
        ": mov slot_of_" #name "(%rip), %r11; jmp *(%r11); .popsection");
CORE_FUNCTIONS(EXPORT)
VARIANTS(EXPORT)
AMD_FUNCTIONS(EXPORT)
NEWER_FUNCTIONS(EXPORT)

void *reset_tables() {
    static Table root{{release().root_major, release().asks_the_sdk_first() ? 64u : 48u}};
    static Table *core = Table::make(release().table_major, sizeof(CoreApiTable)),
                 *amd = Table::make(release().table_major, release().amd_table_bytes);
    root.slots[0] = core, root.slots[1] = amd;
    core->clear(), amd->clear();

#define FILL_VARIANT(name, function) *(slot_of_##name = (void **)&((CoreApiTable *)core)->name##_fn) = (void *)standin::function;
#define FILL_CORE(name) FILL_VARIANT(name, name)
#define FILL_AMD(name)                                \
    slot_of_##name = amd->amd_slot(#name);            \
    if (*slot_of_##name != (void *)not_in_release) *slot_of_##name = (void *)standin::name;
    CORE_FUNCTIONS(FILL_CORE)
    VARIANTS(FILL_VARIANT)
    AMD_FUNCTIONS(FILL_AMD)
    NEWER_FUNCTIONS(FILL_AMD)
    return &root;
}

__attribute__((constructor)) static void prepare() { reset_tables(); }

}  // namespace standin
