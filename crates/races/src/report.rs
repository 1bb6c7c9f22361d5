//! The findings, as data and in words.

use crate::case::{Case, MOST_BUFFER_BYTES, Verdict};
use crate::finder::{MOST_PAIRS, MOST_TOUCHES, Placed};
use crate::program::Program;
use crate::search::{self, Search};
use crate::work::{Kind, Touch};
use hsatap_analysis::arguments::BufferLabel;
use hsatap_analysis::sites::Location;
use hsatap_trace::short_names::short_name;
use hsatap_trace::text::count;
use hsatap_trace::{Access, Text, units};
use serde::Serialize;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Grade {
    Confirmed,
    Likely,
    Possible,
}

#[derive(Serialize)]
pub struct Report {
    pub summary: String,
    pub races: Vec<Race>,
    /// How often the program was run.
    pub runs: u32,
    pub operations: u64,
    pub dropped: Dropped,
    /// Sentences on what could not be seen.
    pub limits: Vec<String>,
}

/// Counts of suspects.
#[derive(Default, Serialize)]
pub struct Dropped {
    pub irreversible: u64,
    pub disjoint: u64,
}

#[derive(Serialize)]
pub struct Race {
    pub grade: Grade,
    pub pid: u32,
    pub rank: Option<u32>,
    /// In the order of submission.
    pub first: Operation,
    pub second: Operation,
    pub buffer: BufferLabel,
    pub evidence: String,
    pub fix: String,
}

#[derive(Serialize)]
pub struct Operation {
    /// A kernel's short name, or else the HIP function.
    pub name: String,
    pub call: Text,
    pub stream: u32,
    /// HIP's number for its GPU.
    pub device: u32,
    pub graph: Option<u32>,
    pub node: Option<u32>,
    pub site: Option<Arc<Location>>,
    /// For a kernel, the number of the argument that points into the buffer.
    pub argument: Option<u32>,
    pub offset: u64,
    pub access: Access,
}

impl Report {
    pub fn new(search: &Search, shows_possible: bool) -> Self {
        let mut subjects = BTreeMap::<_, Vec<&Case>>::new();
        for entry in &search.cases {
            subjects
                .entry(search::subject(entry))
                .or_default()
                .push(&entry.1);
        }
        let (mut races, mut dropped, mut untried) = (Vec::new(), Dropped::default(), 0);
        for ((program, _), cases) in &subjects {
            let was_tried = cases.iter().any(|it| it.verdict != Verdict::Untried);
            let telling = cases
                .iter()
                .filter(|it| it.verdict != Verdict::Untried || !was_tried);
            untried += u64::from(!was_tried);
            match telling
                .filter_map(|it| Some((grade(it)?, it)))
                .min_by_key(|it| it.0)
            {
                Some((grade, case)) => races.push((
                    case.pair.sides[0].number,
                    Race::new(&search.programs[*program], grade, case, cases),
                )),
                None if cases.iter().any(|it| it.verdict == Verdict::Blocked) => {
                    dropped.irreversible += 1
                }
                None => dropped.disjoint += 1,
            }
        }
        races.sort_by_key(|(number, it)| (it.grade, it.pid, *number));
        let mut races = Vec::from_iter(races.into_iter().map(|it| it.1));
        let operations = search.programs.iter().map(|it| it.finder.operations).sum();
        let summary = summary(&races, &dropped, operations, search.runs, shows_possible);
        races.retain(|it| shows_possible || it.grade != Grade::Possible);
        Self {
            summary,
            races,
            runs: search.runs,
            operations,
            dropped,
            limits: limits(&search.programs, untried),
        }
    }
}

/// Nothing if it is dropped.
fn grade(case: &Case) -> Option<Grade> {
    match case.verdict {
        Verdict::Changed { .. } => Some(Grade::Confirmed),
        Verdict::Untried | Verdict::Untold(_) if case.is_known() => Some(Grade::Likely),
        Verdict::Untried | Verdict::Untold(_) | Verdict::Same => Some(Grade::Possible),
        Verdict::Blocked | Verdict::Disjoint => None,
    }
}

fn summary(
    races: &[Race],
    dropped: &Dropped,
    operations: u64,
    runs: u32,
    shows_possible: bool,
) -> String {
    let [confirmed, likely, possible] = [Grade::Confirmed, Grade::Likely, Grade::Possible]
        .map(|grade| races.iter().filter(|it| it.grade == grade).count() as u64);
    let hint = if possible > 0 && !shows_possible {
        " (--possible shows them)"
    } else {
        ""
    };
    let mut text = format!(
        "Among {}, in {}: {} confirmed, {likely} likely and {possible} possible{hint}.",
        count(operations, "operation"),
        count(runs.into(), "run"),
        count(confirmed, "pair"),
    );
    let reasons = [
        (dropped.irreversible, "could not be reversed"),
        (dropped.disjoint, "touched different bytes"),
    ];
    for (pairs, reason) in reasons.into_iter().filter(|it| it.0 != 0) {
        text += &format!(" Dropped: {} that {reason}.", count(pairs, "pair"));
    }
    text
}

fn limits(programs: &[Program], untried: u64) -> Vec<String> {
    let sum = |of: fn(&Program) -> u64| Some(programs.iter().map(of).sum()).filter(|&it| it != 0);
    let always = [
        "Pointers that are stored in device memory, and global variables.".into(),
        "The host's own accesses, and a missing wait between host threads.".into(),
        format!(
            "Of a buffer above {} MiB, all but that much from each pointer on.",
            MOST_BUFFER_BYTES >> 20
        ),
        "Code that this run did not reach.".into(),
    ];
    let here = [
        (untried != 0).then(|| format!("The other order of {}; raise --runs.", count(untried, "pair"))),
        sum(|it| it.unseen_kernels).map(|it| format!("{} whose stream or arguments are unknown.", count(it, "kernel"))),
        sum(|it| it.unseen_graphs).map(|it| format!("The branches of {}, whose kernels are not all known as nodes.", count(it, "launched graph"))),
        sum(|it| it.finder.is_partial.into()).map(|_| {
            format!("Pairs beyond the first {}, or far apart: behind {MOST_TOUCHES} other touches of their buffer, or fewer in a long run.", units::count(MOST_PAIRS as u64))
        }),
    ];
    here.into_iter().flatten().chain(always).collect()
}

impl Race {
    /// `all` are the cases of the same two operations.
    fn new(program: &Program, grade: Grade, case: &Case, all: &[&Case]) -> Self {
        let (pair, process) = (&case.pair, &program.trace.process);
        let [first, user] =
            [0, 1].map(|side| Operation::new(program, &pair.sides[side], &pair.touches[side]));
        let label = |touch: &Touch| {
            touch
                .buffer
                .map(|it| BufferLabel::new(it, |context| program.site(context)))
        };
        let reuse = pair.free.as_ref().map(|_| {
            format!(
                "The pool gave the memory to `{}`{}. ",
                user.name,
                user.line()
            )
        });
        let evidence = reuse.unwrap_or_default()
            + &match case.verdict {
                Verdict::Changed { area, bytes } => {
                    let touch = &case.areas[area].touch;
                    let place = match label(touch) {
                        Some(_) if touch.buffer == pair.touches[0].buffer => "that buffer".into(),
                        Some(buffer) => buffer.to_string(),
                        None => "what was copied to the host".into(),
                    };
                    format!(
                        "With `{}` held until `{}` had ended, {} of {place} came out differently.",
                        first.name,
                        user.name,
                        count(bytes, "byte")
                    )
                }
                Verdict::Same => "Both orders gave the same bytes this time.".into(),
                Verdict::Untold(why) => format!("No rerun could tell, since {why}."),
                _ => "No rerun was left for it; raise --runs.".into(),
            };
        let second = pair.free.as_ref().map_or(user, |free| {
            Operation::new(program, free, &free.work.touches[0])
        });
        let is_one_launch = pair.sides[0].number == pair.sides[1].number;
        let mut fix = match (is_one_launch, pair.sides[0].work.kind) {
            (true, _) => format!("Add an edge from `{}` to `{}`", first.name, second.name),
            (_, Kind::Free) => format!("Free the buffer only once `{}` has ended", second.name),
            _ => format!(
                "Before `{}`, make {} wait for an event recorded after `{}`",
                second.name,
                second.stream_name(),
                first.name
            ),
        };
        let signatures = |it: &Case| it.pair.sides.each_ref().map(|it| it.work.signature);
        let is_opposite =
            |it: &&Case| signatures(it)[0] != signatures(case)[0] && self::grade(it).is_some();
        if !is_one_launch && all.iter().any(is_opposite) {
            fix += &format!(
                ". Before the next `{}`, make {} wait for one recorded after `{}`",
                first.name,
                first.stream_name(),
                second.name
            );
        }
        let buffer = label(&pair.touches[0]).unwrap_or_default();
        Self {
            grade,
            pid: process.pid,
            rank: process.rank,
            first,
            second,
            buffer,
            evidence,
            fix: fix + ".",
        }
    }
}

impl Operation {
    fn new(program: &Program, placed: &Placed, touch: &Touch) -> Self {
        let (trace, work) = (&program.trace, &placed.work);
        let context = trace.context(work.context).unwrap_or_default();
        let (call, is_kernel) = (trace.text(context.function), work.kind == Kind::Kernel);
        Self {
            name: if is_kernel {
                short_name(trace.kernel_name(work.launch))
            } else {
                call.to_string()
            },
            call,
            stream: placed.stream.number,
            device: placed.stream.device,
            graph: work.node.map(|_| context.graph),
            node: work.node.map(|it| it + 1),
            site: program.site(work.context),
            argument: is_kernel.then_some(touch.argument),
            offset: touch.address - touch.buffer.map_or(0, |it| it.address),
            access: touch.access,
        }
    }

    fn stream_name(&self) -> String {
        match self.stream {
            0 => "the default stream".into(),
            number => format!("stream {number}"),
        }
    }

    fn line(&self) -> String {
        self.site
            .as_ref()
            .map(|it| format!(" at {}", it.place()))
            .unwrap_or_default()
    }

    /// Its name, stream and line, and what it does with the buffer.
    pub fn describe(&self, names_device: bool) -> String {
        let node = self
            .graph
            .zip(self.node)
            .map(|(graph, node)| format!(" (graph {graph}, node {node})"));
        let device = names_device.then(|| format!(" of device {}", self.device));
        let verb = match self.access {
            _ if &*self.call == "hipFreeAsync" => "frees it",
            Access::Read => "reads it",
            Access::Written => "writes it",
            Access::Unknown => "gets it",
        };
        let from = (self.offset != 0).then(|| format!(" from byte {}", units::count(self.offset)));
        let argument = self.argument.map(|number| format!(" in argument {number}"));
        let [node, device, from, argument] =
            [node, device, from, argument].map(Option::unwrap_or_default);
        format!(
            "`{}`{node} on {}{device}{}, which {verb}{from}{argument}",
            self.name,
            self.stream_name(),
            self.line()
        )
    }
}
