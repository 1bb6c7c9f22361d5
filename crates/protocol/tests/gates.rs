//! The gates, driving seeded programs on a simulated GPU.
#![cfg(not(loom))]

use fastrand::Rng;
use hsatap_protocol::gates::{Gates, Opening, Request};
use std::collections::HashSet;

const TIMEOUT: u64 = 50;

#[derive(Clone, Copy, Default)]
struct Launch {
    kernel: u32,
    alone: bool,
    length: u64,
    /// It arrives when its queue's previous launch has ended, and not before this time.
    after: Option<usize>,
    not_before: u64,
    /// It ends only once that launch has started.
    needs: Option<usize>,
    /// When its queue is destroyed.
    cancelled_at: Option<u64>,
    arrived: Option<u64>,
    started: Option<u64>,
    ended: Option<u64>,
}

/// Runs the launches to their ends, and returns the times at which the gates opened.
fn simulate(launches: &mut [Launch], seed: u64) -> Vec<(u64, Opening)> {
    let (mut gates, mut openings) = (Gates::new(TIMEOUT), Vec::new());
    for now in 0..100_000 {
        for at in 0..launches.len() {
            let launch = launches[at];
            let is_next = launch
                .after
                .is_none_or(|earlier| launches[earlier].ended.is_some());
            let has_company = launch
                .needs
                .is_none_or(|other| launches[other].started.is_some());
            let is_done = launch
                .started
                .is_some_and(|start| now >= start + launch.length);
            if launch.ended.is_some() {
            } else if launch.cancelled_at == Some(now) {
                let mut was_waiting = false;
                gates.cancel(|&token| token == at, |_| was_waiting = true);
                assert_eq!(
                    was_waiting,
                    launch.arrived.is_some() && launch.started.is_none(),
                    "seed {seed}"
                );
                launches[at].ended = Some(now);
            } else if is_done && has_company {
                launches[at].ended = Some(now);
            } else if launch.arrived.is_none() && is_next && now >= launch.not_before {
                launches[at].arrived = Some(now);
                gates.arrive(
                    Request {
                        kernel: launch.kernel,
                        alone: launch.alone,
                        token: at,
                    },
                    now,
                );
            }
        }
        gates.finish(|&at| launches[at].ended.is_some());
        let opening = gates.admit(now, |&mut at| {
            assert!(
                launches[at].ended.is_none() && launches[at].started.replace(now).is_none(),
                "seed {seed}"
            );
        });
        openings.extend(opening.map(|opening| (now, opening)));
        if launches.iter().all(|launch| launch.ended.is_some()) {
            assert!(gates.is_empty(), "seed {seed}");
            return openings;
        }
    }
    panic!("seed {seed} hangs")
}

/// Four queues of short kernels. Launch `n` is on queue `n % 4`.
fn program(random: &mut Rng) -> Vec<Launch> {
    let alone: [bool; 6] = std::array::from_fn(|_| random.bool());
    let launch = |at: usize| {
        let kernel = random.usize(..alone.len());
        Launch {
            kernel: kernel as u32,
            alone: alone[kernel],
            length: random.u64(1..TIMEOUT),
            after: at.checked_sub(4),
            not_before: random.u64(..100),
            ..Launch::default()
        }
    };
    (0..20).map(launch).collect()
}

#[test]
fn independent_kernels_take_fair_turns_and_never_open_the_gates() {
    for seed in 0..500 {
        let mut random = Rng::with_seed(seed);
        let mut launches = program(&mut random);
        launches[random.usize(16..20)].cancelled_at = Some(random.u64(..600));
        assert_eq!(simulate(&mut launches, seed), [], "seed {seed}");
        launches.retain(|launch| launch.started.is_some());
        launches.sort_by_key(|launch| launch.arrived);
        for (at, launch) in launches.iter().enumerate() {
            // It starts at the first moment when all that came before and excludes it has ended.
            let in_the_way = launches[..at]
                .iter()
                .filter(|earlier| earlier.alone || launch.alone);
            let free = in_the_way
                .map(|earlier| earlier.ended)
                .fold(launch.arrived, Ord::max);
            assert!(launch.started >= free, "seed {seed}");
            let is_due_to_a_cancellation = launches.len() < 20;
            assert!(
                launch.started == free || is_due_to_a_cancellation,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn kernels_that_need_each_other_finish_and_no_pair_stalls_twice() {
    let mut stalled_runs = 0;
    for seed in 0..500 {
        let mut random = Rng::with_seed(seed);
        let mut launches = program(&mut random);
        // Launches of one round are on different queues, so the program finishes without gates.
        for (at, launch) in launches.iter_mut().enumerate() {
            launch.needs = (random.u32(..4) == 0).then(|| at / 4 * 4 + random.usize(..4));
        }
        let mut stalled = HashSet::new();
        for (_, Opening { running, waiting }) in simulate(&mut launches, seed) {
            let pairs = running
                .iter()
                .flat_map(|&first| waiting.iter().map(move |&second| (first, second)));
            let pairs = HashSet::<_>::from_iter(pairs);
            assert!(
                !pairs.is_empty() && stalled.is_disjoint(&pairs),
                "seed {seed}"
            );
            stalled.extend(pairs);
        }
        stalled_runs += u32::from(!stalled.is_empty());
    }
    assert!(stalled_runs > 250, "{stalled_runs}");
}

#[test]
fn the_gates_open_at_the_timeout_and_close_again() {
    let launch = |kernel, not_before, needs| Launch {
        kernel,
        not_before,
        needs,
        alone: true,
        length: 10,
        ..Launch::default()
    };
    let mut launches = [
        launch(1, 0, Some(1)),
        launch(2, 20, None),
        launch(1, 200, None),
        launch(3, 201, None),
    ];
    let opening = Opening {
        running: vec![1],
        waiting: vec![2],
    };
    assert_eq!(simulate(&mut launches, 0), [(20 + TIMEOUT, opening)]);
    assert_eq!(launches[3].started, launches[2].ended);
}
