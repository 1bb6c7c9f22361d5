// The least of an intercept queue that the second tool needs: one handler, and one packet at a time.

#include "runtime.h"

namespace standin {

struct InterceptQueue : Queue {
    hsa_amd_queue_intercept_handler handler = nullptr;
    void *handler_data = nullptr;

    explicit InterceptQueue(HardwareQueue &behind) : Queue(behind.size(), behind.shared.hsa_queue.type) {
        hardware = &behind;
        doorbell.on_store = [this] { hand_over(); };
    }

private:
    /// Where the handler that this thread is in writes to.
    static inline thread_local HardwareQueue *target;
    std::mutex lock;

    void hand_over() {
        std::lock_guard hold(lock);
        target = hardware;
        for (uint64_t index = shared.read_dispatch_id; index < acquire(shared.write_dispatch_id) && Packet::is_ready(slot(index)); index++) {
            handler(&slot(index), 1, index, handler_data, write);
            publish(slot(index).header, HSA_PACKET_TYPE_INVALID);
            publish(shared.read_dispatch_id, index + 1);
        }
    }

    static void write(const void *packets, uint64_t count) {
        std::for_each_n(static_cast<const Packet *>(packets), count, [](const Packet &packet) {
            const uint64_t index = target->shared.write_dispatch_id;
            while (index >= acquire(target->shared.read_dispatch_id) + target->size()) std::this_thread::yield();
            target->slot(index) = packet;
            publish(target->shared.write_dispatch_id, index + 1);
            publish(target->doorbell.shared.value, index);
        });
    }
};

hsa_status_t hsa_amd_queue_intercept_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, ErrorCallback callback, void *data,
                                            uint32_t private_bytes, uint32_t group_bytes, hsa_queue_t **handle) {
    if (hsa_status_t status = standin::hsa_queue_create(agent, size, type, callback, data, private_bytes, group_bytes, handle)) return status;
    auto *queue = new InterceptQueue(*Queue::of(*handle).hardware);
    return answer(handle, queue->handle());
}

hsa_status_t hsa_amd_queue_intercept_register(hsa_queue_t *handle, hsa_amd_queue_intercept_handler handler, void *data) {
    Queue &queue = Queue::of(handle);
    if (queue.hardware == &queue) return HSA_STATUS_ERROR_INVALID_QUEUE;
    static_cast<InterceptQueue &>(queue).handler = handler;
    static_cast<InterceptQueue &>(queue).handler_data = data;
    return HSA_STATUS_SUCCESS;
}

}  // namespace standin
