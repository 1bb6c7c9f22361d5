//! `hsatap order`.

use std::io;

use hsatap_analysis::order::{Completion, Completions, Reason};
use hsatap_analysis::{Scope, names};
use hsatap_trace::text::printable;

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
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    trace: input::TraceArg,
    /// Print one JSON object for each kernel
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: FilterArgs,
}

pub fn run(args: Args, context: &mut Context) -> anyhow::Result<u8> {
    let filter = args.filter.into_filter()?;
    let run = args.trace.open(context)?;
    let scope = Scope::new(&run, &filter);
    let mut completions = Completions::new(&scope).peekable();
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
    listed: u64,
    has_marks: bool,
    first_gpu: Option<(u32, u32)>,
    has_several_gpus: bool,
}

impl Listing {
    fn begin(scope: &Scope, context: &mut Context) -> io::Result<Self> {
        let listing = Self {
            start_ns: scope.start_ns,
            shows_pid: scope.processes.len() > 1,
            listed: 0,
            has_marks: false,
            first_gpu: None,
            has_several_gpus: false,
        };
        let figures = listing.figures([
            "End (s)", "Took", "Pid", "GPU", "Queue", "Packet", "Order", "",
        ]);
        writeln!(context.out, "{figures}Kernel")?;
        Ok(listing)
    }

    fn figures(&self, [end, took, pid, gpu, queue, packet, order, marks]: [&str; 8]) -> String {
        let pid = if self.shows_pid {
            format!(" {pid:>7}")
        } else {
            String::new()
        };
        format!("{end:>12} {took:>8}{pid} {gpu:>3} {queue:>5} {packet:>7}  {order:<10} {marks:<2} ")
    }

    fn add(&mut self, kernel: &Completion, context: &mut Context) -> io::Result<()> {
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
            &kernel.pid.to_string(),
            &kernel.gpu.to_string(),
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
        if let Some(range) = &kernel.range {
            let with_range = format!("{name}  in {}", printable(&**range));
            name = if with_range.chars().count() <= room {
                with_range
            } else {
                name
            };
        }
        let gpu = (kernel.pid, kernel.gpu);
        self.has_several_gpus |= *self.first_gpu.get_or_insert(gpu) != gpu;
        self.has_marks |= !marks.is_empty();
        self.listed += 1;
        writeln!(context.out, "{figures}{name}")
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
