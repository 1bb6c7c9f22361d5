//! The report as one HTML page that needs nothing else. Rust supplies bounded data, and the
//! scripts in `assets/` draw it.

mod origins;
mod row;
mod timeline;
mod track;

use crate::source::Source;
use hsatap_analysis::report::{self, Evidence, Options, Report, Straggler, StreamRow};
use hsatap_analysis::sites::Symbolizer;
use hsatap_analysis::{Filter, Scope, names::clip};
use hsatap_explain::Explanation;
use hsatap_trace::text::count;
use hsatap_trace::{Kernel, Run};
use origins::{MAX_ORIGINS, Origins};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use timeline::Timeline;

/// No page is larger than this.
pub const MAX_BYTES: usize = 5_000_000;

const SCRIPTS: [&str; 8] = [
    include_str!("assets/common.js"),
    include_str!("assets/bars.js"),
    include_str!("assets/timeline.js"),
    include_str!("assets/panel.js"),
    include_str!("assets/steps.js"),
    include_str!("assets/stuck.js"),
    include_str!("assets/program.js"),
    include_str!("assets/sections.js"),
];

/// How much a page shows.
#[derive(Clone, Copy)]
struct Limits {
    bars: usize,
    origins: usize,
    /// Rows of the table of kernels; other tables have a quarter.
    rows: usize,
    /// Characters of any one text.
    text: usize,
}

impl Limits {
    const FULL: Self = Self {
        bars: 200_000,
        origins: MAX_ORIGINS,
        rows: 2000,
        text: 16_384,
    };

    fn reduced(self) -> Self {
        Self {
            bars: self.bars * 2 / 3,
            origins: self.origins * 3 / 4,
            rows: self.rows * 3 / 4,
            text: (self.text / 4).max(64),
        }
    }
}

/// Reports on a run, and returns the report with its page.
pub fn render(run: &Run, filter: &Filter, options: &Options) -> (Report, String) {
    let scope = Scope::new(run, filter);
    let sources = Source::all(&scope, &());
    let timeline = RefCell::new(Timeline::new(&sources, Limits::FULL.bars));
    let report = report::build_watching(
        &scope,
        options,
        Some(&|idle| timeline.borrow_mut().add_idle(idle)),
    );
    let mut timeline = timeline.into_inner();
    let mut origins = Origins::new(&scope);
    timeline.add_work(&report, &mut origins);
    let state = &explain(run, filter);
    let mut limits = Limits::FULL;
    loop {
        let page = assemble(&data(
            &sources,
            &report,
            &mut timeline,
            &origins,
            state,
            limits,
        ));
        if page.len() < MAX_BYTES {
            return (report, page);
        }
        limits = limits.reduced();
    }
}

fn explain(run: &Run, filter: &Filter) -> Explanation {
    let symbolizer = RefCell::new(Symbolizer::default());
    let options = hsatap_explain::Options {
        locate: &|trace, context| {
            Vec::from_iter(
                symbolizer
                    .borrow_mut()
                    .locate(trace, context)
                    .map(|it| it.to_string()),
            )
        },
        gpus: &|gpu| filter.gpus.contains(gpu),
        ..Default::default()
    };
    hsatap_explain::explain(&run.traces, &options)
}

fn assemble(data: &Value) -> String {
    // These two are all that can end or confuse a script element.
    let data = data
        .to_string()
        .replace("</", "<\\/")
        .replace("<!", "\\u003c!");
    let page =
        include_str!("assets/page.html").replacen("@style", include_str!("assets/page.css"), 1);
    // The user's text goes in last, so that it is never searched for placeholders.
    page.replacen("@script", &SCRIPTS.concat(), 1)
        .replacen("@data", &data, 1)
}

fn data(
    sources: &[Source],
    report: &Report,
    timeline: &mut Timeline,
    origins: &Origins,
    state: &Explanation,
    limits: Limits,
) -> Value {
    let mut left_out = Vec::from_iter(timeline.left_out());
    left_out.extend(origins.left_out(limits.origins));
    let mut data = json!({
        "subject": subject(sources),
        "gpus": report.gpus.len(),
        "hosts": hosts(report),
        "report": shown_part(report, limits, &mut left_out),
        "causes": timeline::CAUSES.map(|cause| json!({"id": cause, "words": cause.describe()})),
        "stuck": state.is_stuck().then(|| stuck(state, limits)),
        "lists": origins.lists(limits.origins),
        "subjects": report.subjects,
        "collective_kernels": Vec::from_iter((0..).zip(&report.top).filter(|it| Kernel::names_a_collective(&it.1.name.name)).map(|it| it.0).take(limits.rows)),
        "stragglers": stragglers(report),
        "unfinished": BTreeMap::from_iter(timeline.unfinished.range(..limits.rows as u32)),
        "phases": Vec::from_iter(report.phases.iter().take(limits.rows / 4).map(|it| (it.kind.describe(), it.evidence.map(Evidence::describe)))),
    });
    clip_texts(&mut data, limits.text);
    data["left_out"] = left_out.into();
    data["timeline"] = timeline.rows(limits.bars);
    data
}

/// The process of each late rank.
fn stragglers(report: &Report) -> Vec<Option<usize>> {
    let stragglers = report.collectives.iter().flat_map(|it| &it.stragglers);
    let process = |late: &Straggler| {
        report
            .processes
            .iter()
            .position(|it| (it.pid, &it.host) == (late.pid, &late.host))
    };
    stragglers
        .take(Limits::FULL.rows / 4)
        .map(process)
        .collect()
}

/// If there are several, the host of each process that has streams, queues or graphs.
fn hosts(report: &Report) -> Option<BTreeMap<usize, &str>> {
    let streams = report.streams.iter().map(|row| row.process);
    let queues = report
        .queues
        .iter()
        .take(Limits::FULL.rows / 4)
        .map(|row| row.process);
    let processes = streams
        .chain(queues)
        .chain(report.graphs.iter().map(|row| row.process));
    let hosts = processes.map(|process| (process, report.processes[process].host.as_str()));
    report.has_several_hosts.then(|| hosts.collect())
}

fn subject(sources: &[Source]) -> String {
    match sources {
        [] => "no process matches the filters".into(),
        [only] => only.title(),
        [first, others @ ..] => format!(
            "{} and {}",
            first.title(),
            count(others.len() as u64, "other")
        ),
    }
}

/// The fields that the page draws, with its tables cut to their limits.
fn shown_part(report: &Report, limits: Limits, left_out: &mut Vec<String>) -> Value {
    // Rows take several times more memory as JSON, so they are cut first.
    let mut shown = Report {
        tags: Vec::new(),
        gpus: Vec::new(),
        processes: Vec::new(),
        settings: Default::default(),
        ..report.clone()
    };
    shown.disturbance.not_alone.clear();
    shown
        .ranges
        .iter_mut()
        .for_each(|range| range.instances.clear());
    let quarter = limits.rows / 4;
    count_from_start(&mut shown, report);
    left_out.extend(cut(&mut shown.shapes, quarter, "launch shapes"));
    left_out.extend(cut(&mut shown.queues, quarter, "queues"));
    left_out.extend(cut(&mut shown.phases, quarter, "phases"));
    left_out.extend(cut(&mut shown.top, limits.rows, "kernels"));
    left_out.extend(cut(&mut shown.gaps, quarter, "causes of idle time"));
    left_out.extend(cut(&mut shown.ranges, quarter, "ranges"));
    left_out.extend(cut(&mut shown.copies, quarter, "directions of copies"));
    left_out.extend(cut(&mut shown.sites, quarter, "launch sites"));
    cut_program_terms(&mut shown, limits, left_out);
    if let Some(steps) = &mut shown.steps {
        left_out.extend(cut(
            &mut steps.positions,
            limits.rows,
            "positions in the step",
        ));
    }
    if let Some(path) = &mut shown.critical_path {
        left_out.extend(cut(&mut path.parts, quarter, "parts of the critical path"));
    }
    if let Some(collectives) = &mut shown.collectives {
        left_out.extend(cut(&mut collectives.stragglers, quarter, "late ranks"));
        left_out.extend(cut(
            &mut collectives.operations,
            quarter,
            "rows of collectives",
        ));
    }
    left_out.extend(cut(&mut shown.notes, quarter, "notes"));
    json!(shown)
}

/// Makes instants count from the run's start, as all of the timeline does.
fn count_from_start(shown: &mut Report, report: &Report) {
    for gap in &mut shown.longest_gaps {
        gap.start_ns = report.since_start(gap.queue.process, gap.start_ns);
    }
    let Some(steps) = &mut shown.steps else {
        return;
    };
    let of_steps = steps
        .each
        .iter_mut()
        .chain(&mut steps.slowest)
        .map(|it| &mut it.start_ns);
    let of_phases = shown
        .phases
        .iter_mut()
        .flat_map(|it| [&mut it.start_ns, &mut it.end_ns]);
    of_steps
        .chain(of_phases)
        .for_each(|ns| *ns = report.since_start(steps.process, *ns));
}

fn cut_program_terms(shown: &mut Report, limits: Limits, left_out: &mut Vec<String>) {
    let quarter = limits.rows / 4;
    if shown.streams.len() > quarter {
        let time = |it: &StreamRow| Reverse(it.total_ns.saturating_add(it.copy_ns));
        shown.streams.sort_by_key(time);
    }
    left_out.extend(cut(&mut shown.streams, quarter, "streams"));
    left_out.extend(cut(&mut shown.graphs, quarter, "graphs"));
    left_out.extend(cut(&mut shown.host_calls, quarter, "HIP functions"));
    shown.graphs.iter_mut().for_each(|graph| graph.each.clear());
    let nodes = shown.graphs.iter_mut().map(|it| &mut it.nodes);
    left_out.extend(cut_across(
        nodes,
        |it| it.times.total_ns,
        limits.rows,
        "nodes of graphs",
    ));
    let sites = shown.host_calls.iter_mut().map(|it| &mut it.sites);
    left_out.extend(cut_across(
        sites,
        |it| it.total_ns,
        quarter,
        "lines that call HIP",
    ));
    let places = shown.host_late.iter_mut().map(|it| &mut it.places);
    left_out.extend(cut_across(
        places,
        |it| it.total_ns,
        quarter,
        "places of lateness",
    ));
}

/// Keeps the costliest rows of several lists, in their order, and says so if there were more.
fn cut_across<'a, T: 'a>(
    lists: impl Iterator<Item = &'a mut Vec<T>>,
    cost: fn(&T) -> u64,
    limit: usize,
    noun: &str,
) -> Option<String> {
    let lists = Vec::from_iter(lists);
    let rows = lists.iter().flat_map(|list| list.iter());
    let mut ranked = Vec::from_iter(rows.map(cost).map(Reverse).zip(0usize..));
    ranked.sort_unstable();
    let first_lost = *ranked.get(limit)?;
    let mut places = 0..;
    for list in lists {
        list.retain(|row| {
            places
                .next()
                .is_some_and(|at| (Reverse(cost(row)), at) < first_lost)
        });
    }
    cut(&mut ranked, limit, noun)
}

/// Keeps the first rows, and says so if there were more.
fn cut<T>(rows: &mut Vec<T>, limit: usize, noun: &str) -> Option<String> {
    let all = rows.len();
    rows.truncate(limit);
    (all > limit).then(|| format!("This page lists {limit} of the {all} {noun}; --json has all."))
}

fn stuck(state: &Explanation, limits: Limits) -> Value {
    let graph = &state.graph;
    // The causes, and then whatever was found first, are the nodes most worth their room.
    let mut kept: Vec<usize> = (0..graph.nodes.len()).collect();
    kept.sort_by_key(|&node| !graph.nodes[node].is_cause);
    kept.truncate(limits.rows / 16);
    kept.sort_unstable();
    let place = |node: usize| kept.binary_search(&node).ok();
    let edges = graph
        .edges
        .iter()
        .filter_map(|edge| Some([place(edge.from)?, place(edge.to)?]));
    let findings = state.findings.iter().take(limits.rows / 100).map(|it| {
        let details: Vec<_> = it.details.iter().take(limits.rows / 20).collect();
        json!({"summary": it.summary, "details": details})
    });
    let nodes = kept.iter().map(|&node| &graph.nodes[node]);
    let nodes = nodes.map(|it| {
        json!({
            "label": it.label,
            "is_cause": it.is_cause,
            "stream": it.stream,
            "call": it.call.as_deref(),
            "graph": it.graph.map(|it| it.to_string()),
        })
    });
    json!({
        "headline": state.headline,
        "findings": findings.collect::<Vec<_>>(),
        "nodes": nodes.collect::<Vec<_>>(),
        "edges": edges.collect::<Vec<_>>(),
        "hidden_nodes": graph.nodes.len() - kept.len(),
    })
}

fn clip_texts(value: &mut Value, limit: usize) {
    match value {
        Value::String(text) if text.len() > limit => *text = clip(text, limit),
        Value::Array(items) => items.iter_mut().for_each(|item| clip_texts(item, limit)),
        Value::Object(fields) => fields
            .values_mut()
            .for_each(|field| clip_texts(field, limit)),
        _ => {}
    }
}
