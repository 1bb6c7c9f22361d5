use super::*;
use hsatap_trace::{Allocation, Fault, FaultKind};

const BUFFER: Allocation = Allocation {
    address: 0x1000_0000,
    bytes: 4 << 20,
    freed_ns: None,
};

fn memory_fault(address: u64, nearest: Option<Allocation>) -> Fault {
    let description = "".into();
    Fault {
        kind: FaultKind::Memory,
        ns: SECOND,
        gpu: Some(0),
        queue: 0,
        address,
        reason: 1,
        description,
        nearest,
    }
}

#[test]
fn the_third_of_five_kernels_is_the_suspect() {
    let mut job = Job::new();
    let [one, two, three, four, five] =
        ["one", "two", "three", "four", "five"].map(|name| job.work(name));
    [one.ran(1, 2), two.ran(2, 3), three, four, five]
        .into_iter()
        .for_each(|work| job.push(work));
    let other_gpu = job.gpu();
    let (innocent, other) = (job.work("innocent"), job.queue(other_gpu));
    job.submit(other, innocent);
    job.fault(&memory_fault(0x1040_0040, Some(BUFFER)));
    let explanation = job.stuck_at(SECOND, Verdict::Fault);
    assert_eq!(
        explanation.headline,
        "GPU 0 had a memory fault at address 0x10400040, while running kernel three."
    );
    assert_says(
        &explanation,
        &[
            "page not present",
            "64 bytes past the end of a 4 MiB buffer",
            "2 queued kernels (four and five)",
        ],
    );
    assert_eq!(known_points(&explanation, 0), [Some("two"), Some("three")]);
}

#[test]
fn the_address_is_placed_against_the_nearest_allocation() {
    let freed = Allocation {
        freed_ns: Some(SECOND - 5 * MS),
        ..BUFFER
    };
    for (address, nearest, phrase) in [
        (
            0x0FFF_FFF8,
            Some(BUFFER),
            "8 bytes before the start of a 4 MiB buffer",
        ),
        (0x1040_0000, Some(BUFFER), "just past the end of"),
        (
            0x1000_0010,
            Some(freed),
            "16 bytes into a 4 MiB buffer at 0x10000000, which was freed 5.00 ms earlier",
        ),
        (0, None, "No allocation"),
    ] {
        let job = Job::new();
        job.fault(&memory_fault(address, nearest));
        assert_says(&job.stuck_at(SECOND, Verdict::Fault), &[phrase]);
    }
}

#[test]
fn a_queue_error_names_only_its_queues_kernel() {
    let mut job = Job::new();
    let (innocent, bad, queue) = (job.work("innocent"), job.work("bad"), job.queue(0));
    job.push(innocent.at(MS));
    job.submit(queue, bad);
    let description = "The packet is malformed".into();
    job.fault(&Fault {
        kind: FaultKind::QueueError,
        queue,
        description,
        ..memory_fault(0, None)
    });
    let explanation = job.stuck_at(MINUTE, Verdict::Fault);
    assert_eq!(
        explanation.headline,
        "GPU 0 queue 2 had an error, while running kernel bad."
    );
    assert_says(&explanation, &["Reason: The packet is malformed"]);
}

#[test]
fn in_light_mode_untimed_kernels_may_have_been_in_flight() {
    let mut job = Job::in_mode("light");
    let wild = job.work("wild");
    job.push(wild.at(MS).untracked());
    job.fault(&memory_fault(0, None));
    assert_says(
        &job.stuck_at(SECOND, Verdict::Fault),
        &["possibly in flight on GPU 0 queue 1: wild"],
    );
}
