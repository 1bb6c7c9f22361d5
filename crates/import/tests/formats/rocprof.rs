//! rocprofv3's database and its JSON, each with the same small run.

use crate::{copies, database, grids, gzip, host_calls, import, kernels, launches};
use serde_json::json;

const DATABASE: &str = r#"
    CREATE TABLE rocpd_kernel_dispatch_1f (id, guid, pid, tid, name, agent_type_index, queue_id,
        stream_id, dispatch_id, start, "end", grid_x, grid_y, grid_z, stack_id);
    CREATE VIEW kernels AS SELECT * FROM rocpd_kernel_dispatch_1f;
    CREATE TABLE regions (guid, pid, tid, category, name, start, "end", stack_id, extdata);
    CREATE TABLE memory_copies (guid, pid, start, "end", size, src_agent_type,
        src_agent_type_index, dst_agent_type, dst_agent_type_index);
    CREATE TABLE processes (guid, pid, hostname, command);
    INSERT INTO rocpd_kernel_dispatch_1f VALUES
        (1, 'a', 7, 8, 'scale()', 1, 5, 2, 2, 301, 333, 64, 1, 1, 13),
        (2, 'a', 7, 8, 'scale()', 1, 5, 2, 1, 201, 233, 64, 1, 1, 11);
    INSERT INTO regions VALUES
        ('a', 7, 8, 'MARKER_CORE_RANGE_API', 'roctxThreadRangeA', 100, 120, 10, '{"message": "load"}'),
        ('a', 7, 8, 'HIP_RUNTIME_API_EXT', 'hipLaunchKernel', 110, 115, 11, '{}'),
        ('a', 7, 8, 'HIP_RUNTIME_API_EXT', 'hipStreamSynchronize', 130, 240, 12, '{}');
    INSERT INTO memory_copies VALUES ('a', 7, 150, 170, 4096, 'CPU', 0, 'GPU', 1);
    INSERT INTO processes VALUES ('a', 7, 'node3', 'train --fast')"#;

fn json() -> String {
    let record = |(kind, operation), id, (start, end)| {
        json!({
            "kind": kind, "operation": operation, "thread_id": 8, "correlation_id": {"internal": id},
            "start_timestamp": start, "end_timestamp": end, "stream_id": {"handle": 2},
        })
    };
    let dispatch = |number, id, times| {
        let (mut record, size) = (record((9, 0), id, times), json!({"x": 64, "y": 1, "z": 1}));
        record["dispatch_info"] = json!({
            "agent_id": {"handle": 91}, "queue_id": {"handle": 5}, "kernel_id": 3,
            "dispatch_id": number, "grid_size": size, "workgroup_size": size,
        });
        record
    };
    let copy = json!({
        "start_timestamp": 150, "end_timestamp": 170, "bytes": 4096,
        "src_agent_id": {"handle": 90}, "dst_agent_id": {"handle": 91},
    });
    let tool = json!({
        "metadata": {"pid": 7, "node": {"hostname": "node3"}, "command": ["train", "--fast"]},
        "agents": [
            {"id": {"handle": 90}, "type": 1, "gpu_index": -1, "logical_node_id": 0},
            {"id": {"handle": 91}, "type": 2, "gpu_index": 1, "logical_node_id": 3},
        ],
        "strings": {
            "buffer_records": [
                {"operations": ["hipLaunchKernel", "hipStreamSynchronize"]},
                {"operations": ["roctxThreadRangeA"]},
            ],
            "marker_api": [{"key": 10, "value": "load"}],
        },
        "kernel_symbols": [{"kernel_id": 3, "kernel_name": "x.kd", "formatted_kernel_name": "scale()"}],
        "buffer_records": {
            "kernel_dispatch": [dispatch(2, 13, (301, 333)), dispatch(1, 11, (201, 233))],
            "hip_api": [record((0, 0), 11, (110, 115)), record((0, 1), 12, (130, 240))],
            "marker_api": [record((1, 0), 10, (100, 120))],
            "memory_copy": [copy],
        },
    });
    json!({"rocprofiler-sdk-tool": [tool]}).to_string()
}

#[test]
fn the_database_and_the_json_keep_the_whole_run() {
    for bytes in [database(DATABASE), gzip(database(DATABASE)), json().into()] {
        let imported = import(bytes).unwrap();
        let expected = [
            (1, 5, 1, "scale()".into(), 201, 233),
            (1, 5, 2, "scale()".into(), 301, 333),
        ];
        assert_eq!(kernels(&imported), expected);
        let (trace, process) = (&imported.run.traces[0], &imported.run.traces[0].process);
        assert_eq!(
            launches(trace),
            ["scale() in [load] at 110", "scale() in [] at ?"]
        );
        assert_eq!(grids(trace, 5), [[64, 1, 1]; 2]);
        assert!(
            trace
                .packets(5)
                .all(|it| trace.stream(it.context) == Some(2))
        );
        assert_eq!(copies(trace), [(None, Some(1), 4096, 150, 170)]);
        assert_eq!(
            host_calls(trace),
            [("hipStreamSynchronize".into(), 130, 240)]
        );
        assert_eq!((&*process.host, process.pid), ("node3", 7));
        assert_eq!(process.command, ["train", "--fast"]);
    }
}

#[test]
fn each_guid_of_a_merged_database_is_a_process() {
    let merged = DATABASE.replace("(2, 'a'", "(2, 'b'");
    assert_eq!(import(database(&merged)).unwrap().run.traces.len(), 2);
}

#[test]
fn a_record_that_makes_no_sense_is_named() {
    let error = import(database(&DATABASE.replace("201, 233", "NULL, 233"))).unwrap_err();
    assert!(
        error.contains("`kernels`: the row with id 2: `start`"),
        "{error}"
    );
    let error = import(json().replace(
        "\"kernel_id\":3,\"kernel_name",
        "\"kernel_id\":4,\"kernel_name",
    ));
    assert!(error.unwrap_err().contains("lacks the kernel 3"));
}
