//! Runtimes that we cannot run, through the stand-in of `shim-tests/stand-in`, and other profilers.

mod batches;
mod doctor;
mod mappings;
mod other_tools;
mod packets;
mod queue_kinds;
mod sanitizers;
mod stand_in;
mod tables;
mod waits;
