//! Random histories that can be repeated.

use fastrand::Rng;

/// Runs a history for each seed. A failure prints its seed.
pub fn for_each_seed(seeds: u64, history: fn(&mut Rng)) {
    for seed in 0..seeds {
        let passed = std::panic::catch_unwind(|| history(&mut Rng::with_seed(seed))).is_ok();
        assert!(passed, "seed {seed}");
    }
}
