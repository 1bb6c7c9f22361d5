//! OpenCL programs, whose runtime is loaded privately and submits from worker threads.

use shim_tests::{Scenario, Stack};

mod rocm_6_1 {
    use super::*;

    #[test]
    fn two_queues_take_turns() {
        let run = Scenario::new(Stack::Rocm61, "opencl", "two_queues").check();
        assert_eq!(run.names(), ["produce", "consume"].repeat(5));
        let order = run.order();
        let queue_of = |name| {
            order
                .iter()
                .find(|row| row.name == name)
                .map(|row| row.queue)
        };
        assert_ne!(queue_of("produce"), queue_of("consume"));
    }

    #[test]
    fn a_program_that_releases_nothing_leaves_a_complete_trace() {
        let run = Scenario::new(Stack::Rocm61, "opencl", "no_release").check();
        assert_eq!(run.names(), ["pause"; 50]);
    }
}
