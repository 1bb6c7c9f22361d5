//! The scenario tests, in one binary so that they link once and run side by side.

mod concurrency;
mod hip;
mod hot_path;
mod lifecycle;
mod loading;
mod markers;
mod opencl;
mod own_times;
mod packets;
mod ranks;
mod records;
mod rings;
mod signals;
mod steering;
