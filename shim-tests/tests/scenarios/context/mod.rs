//! What labels the packets: HIP's streams, graphs and calls, Python's lines, and kernels' code.

mod collectives;
mod graphs;
mod hangs;
mod host;
mod kernels;
mod python;
mod streams;
mod table;

use serde_json::Value;

/// On the stacks whose HIP has a dispatch table.
macro_rules! on_hip_stacks {
    ($($name:ident),+ $(,)?) => {
        shim_tests::on_stacks!([rocm_7_2], all adds [rocm_6_3, rocm_6_4]: $($name),+);
    };
}
use on_hip_stacks;

#[track_caller]
pub fn rows(list: &Value) -> &[Value] {
    list.as_array()
        .unwrap_or_else(|| panic!("not a list: {list}"))
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value
        .as_u64()
        .unwrap_or_else(|| panic!("not a number: {value}"))
}

/// Requires one of a report's findings to have all these parts.
#[track_caller]
pub fn assert_finding(report: &Value, parts: &[&str]) {
    let mut findings = rows(&report["findings"]).iter().filter_map(Value::as_str);
    let found = findings.any(|it| parts.iter().all(|part| it.contains(part)));
    assert!(found, "no {parts:?} in {:#}", report["findings"]);
}
