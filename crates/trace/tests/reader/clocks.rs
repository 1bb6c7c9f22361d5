use super::*;

const MS: u64 = 1_000_000;
/// Where the GPU's clock, of 10 ns a tick, stands at the host's 0.
const OFFSET: u64 = 987_654_321_000;

/// Ten seconds of 1 ms kernels, one every 10 ms, with a clock pair every 100 ms. `tick` is the
/// GPU's true clock, and `misread` what is added to the pairs' times.
fn trace(hz: u64, tick: impl Fn(u64) -> u64, misread: impl Fn(u64) -> u64) -> (Vec<Packet>, u64) {
    let (_folder, mut job) = create(64 << 20, Origin::default());
    let gpu = job.gpu_with_clock(hz);
    job.queue(gpu);
    for ns in (1..=1000).map(|step| step * 10 * MS) {
        job.submit(1, Work::kernel(0).at(ns).ran(tick(ns), tick(ns + MS)));
        if ns % (100 * MS) == 0 {
            job.gpu_clock(gpu, tick(ns), ns + misread(ns));
        }
    }
    (packets(&job), open(&job).gpus[0].clock_error_ns.unwrap())
}

fn steady(ns: u64) -> u64 {
    OFFSET + ns / 10
}

fn worst_start(packets: &[Packet]) -> u64 {
    packets
        .iter()
        .map(|packet| packet.start_ns.abs_diff(packet.submit_ns))
        .max()
        .unwrap()
}

#[test]
fn noise_and_an_estimated_or_missing_frequency_leave_durations_exact() {
    for hz in [100_000_000, 99_981_234, 97_000_000, 0] {
        let (packets, error) = trace(hz, steady, |ns| ns / MS * 7919 % 3000);
        assert!(
            packets.iter().all(|packet| packet.duration_ns() == MS),
            "{hz}"
        );
        assert!(worst_start(&packets) < 3000 && (1000..3000).contains(&error));
    }
}

#[test]
fn drift_is_followed() {
    let (packets, error) = trace(100_000_000, |ns| steady(ns + ns / 10_000), |_| 0);
    assert!(worst_start(&packets) < 100 && error < 100, "{error}");
    assert!(
        packets
            .iter()
            .all(|packet| packet.duration_ns().abs_diff(MS) <= 11)
    );
}

#[test]
fn a_step_changes_neither_durations_nor_order_and_shows_in_the_error() {
    for (before, after) in [(0, 2_500_000), (2_500_000, 0), (0, 300 * MS)] {
        let (packets, error) = trace(100_000_000, steady, |ns| {
            if ns < 7000 * MS { before } else { after }
        });
        assert!(packets.iter().all(|packet| packet.duration_ns() == MS));
        assert!(
            packets
                .windows(2)
                .all(|pair| pair[1].start_ns - pair[0].start_ns == 10 * MS)
        );
        assert_eq!(
            (worst_start(&packets), error),
            (before, before.abs_diff(after))
        );
    }
}

#[test]
fn without_a_pair_nothing_starts_before_it_was_submitted() {
    let (_folder, mut job) = create(1 << 20, Origin::default());
    let gpu = job.gpu_with_clock(100_000_000);
    job.queue(gpu);
    job.submit(1, Work::kernel(0).at(1000).ran(steady(1500), steady(1600)));
    job.submit(1, Work::kernel(0).at(2000).ran(steady(2100), steady(2400)));
    let times: Vec<_> = packets(&job)
        .iter()
        .map(|packet| (packet.start_ns, packet.end_ns))
        .collect();
    assert_eq!(times, [(1400, 1500), (2000, 2300)]);
    assert_eq!(open(&job).gpus[0].clock_error_ns, None);
}

#[test]
fn host_ticks_follow_their_pairs_even_across_the_end_of_56_bits() {
    for host_tick in [5000, (3 << 56) - 1500] {
        let (_folder, mut job) = create(
            1 << 20,
            Origin {
                host_tick,
                boot_ns: 100,
                unix_ns: 0,
            },
        );
        let gpu = job.gpu();
        job.queue(gpu);
        job.host_clock(host_tick + 3000, 1100);
        job.host_clock(host_tick + 4000, 2100);
        [0, 1500, 3500, 6000]
            .iter()
            .for_each(|ticks| _ = job.submit(1, Work::kernel(0).at(host_tick + ticks)));
        assert_eq!(
            packets(&job)
                .iter()
                .map(|packet| packet.submit_ns)
                .collect::<Vec<_>>(),
            [100, 600, 1600, 3100]
        );
    }
}

#[test]
fn no_clock_error_is_stated_for_a_clock_that_contradicts_the_submissions() {
    for (submit_ns, is_stated) in [(1_000, true), (5_000_000_000, false)] {
        let (_folder, mut job) = with_queue();
        job.submit(1, Work::kernel(0).at(submit_ns).ran(2_000, 3_000));
        assert_eq!(open(&job).gpus[0].clock_error_ns.is_some(), is_stated);
    }
}
