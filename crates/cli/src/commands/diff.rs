//! `hsatap diff`.

use std::io;
use std::path::PathBuf;

use anyhow::bail;
use hsatap_analysis::diff::{
    self, Basis, Cause, Change, Completed, Diff, OrderDifference, Overall, Unmatched, Verdict, What,
};
use hsatap_analysis::order::Reason;

use crate::filter::{FilterArgs, ReportArgs};
use crate::page::{self, Page};
use crate::table::Column::{self, Label, Name, Number};
use crate::units::{count, duration};
use crate::{Context, input};

/// The exit status when B is slower than `--fail-above` allows.
const SLOWER: u8 = 1;
/// A cause is listed if it is at least this part of the larger run, and a finding at this part of the change.
const LISTED: u64 = 10_000;
const FOUND: u64 = 10;

/// Say whether run B is slower than run A, and why
#[derive(clap::Args)]
pub struct Args {
    /// The earlier run: a trace file, a folder of them, FOLDER@N, or another profiler's file
    a: PathBuf,
    /// The run to judge
    b: PathBuf,
    /// End with status 1 if B is this much slower overall, such as 5%, and with 2 if the runs cannot be compared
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
    let Some(overall) = &diff.overall else {
        bail!("the runs have no process to compare")
    };
    // A gate that can judge nothing must not pass.
    if let Some(reason) = &overall.reason {
        bail!("the runs cannot be compared: {reason}");
    }
    let (percent, noise) = (overall.percent, overall.noise_percent);
    if diff.is_slower_than(limit) {
        let cause = diff.causes.iter().max_by_key(|it| it.change_ns);
        let cause = cause.map_or(String::new(), |it| {
            format!(", most of all through {}", it.what.describe())
        });
        context.note(format!(
            "B is {percent:.1}% slower{cause}; the limit is {limit}%"
        ));
        return Ok(SLOWER);
    }
    if percent > limit {
        context.note(format!(
            "B took {percent:.1}% longer, but noise could account for {noise:.1}%; trace more steps"
        ));
    }
    Ok(0)
}

fn print(diff: &Diff, page: &mut Page) -> io::Result<()> {
    page.list("Findings", &findings(diff))?;
    if let Some(overall) = &diff.overall {
        let is_listed = |it: &&Cause| {
            it.change_ns.unsigned_abs() > overall.before_ns.max(overall.after_ns) / LISTED
        };
        let cells = |it: &Cause| {
            [
                signed(it.change_ns),
                format!(
                    "{:+.1}%",
                    100.0 * it.change_ns as f64 / overall.before_ns.max(1) as f64
                ),
                it.what.describe(),
            ]
        };
        for (title, column, causes) in [
            ("The change by cause", "Cause", &diff.causes),
            ("The change by range", "Range", &diff.ranges),
        ] {
            page.table(
                title,
                [Number("Change"), Number("Of A"), Name(column)],
                causes.iter().filter(is_listed).map(cells),
            )?;
        }
    }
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
        Verdict::TooFewCalls | Verdict::Incomparable => "few calls",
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

fn signed(ns: i64) -> String {
    format!(
        "{}{}",
        if ns < 0 { '-' } else { '+' },
        duration(ns.unsigned_abs())
    )
}

fn overall_findings(overall: &Overall, diff: &Diff) -> Vec<String> {
    if let Some(reason) = &overall.reason {
        return vec![format!("The runs cannot be compared: {reason}.")];
    }
    let (percent, steps) = (overall.percent, count(overall.steps));
    let answer = match overall.verdict {
        Verdict::Slower => format!("B is {percent:.1}% slower"),
        Verdict::Faster => format!("B is {:.1}% faster", -percent),
        _ => format!(
            "B is as fast as A, within noise ({percent:+.1}% ±{:.1}%)",
            overall.noise_percent
        ),
    };
    let work = match (overall.basis, overall.steps) {
        (Basis::Steps, 1) => "one step and the GPU time outside it take".into(),
        (Basis::Steps, _) => format!("{steps} steps and the GPU time outside them take"),
        (Basis::Run, _) => "the whole run takes".into(),
        (Basis::Kernels, _) => "for the same work, the kernels take".into(),
    };
    let whose = match overall.rank {
        _ if !overall.is_one_of_many => String::new(),
        Some(rank) => format!(", on the slowest rank, {rank}"),
        None => format!(
            ", on the slowest process, pid {} on {}",
            overall.pid, overall.host
        ),
    };
    let [before, after] = [overall.before_ns, overall.after_ns].map(duration);
    let mut findings = vec![format!(
        "{answer}: {work} {before} in A and {after} in B{whose}."
    )];
    let change_ns = overall.after_ns.abs_diff(overall.before_ns);
    let largest = |causes: &[Cause]| {
        let is_worth_naming = |it: &&Cause| {
            it.change_ns.unsigned_abs() * FOUND >= change_ns
                && it.what != What::Noise
                && overall.verdict != Verdict::WithinNoise
        };
        let parts = causes.iter().filter(is_worth_naming).take(3);
        Vec::from_iter(
            parts.map(|it| format!("{} from {}", signed(it.change_ns), it.what.describe())),
        )
        .join("; ")
    };
    for (lead, parts) in [
        ("Why", largest(&diff.causes)),
        ("By range", largest(&diff.ranges)),
    ] {
        findings.extend((!parts.is_empty()).then(|| format!("{lead}: {parts}.")));
    }
    let [in_a, in_b] = overall.stalls_ns;
    if in_a.max(in_b) > overall.before_ns / FOUND {
        findings.push(format!(
            "Rare stalls are left out of that: {} in A and {} in B.",
            duration(in_a),
            duration(in_b)
        ));
    }
    findings
}

fn findings(diff: &Diff) -> Vec<String> {
    let sentence = |subject: &str, change: &Change| {
        let [a, b] = change.p50_ns.map(duration);
        format!("{subject} went from {a} to {b} ({:+.1}%).", change.percent)
    };
    let mut findings = Vec::from_iter(
        diff.overall
            .iter()
            .flat_map(|it| overall_findings(it, diff)),
    );
    let kernels = diff.kernels.iter().filter(|row| row.change.is_clear());
    let mut changed = Vec::from_iter(
        kernels
            .take(3)
            .map(|row| sentence(&row.name.short_name, &row.change)),
    );
    let shape = diff.shapes.first().filter(|_| changed.is_empty());
    changed.extend(shape.map(|row| sentence(&format!("One shape of {}", row.kernel), &row.change)));
    let position = diff.positions.iter().find(|row| diff.stands_out(row));
    let position = position.filter(|_| shape.is_none());
    changed.extend(position.map(|row| sentence(&row.describe(), &row.change)));
    findings.extend(changed);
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
