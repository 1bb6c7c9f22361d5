use super::*;
use hsatap_trace::{Allocation, Fault, FaultKind};

const BUFFER: Allocation = Allocation {
    address: 0x1000_0000,
    bytes: 4 << 20,
    is_managed: false,
    is_freed: false,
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
        forgotten_frees: 0,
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
    job.fault(&memory_fault(0x1040_0000, Some(BUFFER)));
    let explanation = job.stuck_at(SECOND, Verdict::Fault);
    assert_eq!(
        explanation.headline,
        "GPU 0 had a memory fault at address 0x10400000, while running kernel three."
    );
    assert_says(
        &explanation,
        &[
            "page not present",
            "0 to 4,095 bytes past the end of a 4 MiB buffer",
            "2 queued kernels (four and five)",
        ],
    );
    assert_eq!(known_points(&explanation, 0), [Some("two"), Some("three")]);
}

#[test]
fn the_address_is_placed_against_the_nearest_allocation() {
    let freed = Allocation {
        is_freed: true,
        freed_ns: Some(SECOND - 5 * MS),
        ..BUFFER
    };
    let managed = Allocation {
        is_managed: true,
        ..BUFFER
    };
    let small = Allocation {
        bytes: 100,
        ..BUFFER
    };
    for (address, nearest, phrase) in [
        (
            0x0FFF_F000,
            Some(BUFFER),
            "1 to 4,096 bytes before the start of a 4 MiB buffer",
        ),
        (
            0x1040_1000,
            Some(managed),
            "4,096 to 8,191 bytes past the end of a 4 MiB managed buffer",
        ),
        (
            0x1000_0000,
            Some(freed),
            "0 to 4,095 bytes into a 4 MiB buffer at 0x10000000, which was freed 5.00 ms earlier",
        ),
        (
            0x1000_0000,
            Some(small),
            "in a page that holds an end of a 100 B buffer",
        ),
        (0x1010_0000, Some(small), "No allocation"),
        (0x2000_0000, Some(BUFFER), "No allocation"),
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

#[test]
fn a_neighbour_is_not_blamed_where_a_forgotten_buffer_may_have_been() {
    let job = Job::new();
    job.fault(&Fault {
        forgotten_frees: 70_000,
        ..memory_fault(0x1040_2000, Some(BUFFER))
    });
    let explanation = job.stuck_at(SECOND, Verdict::Fault);
    assert_says(&explanation, &["has forgotten 70,000 older frees"]);
    assert!(!explanation.to_string().contains("4 MiB"));
}

#[test]
fn a_memory_error_names_the_buffer_that_was_being_freed() {
    let job = Job::new();
    job.fault(&Fault {
        kind: FaultKind::MemoryError,
        gpu: None,
        ..memory_fault(BUFFER.address, Some(BUFFER))
    });
    assert_says(
        &job.stuck_at(SECOND, Verdict::Fault),
        &[
            "fatal memory error",
            "the memory is in use",
            "freeing a 4 MiB buffer",
        ],
    );
}
