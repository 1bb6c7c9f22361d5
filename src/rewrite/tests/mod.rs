//! The rewrite against a fake of its services, with a real trace file.

mod equality;
mod fake;
mod plans;
