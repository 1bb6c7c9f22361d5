// Code objects: enough of a loader to give their kernels names and addresses.

#include <elf.h>
#include <hsa_ven_amd_loader.h>

#include <map>

#include "runtime.h"

namespace standin {

struct Symbol {
    std::string name;
    const char *descriptor;
};

/// An executable holds one code object, and shares its handle with it.
struct Executable {
    std::string image;
    std::vector<Symbol> kernels;

    static Executable &of(uint64_t handle) { return *(Executable *)handle; }
};

static std::mutex names_lock;
static auto &names = *new std::map<uint64_t, std::string>;

std::string kernel_name(uint64_t kernel_object) {
    std::lock_guard hold(names_lock);
    auto found = names.find(kernel_object);
    if (found == names.end()) die("a packet names no loaded kernel");
    return found->second;
}

static std::vector<Symbol> kernels_in(const std::string &image) {
    const char *file = image.data();
    auto *header = (const Elf64_Ehdr *)file;
    auto *sections = (const Elf64_Shdr *)(file + header->e_shoff);
    auto *table = std::find_if(sections, sections + header->e_shnum, [](auto &section) { return section.sh_type == SHT_DYNSYM; });
    std::vector<Symbol> kernels;
    for (size_t at = 0; at < table->sh_size; at += sizeof(Elf64_Sym)) {
        auto *symbol = (const Elf64_Sym *)(file + table->sh_offset + at);
        std::string name = file + sections[table->sh_link].sh_offset + symbol->st_name;
        if (name.size() < 3 || name.substr(name.size() - 3) != ".kd") continue;
        const Elf64_Shdr &home = sections[symbol->st_shndx];
        kernels.push_back({name, file + home.sh_offset + symbol->st_value - home.sh_addr});
    }
    return kernels;
}

hsa_status_t hsa_code_object_reader_create_from_memory(const void *image, size_t bytes, hsa_code_object_reader_t *reader) {
    return answer(&reader->handle, uint64_t(new std::string((const char *)image, bytes)));
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t reader) {
    delete (std::string *)reader.handle;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_create_alt(hsa_profile_t, hsa_default_float_rounding_mode_t, const char *, hsa_executable_t *executable) {
    return answer(&executable->handle, uint64_t(new Executable));
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t handle, hsa_agent_t, hsa_code_object_reader_t reader, const char *,
                                                   hsa_loaded_code_object_t *) {
    Executable &executable = Executable::of(handle.handle);
    executable.image = *(std::string *)reader.handle;
    executable.kernels = kernels_in(executable.image);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_freeze(hsa_executable_t executable, const char *) {
    std::lock_guard hold(names_lock);
    for (const Symbol &kernel : Executable::of(executable.handle).kernels)
        names[uint64_t(kernel.descriptor)] = kernel.name.substr(0, kernel.name.size() - 3);
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_destroy(hsa_executable_t executable) {
    delete &Executable::of(executable.handle);
    return HSA_STATUS_SUCCESS;
}

template <class Visit> static hsa_status_t each_symbol(hsa_executable_t executable, Visit visit) {
    for (const Symbol &kernel : Executable::of(executable.handle).kernels)
        if (hsa_status_t status = visit(hsa_executable_symbol_t{uint64_t(&kernel)})) return status;
    return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_iterate_symbols(hsa_executable_t executable,
                                            hsa_status_t (*visit)(hsa_executable_t, hsa_executable_symbol_t, void *), void *data) {
    return each_symbol(executable, [&](auto symbol) { return visit(executable, symbol, data); });
}

hsa_status_t hsa_executable_iterate_agent_symbols(hsa_executable_t executable, hsa_agent_t agent,
                                                  hsa_status_t (*visit)(hsa_executable_t, hsa_agent_t, hsa_executable_symbol_t, void *),
                                                  void *data) {
    return each_symbol(executable, [&](auto symbol) { return visit(executable, agent, symbol, data); });
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t handle, hsa_executable_symbol_info_t attribute, void *out) {
    const Symbol &symbol = *(const Symbol *)handle.handle;
    auto *sizes = (const uint32_t *)symbol.descriptor;
    switch (attribute) {
    case HSA_EXECUTABLE_SYMBOL_INFO_TYPE: return answer(out, HSA_SYMBOL_KIND_KERNEL);
    case HSA_EXECUTABLE_SYMBOL_INFO_AGENT: return answer(out, GPU);
    case HSA_EXECUTABLE_SYMBOL_INFO_NAME_LENGTH: return answer<uint32_t>(out, symbol.name.size());
    case HSA_EXECUTABLE_SYMBOL_INFO_NAME:
        // As in ROCr, no NUL follows.
        symbol.name.copy((char *)out, symbol.name.size());
        return HSA_STATUS_SUCCESS;
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT: return answer(out, symbol.descriptor);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_GROUP_SEGMENT_SIZE: return answer(out, sizes[0]);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_PRIVATE_SEGMENT_SIZE: return answer(out, sizes[1]);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_KERNARG_SEGMENT_SIZE: return answer(out, sizes[2]);
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}

static hsa_status_t code_object_info(hsa_loaded_code_object_t object, hsa_ven_amd_loader_loaded_code_object_info_t attribute, void *out) {
    const std::string &image = Executable::of(object.handle).image;
    switch (attribute) {
    case HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_BASE: return answer(out, image.data());
    case HSA_VEN_AMD_LOADER_LOADED_CODE_OBJECT_INFO_CODE_OBJECT_STORAGE_MEMORY_SIZE: return answer(out, image.size());
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}

hsa_status_t hsa_system_get_major_extension_table(uint16_t extension, uint16_t major, size_t bytes, void *out) {
    if (extension != HSA_EXTENSION_AMD_LOADER || major != 1) return HSA_STATUS_ERROR;
    hsa_ven_amd_loader_1_01_pfn_t loader{};
    loader.hsa_ven_amd_loader_query_host_address = [](const void *device, const void **host) { return answer(host, device); };
    loader.hsa_ven_amd_loader_loaded_code_object_get_info = code_object_info;
    loader.hsa_ven_amd_loader_executable_iterate_loaded_code_objects = [](hsa_executable_t executable, auto visit, void *data) {
        return visit(executable, {executable.handle}, data);
    };
    memcpy(out, &loader, std::min(bytes, sizeof loader));
    return HSA_STATUS_SUCCESS;
}

}  // namespace standin
