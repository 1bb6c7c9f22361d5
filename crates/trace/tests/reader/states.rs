use super::*;
use hsatap_trace::State::{self, *};
use hsatap_trace::format::names::queue::FILTERED;
use hsatap_trace::format::record::outcome;
use hsatap_trace::{Accounting, Comparison, Condition, ProcessState, Waits};

fn states(work: &[Work]) -> Vec<State> {
    let (_folder, mut job) = with_queue();
    work.iter().for_each(|&work| _ = job.submit(1, work));
    packets(&job).iter().map(|packet| packet.state).collect()
}

#[test]
fn a_finished_packet_proves_what_lies_before_a_barrier_bit() {
    let (kernel, loose) = (Work::kernel(0), Work::kernel(0).unordered());
    assert_eq!(
        states(&[kernel.untracked(), kernel, kernel.ran(20, 30)]),
        [Untimed, Untimed, Timed]
    );
    assert_eq!(
        states(&[loose.untracked(), kernel, loose.ran(20, 30)]),
        [Untimed, Unfinished, Timed]
    );
    assert_eq!(
        states(&[loose.untracked(), loose, loose.ran(20, 30)]),
        [Unknown, Unfinished, Timed]
    );
    assert_eq!(
        states(&[Work::barrier_and(&[]).unordered(), loose.ran(20, 30)]),
        [Untimed, Timed]
    );
    assert_eq!(
        states(&[kernel.untracked(), kernel, kernel.untracked()]),
        [Unknown, Unfinished, Unfinished]
    );
}

#[test]
fn every_kernel_is_accounted_for_and_invalid_times_are_kept() {
    let (_folder, mut job) = with_queue();
    let kernel = Work::kernel(job.kernel("k"));
    let codes = [
        outcome::NO_STAMPS,
        outcome::SHARED_SIGNAL,
        outcome::ABANDONED,
    ];
    let work = [kernel.ran(20, 20), kernel.ran(0, 30), kernel.ran(50, 40)]
        .into_iter()
        .chain(codes.map(|code| kernel.outcome(code)));
    work.for_each(|work| _ = job.submit(1, work));
    job.count(1, FILTERED, 4);
    let packets = packets(&job);
    let states: Vec<State> = packets.iter().map(|packet| packet.state).collect();
    assert_eq!(
        states,
        [
            Timed,
            InvalidTimes,
            InvalidTimes,
            Untimed,
            Unknown,
            Abandoned
        ]
    );
    assert_eq!(
        (
            packets[2].start_tick,
            packets[2].end_tick,
            packets[2].duration_ns()
        ),
        (50, 40, 0)
    );
    let expected = Accounting {
        submitted: 10,
        timed: 1,
        untimed: 4,
        filtered: 4,
        unfinished: 1,
        overwritten: 0,
    };
    assert_eq!(open(&job).accounting, expected);
}

#[test]
fn barriers_keep_their_signals() {
    let (_folder, mut job) = with_queue();
    let until = Comparison {
        condition: Condition::Less,
        value: -2,
        mask: 0xFF,
    };
    job.submit(1, Work::barrier_and(&[1, 0, 3, 4, 5]).signal(9));
    job.submit(1, Work::barrier_or(&[0, 7]));
    job.submit(1, Work::barrier_value(8, until));
    job.submit(1, Work::kernel(0));
    let found: Vec<_> = packets(&job)
        .iter()
        .map(|packet| (packet.signal, packet.waits))
        .collect();
    let expected = [
        (9, Waits::All([1, 0, 3, 4, 5])),
        (0, Waits::Any([0, 7, 0, 0, 0])),
        (0, Waits::Value { signal: 8, until }),
        (0, Waits::Nothing),
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_live_trace_stays_as_it_was_opened_while_the_job_goes_on_and_exits() {
    let (_folder, mut job) = with_queue();
    let pending = job.submit(1, Work::kernel(0));
    let trace = open(&job);
    job.file().complete(pending, 20, 30);
    job.submit(1, Work::kernel(0).ran(30, 40));
    job.exit(50);
    assert_eq!(trace.process.state, ProcessState::Running);
    assert_eq!(
        trace
            .packets(1)
            .map(|packet| packet.state)
            .collect::<Vec<_>>(),
        [Unfinished]
    );
    let later = Trace::open(&trace.path).unwrap();
    assert_eq!(
        (later.process.state, later.accounting.timed),
        (ProcessState::Exited, 2)
    );
}

#[test]
fn without_its_lock_a_process_is_cut_short_unless_it_beats_on_another_host() {
    let unix_ns = std::time::SystemTime::UNIX_EPOCH
        .elapsed()
        .unwrap()
        .as_nanos() as u64;
    let here = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap();
    for (boot_id, unix_ns, state) in [
        (&here[..], unix_ns, ProcessState::CutShort),
        (
            b"elsewhere",
            unix_ns - 60_000_000_000,
            ProcessState::CutShort,
        ),
        (b"elsewhere", unix_ns + 9_000_000_000, ProcessState::Running),
    ] {
        let (_folder, job) = create(
            1 << 20,
            Origin {
                unix_ns,
                ..Origin::default()
            },
        );
        job.file().set_property("boot_id", boot_id);
        job.file().abandon();
        assert_eq!(open(&job).process.state, state);
    }
}
