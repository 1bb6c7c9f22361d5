// Programs that pass only because some work happens to come late. With the argument 1, each is
// mended as `hsatap races` says. The tests find the two operations by their comments.

#include <thread>

#include "setting.h"

/// 200 ms, so that the work that should have been waited for has long ended, on a busy machine too.
constexpr unsigned LONG = 20'000'000;

static bool is_mended() { return number(0, 0) != 0; }

/// Where a wait is missing.
static void luck(hipStream_t waiter, hipStream_t stream) {
    if (is_mended()) wait_for(waiter, stream);
    RUN(waiter, linger, LONG);
}

SCENARIO(missing_wait) {
    Setting s;
    RUN(s.one, produce, s.data, 7);  // first
    luck(s.two, s.one);
    RUN(s.two, consume, s.data, s.result);  // second
    expect(s.result, 8);
}

SCENARIO(wrong_event) {
    Setting s;
    hipStream_t third = new_stream();
    RUN(third, produce, s.result, 1);
    RUN(s.one, produce, s.data, 7);  // first
    wait_for(s.two, third);
    luck(s.two, s.one);
    RUN(s.two, consume, s.data, s.result);  // second
    expect(s.result, 8);
}

SCENARIO(event_recorded_too_early) {
    Setting s;
    wait_for(s.two, s.one);
    RUN(s.one, produce, s.data, 7);  // first
    luck(s.two, s.one);
    RUN(s.two, consume_plainly, s.data, s.result);  // second
    expect(s.result, 8);
}

SCENARIO(event_recorded_again) {
    Setting s;
    hipEvent_t event = new_event();
    RUN(s.one, produce, s.data, 7);  // first
    OK(hipEventRecord(event, s.one));
    OK(hipEventRecord(event, new_stream()));
    OK(hipStreamWaitEvent(s.two, event, 0));
    luck(s.two, s.one);
    RUN(s.two, consume, s.data, s.result);  // second
    expect(s.result, 8);
}

// Under GPU_MAX_HW_QUEUES=1, the queue alone orders the two.
SCENARIO(shared_queue) {
    Setting s;
    RUN(s.one, produce, s.data, 7);  // first
    if (is_mended()) wait_for(s.two, s.one);
    RUN(s.two, linger, 0);
    RUN(s.two, consume, s.data, s.result);  // second
    expect(s.result, 8);
}

SCENARIO(overwritten_too_early) {
    Setting s;
    RUN(s.one, consume, s.data, s.result);  // first
    luck(s.two, s.one);
    RUN(s.two, produce, s.data, 7);  // second
    expect(s.result, 1);
}

SCENARIO(two_writers) {
    Setting s;
    RUN(s.one, produce, s.data, 7);  // first
    luck(s.two, s.one);
    RUN(s.two, twice, s.data);  // second
    expect(s.data, 14);
}

SCENARIO(copy_then_kernel) {
    Setting s;
    int *input = shared<int>(WORDS);
    std::fill_n(input, WORDS, 7);
    OK(hipMemcpyAsync(s.data, input, BYTES, hipMemcpyHostToDevice, s.one));  // first
    luck(s.two, s.one);
    RUN(s.two, consume, s.data, s.result);  // second
    expect(s.result, 8);
}

SCENARIO(kernel_then_copy) {
    Setting s;
    int *output = shared<int>(WORDS);
    RUN(s.one, produce, s.data, 7);  // first
    luck(s.two, s.one);
    OK(hipMemcpyAsync(output, s.data, BYTES, hipMemcpyDeviceToHost, s.two));  // second
    expect(output, 7);
}

// The default stream does not wait for one that is non-blocking.
SCENARIO(blocking_copy) {
    Setting s;
    std::vector<int> output(WORDS);
    RUN(s.one, produce, s.data, 7);  // first
    luck(nullptr, s.one);
    OK(hipMemcpy(output.data(), s.data, BYTES, hipMemcpyDeviceToHost));  // second
    CHECK(output[0] == 7);
}

SCENARIO(fill_then_kernel) {
    Setting s;
    OK(hipMemsetD32Async(s.data, 7, WORDS, s.one));  // first
    luck(s.two, s.one);
    RUN(s.two, twice, s.data);  // second
    expect(s.data, 14);
}

SCENARIO(early_free) {
    Setting s;
    int *block, *next;
    OK(hipMallocAsync((void **)&block, BYTES, s.two));
    RUN(s.two, produce, block, 7);
    wait_for(s.one, s.two);
    RUN(s.one, consume, block, s.result);  // first
    luck(s.two, s.one);
    OK(hipFreeAsync(block, s.two));  // second
    OK(hipMallocAsync((void **)&next, BYTES, s.two));
    RUN(s.two, produce, next, 100);
    expect(s.result, 8);
}

SCENARIO(missing_edge) {
    Setting s;
    hipGraph_t graph = new_graph();
    std::vector<hipGraphNode_t> before = {add_node(graph, {}, produce, s.data, 7)};
    if (!is_mended()) before.clear();
    before.push_back(add_node(graph, {}, linger, LONG));
    add_node(graph, before, consume, s.data, s.result);
    launch_graph(graph, s.one);
    expect(s.result, 8);
}

SCENARIO(missing_wait_in_capture) {
    Setting s;
    OK(hipStreamBeginCapture(s.one, hipStreamCaptureModeGlobal));
    RUN(s.one, linger, 0);
    wait_for(s.two, s.one);
    RUN(s.one, produce, s.data, 7);
    luck(s.two, s.one);
    RUN(s.two, consume, s.data, s.result);
    wait_for(s.one, s.two);
    launch_graph(end_capture(s.one), s.one);
    expect(s.result, 8);
}

SCENARIO(graph_then_kernel) {
    Setting s;
    OK(hipStreamBeginCapture(s.one, hipStreamCaptureModeGlobal));
    RUN(s.one, produce, s.data, 7);
    RUN(s.one, linger, 0);
    launch_graph(end_capture(s.one), s.one);
    luck(s.two, s.one);
    RUN(s.two, consume, s.data, s.result);
    expect(s.result, 8);
}

SCENARIO(two_gpus) {
    Setting s;
    s.data = shared<int>(WORDS);
    OK(hipSetDevice(1));
    Setting other;
    // HIP 7 launches only into streams of the current GPU.
    OK(hipSetDevice(0));
    RUN(s.one, produce, s.data, 7);  // first
    OK(hipSetDevice(1));
    luck(other.one, s.one);
    RUN(other.one, consume, s.data, other.result);  // second
    expect(other.result, 8);
}

SCENARIO(in_a_loop) {
    Setting s;
    for (int step = 1; step <= 5; step++) {
        RUN(s.one, produce, s.data, step);  // first
        if (is_mended()) wait_for(s.two, s.one);
        RUN(s.two, linger, LONG / 2);
        RUN(s.two, consume, s.data, s.result);  // second
        expect(s.result, step + 1);
    }
}

SCENARIO(inside_a_structure) {
    Setting s;
    RUN(s.one, produce, s.data, 7);  // first
    luck(s.two, s.one);
    RUN(s.two, consume_packed, Packed{1, s.data, s.result});  // second
    expect(s.result, 8);
}

SCENARIO(overlapping_views) {
    Setting s;
    int *whole = zeroes(2 * WORDS);
    RUN(s.one, produce, whole, 7);  // first
    luck(s.two, s.one);
    RUN(s.two, produce, whole + WORDS / 2, 9);  // second
    expect(whole + WORDS / 2, 9);
}

SCENARIO(joined_but_not_waited_for) {
    Setting s;
    std::thread([&] {
        RUN(s.one, produce, s.data, 7);  // first
    }).join();
    luck(s.two, s.one);
    RUN(s.two, consume, s.data, s.result);  // second
    expect(s.result, 8);
}

// A race that changes what two harmless readers get.
SCENARIO(one_after_another) {
    Setting s;
    int *last = zeroes(), *same = zeroes();
    RUN(s.one, produce, s.data, 7);
    luck(s.two, s.one);
    RUN(s.two, consume, s.data, s.result);
    OK(hipDeviceSynchronize());
    RUN(s.one, consume_plainly, s.result, last);
    RUN(s.two, consume_plainly, s.result, same);
    expect(last, 9);
}

// It never ends once it has got a wrong result.
SCENARIO(loops_when_wrong) {
    Setting s;
    int *seen = shared<int>(WORDS);
    RUN(s.one, produce, s.data, 7);
    luck(s.two, s.one);
    RUN(s.two, consume, s.data, seen);
    OK(hipDeviceSynchronize());
    while (seen[0] != 8) sleep_ms(10);
}
