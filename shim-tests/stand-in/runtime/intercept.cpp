// Intercept queues: a ring for the program, whose packets reach a hardware ring through handlers.

#include "runtime.h"

namespace standin {

struct InterceptQueue : Queue {
    std::vector<std::pair<hsa_amd_queue_intercept_handler, void *>> handlers;

    explicit InterceptQueue(HardwareQueue &behind) : Queue(behind.size(), behind.shared.hsa_queue.type) {
        hardware = &behind;
        doorbell.on_store = [this] { ring(); };
        const size_t room = release().batching == Batching::ShortCopy ? 256 : size();
        unwrapped = static_cast<Packet *>(before_guard_page(room * sizeof(Packet)));
    }

    /// Looks at the ring again, if a retry barrier or a handler has asked for that.
    static bool serve_wake_up(InterceptQueue &queue) {
        if (__atomic_exchange_n(&queue.wake_up.shared.value, NOT_RUNG, __ATOMIC_ACQ_REL) == NOT_RUNG) return false;
        queue.ring();
        return true;
    }

private:
    static constexpr int64_t NOT_RUNG = -1;

    /// The pass through the handlers that this thread is in.
    struct Pass {
        InterceptQueue *queue;
        uint64_t index;
        size_t handlers_left;
    };
    static inline thread_local Pass pass;

    /// As in ROCr, this is not the doorbell, so a plain store to the doorbell goes unnoticed.
    Signal wake_up{NOT_RUNG};
    std::mutex lock;
    Packet *unwrapped;
    /// Rewritten packets for which the hardware ring had no room.
    std::vector<Packet> overflow;
    /// One past the last retry barrier's place in the hardware ring.
    uint64_t retry_end = 0;

    void ring() {
        if (pass.queue) return publish(wake_up.shared.value, 0);
        std::lock_guard hold(lock);
        const uint64_t end = acquire(shared.write_dispatch_id);
        for (forward(); overflow.empty(); forward()) {
            const uint64_t first = shared.read_dispatch_id, count = ready_between(first, end);
            if (count == 0) break;
            pass = {this, first, handlers.size()};
            write(contiguous(first, count), count);
            pass.queue = nullptr;
            for (uint64_t i = 0; i < count; i++) publish(slot(first + i).header, HSA_PACKET_TYPE_INVALID);
            publish(shared.read_dispatch_id, first + count);
            // A batching release looks at the ring only once for each doorbell.
            if (release().batching != Batching::OneByOne) return forward();
        }
    }

    uint64_t ready_between(uint64_t first, uint64_t end) {
        const uint64_t most = release().batching == Batching::OneByOne ? 1 : size();
        uint64_t count = 0;
        while (count < most && first + count < end && Packet::is_ready(slot(first + count))) count++;
        return count;
    }

    /// Both the ring and `unwrapped` end at a guard page, which the faulty releases run into.
    const Packet *contiguous(uint64_t first, uint64_t count) {
        if (first % size() + count <= size() || release().batching == Batching::IgnoringWrap) return &slot(first);
        for (uint64_t i = 0; i < count; i++) unwrapped[i] = slot(first + i);
        return unwrapped;
    }

    static void write(const void *packets, uint64_t count) {
        InterceptQueue *queue = pass.queue;
        if (!queue) die("the packet writer was called outside a handler");
        if (pass.handlers_left == SIZE_MAX) die("a handler called the packet writer twice");
        if (pass.handlers_left-- == 0) {
            auto *first = static_cast<const Packet *>(packets);
            queue->overflow.insert(queue->overflow.end(), first, first + count);
        } else {
            auto [handler, data] = queue->handlers[pass.handlers_left];
            handler(packets, count, pass.index, data, write);
        }
        if (!release().is_rocm_5()) pass.handlers_left++;
    }

    /// Moves all waiting packets to the hardware ring, or none, unless they could never fit together.
    void forward() {
        if (overflow.empty()) return;
        const uint64_t read = acquire(hardware->shared.read_dispatch_id);
        const bool retry_is_pending = retry_end > read;
        const uint64_t room = size() - (hardware->shared.write_dispatch_id - read) - !retry_is_pending;
        const uint64_t count = overflow.size() <= room ? overflow.size() : overflow.size() >= size() ? room : 0;
        if (count < overflow.size() && release().is_rocm_5()) die("the hardware ring overflowed, which ROCm 5 does not survive");
        if (count < overflow.size() && !retry_is_pending) push_retry_barrier();
        std::for_each_n(overflow.begin(), count, [this](const Packet &packet) { push(packet); });
        overflow.erase(overflow.begin(), overflow.begin() + count);
    }

    void push_retry_barrier() {
        Packet retry{};
        retry.barrier = {HSA_PACKET_TYPE_BARRIER_AND | 1 << HSA_PACKET_HEADER_BARRIER};
        retry.barrier.completion_signal = wake_up.handle();
        push(retry);
        retry_end = hardware->shared.write_dispatch_id;
    }

    void push(const Packet &packet) {
        const uint64_t index = hardware->shared.write_dispatch_id;
        hardware->slot(index) = packet;
        publish(hardware->shared.write_dispatch_id, index + 1);
        publish(hardware->doorbell.shared.value, index);
    }
};

/// Stands for ROCr's thread of asynchronous handlers.
static Poller<InterceptQueue> &async_thread() {
    static auto *poller = new Poller<InterceptQueue>(InterceptQueue::serve_wake_up);
    return *poller;
}

void destroy_intercept_queue(Queue &queue) { async_thread().remove(static_cast<InterceptQueue *>(&queue)); }

hsa_status_t hsa_amd_queue_intercept_create(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, ErrorCallback callback, void *data,
                                            uint32_t private_bytes, uint32_t group_bytes, hsa_queue_t **handle) {
    if (size < 3) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    if (hsa_status_t status = standin::hsa_queue_create(agent, size, type, callback, data, private_bytes, group_bytes, handle)) return status;
    auto *queue = new InterceptQueue(*Queue::of(*handle).hardware);
    async_thread().add(queue);
    return answer(handle, queue->handle());
}

hsa_status_t hsa_amd_queue_intercept_register(hsa_queue_t *handle, hsa_amd_queue_intercept_handler handler, void *data) {
    Queue &queue = Queue::of(handle);
    if (queue.hardware == &queue) return HSA_STATUS_ERROR_INVALID_QUEUE;
    static_cast<InterceptQueue &>(queue).handlers.emplace_back(handler, data);
    return HSA_STATUS_SUCCESS;
}

}  // namespace standin
