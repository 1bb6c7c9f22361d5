//! The program's HIP calls, by function and by the place that they were made from.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use hsatap_trace::{Activity, Text};
use rustc_hash::FxHashMap;

use crate::model::{CallSite, HostCallRow};
use crate::scope::Scope;
use crate::sites::{Location, Sites};
use hsatap_trace::distribution::Distribution;

const GRAPH_UPDATE: &str = "hipGraphExecUpdate";

#[derive(Default)]
struct Function {
    durations: Distribution,
    unfinished: u64,
    sites: FxHashMap<Arc<Location>, (u64, u64)>,
}

pub(super) struct HostCalls {
    pub rows: Vec<HostCallRow>,
    /// By process and graph.
    pub graph_updates: FxHashMap<(usize, u32), u64>,
}

/// A call that loaded code has a row apart from the other calls of its function.
pub(super) fn sum(scope: &Scope, sites: &mut Sites) -> HostCalls {
    let mut functions = BTreeMap::<(Text, Activity), Function>::new();
    let mut graph_updates = FxHashMap::default();
    for (process, view) in scope.processes.iter().enumerate() {
        for call in view.host_calls() {
            let Some(context) = view.trace.context(call.context) else {
                continue;
            };
            let (name, ns) = (
                view.trace.text(context.function),
                call.end_ns - call.begin_ns,
            );
            if &*name == GRAPH_UPDATE {
                *graph_updates.entry((process, context.graph)).or_default() += 1;
            }
            let function = functions
                .entry((name, call.activity(&context)))
                .or_default();
            function.durations.add(ns);
            function.unfinished += u64::from(!call.has_returned);
            if let Some(site) = sites.of(process, view.trace, &context) {
                let (calls, total_ns) = function.sites.entry(site).or_default();
                (*calls, *total_ns) = (*calls + 1, total_ns.saturating_add(ns));
            }
        }
    }
    let rows = functions.into_iter().map(|((name, activity), function)| {
        let sites = function
            .sites
            .into_iter()
            .map(|(site, (calls, total_ns))| CallSite {
                site: (*site).clone(),
                calls,
                total_ns,
            });
        let mut sites = Vec::from_iter(sites);
        sites.sort_by(|a, b| (b.total_ns, &a.site).cmp(&(a.total_ns, &b.site)));
        HostCallRow {
            name: name.to_string(),
            activity,
            calls: function.durations.count(),
            unfinished: function.unfinished,
            times: function.durations.times(),
            sites,
        }
    });
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|row| Reverse(row.times.total_ns));
    HostCalls {
        rows,
        graph_updates,
    }
}
