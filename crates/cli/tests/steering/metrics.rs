//! `hsatap export --format prometheus --watch`, beside a launcher that restarts its ranks.

use std::fs;
use std::time::Duration;

use hsatap_trace::synthetic::{Synthetic, Work};
use hsatap_trace::write::Origin;
use shim_tests::{Process, Signal, wait_until};

use crate::Place;

#[test]
fn the_metrics_move_on_to_the_next_attempt_while_the_launcher_lives() {
    let place = Place::new();
    let start = |unix_ns: u64, attempt| {
        let (path, pid) = (
            place.path(&format!("{unix_ns}.hsatap")),
            unix_ns.to_string(),
        );
        let properties = [("pid", &*pid), ("attempt", attempt), ("attempt_slot", "0")];
        let origin = Origin {
            unix_ns,
            ..Origin::default()
        };
        Synthetic::create_with(path, &properties, 1 << 24, origin).unwrap()
    };
    let wait_for = |run: &str| {
        let label = format!("run=\"{run}\"");
        let has_label = |text: String| text.contains(&label);
        wait_until(run, || {
            fs::read_to_string(place.path("a.prom")).is_ok_and(has_label)
        });
    };
    let (_launcher, mut worker) = (start(1, ""), start(2, "first"));
    let gpu = worker.gpu();
    let (queue, kernel) = (worker.queue(gpu), worker.kernel("gemm"));
    worker.submit(queue, Work::kernel(kernel).ran(1, 2));

    let words = "export . --format prometheus -o a.prom --watch --interval 100ms";
    let mut export = place.hsatap(&Vec::from_iter(words.split(' ')));
    let export = Process::start(&mut export, Duration::from_secs(120));
    wait_for("synthetic");
    worker.kill(3);
    let _restarted = start(10, "second");
    wait_for("synthetic#2");
    export.signal(Signal::TERM);
    export.wait();
}
