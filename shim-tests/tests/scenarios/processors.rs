//! The main job, on every stack and under each of the software GPU's command processors:
//! the program behaves as it does untraced, and the trace equals the GPU's log.

use shim_tests::{PROCESSORS, Run, Scenario, Stack, core_on_each_stack, on_stacks};

core_on_each_stack!(the_demo_is_traced_both_ways, raw_hsa_is_traced);
on_stacks!([rocm_6_1, rocm_6_4, rocm_7_2], all adds []: opencl_is_traced);

fn under_each_processor(scenario: Scenario, check: impl Fn(Scenario)) {
    for processor in PROCESSORS {
        println!("under the {processor} processor");
        check(scenario.clone().processor(processor));
    }
}

fn the_demo_is_traced_both_ways(stack: Stack) {
    let demo = Scenario::command(stack, stack.program("demo"));
    under_each_processor(demo, |demo| {
        let untraced = demo.clone().untraced().run();
        for traced in [demo.clone(), demo.through_tool(&[])] {
            assert_three_steps(&traced.check_against(&untraced));
        }
    });
}

fn assert_three_steps(run: &Run) {
    assert!(run.output.stdout.ends_with("the weights are right\n"));
    assert_eq!(run.names().len(), 3 * 6);
}

fn raw_hsa_is_traced(stack: Stack) {
    // More than a ring holds, so that every slot is used again.
    let kernels = 5000;
    let stages = Scenario::new(stack, "hsa", "stages").arg(kernels);
    under_each_processor(stages, |stages| {
        assert_eq!(stages.check().order().len(), kernels);
    });
}

fn opencl_is_traced(stack: Stack) {
    under_each_processor(Scenario::new(stack, "opencl", "two_queues"), |turns| {
        assert_eq!(turns.check().names(), ["produce", "consume"].repeat(5));
    });
}
