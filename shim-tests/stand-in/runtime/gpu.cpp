// The packet processor. It logs what it ran as the software GPU does, so the same comparisons apply.

#include <fcntl.h>

#include <sstream>

#include "runtime.h"

namespace standin {

static void log(const std::string &line) {
    static const int file = [] {
        std::string path = getenv("SOFTGPU_LOG") ?: "/dev/null";
        if (size_t at = path.find("%p"); at != path.npos) path.replace(at, 2, std::to_string(getpid()));
        return open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    }();
    if (write(file, line.data(), line.size()) < 0) die("cannot write the log");
}

static bool is_vendor(const Packet &packet, uint8_t format) {
    return packet.bytes[0] == HSA_PACKET_TYPE_VENDOR_SPECIFIC && packet.bytes[2] == format;
}

static bool is_satisfied(hsa_signal_t dependency) { return !dependency.handle || Signal::of(dependency).value() == 0; }

static bool may_start(const Packet &packet) {
    const hsa_signal_t *first = packet.barrier.dep_signal, *last = first + 5;
    if (packet.bytes[0] == HSA_PACKET_TYPE_BARRIER_AND) return std::all_of(first, last, is_satisfied);
    if (packet.bytes[0] == HSA_PACKET_TYPE_BARRIER_OR)
        return std::any_of(first, last, [](hsa_signal_t signal) { return signal.handle && is_satisfied(signal); });
    if (is_vendor(packet, BARRIER_VALUE_FORMAT) && first->handle)
        return holds(uint32_t(first[3].handle), Signal::of(*first).value() & first[2].handle, first[1].handle);
    return !is_vendor(packet, EXTENDED_DISPATCH_FORMAT) || is_satisfied(packet.extended.dependency);
}

static void describe(std::ostream &out, const Packet &packet) {
    if (packet.bytes[0] == HSA_PACKET_TYPE_KERNEL_DISPATCH || is_vendor(packet, EXTENDED_DISPATCH_FORMAT)) {
        out << R"("event":"kernel","name":")" << kernel_name(packet.dispatch.kernel_object) << '"';
    } else if (packet.bytes[0] != HSA_PACKET_TYPE_VENDOR_SPECIFIC || is_vendor(packet, BARRIER_VALUE_FORMAT)) {
        out << R"("event":"barrier")";
    } else {
        out << R"("event":"vendor","bytes":[0)";
        for (size_t i = 1; i < sizeof packet; i++) out << ',' << int(packet.bytes[i]);
        out << ']';
    }
}

/// Whether a planted fault that spares most packets hits this one. It takes two in a row, as one may be the shim's.
static bool is_hit(const std::string &fault, uint64_t index) { return index % 128 / 2 == 50 && has_fault(fault); }

/// By how many ticks planted faults put a packet's stamps back.
static uint64_t stamp_error(const HardwareQueue &queue, uint64_t index) {
    const bool wrong = has_fault("early-stamps") || is_hit("swapped-packets", index) ||
                       (has_fault("clock-per-queue") && queue.shared.hsa_queue.id % 2);
    return wrong ? 1'000'000'000 / NANOSECONDS_PER_TICK : 0;
}

static void run(HardwareQueue &queue, uint64_t index, const Packet &packet) {
    const hsa_signal_t signal = packet.dispatch.completion_signal;
    std::ostringstream line;
    const uint64_t start = gpu_ticks();
    describe(line << '{', packet);
    const uint64_t end = gpu_ticks();
    line << R"(,"gpu":0,"queue":)" << queue.shared.hsa_queue.id << R"(,"index":)" << index << R"(,"header":)" << packet.header
         << R"(,"signal":)" << signal.handle << R"(,"start_tick":)" << start << R"(,"end_tick":)" << end
         << R"(,"start_ns":)" << ticks_to_system_time(start) << R"(,"end_ns":)" << ticks_to_system_time(end) << "}\n";
    log(line.str());
    const bool stamped = acquire(queue.shared.queue_properties) & AMD_QUEUE_PROPERTIES_ENABLE_PROFILING && !has_fault("no-stamps");
    if (has_fault("lost-cu-mask")) queue.cu_mask = UINT32_MAX;
    const uint64_t error = stamp_error(queue, index);
    if (signal.handle && is_hit("repeated-packets", index)) Signal::of(signal).complete(stamped, start, end);
    if (signal.handle) Signal::of(signal).complete(stamped, is_hit("reversed-stamps", index) ? end + 1 : start - error, end - error);
}

static void publish_read_index(HardwareQueue &queue) {
    if (has_fault("read-index-only-when-idle") && queue.next_packet != acquire(queue.shared.write_dispatch_id)) return;
    const uint64_t lag = has_fault("late-read-index") ? 4 : 0;
    publish(queue.shared.read_dispatch_id, std::max(queue.next_packet, lag) - lag);
}

/// Runs some of the queue's packets, one after the other.
static bool visit(HardwareQueue &queue) {
    if (has_fault("stuck-gpu") || queue.doorbell.value() < 0) return false;
    const uint64_t first = queue.next_packet, end = std::min(first + 256, acquire(queue.shared.write_dispatch_id));
    uint64_t index = first;
    for (; index < end; index++) {
        if (index % queue.size() == 0 && index > 0 && has_fault("stop-at-ring-end") && uint64_t(queue.doorbell.value()) != index) break;
        if (index + 1 < end && has_fault("skipped-invalid-headers") && !Packet::is_ready(queue.slot(index))) {
            queue.next_packet = index + 1;
            publish_read_index(queue);
            continue;
        }
        if (!Packet::is_ready(queue.slot(index)) || !may_start(queue.slot(index))) break;
        Packet packet = queue.slot(index);
        publish(queue.slot(index).header, HSA_PACKET_TYPE_INVALID);
        queue.next_packet = index + 1;
        publish_read_index(queue);
        if (is_hit("late-slot-read", index)) {
            usleep(20'000);
            packet.dispatch.completion_signal = queue.slot(index).dispatch.completion_signal;
        }
        run(queue, index, packet);
    }
    return index != first;
}

Poller<HardwareQueue> &gpu() {
    static auto *poller = new Poller<HardwareQueue>(visit);
    return *poller;
}

}  // namespace standin
