// Starting and stopping, which is when tools are loaded and unloaded.

#include <dlfcn.h>
#include <link.h>

#include <iomanip>
#include <sstream>

#include "runtime.h"

namespace standin {

static std::mutex start_lock;
static int starts;
static auto &loaded_tools = *new std::vector<void *>;

/// What rocprofiler-register does: it hands the table to the SDK if anything asks for that.
static bool activate_sdk(void *table) {
    using SetTable = int (*)(const char *, uint64_t, uint64_t, void **, uint64_t);
    const char *disabled = getenv("HSA_TOOLS_DISABLE_REGISTER");
    if (disabled && std::string(disabled) == "1") return false;
    auto set_table = (SetTable)dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
    return dlsym(RTLD_DEFAULT, "rocprofiler_configure") && set_table && set_table("hsa", 0, 0, &table, 1) == 0;
}

static bool older_tools_are_wanted() {
    const char *value = getenv("HSA_TOOLS_ROCPROFILER_V1_TOOLS");
    if (!value) return false;
    for (const char *refusal : {"0", "off", "false", "no", "n", "f"})
        if (strcasecmp(value, refusal) == 0) return false;
    return true;
}

static std::vector<void *> named_tools() {
    const char *list = getenv("HSA_TOOLS_LIB");
    std::istringstream names(list ? list : "");
    std::vector<void *> tools;
    for (std::string name; names >> std::quoted(name);)
        if (void *tool = dlopen(name.c_str(), RTLD_LAZY)) tools.push_back(tool);
    return tools;
}

static uint32_t *priority_of(void *library) { return (uint32_t *)dlsym(library, "HSA_AMD_TOOL_PRIORITY"); }

static std::vector<void *> tools_by_priority() {
    std::vector<const char *> paths;
    dl_iterate_phdr([](dl_phdr_info *library, size_t, void *all) {
        if (*library->dlpi_name) static_cast<decltype(paths) *>(all)->push_back(library->dlpi_name);
        return 0;
    }, &paths);
    std::vector<void *> tools;
    for (const char *path : paths)
        if (void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD); library && priority_of(library)) tools.push_back(library);
    std::stable_sort(tools.begin(), tools.end(), [](void *a, void *b) { return *priority_of(a) < *priority_of(b); });
    return tools;
}

static void load_tools() {
    void *table = reset_tables();
    if (release().asks_the_sdk_first() && activate_sdk(table) && !older_tools_are_wanted()) return;
    std::vector<void *> tools = named_tools();
    for (void *tool : tools_by_priority()) tools.push_back(tool);
    for (auto tool = tools.begin(); tool != tools.end(); tool++) {
        if (std::find(tools.begin(), tool, *tool) != tool) continue;
        auto on_load = (bool (*)(void *, uint64_t, uint64_t, const char *const *))dlsym(*tool, "OnLoad");
        if (on_load && on_load(table, release().root_major, 0, nullptr)) loaded_tools.push_back(*tool);
    }
}

bool has_fault(const std::string &name) {
    const char *fault = getenv("STANDIN_FAULT");
    return fault && name == fault;
}

hsa_status_t hsa_init() {
    std::lock_guard hold(start_lock);
    if (has_fault("no-driver")) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    if (has_fault("crash-at-start")) die("crashing as asked");
    if (starts++ == 0) load_tools();
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_shut_down() {
    std::lock_guard hold(start_lock);
    if (starts == 0) return HSA_STATUS_ERROR_NOT_INITIALIZED;
    if (--starts > 0) return HSA_STATUS_SUCCESS;
    for (; !loaded_tools.empty(); loaded_tools.pop_back())
        if (auto on_unload = (void (*)())dlsym(loaded_tools.back(), "OnUnload")) on_unload();
    reset_tables();
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_status_string(hsa_status_t, const char **text) {
    *text = "a status of the stand-in runtime";
    return HSA_STATUS_SUCCESS;
}

}  // namespace standin
