//! Which graphs count as rebuilt.

use hsatap_trace::Context;
use hsatap_trace::format::event::CallPart;
use hsatap_trace::synthetic::Work;

use crate::{report, run};

/// The builds and launches of each row, and whether it is rebuilt, for launches of these graphs.
/// All have the same two kernels.
fn rows(launched: &[u32]) -> Vec<(u64, u64, bool)> {
    let report = report(&run(|job, [queue, _]| {
        let kernels = [job.kernel("a"), job.kernel("b")];
        let contexts = Vec::from_iter((0..10).map(|graph| {
            job.context(Context {
                graph,
                ..Context::default()
            })
        }));
        for (done, &graph) in launched.iter().enumerate() {
            let (context, at) = (contexts[graph as usize], 100 * (done as u64 + 1));
            let amount = launched[..=done].iter().filter(|&&it| it == graph).count() as u64;
            job.call_event(&CallPart {
                host_tick: at,
                context,
                queue,
                amount,
                ..CallPart::default()
            });
            for (kernel, start) in kernels.into_iter().zip([at + 10, at + 30]) {
                job.submit(
                    queue,
                    Work::kernel(kernel).context(context).ran(start, start + 10),
                );
            }
        }
    }));
    report
        .graphs
        .iter()
        .map(|it| (it.builds, it.launches, it.rebuilt))
        .collect()
}

#[test]
fn a_graph_for_each_launch_is_one_that_is_rebuilt() {
    assert_eq!(rows(&[1, 2, 3, 4, 5, 5]), [(5, 6, true)]);
}

#[test]
fn graphs_that_are_warmed_up_and_then_chosen_from_are_not() {
    let rows = rows(&[&[1, 2, 3, 4, 5, 6][..], &[2; 20]].concat());
    assert_eq!((rows.len(), rows[0]), (6, (1, 21, false)));
    assert!(rows.iter().all(|row| !row.2));
}
