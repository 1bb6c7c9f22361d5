//! One reader of rows for each format.

pub mod csv;
mod format;
mod json;
mod kineto;
mod rocpd;
mod rocprof_json;
mod rpd;
pub mod sqlite;

pub use format::Format;
