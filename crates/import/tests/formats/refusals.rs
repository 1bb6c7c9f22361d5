//! Files that cannot be imported are named for what they are.

use crate::{database, gzip, import};

fn events(list: &str) -> Vec<u8> {
    format!("{{\"traceEvents\": [\n{list}]}}").into()
}

#[test]
fn each_refusal_names_the_cause() {
    let kernel = r#"{"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "ts": 5, "dur": 1}"#;
    let changed = |from, to| events(&kernel.replace(from, to));
    let call = |pid| format!(r#"{{"ph": "X", "cat": "runtime", "pid": {pid}, "ts": 1, "dur": 1}}"#);
    let range = r#"{"ph": "X", "cat": "user_annotation", "name": "r", "ts": 1, "dur": 9},"#;
    let (whole, packed) = (events(kernel), gzip(events(kernel)));
    let mut damaged = packed.clone();
    damaged[packed.len() - 6] ^= 1;
    let tables = database("CREATE TABLE rocpd_op (id); CREATE TABLE other (id)");
    let cases: Vec<(Vec<u8>, &str)> = vec![
        (Vec::new(), "the file is empty"),
        (gzip(""), "the file is empty"),
        (
            "\"Name\",\"Calls\",\"TotalDurationNs\"\n".into(),
            "a table of statistics",
        ),
        (
            "Domain,Function,Start_Timestamp,End_Timestamp\n".into(),
            "a trace of API calls",
        ),
        (b"\n\x02\x40\x01\n\x02\x40\x02".into(), "a Perfetto trace"),
        (b"PK\x03\x04rest".into(), "a zip archive"),
        (gzip([&[0; 257][..], b"ustar"].concat()), "a tar archive"),
        (gzip(&packed), "gzipped twice"),
        (gzip("HSATAP\r\n"), "a gzipped hsatap trace"),
        (
            database("CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (id)"),
            "NVIDIA's Nsight Systems",
        ),
        (
            database("CREATE TABLE notes (id)"),
            "an SQLite database without",
        ),
        (
            tables[..5000].into(),
            "database that is damaged or cut short",
        ),
        (tables, "no such table: op"),
        (
            packed[..packed.len() - 9].into(),
            "a gzip file that is cut short",
        ),
        (damaged, "a gzip file that is damaged"),
        (
            whole[..whole.len() - 9].into(),
            "JSON that is cut short at line 2",
        ),
        (
            [b"// note\n", &*whole].concat(),
            "other text before its JSON",
        ),
        (
            [&*whole, &*whole].concat(),
            "not valid JSON: trailing characters",
        ),
        ("{\"loss\": 1}".into(), "JSON with neither"),
        (
            events(""),
            "no kernels; profile with `ProfilerActivity.CUDA`",
        ),
        (
            "{\"rocprofiler-sdk-tool\": [{}]}".into(),
            "`--kernel-trace`",
        ),
        (changed(", \"dur\": 1", ""), "lacks `dur` at line 2"),
        (changed("5", "\"soon\""), "`ts` is \"soon\""),
        (changed("5", "-5"), "the negative time -4000 ns"),
        (changed("\"dur\": 1", "\"dur\": -1"), "is before the start"),
        (changed("\"X\"", "\"B\""), "only whole events"),
        (changed("\"pid\": 0", "\"pid\": 4096"), "above 4095"),
        (
            events(&format!("{}, {}", call(7), call(8))),
            "seems to be merged",
        ),
        (events(&"[".repeat(99)), "nests more than 100 deep"),
        (
            events(&format!("{{\"x\": \"{}\"}}", "x".repeat(17 << 20))),
            "a string of more than",
        ),
        (
            events(&(range.repeat(1025) + kernel)),
            "more than 1024 deep",
        ),
    ];
    for (bytes, cause) in cases {
        let error = import(bytes).unwrap_err();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn brackets_and_quotes_in_a_name_are_text() {
    let name = format!("\\\"{}\\\\", "[".repeat(200));
    let kernel =
        format!(r#"{{"ph": "X", "cat": "kernel", "name": "{name}", "pid": 0, "ts": 5, "dur": 1}}"#);
    let imported = import(events(
        format!("{kernel},").repeat(120).trim_end_matches(','),
    ));
    assert_eq!(
        crate::kernels(&imported.unwrap())[119].3,
        format!("\"{}\\", "[".repeat(200))
    );
}
