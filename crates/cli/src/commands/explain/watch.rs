//! The live view.

use std::io::{self, IsTerminal};

use anyhow::Result;
use hsatap_explain::Explanation;

use super::{Args, Explainer, json};
use crate::follow::Follower;
use crate::table::{Column, Table};
use crate::{Context, units};

/// The most queues in the view.
const ROWS: usize = 16;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// Shows one explanation after another until no process runs, and returns the last.
pub fn watch(
    mut explanation: Explanation,
    (mut follower, mut explainer): (Follower, Explainer),
    args: &Args,
    context: &mut Context,
) -> Result<Explanation> {
    let on_terminal = context.width.is_some() && io::stdout().is_terminal();
    loop {
        if args.json {
            writeln!(context.out, "{}", json::object(&explanation))?;
        } else {
            let clear = if on_terminal { CLEAR_SCREEN } else { "" };
            writeln!(
                context.out,
                "{clear}{}\n\n{explanation:#}",
                queues(&explanation, context.width)
            )?;
        }
        context.out.flush()?;
        if !follower.is_running() || !follower.next_look(args.interval, || false)? {
            return Ok(explanation);
        }
        explanation = explainer.explain(&follower)?;
    }
}

fn queues(explanation: &Explanation, width: Option<u16>) -> String {
    use Column::{Label, Name, Number};
    let mut table = Table::new([
        Label("Process"),
        Number("GPU"),
        Number("Queue"),
        Number("Kernels/s"),
        Number("Unfinished"),
        Number("For"),
        Name("Now"),
    ]);
    let queues = explanation.queues_by_urgency();
    for queue in queues.iter().take(ROWS) {
        let process = &explanation.processes[queue.process];
        table.row([
            process
                .rank
                .map_or(process.label.clone(), |rank| format!("rank {rank}")),
            queue.gpu.to_string(),
            queue.queue.to_string(),
            units::count(queue.kernels_per_second),
            units::count(queue.unfinished),
            queue.age_ns.map_or("-".into(), units::duration),
            format!(
                "{}{}",
                if queue.stuck { "STUCK: " } else { "" },
                queue.activity
            ),
        ]);
    }
    match queues.len().saturating_sub(ROWS) {
        0 => table.render(width),
        more => format!(
            "{}\n({more} more; choose with --gpu, --pid or --rank)",
            table.render(width)
        ),
    }
}
