//! The conductor on made-up queues, whose kernels wait for each other at random.

use hsatap_trials::{Conductor, Held, Outcome, Role, Stage};
use std::cell::RefCell;
use std::rc::Rc;

const PATIENCE: u64 = 2_000;

#[derive(Default)]
struct Kernel {
    queue: u32,
    /// Earlier kernels that must end before it arrives.
    after: Vec<usize>,
    is_open: bool,
    has_ended: bool,
}

#[derive(Debug, PartialEq)]
enum Event {
    Ended(usize),
    Copied(usize, usize),
    GivenUp(usize, Outcome),
}

#[derive(Clone, Default)]
struct Gpu(Rc<RefCell<(Vec<Kernel>, Vec<Event>)>>);

struct Gated(Gpu, usize);

impl Held for Gated {
    fn has_arrived(&self) -> bool {
        let kernels = &self.0.0.borrow().0;
        kernels[self.1]
            .after
            .iter()
            .all(|&it| kernels[it].has_ended)
    }

    fn open(&mut self) {
        self.0.0.borrow_mut().0[self.1].is_open = true;
    }

    fn has_ended(&self) -> bool {
        self.0.0.borrow().0[self.1].has_ended
    }
}

impl Stage for Gpu {
    fn copy(&mut self, trial: usize, nth: usize) -> bool {
        self.0.borrow_mut().1.push(Event::Copied(trial, nth));
        true
    }

    fn give_up(&mut self, trial: usize, outcome: Outcome) {
        self.0.borrow_mut().1.push(Event::GivenUp(trial, outcome));
    }
}

fn depends(kernels: &[Kernel], later: usize, earlier: usize) -> bool {
    let mut needed = vec![false; later + 1];
    needed[later] = true;
    for at in (0..=later).rev() {
        for &before in &kernels[at].after {
            needed[before] |= needed[at];
        }
    }
    needed[earlier]
}

#[test]
fn a_pair_runs_alone_in_the_chosen_order_unless_one_needs_the_other_and_all_kernels_end() {
    let mut seen = [0; 3];
    for seed in 0..500 {
        let (mut random, mut gpu) = (fastrand::Rng::with_seed(seed), Gpu::default());
        let mut kernels = Vec::<Kernel>::new();
        for at in 0..30 {
            let queue = random.u32(..4);
            let previous = kernels.iter().rposition(|it| it.queue == queue);
            let other = (at > 0 && random.u8(..3) == 0).then(|| random.usize(..at));
            kernels.push(Kernel {
                queue,
                after: previous.into_iter().chain(other).collect(),
                ..Kernel::default()
            });
        }
        let pairs = [0, 10, 20].map(|from| {
            let mut pair = [
                random.usize(from..from + 5),
                random.usize(from + 5..from + 10),
            ];
            random.shuffle(&mut pair);
            pair
        });
        gpu.0.borrow_mut().0 = kernels;

        let (mut conductor, mut submitted) = (Conductor::new(vec![PATIENCE; 3]), 0);
        for now in 0..10 * PATIENCE {
            if submitted < 30 && random.bool() {
                let role = (0..6)
                    .map(|it| Role {
                        trial: it / 2,
                        side: it % 2,
                    })
                    .find(|it| pairs[it.trial][it.side] == submitted);
                let queue = gpu.0.borrow().0[submitted].queue;
                conductor.add(queue, Gated(gpu.clone(), submitted), role);
                role.into_iter().for_each(|role| conductor.complete(role));
                submitted += 1;
            }
            conductor.poll(now, &mut gpu);
            let (kernels, events) = &mut *gpu.0.borrow_mut();
            let running = (0..30).filter(|&it| kernels[it].is_open && !kernels[it].has_ended);
            if let Some(at) = random
                .choice(Vec::from_iter(running))
                .filter(|_| random.bool())
            {
                kernels[at].has_ended = true;
                events.push(Event::Ended(at));
            }
            if conductor.is_done() && kernels.iter().all(|it| it.has_ended) {
                break;
            }
        }

        let (kernels, events) = &*gpu.0.borrow();
        assert!(
            conductor.is_done() && kernels.iter().all(|it| it.has_ended),
            "seed {seed}"
        );
        for (trial, [first, second]) in pairs.into_iter().enumerate() {
            let (case, expected) = if kernels[first].queue == kernels[second].queue {
                (0, vec![Event::GivenUp(trial, Outcome::SharedQueue)])
            } else if depends(kernels, first.max(second), first.min(second)) {
                (1, vec![Event::GivenUp(trial, Outcome::Blocked)])
            } else {
                let copied = |nth| Event::Copied(trial, nth);
                (
                    2,
                    vec![
                        copied(0),
                        Event::Ended(first),
                        copied(1),
                        Event::Ended(second),
                        copied(2),
                    ],
                )
            };
            assert!(
                events.windows(expected.len()).any(|it| it == expected),
                "seed {seed}: {expected:?} in {events:?}"
            );
            seen[case] += 1;
        }
    }
    assert!(seen.iter().all(|&it| it > 100), "{seen:?}");
}
