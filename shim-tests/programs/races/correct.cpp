// Programs without a race, many of which look as if they had one.

#include <atomic>
#include <random>
#include <thread>

#include "setting.h"

/// Produces on one stream, and consumes on the other once `between` has returned.
template <class Between> static void hand_over(Setting &s, Between between) {
    RUN(s.one, produce, s.data, 7);
    between();
    RUN(s.two, consume, s.data, s.result);
    expect(s.result, 8);
}

static hipEvent_t recorded_on(hipStream_t stream) {
    hipEvent_t event = new_event();
    OK(hipEventRecord(event, stream));
    return event;
}

SCENARIO(stream_wait) {
    Setting s;
    hand_over(s, [&] { wait_for(s.two, s.one); });
}

// HIP sends the GPU nothing for this wait.
SCENARIO(wait_for_a_finished_event) {
    Setting s;
    hand_over(s, [&] {
        hipEvent_t event = recorded_on(s.one);
        sleep_ms(100);
        OK(hipStreamWaitEvent(s.two, event, 0));
    });
}

SCENARIO(through_a_third_stream) {
    Setting s;
    hipStream_t third = new_stream();
    hand_over(s, [&] { wait_for(third, s.one), wait_for(s.two, third); });
}

SCENARIO(stream_synchronised) {
    Setting s;
    hand_over(s, [&] { OK(hipStreamSynchronize(s.one)); });
}

SCENARIO(event_synchronised) {
    Setting s;
    hand_over(s, [&] { OK(hipEventSynchronize(recorded_on(s.one))); });
}

SCENARIO(event_polled) {
    Setting s;
    hand_over(s, [&] {
        for (hipEvent_t event = recorded_on(s.one); hipEventQuery(event) != hipSuccess;) sleep_ms(1);
    });
}

SCENARIO(stream_polled) {
    Setting s;
    hand_over(s, [&] {
        while (hipStreamQuery(s.one) != hipSuccess) sleep_ms(1);
    });
}

SCENARIO(waited_for_by_another_thread) {
    Setting s;
    hand_over(s, [&] { std::thread([&] { OK(hipStreamSynchronize(s.one)); }).join(); });
}

SCENARIO(free_waits) {
    Setting s;
    int *spare = zeroes();
    hand_over(s, [&] { OK(hipFree(spare)); });
}

SCENARIO(default_stream) {
    Setting s;
    OK(hipStreamCreate(&s.one));
    OK(hipStreamCreate(&s.two));
    hand_over(s, [&] { RUN(nullptr, linger, 0); });
}

SCENARIO(host_function) {
    Setting s;
    std::atomic<bool> is_done{false};
    hand_over(s, [&] {
        OK(hipStreamAddCallback(s.one, [](hipStream_t, hipError_t, void *flag) { *(std::atomic<bool> *)flag = true; }, &is_done, 0));
        while (!is_done) sleep_ms(1);
    });
}

SCENARIO(written_and_awaited_value) {
    Setting s;
    uint64_t *word;
    OK(hipExtMallocWithFlags((void **)&word, sizeof *word, hipMallocSignalMemory));
    *word = 0;
    hand_over(s, [&] {
        OK(hipStreamWriteValue32(s.one, word, 1, 0));
        OK(hipStreamWaitValue32(s.two, word, 1, hipStreamWaitValueEq, ~0u));
    });
}

SCENARIO(flag_polled_by_the_host) {
    Setting s;
    int *flag = shared<int>();
    RUN(s.one, produce_and_tell, s.data, 7, flag);
    while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) == 0) sleep_ms(1);
    OK(hipMemcpyAsync(s.result, s.data, BYTES, hipMemcpyDeviceToDevice, s.two));
    expect(s.result, 7);
}

SCENARIO(flag_polled_before_a_free) {
    Setting s;
    int *flag = shared<int>(), *block;
    OK(hipMallocAsync((void **)&block, BYTES, s.one));
    RUN(s.one, produce_and_tell, block, 7, flag);
    while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) == 0) sleep_ms(1);
    OK(hipFreeAsync(block, s.two));
    OK(hipDeviceSynchronize());
}

SCENARIO(flag_polled_by_a_kernel) {
    Setting s;
    int *flag = shared<int>();
    RUN(s.one, produce_and_tell, s.data, 7, flag);
    RUN(s.two, await_and_consume, s.data, s.result, flag);
    expect(s.result, 8);
}

SCENARIO(readers_through_plain_pointers) {
    Setting s;
    int *other = zeroes();
    RUN(s.one, consume_plainly, s.data, s.result);
    RUN(s.two, consume_plainly, s.data, other);
    expect(other, 1);
}

SCENARIO(readers_through_structures) {
    Setting s;
    int *other = zeroes();
    RUN(s.one, consume_packed, Packed{1, s.data, s.result});
    RUN(s.two, consume_packed, Packed{2, s.data, other});
    expect(other, 2);
}

SCENARIO(halves_by_pointer) {
    Setting s;
    int *whole = zeroes(2 * WORDS);
    RUN(s.one, produce, whole, 7);
    RUN(s.two, produce, whole + WORDS, 9);
    expect(whole, 7);
}

SCENARIO(halves_by_index) {
    Setting s;
    int *whole = zeroes(2 * WORDS);
    RUN(s.one, produce_from, whole, 0, 7);
    RUN(s.two, produce_from, whole, WORDS, 9);
    expect(whole, 7);
}

SCENARIO(halves_of_random_values) {
    Setting s;
    int *whole = zeroes(2 * WORDS), value = std::random_device()() >> 1;
    RUN(s.one, produce_from, whole, 0, value);
    RUN(s.two, produce_from, whole, WORDS, value);
    expect(whole, value);
}

// Each pair's buffer is written by the other streams too.
SCENARIO(pipelined_chunks) {
    constexpr int CHUNKS = 6;
    int *host = shared<int>(CHUNKS * WORDS), *whole = zeroes(CHUNKS * WORDS);
    std::fill_n(host, CHUNKS * WORDS, 3);
    for (int at = 0; at < CHUNKS * WORDS; at += WORDS) {
        hipStream_t stream = new_stream();
        OK(hipMemcpyAsync(whole + at, host + at, BYTES, hipMemcpyHostToDevice, stream));
        RUN(stream, twice, whole + at);
        OK(hipMemcpyAsync(host + at, whole + at, BYTES, hipMemcpyDeviceToHost, stream));
    }
    expect(host + WORDS, 6);
}

SCENARIO(integer_atomics) {
    Setting s;
    int *counter = shared<int>();
    RUN(s.one, count_up, counter);
    RUN(s.two, count_up, counter);
    OK(hipDeviceSynchronize());
    CHECK(*counter == 2 * WORDS);
}

SCENARIO(same_value_twice) {
    Setting s;
    RUN(s.one, produce, s.data, 7);
    OK(hipMemsetD32Async(s.data, 7, WORDS, s.two));
    expect(s.data, 7);
}

SCENARIO(double_buffering) {
    Setting s;
    int *buffers[] = {s.data, zeroes()};
    hipEvent_t consumed[] = {new_event(), new_event()};
    for (int step = 0; step < 8; step++) {
        OK(hipStreamWaitEvent(s.one, consumed[step % 2], 0));
        RUN(s.one, produce, buffers[step % 2], step);
        wait_for(s.two, s.one);
        RUN(s.two, consume, buffers[step % 2], s.result);
        OK(hipEventRecord(consumed[step % 2], s.two));
    }
    expect(s.result, 8);
}

SCENARIO(pool_shared_by_streams) {
    Setting s;
    for (hipStream_t stream : {s.one, s.two, s.one, s.two}) {
        int *block;
        OK(hipMallocAsync((void **)&block, BYTES, stream));
        RUN(stream, produce, block, 7);
        RUN(stream, consume, block, stream == s.one ? s.data : s.result);
        OK(hipFreeAsync(block, stream));
        sleep_ms(5);
    }
    expect(s.result, 8);
}

// The same kernel in both branches, and a fill and a copy among the nodes.
SCENARIO(diamond_graph) {
    Setting s;
    int *other = zeroes(), *last = zeroes();
    OK(hipStreamBeginCapture(s.one, hipStreamCaptureModeGlobal));
    OK(hipMemsetD32Async(s.data, 7, WORDS, s.one));
    wait_for(s.two, s.one);
    RUN(s.one, consume, s.data, s.result);
    RUN(s.two, consume, s.data, other);
    RUN(s.two, twice, other);
    wait_for(s.one, s.two);
    OK(hipMemcpyAsync(last, other, BYTES, hipMemcpyDeviceToDevice, s.one));
    launch_graph(end_capture(s.one), s.one);
    expect(last, 16);
}

SCENARIO(two_gpus_in_order) {
    Setting s;
    s.data = shared<int>(WORDS);
    OK(hipSetDevice(1));
    s.two = new_stream(), s.result = zeroes();
    OK(hipSetDevice(0));
    hand_over(s, [&] {
        // HIP 7 launches only into streams of the current GPU.
        hipEvent_t produced = recorded_on(s.one);
        OK(hipSetDevice(1));
        OK(hipStreamWaitEvent(s.two, produced, 0));
    });
}
