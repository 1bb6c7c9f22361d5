//! Kernels that take a modelled time or hang, in place of being interpreted.

use std::time::{Duration, Instant};

use super::*;

const MODEL: (&str, &str) = ("SOFTGPU_MODEL", "1");

impl Bench {
    fn with_named_kernel(settings: &[(&str, &str)]) -> Self {
        Self::with_kernel_named("slow", settings)
    }

    /// A bench on which `SLOW` has a name. `EMPTY` has none, like ROCr's own kernels.
    pub(super) fn with_kernel_named(name: &str, settings: &[(&str, &str)]) -> Self {
        let bench = Self::with_settings(settings);
        // `EMPTY`'s descriptor doubles as the ELF header: they need different fields.
        let (header, dynamic, symbol, strings) = (1024, 1152, 1280, 1304);
        let fields = [
            (0, u32::from_le_bytes(*b"\x7fELF").into()),
            (32, header),
            (56, 1),
            (header, 2),
            (header + 16, dynamic),
            (header + 32, 32),
            (dynamic, 6),
            (dynamic + 8, symbol),
            (dynamic + 16, 5),
            (dynamic + 24, strings),
            (symbol + 8, SLOW - CODE),
        ];
        for (offset, value) in fields {
            bench.store(CODE + offset, value);
        }
        for (address, letter) in (CODE + strings..).zip(format!("{name}.kd").bytes()) {
            bench.store(address, letter.into());
        }
        bench
    }

    fn run_until_complete(&mut self, index: u64) {
        let began = Instant::now();
        while !self.round().contains(&index) {
            assert!(began.elapsed() < Duration::from_secs(60));
        }
    }

    pub(super) fn ticks(&self, index: u64) -> (u64, u64) {
        (self.load(signal(index) + 32), self.load(signal(index) + 40))
    }
}

#[test]
fn a_modelled_kernel_is_not_interpreted_and_is_stamped_with_its_exact_time() {
    let mut bench = Bench::with_named_kernel(&[MODEL]);
    bench.store(SLOW + 256, u64::MAX); // no instruction
    bench.dispatch(0, SLOW);
    bench.dispatch(BARRIER_BIT, EMPTY);
    bench.round();
    std::thread::sleep(Duration::from_millis(1));
    assert_eq!(bench.round(), [0, 1]);
    let (modelled, nameless) = (bench.ticks(0), bench.ticks(1));
    assert_eq!(modelled.1 - modelled.0, 300);
    assert_eq!(nameless.1 - nameless.0, 1);
    assert!(modelled.1 < nameless.0);
}

#[test]
fn a_chosen_time_really_passes() {
    let mut bench = Bench::with_named_kernel(&[("SOFTGPU_KERNEL_TIMES", "slow=20ms")]);
    let began = Instant::now();
    bench.dispatch(0, SLOW);
    bench.run_until_complete(0);
    assert!(began.elapsed() >= Duration::from_millis(20));
    let (start, end) = bench.ticks(0);
    assert_eq!(end - start, 2_000_000);
}

#[test]
fn the_engine_may_sleep_only_while_the_end_is_far() {
    for (time, may_sleep) in [("slow=1ms", false), ("slow=3600s", true)] {
        let mut bench = Bench::with_named_kernel(&[("SOFTGPU_KERNEL_TIMES", time)]);
        bench.dispatch(0, SLOW);
        let has_ended = !bench.round().is_empty();
        let progress = bench.machine.run_round(bench.device);
        assert!(has_ended || (progress == Progress::Idle) == may_sleep);
    }
}

#[test]
fn only_the_chosen_launch_hangs_and_it_holds_up_what_waits_for_it() {
    for model in ["0", "1"] {
        let settings = [("SOFTGPU_MODEL", model), ("SOFTGPU_HANG", "slow:2")];
        let mut bench = Bench::with_named_kernel(&settings);
        for object in [EMPTY, SLOW, SLOW, SLOW] {
            bench.dispatch(0, object);
        }
        bench.dispatch(BARRIER_BIT, EMPTY);
        bench.run_until_complete(3);
        assert_eq!(bench.round(), [0, 1, 3]);
        assert_eq!(bench.machine.run_round(bench.device), Progress::Idle);
    }
}

#[test]
fn launches_stay_counted_when_code_is_loaded() {
    let mut bench = Bench::with_named_kernel(&[MODEL, ("SOFTGPU_HANG", "slow:2")]);
    bench.dispatch(0, SLOW);
    bench.submit(&[1 << 16]); // the cache flush that follows a load
    bench.dispatch(0, SLOW);
    bench.dispatch(0, SLOW);
    bench.run_until_complete(3);
    assert_eq!(bench.round(), [0, 1, 3]);
}
