//! Other runtimes, other kinds of producer, other profilers, and the doctor.
//!
//! What no real stack can show runs on the stand-in of `shim-tests/stand-in`.

mod batches;
mod direct_stores;
mod doctor;
mod handles;
mod mappings;
mod other_tools;
mod packets;
mod queue_kinds;
mod sanitizers;
mod stand_in;
mod tables;
mod waits;
