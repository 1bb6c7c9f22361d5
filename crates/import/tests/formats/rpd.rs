//! A database as rocmProfileData's tracer writes it. The tool's tests cover our own export.

use crate::{copies, database, grids, import, launches};

const DATABASE: &str = r#"
    CREATE TABLE rocpd_string (id, string);
    CREATE TABLE rocpd_op (id, gpuId, queueId, sequenceId, start, "end", description, opType);
    CREATE TABLE rocpd_api (id, pid, tid, start, "end", apiName_id, args);
    CREATE TABLE rocpd_api_ops (api_id, op_id);
    CREATE TABLE rocpd_kernelapi (api_ptr_id, stream, gridX, gridY, gridZ,
        workgroupX, workgroupY, workgroupZ, groupSegmentSize, privateSegmentSize);
    CREATE TABLE rocpd_copyapi (api_ptr_id, stream, size, srcDevice, dstDevice);
    CREATE VIEW op AS SELECT * FROM rocpd_op;
    CREATE VIEW api AS SELECT call.*, string AS apiName
        FROM rocpd_api call JOIN rocpd_string name ON name.id = apiName_id;
    INSERT INTO rocpd_string VALUES
        (1, 'hipLaunchKernel'), (2, 'hipGraphLaunch'), (3, 'UserMarker'), (4, 'hipMemcpyAsync');
    INSERT INTO rocpd_api VALUES (1, 7, 7, 110, 115, 1, ''), (2, 7, 7, 130, 135, 2, ''),
        (3, 7, 7, 100, 120, 3, 'warm up'), (4, 7, 7, 140, 145, 4, '');
    INSERT INTO rocpd_op VALUES (1, 2, 0, 0, 501, 533, 'unlinked', 'KernelExecution'),
        (2, 2, 0, 0, 201, 233, 'plain', 'KernelExecution'),
        (3, 2, 0, 0, 301, 333, 'first', 'Task'), (4, 2, 0, 0, 401, 433, 'second', 'Task'),
        (5, 2, 0, 0, 601, 633, '', 'CopyHostToDevice'), (6, 2, 0, 0, 701, 733, '', 'FillBuffer');
    INSERT INTO rocpd_api_ops VALUES (1, 2), (2, 3), (2, 4), (4, 5);
    INSERT INTO rocpd_kernelapi VALUES (1, '0x55aa00', 4, 2, 1, 64, 1, 1, 0, 0);
    INSERT INTO rocpd_copyapi VALUES (4, '0x0', 4096, 0, 0)"#;

#[test]
fn operations_find_their_calls_graphs_and_ranges() {
    let traces = import(database(DATABASE)).unwrap().run.traces;
    let [trace] = &traces[..] else {
        panic!("{traces:?}")
    };
    let expected = [
        "plain in [warm up] at 110",
        "first in [] at 130",
        "second in [] at 130",
        "unlinked in [] at ?",
    ];
    assert_eq!(launches(trace), expected);
    let nodes = trace.packets(1).map(|it| trace.graph_node(1, &it)?.node);
    assert_eq!(Vec::from_iter(nodes), [None, Some(1), Some(2), None]);
    let streams = trace.packets(1).map(|it| trace.stream(it.context));
    assert_eq!(Vec::from_iter(streams), [Some(1), None, None, None]);
    assert_eq!(grids(trace, 1)[0], [256, 2, 1]);
    assert_eq!(copies(trace), [(None, Some(2), 4096, 601, 633)]);
}
