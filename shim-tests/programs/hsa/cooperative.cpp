// The cooperative queue, of which each GPU has one.

#include "shared_queue.h"

SCENARIO(cooperative_users) {
    auto take = [](hsa_agent_t agent, hsa_queue_t **queue) {
        return hsa_queue_create(agent, 1024, HSA_QUEUE_TYPE_COOPERATIVE, nullptr, nullptr, UINT32_MAX, UINT32_MAX, queue);
    };
    use_shared_queue(take, hsa_queue_destroy);
}
