//! Intercepted queues: from the reservation of a slot to the packets that reach the GPU.

mod inject;
mod lane;
mod lanes;
mod launches;
mod meter;
mod reservations;
mod shortcuts;
mod submitter;
pub mod tags;

pub use lane::Lane;
pub use lanes::{Lanes, Sharing};
pub use reservations::Producer;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Release;
pub use submitter::Submitter;

/// Rises whenever submitters must look again at their queue and at the user's choices.
/// Both revisions release the change here, for the submitter's acquire before each packet.
static PLAN_REVISION: AtomicU64 = AtomicU64::new(1);
/// Rises whenever a kernel object's address may have come to mean another kernel.
static CODE_REVISION: AtomicU64 = AtomicU64::new(0);

pub fn revise_plans() {
    PLAN_REVISION.fetch_add(1, Release);
}

pub fn forget_launches() {
    CODE_REVISION.fetch_add(1, Release);
    revise_plans();
}
