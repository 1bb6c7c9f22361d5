//! `hsatap diff`.

use std::io;
use std::path::PathBuf;

use anyhow::{bail, ensure};
use hsatap_analysis::diff::{self, Change, Completed, Diff, OrderDifference, Unmatched, Verdict};
use hsatap_analysis::order::Reason;

use crate::filter::{FilterArgs, ReportArgs};
use crate::page::{self, Page};
use crate::table::Column::{self, Label, Name, Number};
use crate::units::{count, duration};
use crate::{Context, input};

/// The exit status when something is slower than `--fail-above` allows.
const SLOWER: u8 = 1;

/// Show what changed between two runs in time, counts and completion order
#[derive(clap::Args)]
pub struct Args {
    /// The earlier run: a trace file, a folder of them, FOLDER@N, or a rocprofv3 kernel_trace.csv
    a: PathBuf,
    /// The run to judge
    b: PathBuf,
    /// End with status 1 if a kernel or the step is this much slower in B beyond noise, such as 5%
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    fail_above: Option<f64>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    filter: FilterArgs,
}

fn parse_percent(text: &str) -> Result<f64, String> {
    let (number, has_sign) = match text.trim().strip_suffix('%') {
        Some(number) => (number.trim(), true),
        None => (text.trim(), false),
    };
    match number.replace(',', ".").parse::<f64>() {
        Ok(share) if !has_sign && share > 0.0 && share < 1.0 => Err(format!(
            "this could be a fraction or a percentage; write it with a % sign, such as {share}%"
        )),
        Ok(percent) if percent >= 0.0 && percent.is_finite() => Ok(percent),
        _ => Err("expected a percentage of 0 or more, such as 5%".into()),
    }
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<u8> {
    let filter = args.filter.into_filter()?;
    let (a, b) = (
        input::open(&args.a, context)?,
        input::open(&args.b, context)?,
    );
    let diff = diff::compare([&a, &b], &filter, &args.report.options());
    for (path, reason) in [&args.a, &args.b].into_iter().zip(&diff.empty_reasons) {
        if let Some(reason) = reason {
            bail!("nothing to compare in {}: {reason}", path.display());
        }
    }
    if args.json {
        page::json_line(context, &diff)?;
    } else {
        print(&diff, &mut Page::new(context, args.report.rows()))?;
    }
    args.fail_above
        .map_or(Ok(0), |limit| gate(&diff, limit, context))
}

fn gate(diff: &Diff, limit: f64, context: &mut Context) -> anyhow::Result<u8> {
    // A gate that can judge nothing must not pass.
    ensure!(
        diff.kernels
            .iter()
            .any(|row| row.change.verdict != Verdict::TooFewCalls),
        "--fail-above needs a kernel that was timed at least {} times in both runs; trace more iterations",
        diff::MIN_CALLS
    );
    let slower = diff.slower_than(limit);
    for (name, change) in &slower {
        context.note(format!(
            "{name} is {:.1}% slower, and at least {:.1}% beyond noise; the limit is {limit}%",
            change.percent, change.certain_percent
        ));
    }
    Ok(if slower.is_empty() { 0 } else { SLOWER })
}

fn print(diff: &Diff, page: &mut Page) -> io::Result<()> {
    page.list("Findings", &findings(diff))?;
    let step = diff.step.iter().map(|step| cells(step, "(step)".into()));
    let kernels = diff
        .kernels
        .iter()
        .map(|row| cells(&row.change, row.name.short_name.clone()));
    page.table("Median times", COLUMNS, step.chain(kernels))?;
    let shapes = diff.shapes.iter();
    let shapes = shapes.map(|row| {
        cells(
            &row.change,
            format!("{} {}", row.kernel, page::dimensions(row.grid)),
        )
    });
    page.table("Launch shapes that changed", COLUMNS, shapes)?;
    let positions = diff.positions.iter();
    let positions =
        positions.map(|row| cells(&row.change, format!("{}: {}", row.position, row.kernel)));
    page.table("Positions in the step that changed", COLUMNS, positions)?;
    let recounted = diff
        .kernels
        .iter()
        .filter(|row| row.change.calls[0] != row.change.calls[1]);
    page.table(
        "Changed numbers of calls",
        [Number("A"), Number("B"), Name("Kernel")],
        recounted.map(|row| {
            [
                count(row.change.calls[0]),
                count(row.change.calls[1]),
                row.name.short_name.clone(),
            ]
        }),
    )?;
    let unmatched = |row: &Unmatched| {
        [
            count(row.calls),
            duration(row.total_ns),
            row.name.short_name.clone(),
        ]
    };
    for (title, rows) in [("Added in B", &diff.added), ("Lost in B", &diff.lost)] {
        page.table(
            title,
            [Number("Calls"), Number("Total"), Name("Kernel")],
            rows.iter().map(unmatched),
        )?;
    }
    page.list("Notes", &diff.notes)
}

const COLUMNS: [Column; 6] = [
    Number("A"),
    Number("B"),
    Number("Change"),
    Number("Noise"),
    Label("Verdict"),
    Name("Kernel"),
];

fn cells(change: &Change, name: String) -> [String; 6] {
    let verdict = match change.verdict {
        Verdict::Slower => "slower",
        Verdict::Faster => "faster",
        Verdict::WithinNoise => "noise",
        Verdict::TooFewCalls => "few calls",
    };
    let [a, b] = change.p50_ns.map(duration);
    [
        a,
        b,
        format!("{:+.1}%", change.percent),
        format!("±{:.1}%", change.noise_percent),
        verdict.into(),
        name,
    ]
}

fn findings(diff: &Diff) -> Vec<String> {
    let sentence = |subject: &str, change: &Change| {
        let [a, b] = change.p50_ns.map(duration);
        format!("{subject} went from {a} to {b} ({:+.1}%).", change.percent)
    };
    let mut findings = Vec::new();
    findings.extend(
        diff.step
            .filter(Change::is_clear)
            .map(|step| sentence("The step", &step)),
    );
    let kernels = diff
        .kernels
        .iter()
        .filter(|row| row.change.is_clear())
        .take(3);
    findings.extend(kernels.map(|row| sentence(&row.name.short_name, &row.change)));
    let shape = diff.shapes.first().filter(|_| findings.is_empty());
    findings
        .extend(shape.map(|row| sentence(&format!("One shape of {}", row.kernel), &row.change)));
    let position = diff.positions.iter().find(|row| diff.stands_out(row));
    let position = position.filter(|_| shape.is_none());
    findings.extend(position.map(|row| sentence(&row.describe(), &row.change)));
    if findings.is_empty() {
        findings.push("No time changed beyond noise.".into());
    }
    if let Some([a, b]) = diff.kernels_per_step.filter(|[a, b]| a != b) {
        findings.push(format!("A step had {a} kernels and now has {b}."));
    }
    if !diff.added.is_empty() || !diff.lost.is_empty() {
        findings.push(format!(
            "Kernels added: {}; lost: {}.",
            diff.added.len(),
            diff.lost.len()
        ));
    }
    let order = diff.first_order_difference.as_ref();
    findings.push(order.map_or(
        "Kernels completed in the same order.".into(),
        describe_order,
    ));
    findings
}

fn describe_order(difference: &OrderDifference) -> String {
    let side = |kernel: &Option<Completed>| match kernel {
        None => "no more kernels".into(),
        Some(kernel) => {
            let luck = if kernel.next_order == Some(Reason::Chance) {
                ", ahead of the next by chance"
            } else {
                ""
            };
            format!(
                "{} (queue {}, packet {}{luck})",
                kernel.name.short_name, kernel.queue, kernel.dispatch
            )
        }
    };
    let whose = match difference.rank {
        Some(rank) => format!(" of rank {rank}"),
        None if difference.is_one_of_many => {
            format!(" of A's pid {} on {}", difference.pid, difference.host)
        }
        None => String::new(),
    };
    format!(
        "The order first differs at completion {}{}: A has {} and B has {}.",
        count(difference.position),
        whose,
        side(&difference.a),
        side(&difference.b)
    )
}
