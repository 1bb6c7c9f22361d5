//! What makes a finding worth telling, and in which order.

use crate::model::Subject;

/// Less than this part of a whole is not worth a word.
const NEGLIGIBLE: u64 = 20;

/// A finding, with the most that acting on it could take off the run.
pub struct Saving {
    pub ns: u64,
    pub text: String,
    pub subject: Subject,
}

pub fn matters(part_ns: u64, whole_ns: u64) -> bool {
    part_ns > 0 && part_ns >= whole_ns / NEGLIGIBLE
}

pub fn sum(all: impl Iterator<Item = u64>) -> u64 {
    all.fold(0, u64::saturating_add)
}
