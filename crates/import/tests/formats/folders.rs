//! Folders with one file for each rank.

use crate::gzip;
use crate::kineto::{call, kernel, range, with_args};
use hsatap_import::Imported;
use hsatap_trace::Collectives;
use serde_json::json;

const CSV: &str = "Kernel_Name,Agent_Id,Queue_Id,Start_Timestamp,End_Timestamp\nk,1,1,101,253\n";

fn import(files: &[(&str, Vec<u8>)]) -> Result<Option<Imported>, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("host")).unwrap();
    for (name, bytes) in files {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    hsatap_import::open_folder(folder.path()).map_err(|error| format!("{error:#}"))
}

/// A rank of the group `[1, 3]` that runs two all-gathers from `begin` µs on, in a step or not.
fn rank(rank: u32, step: Option<u32>, begin: u64) -> Vec<u8> {
    let label = step.map(|step| format!("ProfilerStep#{step}"));
    let mut events = Vec::from_iter(label.map(|it| range(&it, 7, (begin, 50))));
    for id in [1, 2] {
        let args = json!({
            "Collective name": "_allgather_base", "In msg nelems": 16 * id, "Out msg nelems": 32 * id,
            "dtype": "Half", "Group size": 2, "Process Group Name": "5", "Process Group Ranks": "[1, 3]",
        });
        events.push(call("hipExtLaunchKernel", 7, begin + id, id));
        events.push(with_args(
            kernel("ncclDevKernel_Generic()", 4, begin + 10 * id, id),
            args,
        ));
    }
    let place = json!({"rank": rank, "world_size": 4});
    let file = json!({"distributedInfo": place, "host_name": "node0", "traceEvents": events});
    file.to_string().into()
}

#[test]
fn each_ranks_file_is_a_process_and_their_collectives_pair_up() {
    let files = [
        ("a", rank(3, Some(9), 100)),
        ("host/b.json.gz", gzip(rank(1, Some(9), 100))),
        ("train.log", "loss 0.3".into()),
        ("config.json", "{}".into()),
    ];
    let Imported { run, warnings } = import(&files).unwrap().unwrap();
    assert_eq!((run.traces.len(), warnings), (2, vec![]));
    for (trace, (rank, in_group)) in run.traces.iter().zip([(1, 0), (3, 1)]) {
        let (process, own) = (&trace.process, &trace.communicators[0]);
        assert_eq!((process.rank, process.world_size), (Some(rank), Some(4)));
        assert_eq!((&*process.host, process.pid), ("node0", 7));
        assert_eq!(
            (own.rank, own.id),
            (in_group, run.traces[0].communicators[0].id)
        );
        let table = Collectives::of(trace);
        let second = table.of_kernel(1, 2).unwrap().operations[0];
        assert_eq!(
            (second.function.as_str(), second.element.as_str()),
            ("AllGather", "Float16")
        );
        assert_eq!((second.sequence, second.count), (2, 32));
    }
}

#[test]
fn collectives_are_numbered_only_if_the_ranks_profiled_the_same_stretch() {
    for (steps, later, are_named) in [
        ([Some(9), Some(10)], 100, false),
        ([Some(9), Some(9)], 90_000, true),
        ([None, None], 90_000, false),
        ([None, None], 101, true),
    ] {
        let files = [
            ("a", rank(1, steps[0], 100)),
            ("b", rank(3, steps[1], later)),
        ];
        let Imported { run, warnings } = import(&files).unwrap().unwrap();
        assert_eq!(run.traces[0].communicators.len(), usize::from(are_named));
        assert_eq!(
            warnings.concat().contains("group 5 are left unnamed"),
            !are_named
        );
    }
}

#[test]
fn one_run_in_several_formats_counts_once() {
    let counters = CSV
        .replace("Kernel_Name", "Counter_Name,Kernel_Name")
        .replace("\nk", "\nc,k");
    let files = [
        ("1_kernel_trace.csv", CSV.into()),
        ("1_kernel_trace.csv.gz", gzip(CSV)),
        ("1_counter_collection.csv", counters.into()),
        ("1_kernel_stats.csv", "Name,Calls,TotalDurationNs\n".into()),
        ("results.json", r#"{"traceEvents": []}"#.into()),
    ];
    let Imported { run, warnings } = import(&files).unwrap().unwrap();
    assert_eq!(run.accounting().timed, 1);
    assert!(
        warnings.concat().contains("1_counter_collection.csv"),
        "{warnings:?}"
    );
}

#[test]
fn no_rank_is_lost_or_doubled_in_silence() {
    let with = |other: Vec<u8>| import(&[("a.json", rank(1, None, 100)), ("b.json", other)]);
    let said = |other| with(other).map_or_else(|error| error, |it| it.unwrap().warnings.concat());
    let whole = rank(3, None, 100);
    for (other, cause) in [
        (rank(1, None, 100), "b.json are of rank 1"),
        (
            whole[..whole.len() - 9].into(),
            "b.json: it is JSON that is cut short",
        ),
        (Vec::new(), "b.json: the file is empty"),
        (r#"{"traceEvents": []}"#.into(), "1 file without kernels"),
        (rank(3, None, 900), "a.json ends before"),
    ] {
        let said = said(other);
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn a_folder_without_kernels_is_named_for_what_it_holds() {
    assert!(import(&[("notes.txt", "text".into())]).unwrap().is_none());
    let error = import(&[("s.csv", "Name,Calls,TotalDurationNs\n".into())]).unwrap_err();
    assert!(
        error.contains("s.csv: it is a table of statistics"),
        "{error}"
    );
}
