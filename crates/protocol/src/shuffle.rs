//! The delays with which shuffling holds queues back.

/// The shortest delay. Each longer class doubles it.
const SHORTEST_MICROSECONDS: u64 = 100;
const CLASSES: u64 = 8;

/// How long to hold a queue before its kernel number `kernel`, if at all: a third of the kernels
/// wait, from 0.1 to 26 ms, with short and long waits equally likely on a logarithmic scale.
///
/// It depends on nothing but its arguments, so the same seed gives the same delays.
pub fn delay_microseconds(seed: u64, queue: u32, kernel: u64) -> Option<u32> {
    let random = mix(mix(mix(seed) ^ u64::from(queue)) ^ kernel);
    let floor = SHORTEST_MICROSECONDS << ((random >> 16) % CLASSES);
    (random as u16)
        .is_multiple_of(3)
        .then(|| (floor + (random >> 32) % floor) as u32)
}

/// One step of SplitMix64. It is spelled out because a seed must mean the same in every release.
fn mix(value: u64) -> u64 {
    let mut value = value.wrapping_add(0x9E37_79B9_7F4A_7C15);
    value = (value ^ value >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    value = (value ^ value >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    value ^ value >> 31
}
