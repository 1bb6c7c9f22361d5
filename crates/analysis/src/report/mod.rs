//! Where the GPU time went.

mod model;

pub use model::*;
