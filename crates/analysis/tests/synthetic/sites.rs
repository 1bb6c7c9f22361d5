//! Launch sites, with this test program standing in for the traced one.

use hsatap_analysis::sites::Location;
use hsatap_trace::Context;
use hsatap_trace::format::names::Module;
use hsatap_trace::synthetic::Work;

use crate::{report, run};

#[inline(never)]
fn launches_a_kernel() -> u32 {
    line!()
}

/// The site of a kernel whose stack is a frame of HIP's and then [`launches_a_kernel`].
fn site(build_id: &[u8]) -> Location {
    let program = std::env::current_exe().unwrap();
    let program = program.to_str().unwrap();
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let first = maps.lines().find(|line| line.ends_with(program)).unwrap();
    let base = u64::from_str_radix(first.split('-').next().unwrap(), 16).unwrap();
    let mut report = report(&run(|job, [queue, _]| {
        let modules = [("/opt/rocm/lib/libamdhip64.so.6", 0), (program, base)];
        let modules = modules.map(|(path, start)| Module {
            load_bias: start,
            addresses: [start, start + (1 << 32)],
            build_id: build_id.into(),
            path: path.into(),
        });
        let caller = launches_a_kernel as *const () as u64 + 1;
        let site = job.site(&[0x1000, caller], &modules);
        let context = job.context(Context {
            site,
            ..Context::default()
        });
        job.submit(
            queue,
            Work::kernel(job.kernel("k")).context(context).ran(100, 200),
        );
    }));
    assert_eq!(report.sites[0].site.module.as_deref(), Some(program));
    report.sites.remove(0).site
}

#[test]
fn the_first_frame_outside_the_runtime_is_named() {
    let site = site(b"");
    assert!(site.function.unwrap().contains("launches_a_kernel"));
    // Release builds have no line tables.
    if cfg!(debug_assertions) {
        assert!(site.file.unwrap().ends_with("synthetic/sites.rs"));
        assert!(site.line.unwrap().abs_diff(launches_a_kernel()) <= 1);
    }
}

#[test]
fn a_rebuilt_program_gives_an_address_and_no_wrong_line() {
    let site = site(b"another build");
    assert_eq!((site.function, site.line), (None, None));
}

/// The site of a kernel with this Python stack, given from the outermost file on, and with native
/// frames in these modules, given from the innermost on.
fn own_frame(files: &[&str], modules: &[&str]) -> String {
    let report = report(&run(|job, [queue, _]| {
        let module = |(at, path): (u64, &&str)| Module {
            load_bias: at << 16,
            addresses: [at << 16, (at + 1) << 16],
            build_id: Vec::new(),
            path: (*path).into(),
        };
        let modules = Vec::from_iter((1..).zip(modules).map(module));
        let addresses = Vec::from_iter(modules.iter().map(|it| it.load_bias + 0x11));
        let context = job.context(Context {
            frame: job.frames(&Vec::from_iter(files.iter().map(|&file| ("f", file, 7)))),
            site: if modules.is_empty() {
                0
            } else {
                job.site(&addresses, &modules)
            },
            ..Context::default()
        });
        job.submit(
            queue,
            Work::kernel(job.kernel("k")).context(context).ran(100, 200),
        );
    }));
    report.sites[0].site.place()
}

#[test]
fn the_users_own_frame_lies_past_rocm_and_installed_packages() {
    const TORCH: &str = "/env/lib/python3.12/site-packages/torch/functional.py";
    const VLLM: &str = "/env/lib/python3.12/site-packages/vllm/attention.py";
    let (hip, blas) = ("/x/libamdhip64.so.7", "/y/librocblas.so.5");
    let (wheel, python) = (
        "/env/lib/python3.12/site-packages/torch/libtorch_hip.so",
        "/env/bin/python3.12",
    );
    let cases: [(&[&str], &[&str], &str); 8] = [
        (
            &[
                "/job/train.py",
                TORCH,
                "/job/model.py",
                "/usr/lib/python3.12/contextlib.py",
                TORCH,
            ],
            &[],
            "model.py:7",
        ),
        (
            &[
                "/job/train.py",
                TORCH,
                "/tmp/torchinductor_me/ab/cab.py",
                TORCH,
            ],
            &[],
            "train.py:7",
        ),
        (&["/env/bin/vllm", VLLM, TORCH], &[], "attention.py:7"),
        (&["<frozen runpy>", VLLM, TORCH], &[], "attention.py:7"),
        (
            &["/job/train.py"],
            &[hip, "/env/lib/libffi.so.8", wheel, python, "/job/embedder"],
            "train.py:7",
        ),
        (
            &["/job/train.py"],
            &[hip, "/job/extension.so", python],
            "extension.so+0x10",
        ),
        (
            &[],
            &[hip, blas, "/usr/lib/libggml.so", "/job/server"],
            "server+0x10",
        ),
        (&[], &[hip, blas, "/usr/lib/libggml.so"], "libggml.so+0x10"),
    ];
    for (files, modules, expected) in cases {
        assert_eq!(own_frame(files, modules), expected, "{files:?} {modules:?}");
    }
}
