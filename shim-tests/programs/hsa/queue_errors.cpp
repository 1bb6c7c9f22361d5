// Packets that stop their queue. The callback must get the queue and the data that the program knows.

#include "raw_hsa.h"

/// Breaks two queues, whose callbacks differ only in their data.
static void break_queues(Gpu &gpu, const Packet &packet) {
    QueueError errors[2];
    for (QueueError &error : errors) {
        Queue queue(gpu, error);
        queue.submit(packet);
        printf("status %#x\n", error.await(queue.raw));
    }
}

// A workgroup that is too large.
SCENARIO(error_callback) {
    Session session;
    break_queues(session.gpu, session.kernels.call("empty").over({4096, 1, 1}, {4096, 1, 1}));
}

// HSA's packet types end at 5.
SCENARIO(invalid_packets) {
    Gpu gpu;
    for (uint8_t type : {6, 255}) {
        Packet packet = barrier();
        packet.dispatch.header = type;
        break_queues(gpu, packet);
    }
}
