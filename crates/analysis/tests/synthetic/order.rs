//! Completion order.

use hsatap_analysis::order::{Completion, Completions, Reason};
use hsatap_analysis::{Filter, Scope};
use hsatap_trace::Run;
use hsatap_trace::synthetic::Work;

use crate::{random, run};

fn listed<T>(run: &Run, filter: Filter, pick: impl Fn(Completion) -> T) -> Vec<T> {
    Completions::new(&Scope::new(run, &filter))
        .map(pick)
        .collect()
}

#[test]
fn random_overlaps_come_out_as_a_full_sort_would_give_them() {
    let mut expected = Vec::new();
    let run = run(|job, queues| {
        let (kernel, mut state) = (Work::kernel(job.kernel("k")).unordered().at(1), 3);
        for queue in queues {
            for index in 0..10_000 {
                // Starts are a little out of order too, and a few kernels outlast thousands.
                let start = 100 + index * 10 + random(&mut state, 100);
                let end = start + random(&mut state, if index % 999 == 0 { 90_000 } else { 40 });
                job.submit(queue, kernel.ran(start, end));
                expected.push((end, queue, index));
            }
        }
    });
    expected.sort_unstable();
    assert_eq!(
        listed(&run, Filter::default(), |k| (k.end_ns, k.queue, k.dispatch)),
        expected
    );
}

#[test]
fn ties_go_by_queue_then_dispatch_and_are_marked() {
    let run = run(|job, [first, second]| {
        let kernel = Work::kernel(job.kernel("k"));
        job.submit(second, kernel.ran(100, 500));
        job.submit(first, kernel.ran(200, 500));
        job.submit(first, kernel.ran(500, 500));
        job.submit(first, kernel.ran(500, 501));
    });
    let expected = [(1, 0, true), (1, 1, true), (2, 0, true), (1, 2, false)];
    assert_eq!(
        listed(&run, Filter::default(), |k| (k.queue, k.dispatch, k.tie)),
        expected
    );
}

#[test]
fn an_overtaken_kernel_names_the_one_that_passed_it() {
    let run = run(|job, [queue, _]| {
        job.submit(queue, Work::kernel(job.kernel("slow")).at(50).ran(100, 900));
        job.submit(
            queue,
            Work::kernel(job.kernel("quick"))
                .at(50)
                .unordered()
                .ran(110, 200),
        );
    });
    let rows = listed(&run, Filter::default(), |k| {
        format!("{} {:?}", k.name, k.overtaken_by.map(|by| by.short_name))
    });
    assert_eq!(rows, ["quick None", "slow Some(\"quick\")"]);
}

#[test]
fn forced_orders_are_told_from_chance() {
    let run = run(|job, [first, second]| {
        let [kernel, hidden] = ["k", "hidden"].map(|name| Work::kernel(job.kernel(name)).at(1));
        job.submit(first, kernel.ran(100, 200));
        job.submit(first, kernel.ran(200, 300));
        job.submit(first, hidden.ran(300, 305));
        job.submit(first, Work::barrier_and(&[]).at(1).ran(305, 310).signal(9));
        job.submit(second, Work::barrier_and(&[9]).at(1).ran(100, 320));
        job.submit(second, kernel.unordered().ran(330, 400));
        job.submit(second, kernel.unordered().ran(340, 500));
        job.submit(first, kernel.ran(350, 600));
        job.submit(second, kernel.at(650).ran(660, 700));
    });
    let filter = Filter {
        exclude: "hidden".parse().ok(),
        ..Filter::default()
    };
    let reasons: Vec<Reason> = listed(&run, filter, |k| k.order)
        .into_iter()
        .flatten()
        .collect();
    use Reason::*;
    assert_eq!(reasons, [Queue, Dependency, Chance, Chance, SubmittedLater]);
}
