//! `hsatap order`.

use std::io;

use hsatap_analysis::arguments::ArgumentLabel;
use hsatap_analysis::labels::{Labeller, Labels};
use hsatap_analysis::order::{Completion, Completions, Reason};
use hsatap_analysis::sites::Location;
use hsatap_analysis::{Scope, names};
use hsatap_trace::text::{direction, printable};

use crate::filter::FilterArgs;
use crate::{Context, input, page, units};

/// A name is not cut shorter than this; the line overflows instead.
const SHORTEST_NAME: usize = 16;

/// List kernels in the order in which they completed
///
/// The Order column says why a kernel completed after the one before it in its process. `queue`
/// and `dependency` mean that the program forced this. `later` means that it was submitted after
/// the other had ended, `serialised` that hsatap chose the order, and `chance` that nothing did.
///
/// After that, `=` marks kernels that ended on the same tick, and `!` one that was overtaken by a
/// kernel submitted after it.
///
/// Under each kernel stand its arguments, if they were recorded with `hsatap run --arguments`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    trace: input::TraceArg,
    /// Print one JSON object for each kernel
    #[arg(long)]
    json: bool,
    /// Give the whole stack of each launch, and not only your own line
    #[arg(long)]
    stack: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

/// A line of `--json`.
#[derive(serde::Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    kernel: Completion<'a>,
    #[serde(flatten)]
    labels: Labels,
    arguments: Option<Vec<ArgumentLabel>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stack: Option<Vec<Location>>,
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<u8> {
    let filter = args.filter.into_filter()?;
    let run = args.trace.open(context)?;
    let scope = Scope::new(&run, &filter);
    let mut labeller = Labeller::new(&scope);
    let lines = Completions::new(&scope).map(|kernel| Line {
        labels: labeller.labels(kernel.process, kernel.queue, &kernel.packet),
        arguments: labeller.arguments(kernel.process, &kernel.packet),
        stack: args
            .stack
            .then(|| labeller.stack(kernel.process, kernel.packet.context)),
        kernel,
    });
    let mut completions = lines.peekable();
    if completions.peek().is_none() {
        context.note(scope.empty_reason());
    } else if args.json {
        completions.try_for_each(|kernel| page::json_line(context, &kernel))?;
    } else {
        let mut listing = Listing::begin(&scope, context)?;
        completions.try_for_each(|kernel| listing.add(&kernel, context))?;
        listing.end(&scope, context);
    }
    for note in scope.limits() {
        context.note(note);
    }
    Ok(0)
}

/// Lines of fixed columns, since a table would have to hold all of its rows.
struct Listing {
    start_ns: u64,
    shows_pid: bool,
    /// That of the longest name, if there are several hosts.
    host_width: Option<usize>,
    shows_stream: bool,
    listed: u64,
    has_marks: bool,
    first_gpu: Option<(usize, u32)>,
    has_several_gpus: bool,
}

impl Listing {
    fn begin(scope: &Scope, context: &mut Context) -> io::Result<Self> {
        let hosts = scope.processes.iter().map(|view| &view.trace.process.host);
        let widths = hosts.map(|host| printable(&**host).chars().count().max("Host".len()));
        let listing = Self {
            host_width: widths.max().filter(|_| scope.has_several_hosts()),
            start_ns: scope.start_ns,
            shows_pid: scope.processes.len() > 1,
            shows_stream: scope.knows_streams(),
            listed: 0,
            has_marks: false,
            first_gpu: None,
            has_several_gpus: false,
        };
        let figures = listing.figures([
            "End (s)", "Took", "Host", "Pid", "GPU", "Stream", "Queue", "Packet", "Order", "",
        ]);
        writeln!(context.out, "{figures}Kernel")?;
        Ok(listing)
    }

    fn figures(
        &self,
        [
            end,
            took,
            host,
            pid,
            gpu,
            stream,
            queue,
            packet,
            order,
            marks,
        ]: [&str; 10],
    ) -> String {
        let host = (self.host_width).map_or(String::new(), |width| format!(" {host:>width$}"));
        let pid = if self.shows_pid {
            format!(" {pid:>7}")
        } else {
            String::new()
        };
        let stream = match self.shows_stream {
            true => format!(" {stream:>6}"),
            false => String::new(),
        };
        format!(
            "{end:>12} {took:>8}{host}{pid} {gpu:>3}{stream} {queue:>5} {packet:>7}  {order:<10} {marks:<2} "
        )
    }

    fn add(&mut self, line: &Line, context: &mut Context) -> io::Result<()> {
        let Line {
            kernel,
            labels,
            arguments,
            stack,
        } = line;
        let end = kernel.common_end_ns.saturating_sub(self.start_ns);
        let marks = [(kernel.tie, "="), (kernel.overtaken_by.is_some(), "!")];
        let marks: String = marks
            .iter()
            .filter(|mark| mark.0)
            .map(|mark| mark.1)
            .collect();
        let figures = self.figures([
            &format!("{}.{:09}", end / 1_000_000_000, end % 1_000_000_000),
            &units::duration(kernel.end_ns - kernel.start_ns),
            &printable(kernel.host),
            &kernel.pid.to_string(),
            &kernel.gpu.to_string(),
            &labels.stream.map_or("-".into(), |it| it.to_string()),
            &kernel.queue.to_string(),
            &kernel.dispatch.to_string(),
            kernel.order.map_or("", word),
            &marks,
        ]);
        let room = context.width.map_or(usize::MAX, |width| {
            usize::from(width)
                .saturating_sub(figures.chars().count())
                .max(SHORTEST_NAME)
        });
        let mut name = names::clip(&printable(kernel.short_name), room);
        for remark in remarks(kernel, labels) {
            let longer = format!("{name}  {}", printable(&remark));
            if longer.chars().count() <= room {
                name = longer;
            }
        }
        let gpu = (kernel.process, kernel.gpu);
        self.has_several_gpus |= *self.first_gpu.get_or_insert(gpu) != gpu;
        self.has_marks |= !marks.is_empty();
        self.listed += 1;
        writeln!(context.out, "{figures}{name}")?;
        for argument in arguments.iter().flatten() {
            writeln!(context.out, "    {}", printable(&argument.to_string()))?;
        }
        let mut frames = stack.iter().flatten();
        frames.try_for_each(|frame| writeln!(context.out, "    {}", printable(&frame.to_string())))
    }

    fn end(&self, scope: &Scope, context: &mut Context) {
        if self.has_marks {
            context.note("= ended on the same tick as its neighbour; ! was overtaken by a kernel submitted after it");
        }
        if self.has_several_gpus {
            context.note("the order between GPUs is only as exact as their clocks; `hsatap report` states the error");
        }
        let submitted = scope.run.accounting().submitted;
        if self.listed < submitted {
            let [listed, submitted] = [self.listed, submitted].map(units::count);
            context.note(format!(
                "listed {listed} of {submitted} kernels; the rest have no times, or were filtered out or overwritten"
            ));
        }
    }
}

/// What follows a kernel's name, as far as there is room.
fn remarks(kernel: &Completion, labels: &Labels) -> impl Iterator<Item = String> {
    let inferred = if labels.range_inferred {
        " (inferred)"
    } else {
        ""
    };
    let remarks = [
        labels.copy.map(|it| {
            format!(
                "{} from {}",
                units::bytes(it.bytes),
                direction(it.source, it.destination)
            )
        }),
        labels.collective.as_ref().map(ToString::to_string),
        labels.graph.map(|node| node.to_string()),
        kernel
            .range
            .as_ref()
            .map(|range| format!("in {range}{inferred}")),
        labels
            .site
            .as_ref()
            .map(|site| format!("at {}", site.place())),
    ];
    remarks.into_iter().flatten()
}

fn word(reason: Reason) -> &'static str {
    match reason {
        Reason::Queue => "queue",
        Reason::Dependency => "dependency",
        Reason::SubmittedLater => "later",
        Reason::Serialized => "serialised",
        Reason::Chance => "chance",
        Reason::Unknown => "unknown",
    }
}
