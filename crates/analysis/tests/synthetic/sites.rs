//! Launch sites, with this test program standing in for the traced one.

use hsatap_analysis::report::SiteRow;
use hsatap_trace::Context;
use hsatap_trace::format::names::Module;
use hsatap_trace::synthetic::Work;

use crate::{report, run};

#[inline(never)]
fn launches_a_kernel() -> u32 {
    line!()
}

/// The site of a kernel whose stack is a frame of HIP's and then [`launches_a_kernel`].
fn site(build_id: &[u8]) -> SiteRow {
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
    assert_eq!(report.sites[0].module, program);
    report.sites.remove(0)
}

#[test]
fn the_first_frame_outside_the_runtime_is_named() {
    let site = site(b"");
    assert!(site.site.function.unwrap().contains("launches_a_kernel"));
    // Release builds have no line tables.
    if cfg!(debug_assertions) {
        assert!(site.site.file.unwrap().ends_with("synthetic/sites.rs"));
        assert!(site.site.line.unwrap().abs_diff(launches_a_kernel()) <= 1);
    }
}

#[test]
fn a_rebuilt_program_gives_an_address_and_no_wrong_line() {
    let site = site(b"another build");
    assert_eq!((site.site.function, site.site.line), (None, None));
}
