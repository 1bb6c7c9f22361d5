//! No input may make the reader or the explanation panic, hang or run out of memory.
#![no_main]

#[path = "../../crates/explain/tests/hostile/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|input: &[u8]| exercise::input(input));
