// What the runtime's own interception costs: a tool that makes every queue an intercept queue and changes nothing.

#include <stdbool.h>
#include <stdint.h>

typedef void Writer(const void *packets, uint64_t count);
typedef void Handler(const void *packets, uint64_t count, uint64_t index, void *data, Writer *writer);
typedef int Create(uint64_t agent, uint32_t size, uint32_t type, void *callback, void *data, uint32_t private_bytes,
                   uint32_t group_bytes, void **queue);
typedef int Register(void *queue, Handler *handler, void *data);

typedef struct {
    uint32_t major, bytes, step, reserved;
    void *slots[];
} Table;

static Create *intercept_create;
static Register *intercept_register;

static void pass(const void *packets, uint64_t count, uint64_t index, void *data, Writer *writer) {
    (void)index, (void)data;
    writer(packets, count);
}

static int create(uint64_t agent, uint32_t size, uint32_t type, void *callback, void *data, uint32_t private_bytes,
                  uint32_t group_bytes, void **queue) {
    int status = intercept_create(agent, size, type, callback, data, private_bytes, group_bytes, queue);
    return status ? status : intercept_register(*queue, pass, 0);
}

bool OnLoad(Table *root) {
    Table *core = root->slots[0], *amd = root->slots[1];
    // ROCm 5.6 moved the intercept functions up by two slots.
    int first = amd->bytes >= 456 ? 37 : 35;
    intercept_create = amd->slots[first];
    intercept_register = amd->slots[first + 1];
    core->slots[7] = create;
    return true;
}
