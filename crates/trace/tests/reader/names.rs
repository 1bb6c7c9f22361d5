use super::*;
use hsatap_trace::format::names::{self, queue};
use hsatap_trace::text::{demangle, printable};
use hsatap_trace::{Kernel, NoteKind, RangeInstance, Registers, State};

#[test]
fn kernels_are_named_whatever_their_symbol() {
    let (_folder, mut job) = with_queue();
    let long = "x".repeat(100_000);
    let unseen = job.define(&names::Kernel {
        address: 0xABC0,
        ..Default::default()
    });
    let launches = ["_Z5scalePfi", "__amd_rocclr_fillBuffer", "_Zbroken", &long]
        .map(|symbol| job.kernel(symbol));
    let unseen = job.launch(unseen.id, [1; 3], [1; 3]);
    for launch in launches.into_iter().chain([unseen]) {
        job.submit(1, Work::kernel(launch));
    }
    let trace = open(&job);
    assert_eq!(
        launches.map(|launch| trace.kernel_name(launch)),
        [
            "scale(float*, int)",
            "__amd_rocclr_fillBuffer",
            "_Zbroken",
            &long
        ]
    );
    assert_eq!(
        launches.map(|launch| trace.kernel_of(launch).unwrap().is_runtime),
        [false, true, false, false]
    );
    assert_eq!(
        [unseen, 0, 99].map(|launch| trace.kernel_name(launch)),
        [
            "kernel@0xabc0",
            Trace::UNKNOWN_KERNEL,
            Trace::UNKNOWN_KERNEL
        ]
    );
    assert_eq!(trace.gpus[0].pci_address, "0000:01:00.0");
}

#[test]
fn suffixes_are_dropped_and_a_symbol_that_explodes_stays_mangled() {
    assert_eq!(
        ["_Z1fv.kd", "_Z1fv.intern.5a3f", "plain.kd"].map(demangle),
        ["f()", "f()", "plain"]
    );
    let doubling = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
        .chars()
        .zip("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars());
    let symbol = doubling.fold("_Z1f1aIiiE".to_owned(), |symbol, (_, last)| {
        format!("{symbol}S_IS{last}_S{last}_E")
    });
    assert_eq!(demangle(&symbol), symbol);
    assert_eq!(
        demangle(&symbol[..20]),
        "f(a<int, int>, a<a<int, int>, a<int, int> >)"
    );
}

#[test]
fn collectives_are_known_by_their_function_name() {
    let yes = [
        "ncclDevKernel_Generic(ncclDevComm*)",
        "void rccl_main_kernel<2>()",
        "mscclKernel_Sum",
        "void vllm::cross_device_reduce_1stage<half>(int)",
        "(anonymous namespace)::one_shot_all_reduce()",
        "AllGatherKernel",
    ];
    let no = [
        "gemm",
        "reduce_kernel",
        "small_reduce",
        "void copy<ncclFunc>(nccl::Buffer)",
    ];
    assert_eq!(yes.map(Kernel::names_a_collective), [true; 6]);
    assert_eq!(no.map(Kernel::names_a_collective), [false; 4]);
}

#[test]
fn registers_depend_on_the_architecture() {
    let registers = |architecture, properties| {
        let Registers {
            vector,
            accumulator,
            scalar,
            ..
        } = Registers::from_descriptor(architecture, 7 | 5 << 6, 9, properties);
        [vector, accumulator, scalar]
    };
    assert_eq!(registers("gfx906", 0), [32, 0, 48]);
    assert_eq!(registers("gfx908", 0), [32, 32, 48]);
    assert_eq!(registers("gfx942:sramecc+", 0), [40, 24, 48]);
    assert_eq!(registers("gfx1100", 1 << 10), [64, 0, 128]);
}

#[test]
fn printable_text_cannot_steer_a_terminal() {
    assert_eq!(
        printable(b"a\x1b[2J\r\n\xff\xc2\x9b"),
        "a\\u{1b}[2J\\r\\n\u{FFFD}\\u{9b}"
    );
    assert_eq!(printable("größe<'\\'>\u{202E}"), "größe<'\\'>\\u{202e}");
}

#[test]
fn ranges_copies_and_marks_come_back() {
    let (_folder, mut job) = with_queue();
    let (thread, outer) = (job.thread(7, "main"), job.range("outer", 0));
    let inner = job.range("inner", outer);
    job.range_instance(outer, thread, 10, None);
    job.range_instance(inner, thread, 20, Some(30));
    job.mark("here", thread, 25);
    job.copy(
        Work::copy(Some(0), None, 4096, &[1, 2, 3, 4, 5, 6, 7, 8, 9])
            .signal(10)
            .at(40)
            .ran(50, 60),
    );
    let trace = open(&job);
    let instance = |range, begin_ns, end_ns| RangeInstance {
        range,
        thread,
        begin_ns,
        end_ns,
    };
    assert_eq!(
        trace.range_instances().collect::<Vec<_>>(),
        [instance(inner, 20, Some(30)), instance(outer, 10, None)]
    );
    assert_eq!(
        trace
            .marks()
            .map(|mark| (trace.text(mark.text), mark.ns))
            .collect::<Vec<_>>(),
        [("here".into(), 25)]
    );
    let copy = trace.copies().next().unwrap();
    assert_eq!(
        (copy.source, copy.destination, copy.bytes, copy.signal),
        (Some(0), None, 4096, 10)
    );
    assert_eq!(
        (
            copy.dependencies[8],
            copy.state,
            copy.submit_ns,
            copy.end_ns
        ),
        (9, State::Timed, 40, 60)
    );
}

#[test]
fn a_range_that_encloses_itself_comes_to_an_end() {
    let (_folder, job) = with_queue();
    let mut range = names::Range {
        label: job.text("loop"),
        ..Default::default()
    };
    range.parent = job.define(&range).id + 1;
    let id = job.define(&range).id;
    assert_eq!(id, range.parent);
    assert_eq!(open(&job).enclosing_ranges(id).count(), 1024);
}

#[test]
fn an_empty_trace_comes_with_its_reason() {
    let (_folder, mut job) = create(1 << 20, Origin::default());
    let says = |job: &Synthetic, phrase| {
        assert!(open(job).why_empty().unwrap().contains(phrase), "{phrase}")
    };
    says(&job, "no GPU");
    job.gpu();
    says(&job, "no queue");
    job.queue(0);
    says(&job, "1 queue but submitted no kernel so far");
    job.count(1, queue::FILTERED, 2);
    says(&job, "left out 2 kernels");
    job.recording(1, 0, false);
    says(&job, "paused");
    job.note(NoteKind::NotAttached, 1, "the table never came");
    says(&job, "the table never came");
    job.submit(1, Work::kernel(0));
    assert_eq!(open(&job).why_empty(), None);
}
