//! What the first release's manual named keeps working.

use std::time::Duration;

use shim_tests::{Scenario, Stack, in_checkout, tool_path};

use crate::apps::kept;

#[test]
fn a_script_that_follows_it_still_works() {
    let (stack, slow_rank) = (Stack::System, kept::load("rccl_slow_full"));
    let script = in_checkout("shim-tests/programs/first_manual/script.py");
    let run = Scenario::command(stack, "python3")
        .arg(script.display())
        .arg(tool_path().display())
        .arg(stack.program("demo").display())
        .arg(slow_rank.trace().display())
        .without_log()
        .untraced()
        .time_limit(Duration::from_secs(300))
        .run();
    assert!(run.output.stdout.ends_with("many_ranks\n"));
}
