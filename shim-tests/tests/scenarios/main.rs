//! The scenario tests, in one binary so that they link once and run side by side.

mod concurrency;
mod deaths;
mod forwarding;
mod harmless;
mod hip;
mod hot_path;
mod lifecycle;
mod light_mode;
mod limits;
mod loading;
mod markers;
mod memcheck;
mod opencl;
mod own_times;
mod packets;
mod processors;
mod ranks;
mod records;
mod rings;
mod rocrtst;
mod signals;
mod slowness;
mod steering;
mod verdicts;
mod waits;
mod watching;
