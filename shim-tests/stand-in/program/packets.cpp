// Work of newer kinds: vendor packets, known or not, and batches of copies.

#include "newer_api.h"
#include "process.h"
#include "raw_hsa.h"

static Packet extended(Packet dispatch, hsa_signal_t dependency = {}) {
    ExtendedDispatch fields{};
    fields = {uint16_t(dispatch.dispatch.header & ~0xff), EXTENDED_DISPATCH_FORMAT, 3, {8, 4, 2}, 0, 5, 6, 7, {2, 3, 4}};
    fields.kernel_object = dispatch.dispatch.kernel_object;
    fields.arguments = dispatch.dispatch.kernarg_address;
    fields.dependency = dependency;
    memcpy(dispatch.words, &fields, sizeof fields);
    return dispatch;
}

// stage_a cannot start until stage_b, which is submitted later to another queue, has finished.
SCENARIO(extended_dispatch) {
    Session session;
    Queue other(session.gpu);
    hsa_signal_t b_is_done = new_signal();
    session.queue.submit(extended(session.kernels.call("stage_a", uint64_t(0)), b_is_done));
    sleep_ms(50);
    other.submit(extended(session.kernels.call("stage_b", uint64_t(0))).completing(b_is_done));
    session.close();
}

// stage_a depends on a signal that is never set, the second of a batch.
SCENARIO(forgotten_dependency) {
    Session session;
    SignalDescriptor made[2];
    OK(create_signals(made, 2));
    const hsa_signal_t done = made[0].signal, forgotten = made[1].signal;
    measure("signal", forgotten.handle);
    session.queue.submit(extended(session.kernels.call("stage_a", uint64_t(0)), forgotten).completing(done));
    announce_planted();
    wait(done);
}

// Where other packets have their signals, this one has what is no address.
SCENARIO(unknown_packet) {
    Session session;
    Packet packet(HSA_PACKET_TYPE_VENDOR_SPECIFIC);
    packet.words[0] |= 200 << 16;
    for (uint32_t i = 1; i < 14; i++) packet.words[i] = 0xdead0000 + i;
    session.submit_stages(1);
    session.queue.submit(packet, 3);
    session.submit_stages(1);
    session.close();
}

SCENARIO(batched_copies) {
    Session session;
    const size_t sizes[] = {200, 30};
    const hsa_agent_t gpus[] = {session.gpu.agent, session.gpu.agent};
    CopyOperation copies[2];
    copies[0].completion = copies[1].completion = new_signal(2);
    copies[0].source = copies[1].source = session.gpu.cpu;
    copies[0].entries = 2, copies[0].destinations = gpus, copies[0].sizes = sizes;
    copies[1].destination = session.gpu.agent, copies[1].bytes = 4;
    OK(copy_batch(copies, 2, 0, nullptr));
    wait(copies[0].completion);
    session.submit_stages(1);
    session.close();
}
