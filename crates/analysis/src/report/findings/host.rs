//! The findings that are in the program's own terms: lines, calls, graphs and ranges.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use hsatap_trace::Activity;
use hsatap_trace::text::count;
use hsatap_trace::units::{duration, percent};

use super::ranked::{Saving, matters, sum};
use crate::model::{LatePlace, Relation, Report, Subject};
use crate::sites::Location;

const MOST_ACTIVITIES: usize = 3;
const MOST_PLACES: usize = 2;

/// Equal for the calls on one line.
fn line_of(site: &Location) -> (Option<&String>, String) {
    (site.file.as_ref().or(site.module.as_ref()), site.place())
}

pub fn top_line(report: &Report) -> Option<String> {
    let mut lines = BTreeMap::new();
    for row in &report.sites {
        let (ns, _) = lines
            .entry(line_of(&row.site))
            .or_insert((0u64, &row.kernel));
        *ns = ns.saturating_add(row.total_ns);
    }
    let ((_, place), (ns, kernel)) = lines.into_iter().max_by_key(|(_, sum)| sum.0)?;
    (matters(ns, report.kernel_ns) && !report.disturbance.sampled).then(|| {
        let share = percent(ns, report.kernel_ns);
        format!("The costliest line is {place}, whose kernels take {share} of the kernel time, most of all {kernel}.")
    })
}

pub fn activities(report: &Report) -> Option<String> {
    let late_ns = sum(report.host_late.iter().map(|row| row.total_ns));
    let rows = report
        .host_late
        .iter()
        .filter(|row| matters(row.total_ns, late_ns));
    let parts = rows.take(MOST_ACTIVITIES).map(|row| {
        let activity = row
            .activity
            .map_or("on a thread whose calls are unknown", Activity::describe);
        format!("{activity} ({})", percent(row.total_ns, late_ns))
    });
    matters(late_ns, report.idle_ns).then(|| {
        format!(
            "While the host was late, it was {}.",
            Vec::from_iter(parts).join(", ")
        )
    })
}

/// The calls at which the GPU lost the most time. One that drains it counts with the time after it.
pub fn idle_at_calls(report: &Report) -> Option<String> {
    let mut lines = BTreeMap::<_, Vec<&LatePlace>>::new();
    let rows = report.host_late.iter();
    for (row, place) in rows.flat_map(|row| row.places.iter().map(move |place| (row, place))) {
        let is_loading = row.activity == Some(Activity::LoadingCode);
        let line = place
            .site
            .as_ref()
            .map_or((None, place.call.clone()), line_of);
        lines
            .entry((line, place.relation == Relation::Before, is_loading))
            .or_default()
            .push(place);
    }
    let with_total = lines.into_iter().map(|((.., is_loading), places)| {
        (sum(places.iter().map(|it| it.total_ns)), places, is_loading)
    });
    let mut lines = Vec::from_iter(with_total.filter(|line| matters(line.0, report.idle_ns)));
    lines.sort_by_key(|line| Reverse(line.0));
    let sentences = lines
        .iter()
        .take(MOST_PLACES)
        .filter_map(|(ns, places, is_loading)| {
            let main = places.iter().max_by_key(|place| place.total_ns)?;
            let verb = match main.relation {
                Relation::In if *is_loading => "goes on loading code in",
                Relation::In => "is spent in",
                Relation::After => "follows",
                // Without a line, this would only say that launches end gaps.
                Relation::Before => main
                    .site
                    .as_ref()
                    .and(Some("is the host's own work before"))?,
            };
            let site = main.site.iter().map(|site| format!(" at {}", site.place()));
            let share = percent(*ns, report.idle_ns);
            Some(format!(
                "{share} of the idle time {verb} {}{}.",
                main.call,
                String::from_iter(site)
            ))
        });
    Some(Vec::from_iter(sentences).join(" ")).filter(|text| !text.is_empty())
}

pub fn longest_wait(report: &Report) -> Option<(String, Subject)> {
    let waits = |activity| {
        matches!(
            activity,
            Activity::Synchronizing | Activity::Copying | Activity::Allocating
        )
    };
    let rows = report.host_calls.iter().filter(|row| waits(row.activity));
    let sites = rows.filter_map(|row| Some((row, row.sites.first()?)));
    let (row, site) = sites.max_by_key(|(_, site)| site.total_ns)?;
    matters(site.total_ns, report.span_ns).then(|| {
        let text = format!(
            "The host waits longest in {} at {}: {} in {}.",
            row.name,
            site.site.place(),
            duration(site.total_ns),
            count(site.calls, "call")
        );
        (text, Subject::HostCall(row.name.clone()))
    })
}

pub fn graphs(report: &Report) -> Option<String> {
    let Some(main) = report.graphs.first() else {
        let knows_calls = !report.host_calls.is_empty() && !report.streams.is_empty();
        let has_none = report
            .host_calls
            .iter()
            .all(|row| !row.name.starts_with("hipGraphLaunch"));
        return (knows_calls && has_none && report.steps.is_some())
            .then(|| "No graph is used: each kernel is launched by a call of its own.".into());
    };
    let (graphs, timed) = (
        report.graphs.iter(),
        sum(report.top.iter().map(|row| row.timed)),
    );
    Some(format!(
        "Graphs run {} of the kernels, in {} of {}. Graph {} is {}, and a launch of it typically takes {}.",
        percent(sum(graphs.clone().map(|row| row.calls)), timed),
        launches(sum(graphs.clone().map(|row| row.launches))),
        count(graphs.len() as u64, "graph"),
        main.id,
        match main.launches {
            _ if main.rebuilt => "rebuilt",
            1 => "launched once",
            _ => "replayed",
        },
        duration(main.times.p50_ns)
    ))
    .filter(|_| !report.disturbance.sampled)
}

pub fn rebuilt_graph(report: &Report) -> Option<Saving> {
    let row = report.graphs.iter().find(|row| row.rebuilt)?;
    let is_building = |name: &str| {
        ["hipGraphInstantiate", "hipGraphExec", "hipStreamEndCapture"]
            .iter()
            .any(|it| name.starts_with(it))
    };
    let building = report
        .host_calls
        .iter()
        .filter(|row| is_building(&row.name));
    let ns = sum(building.map(|row| row.times.total_ns));
    let text = format!(
        "Graph {} is rebuilt instead of replayed: {} and {} for {}. Building graphs takes the host {} in all.",
        row.id,
        count(row.builds, "instantiation"),
        count(row.updates, "update"),
        launches(row.launches),
        duration(ns)
    );
    Some(Saving {
        ns,
        text,
        subject: Subject::Graph(row.id),
    })
}

fn launches(number: u64) -> String {
    format!(
        "{} launch{}",
        hsatap_trace::units::count(number),
        if number == 1 { "" } else { "es" }
    )
}

pub fn ranges(report: &Report) -> Option<String> {
    (!report.ranges.is_empty() && matters(report.no_range_ns, report.kernel_ns)).then(|| {
        let share = percent(report.no_range_ns, report.kernel_ns);
        format!(
            "{share} of the kernel time ({}) is in no range.",
            duration(report.no_range_ns)
        )
    })
}
