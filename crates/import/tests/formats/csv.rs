//! Every CSV layout, clean and as people save it, read back as a trace.

use crate::{Kernel, gzip, import, kernels};
use std::path::Path;

const HEADER: &str = r#""Kind","Agent_Id","Queue_Id","Stream_Id","Thread_Id","Dispatch_Id","Kernel_Id","Kernel_Name","Correlation_Id","Start_Timestamp","End_Timestamp","LDS_Block_Size","Scratch_Size","VGPR_Count","Accum_VGPR_Count","SGPR_Count","Workgroup_Size_X","Workgroup_Size_Y","Workgroup_Size_Z","Grid_Size_X","Grid_Size_Y","Grid_Size_Z""#;
const ROWS: &str = r#""KERNEL_DISPATCH","Agent 4",7,0,55,90003,2,"scale(float*)",3,9876543210987001,9876543210987654,0,0,8,0,16,64,1,1,4096,1,1
"KERNEL_DISPATCH","Agent 4",7,0,55,1,1,"void add<int>(int*)",1,9876543210981233,9876543210987001,512,16,24,4,32,16,8,1,1024,512,1
"KERNEL_DISPATCH","Agent 5",3,0,56,2,2,"scale(float*)",2,9876543210982999,9876543210982999,0,0,8,0,16,64,1,1,4096,1,1
"#;

fn expected() -> Vec<Kernel> {
    let at = |ns: u64| 9_876_543_210_980_000 + ns;
    vec![
        (5, 3, 2, "scale(float*)".into(), at(2999), at(2999)),
        (4, 7, 1, "void add<int>(int*)".into(), at(1233), at(7001)),
        (4, 7, 90003, "scale(float*)".into(), at(7001), at(7654)),
    ]
}

fn clean() -> String {
    format!("{HEADER}\n{ROWS}")
}

/// The clean file with only the given columns, in their order.
fn columns(wanted: &[usize]) -> String {
    let line = |line: &str| {
        let cells: Vec<&str> = line.split(',').collect();
        let kept: Vec<&str> = wanted.iter().map(|&column| cells[column]).collect();
        kept.join(",") + "\n"
    };
    clean().lines().map(line).collect()
}

#[test]
fn ids_times_and_shapes_are_kept_exactly() {
    let imported = import(clean()).unwrap();
    assert_eq!(kernels(&imported), expected());
    assert!(imported.warnings.is_empty());
    let trace = &imported.run.traces[0];
    let add = trace.packets(7).next().unwrap();
    let launch = trace.launches.get(add.argument).unwrap();
    assert_eq!(
        (launch.grid, launch.workgroup),
        ([1024, 512, 1], [16, 8, 1])
    );
    assert_eq!((launch.group_bytes, launch.private_bytes), (512, 16));
    let registers = trace.kernel_of(add.argument).unwrap().registers.unwrap();
    assert_eq!(
        (registers.vector, registers.accumulator, registers.scalar),
        (24, 4, 32)
    );
    let thread = trace.context(add.context).unwrap().thread;
    assert_eq!(trace.thread(thread).unwrap().tid, 55);
}

#[test]
fn older_layouts_are_read_by_their_names() {
    let older = |text: String| {
        let text = text.replace("LDS_Block_Size", "Group_Segment_Size");
        let text = text.replace("Scratch_Size", "Private_Segment_Size");
        import(text.replace("\"Agent 4\"", "4").replace("\"Agent 5\"", "5")).unwrap()
    };
    let common = [6, 7, 8, 9, 10, 12, 11, 16, 17, 18, 19, 20, 21];
    for first in [&[0, 1, 2, 4, 5][..], &[0, 1, 2, 3, 4, 5]] {
        assert_eq!(
            kernels(&older(columns(&[first, &common].concat()))),
            expected()
        );
    }
    let mut numbered_by_start = expected();
    (numbered_by_start[0].2, numbered_by_start[2].2) = (1, 2);
    let oldest = older(columns(&[&[0, 1, 2][..], &common].concat()));
    assert_eq!(kernels(&oldest), numbered_by_start);
}

#[test]
fn each_guid_is_a_process() {
    let rows = |guid| ROWS.lines().map(move |row| format!("\"{guid}\",{row}\n"));
    let rows: String = rows("a").chain(rows("b")).collect();
    let imported = import(format!("\"Guid\",{HEADER}\n{rows}")).unwrap();
    assert_eq!(imported.run.traces.len(), 2);
    assert_eq!(kernels(&imported), [expected(), expected()].concat());
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let with_mark = format!("\u{FEFF}{}", clean());
    let utf16 = with_mark.replace(',', "\t");
    let variants: [Vec<u8>; 14] = [
        gzip(clean()),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        with_mark.into(),
        clean().replace("void ", "void\u{A0}").into(),
        format!("sep=;\n{}", clean().replace(',', ";")).into(),
        clean().replace('\n', "\r\n").into(),
        clean().replace('\n', "\r").into(),
        clean().replace('\n', ",,\n\n,,,\n").into(),
        clean().replace(',', ", ").into(),
        clean().replace('"', "").trim_end().into(),
        format!("{}\n{ROWS}", HEADER.to_lowercase().replace('_', " ")).into(),
        format!("Kernels of \"Monday, morning\n\n{}{HEADER}\n", clean()).into(),
        clean()
            .replace("9876543210987654", "\"9,876,543,210,987,654\"")
            .into(),
        columns(&[10, 9, 7, 5, 2, 1]).into(),
    ];
    for (number, variant) in variants.iter().enumerate() {
        let imported = import(variant).unwrap_or_else(|error| panic!("{number}: {error}"));
        assert_eq!(kernels(&imported), expected(), "variant {number}");
    }
}

#[test]
fn rounded_timestamps_are_named() {
    let with_times = |start, end| {
        format!("Kernel_Name,Agent_Id,Queue_Id,Start_Timestamp,End_Timestamp\nk,1,1,{start},{end}")
    };
    let fifteen_digits = import(with_times("9876543210981230", "9876543210987000")).unwrap();
    assert!(fifteen_digits.warnings[0].contains("multiple of 10 ns: a spreadsheet"));
    for time in ["9.87654E+15", "9876540000000000"] {
        let error = import(with_times(time, time)).unwrap_err();
        assert!(error.contains("a spreadsheet has rounded"), "{error}");
    }
    assert!(
        import(with_times("1000000", "3000000"))
            .unwrap()
            .warnings
            .is_empty()
    );
}

#[test]
fn a_bad_file_is_refused_with_the_place_and_the_cause() {
    let cases = [
        (String::new(), "the file is empty"),
        ("Name,Calls\nk,3\n".into(), "in no known format"),
        (HEADER.into(), "no kernels"),
        (columns(&[1, 2, 7, 9]), "line 1 lacks End_Timestamp"),
        (
            clean().replace(",90003,", ",many,"),
            "line 2: Dispatch_Id is \"many\"",
        ),
        (
            clean().replace(",90003,", ",many,").replace('\n', "\r\n"),
            "line 2: Dispatch_Id",
        ),
        (
            clean().replace(",56,", ",x,").replace('\n', "\r\n"),
            "line 4: Thread_Id",
        ),
        (
            clean().replace("9876543210987654", "5"),
            "line 2: End_Timestamp 5 is before",
        ),
        (
            clean().replace("\"scale(float*)\"", "f(a,b)"),
            "line 2 has 23 cells",
        ),
        (
            clean()[..clean().len() - 40].into(),
            "line 4 has 11 of the header's 22",
        ),
        (clean() + ROWS, "stands twice on queue 3"),
    ];
    for (text, cause) in cases {
        let error = import(text).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn queue_ids_that_a_trace_cannot_hold_are_replaced_with_a_warning() {
    let imported = import(clean().replace("5\",3,", "5\",7,")).unwrap();
    let places: Vec<_> = kernels(&imported).iter().map(|it| (it.0, it.1)).collect();
    assert_eq!(places, [(4, 1), (4, 1), (5, 2)]);
    assert!(imported.warnings[0].contains("numbered anew"));
}

#[test]
fn a_missing_file_is_named() {
    let error = hsatap_import::open(Path::new("/nonexistent/k.csv")).unwrap_err();
    assert!(error.to_string().contains("/nonexistent/k.csv"));
}

#[test]
fn submissions_follow_correlation_ids_then_shared_dispatch_ids_then_starts() {
    let submitted = |ids: [(u32, u32); 3]| {
        let mut text = "Kernel_Name,Agent_Id,Queue_Id,Start_Timestamp,End_Timestamp,Correlation_Id,Dispatch_Id\n".to_owned();
        let rows = ["a,0,1,301,333", "b,0,2,101,133", "c,0,3,201,233"];
        for (row, (correlation, dispatch)) in rows.iter().zip(ids) {
            text += &format!("{row},{correlation},{dispatch}\n");
        }
        let run = import(text).unwrap().run;
        let mut queues = [1, 2, 3];
        queues.sort_by_key(|&id| run.traces[0].packets(id).next().unwrap().submit_ns);
        queues
    };
    assert_eq!(submitted([(1, 3), (2, 2), (3, 1)]), [1, 2, 3]);
    assert_eq!(submitted([(7, 3), (7, 2), (7, 1)]), [3, 2, 1]);
    assert_eq!(submitted([(7, 1), (7, 2), (7, 1)]), [2, 3, 1]);
}

#[test]
fn stream_ids_are_kept_unless_all_are_zero() {
    let streams = |ids: [&str; 3]| {
        let mut text =
            "Kernel_Name,Agent_Id,Queue_Id,Stream_Id,Start_Timestamp,End_Timestamp\n".to_owned();
        for (id, start) in ids.iter().zip([101, 201, 301]) {
            text += &format!("k,0,1,{id},{start},{}\n", start + 32);
        }
        let imported = import(text).unwrap();
        let trace = &imported.run.traces[0];
        let streams = Vec::from_iter(trace.packets(1).map(|it| trace.stream(it.context)));
        (streams, imported.warnings.concat())
    };
    assert_eq!(
        streams(["567", "0", "5"]),
        (vec![Some(567), Some(0), Some(5)], String::new())
    );
    assert_eq!(streams(["0", "0", "0"]), (vec![None; 3], String::new()));
    assert_eq!(
        streams(["", "2", "0"]),
        (vec![None, Some(2), Some(0)], String::new())
    );
    let (kept, warning) = streams(["main", "4294967294", "4294967295"]);
    assert_eq!(kept, [None, Some(u32::MAX - 1), None]);
    assert!(
        warning.contains("the stream of 2 kernels is unknown"),
        "{warning}"
    );
}

#[test]
fn a_stream_for_each_kernel_fits() {
    let row = |id| format!("k,0,1,{id},7,{},{}\n", id * 100 + 1, id * 100 + 34);
    let header = "Kernel_Name,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Start_Timestamp,End_Timestamp";
    let rows: String = (1..=50_000).map(row).collect();
    let run = import(format!("{header}\n{rows}")).unwrap().run;
    let trace = &run.traces[0];
    let streams = trace.packets(1).map(|it| trace.stream(it.context));
    assert!(streams.eq((1..=50_000).map(Some)));
    assert_eq!(trace.threads().count(), 1);
}

#[test]
fn rocprof_v1_gives_pids_launch_times_and_plain_names() {
    let header =
        "Index,KernelName,gpu-id,queue-id,queue-index,pid,tid,grd,wgr,DispatchNs,BeginNs,EndNs";
    let rows = "0,fill.kd,8,0,0,41,42,512,64,1003,1101,1203\n1,scale [clone .kd],8,0,1,41,42,64,64,1011,1203,1307";
    let imported = import(format!("{header}\n{rows}")).unwrap();
    let expected = [
        (8, 1, 0, "fill".into(), 1101, 1203),
        (8, 1, 1, "scale".into(), 1203, 1307),
    ];
    assert_eq!(kernels(&imported), expected);
    assert_eq!(imported.warnings, [""; 0]);
    let trace = &imported.run.traces[0];
    let fill = trace.packets(1).next().unwrap();
    assert_eq!((trace.process.pid, fill.submit_ns), (41, 1003));
    assert!(trace.knows_submission(fill.context));
    assert_eq!(trace.launches.get(fill.argument).unwrap().grid, [512, 1, 1]);
    let error = import(format!("{header}\n{}", rows.replacen(",41,", ",,", 1))).unwrap_err();
    assert!(error.contains("line 2: pid is empty"), "{error}");
}

#[test]
fn a_dispatch_counts_once_however_many_counters_it_has() {
    let text =
        "Dispatch_Id,Agent_Id,Queue_Id,Kernel_Name,Counter_Name,Start_Timestamp,End_Timestamp
1,2,1,a,WAVES,101,133
1,2,1,a,CYCLES,101,133
2,2,1,b,WAVES,201,233
1,2,1,a,HITS,101,133";
    let imported = import(text).unwrap();
    let expected = [
        (2, 1, 1, "a".into(), 101, 133),
        (2, 1, 2, "b".into(), 201, 233),
    ];
    assert_eq!(kernels(&imported), expected);
    let trace = &imported.run.traces[0];
    assert!(
        !trace
            .packets(1)
            .any(|it| trace.knows_submission(it.context))
    );
    let error = import(text.replace("HITS,101", "HITS,102")).unwrap_err();
    assert!(error.contains("stands twice"), "{error}");
}
