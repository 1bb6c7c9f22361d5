//! Writes the made-up traces that `consumer-tests/` exports.
//!
//! Usage: `sample_traces FOLDER [KERNELS]`, where `KERNELS` is the size of the trace `flood`.

use hsatap_trace::format::event::CallPart;
use hsatap_trace::synthetic::job::{Job, Recording, Step};
use hsatap_trace::synthetic::{Synthetic, Work};
use hsatap_trace::write::Origin;
use hsatap_trace::{Activity, Context, Kind};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const START: u64 = 5_000_000_000;

fn main() -> io::Result<()> {
    let mut arguments = env::args().skip(1);
    let folder = PathBuf::from(arguments.next().expect("a folder is needed"));
    let kernels = arguments
        .next()
        .map_or(600_000, |it| it.parse().expect("a number"));
    pipeline(create(&folder.join("pipeline"), 0, "node0", START)?);
    streams(create(&folder.join("streams"), 0, "node0", START)?);
    hostile(create(&folder.join("hostile"), 0, "a/b=c %41", START)?);
    deadlock(create(&folder.join("deadlock"), 0, "node0", START)?);
    stuck(create(&folder.join("stuck"), 0, "node0", START)?);
    create(&folder.join("empty"), 0, "node0", START)?.exit(START + 1000);
    flood(create(&folder.join("flood"), 0, "node0", START)?, kernels);
    for rank in 0..4 {
        training(
            create(&folder.join("one_host"), rank, "node0", START)?,
            rank,
            START,
        );
        // The second host was booted later, so its clock reads less.
        let (host, start) = [("node0", START), ("node1", START / 5)][rank as usize / 2];
        let trace = create(&folder.join("two_hosts").join(host), rank, host, start)?;
        training(trace, rank, start);
    }
    grid(&folder.join("grid"), None, &[5])?;
    grid(&folder.join("grid_on_hosts"), Some(7_000_000), &[2, 3, 12])?;
    grid(&folder.join("healthy_grid"), None, &[])
}

/// Sixteen ranks in tensor, data and pipeline groups, with jitter. The slow ones lose 3 ms a step.
fn grid(folder: &Path, host_skew_ns: Option<u64>, slow_ranks: &[usize]) -> io::Result<()> {
    let mut job = Job::grid([2, 4, 2], 12, 3, false);
    for (rank, program) in job.programs.iter_mut().enumerate() {
        let layers = program.iter_mut().filter_map(|step| match step {
            Step::Compute(ns) => Some(ns),
            _ => None,
        });
        for (nth, ns) in layers.enumerate() {
            let is_slow = nth % 3 == 1 && slow_ranks.contains(&rank);
            *ns += (nth * 7919 + rank * 104_729) as u64 % 40_009 + 3_000_000 * u64::from(is_slow);
        }
    }
    fs::create_dir_all(folder)?;
    job.write(
        folder,
        Recording {
            has_identity: true,
            host_skew_ns,
            ..Recording::default()
        },
    )
    .map(drop)
}

fn create(folder: &Path, rank: u64, host: &str, start: u64) -> io::Result<Synthetic> {
    fs::create_dir_all(folder)?;
    let origin = Origin {
        host_tick: start,
        boot_ns: start,
        unix_ns: 1_800_000_000_000_000_000,
    };
    let (path, rank) = (folder.join(format!("{rank}.hsatap")), rank.to_string());
    let properties = [("rank", rank.as_str()), ("host", host), ("boot_id", host)];
    Synthetic::create_with(path, &properties, 16 << 30, origin)
}

fn context(trace: &Synthetic, thread: u32, range: u32) -> u32 {
    trace.context(Context {
        thread,
        range,
        ..Context::default()
    })
}

/// A copy feeds one queue, which feeds another. Kernels there nest, chain, touch and take no time.
fn pipeline(mut trace: Synthetic) {
    let at = |us: u64| START + us * 1000;
    let (gpu, thread) = (trace.gpu(), trace.thread(1000, "main"));
    let (first, second) = (trace.queue(gpu), trace.queue(gpu));
    let outer = trace.range("outer", 0);
    let inner = trace.range("inner", outer);
    trace.range_instance(inner, thread, at(1), Some(at(40)));
    trace.range_instance(outer, thread, at(1), Some(at(50)));
    trace.mark("checkpoint", thread, at(45));
    let inside = context(&trace, thread, inner);
    let copy = Work::copy(None, Some(gpu), 1 << 20, &[])
        .context(inside)
        .signal(0x10);
    trace.copy(copy.at(at(2)).ran(at(10), at(90)));
    trace.submit(
        first,
        Work::barrier_and(&[0x10]).at(at(3)).ran(at(5), at(91)),
    );
    let produce = Work::kernel(trace.kernel("_Z7producePf")).context(inside);
    trace.submit(first, produce.at(at(4)).ran(at(100), at(200) + 7));
    trace.submit(
        first,
        Work::barrier_and(&[])
            .signal(0x20)
            .at(at(5))
            .ran(at(201), at(202)),
    );
    let tag = Work::new(Kind::Tag, trace.text("produced"));
    trace.submit(first, tag.at(at(5)).ran(at(202), at(203)));
    trace.submit(
        second,
        Work::barrier_and(&[0x20]).at(at(6)).ran(at(7), at(204)),
    );
    let kernels = [
        ("consume", 210, 400),
        ("nested", 250, 300),
        ("chain_a", 390, 500),
        ("chain_b", 450, 600),
        ("touching", 600, 700),
        ("empty", 700, 700),
        ("after_empty", 700, 800),
    ];
    for ((name, start, end), submit) in kernels.into_iter().zip(10..) {
        let work = Work::kernel(trace.kernel(name)).context(inside).unordered();
        trace.submit(second, work.at(at(submit)).ran(at(start) + 3, at(end) + 3));
    }
    for (name, submit) in [("never_ends", 20), ("never_starts", 21)] {
        trace.submit(
            second,
            Work::kernel(trace.kernel(name))
                .context(inside)
                .at(at(submit)),
        );
    }
    trace.kill(at(900));
}

/// A Python program on HIP, which ends stuck in the second launch of a graph with two branches.
fn streams(mut trace: Synthetic) {
    let at = |us: u64| START + us * 1000;
    let ran = |work: Work, submit, start, end| work.at(at(submit)).ran(at(start), at(end));
    let (gpu, main) = (trace.gpu(), trace.thread(1000, "main"));
    let (first, second) = (trace.queue(gpu), trace.queue(gpu));
    let steps = ["step 1", "step 2"].map(|label| trace.range(label, 0));
    let call = |trace: &Synthetic, function, activity, stream, line| Context {
        thread: main,
        range: steps[0],
        function: trace.text(function),
        activity: Some(activity),
        stream: Some(stream),
        frame: trace.frames(&[
            ("<module>", "/job/train.py", 90),
            ("step", "/job/train.py", line),
        ]),
        ..Context::default()
    };
    let launch = |trace: &Synthetic, stream, line| {
        call(trace, "hipLaunchKernel", Activity::Launching, stream, line)
    };
    let kernel = |trace: &Synthetic, name, context| {
        Work::kernel(trace.kernel(name)).context(trace.context(context))
    };
    let twin = |trace: &Synthetic, code, context| {
        let symbol = trace.symbol_with_code("twin", code);
        Work::kernel(trace.launch(symbol, [64, 1, 1], [64, 1, 1])).context(trace.context(context))
    };
    trace.submit(
        first,
        ran(kernel(&trace, "raw", Context::default()), 1, 2, 5),
    );

    // Stream 1 goes from the second queue through a copy engine to the first queue.
    trace.range_edge(steps[0], main, at(10), None);
    trace.host_call(trace.context(launch(&trace, 0, 10)), at(10), at(13));
    trace.submit(
        first,
        ran(twin(&trace, 1, launch(&trace, 0, 10)), 12, 20, 30),
    );
    trace.submit(
        second,
        ran(twin(&trace, 2, launch(&trace, 1, 11)), 14, 20, 40),
    );
    let copying = trace.context(call(&trace, "hipMemcpyAsync", Activity::Copying, 1, 12));
    trace.copy(ran(
        Work::copy(None, Some(gpu), 1 << 20, &[]).context(copying),
        15,
        40,
        50,
    ));
    let part = |context, queue, us, amount| CallPart {
        host_tick: at(us),
        context,
        queue,
        continues: false,
        amount,
        source: None,
        destination: None,
    };
    trace.call_event(&CallPart {
        source: Some(gpu),
        ..part(copying, first, 16, 4)
    });
    let blit = Work::kernel(trace.kernel("__amd_rocclr_copyBuffer")).context(copying);
    trace.submit(first, ran(blit, 17, 50, 55));
    let wait = call(
        &trace,
        "hipStreamSynchronize",
        Activity::Synchronizing,
        1,
        13,
    );
    trace.host_call(trace.context(wait), at(18), at(100));
    let helper = Context {
        thread: trace.thread(1001, "autograd"),
        stream: Some(1),
        ..Context::default()
    };
    let backward = kernel(&trace, "backward", helper);
    trace.submit(first, ran(backward, 150, 151, 155));
    trace.submit(first, ran(backward, 151, 155, 158));
    trace.range_edge(steps[0], main, at(10), Some(at(200)));

    trace.range_edge(steps[1], main, at(200), None);
    let replay = call(&trace, "hipGraphLaunch", Activity::Launching, 2, 20);
    let replay = trace.context(Context {
        range: steps[1],
        graph: 1,
        ..replay
    });
    let [left, right] = ["left", "right"].map(|it| Work::kernel(trace.kernel(it)).context(replay));
    for (launch, us) in [(1, 210), (2, 300)] {
        trace.call_event(&part(replay, first, us, launch));
        trace.submit(first, ran(left, us + 1, us + 10, us + 40));
        trace.call_event(&CallPart {
            continues: true,
            ..part(replay, second, us + 2, launch)
        });
        let right = right.at(at(us + 3));
        trace.submit(
            second,
            if launch == 1 {
                ran(right, us + 3, us + 20, us + 60)
            } else {
                right
            },
        );
    }
    let wait = call(
        &trace,
        "hipStreamSynchronize",
        Activity::Synchronizing,
        2,
        21,
    );
    trace.enter_call(
        main,
        trace.context(Context {
            range: steps[1],
            ..wait
        }),
        at(310),
    );
    trace.kill(at(60_000_000));
}

/// Names and labels that would break out of a careless output.
fn hostile(mut trace: Synthetic) {
    let long = |last: &str| ("x".repeat(10_000) + last).into_bytes();
    let names: [&[u8]; 10] = [
        b"quote\"comma,semi;'; DROP TABLE rocpd_op; --",
        b"line\nbreak\r\ttab\\",
        b"stray\xFF\xFEbytes",
        b"</script><script>window.broken=1</script>",
        b"<!--<script><img src=x onerror=window.broken=1>@data",
        b"\x1B[2Jescape\x07",
        b"=HYPERLINK(\"x\")",
        b"-1+2",
        &long("a"),
        &long("b"),
    ];
    let (gpu, thread) = (trace.gpu(), trace.thread(1000, "</title>\""));
    let queue = trace.queue(gpu);
    for (name, number) in names.into_iter().zip(1..) {
        let (start, range) = (START + number * 100_000, trace.range(name, 0));
        trace.range_instance(range, thread, start - 2000, Some(start));
        let text = String::from_utf8_lossy(name);
        let context = trace.context(Context {
            thread,
            range,
            function: trace.text(name),
            activity: Some(Activity::Launching),
            frame: trace.frames(&[(&text, &text, 1)]),
            stream: Some(number as u32),
            ..Context::default()
        });
        trace.host_call(context, start - 1500, start - 500);
        let work = Work::kernel(trace.kernel(name)).context(context);
        trace.submit(
            queue,
            work.at(start - 1000).ran(start, start + number * 5000),
        );
    }
    trace.exit(START);
}

/// Two queues, each waiting for a kernel that stands behind the other's barrier.
fn deadlock(mut trace: Synthetic) {
    let gpu = trace.gpu();
    for (name, waits_for, sets) in [("left", 0x20, 0x10), ("right", 0x10, 0x20)] {
        let (queue, warm_up) = (trace.queue(gpu), Work::kernel(trace.kernel("warm_up")));
        trace.submit(queue, warm_up.ran(START + sets * 1000, START + sets * 2000));
        trace.submit(queue, Work::barrier_and(&[waits_for]).at(START + 70_000));
        trace.submit(
            queue,
            Work::kernel(trace.kernel(name))
                .signal(sets)
                .at(START + 80_000),
        );
        trace.signal(sets, 1, START + 90_000, 0);
    }
    trace.kill(START + 60_000_000_000);
}

/// A kernel with a long name that grows slower, and then never ends.
fn stuck(mut trace: Synthetic) {
    let gpu = trace.gpu();
    let (queue, kernel) = (
        trace.queue(gpu),
        Work::kernel(trace.kernel("a_kernel_whose_name_fills_more_than_one_line_of_a_node")),
    );
    for (nth, start) in (1..=400).map(|it| (it, START + it * 1_000_000)) {
        trace.submit(queue, kernel.at(start).ran(start, start + nth * 1000));
    }
    (0..3).for_each(|_| _ = trace.submit(queue, kernel.at(START + 401_000_000)));
    trace.kill(START + 60_000_000_000);
}

/// Many short kernels on four queues.
fn flood(mut trace: Synthetic, kernels: u64) {
    let gpu = trace.gpu();
    let queues: Vec<u32> = (0..4).map(|_| trace.queue(gpu)).collect();
    let launches: Vec<u32> = (0..50)
        .map(|it| trace.kernel(format!("kernel_{it}")))
        .collect();
    let mut now = START + 10_000;
    for number in 0..kernels {
        let (launch, noise) = (
            number % 50,
            number.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 54,
        );
        let work = Work::kernel(launches[launch as usize]).at(now - 3000);
        let end = now + 2000 + launch * 300 + noise;
        trace.submit(queues[launch as usize / 13], work.ran(now, end));
        now = end + if launch == 49 { 40_000 } else { noise };
    }
    trace.exit(now);
}

/// Twenty steps that end in a collective, for which rank 2 is late in all but every fifth.
fn training(mut trace: Synthetic, rank: u64, start: u64) {
    let gpu = (0..=rank)
        .map(|_| trace.gpu())
        .last()
        .expect("there is one");
    let (queue, thread) = (trace.queue(gpu), trace.thread(1000 + rank as u32, "main"));
    let on_thread = context(&trace, thread, 0);
    let launches = ["forward", "backward", "ncclDevKernel_AllReduce"].map(|it| trace.kernel(it));
    let mut now = start + 100_000;
    for step in 0..20 {
        let late = if rank == 2 && step % 5 != 0 {
            300_000
        } else {
            0
        };
        let arrival = now + 300_000 + rank * 7001 + late;
        let end = now + 900_000 + step * 1013;
        let times = [
            (now, now + 90_000),
            (now + 100_000, arrival - 5000),
            (arrival, end),
        ];
        for (launch, (start, end)) in launches.into_iter().zip(times) {
            let work = Work::kernel(launch).context(on_thread);
            trace.submit(queue, work.at(start - 20_000).ran(start, end));
        }
        now = end + 50_000;
    }
    trace.exit(now);
}
