//! Every way in which the program's calls reach us.
//!
//! All HSA work is done in hooks in the runtime's API table, which every call passes through.
//! The [`exports`] of the same names only forward, so each call is handled exactly once.
//! A hook's own work is guarded against panics. Only those of a doorbell and of a cooperative
//! queue's life hold a lock while they forward their call.

mod api;
mod code;
mod common;
mod copies;
mod exports;
mod faults;
mod handles;
mod hip;
mod indices;
mod loading;
mod memory;
mod queues;
mod rccl;
mod references;
mod roctx;
mod sanitizers;
mod signals;
mod waits;
