// The kernels of the racy and the correct programs. Each runs as one group of WORDS threads.
#pragma once

constexpr int WORDS = 64;

struct Packed {
    int step;
    int *in;
    int *out;
};

__global__ void produce(int *out, int value);
__global__ void produce_from(int *out, int first, int value);
/// These three store each word of `in`, plus 1 or `step`.
__global__ void consume(const int *in, int *out);
__global__ void consume_plainly(int *in, int *out);
__global__ void consume_packed(Packed packed);
__global__ void twice(int *data);
__global__ void count_up(int *counter);
__global__ void produce_and_tell(int *out, int value, int *flag);
__global__ void await_and_consume(const int *in, int *out, int *flag);
/// In ticks of 10 ns.
__global__ void linger(unsigned ticks);
