//! Output made of paragraphs and titled tables, or of JSON.

use std::io;

use hsatap_analysis::names;
use hsatap_trace::text::printable;
use serde::Serialize;

use crate::table::{Column, Table};
use crate::{Context, units};

/// Writes a value as one line of JSON.
pub fn json_line(context: &mut Context, value: &impl Serialize) -> anyhow::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(context.out.write_all(&line)?)
}

/// A grid or workgroup size without its trailing ones: `1024`, `16x16`.
pub fn dimensions(sizes: [u32; 3]) -> String {
    let used = sizes.iter().rposition(|&size| size > 1).unwrap_or(0) + 1;
    sizes.map(|size| size.to_string())[..used].join("x")
}

/// Text for people, made safe for a terminal and fitted to its width.
pub struct Page<'a, 'b> {
    context: &'a mut Context<'b>,
    /// The most rows of a table.
    rows: usize,
    is_blank: bool,
}

impl<'a, 'b> Page<'a, 'b> {
    pub fn new(context: &'a mut Context<'b>, rows: usize) -> Self {
        Self {
            context,
            rows,
            is_blank: true,
        }
    }

    /// Whether a table of this many rows is shown whole.
    pub fn fits(&self, rows: usize) -> bool {
        rows <= self.rows
    }

    /// Begins a section.
    pub fn heading(&mut self, title: &str) -> io::Result<()> {
        if !std::mem::take(&mut self.is_blank) {
            writeln!(self.context.out)?;
        }
        self.text(title)
    }

    pub fn text(&mut self, text: &str) -> io::Result<()> {
        self.wrapped(text, "", "")
    }

    /// A section of bullet points, unless there are none.
    pub fn list(&mut self, title: &str, items: &[String]) -> io::Result<()> {
        if !items.is_empty() {
            self.heading(title)?;
        }
        items
            .iter()
            .try_for_each(|item| self.wrapped(item, "- ", "  "))
    }

    fn wrapped(&mut self, text: &str, first: &str, later: &str) -> io::Result<()> {
        let width = self.context.width.map_or(usize::MAX, usize::from);
        let options = textwrap::Options::new(width)
            .initial_indent(first)
            .subsequent_indent(later);
        writeln!(
            self.context.out,
            "{}",
            textwrap::fill(&printable(text), options)
        )
    }

    /// A section with a table of the first rows, unless there are none. If its last column holds
    /// names, they stay distinct when they have to be cut.
    pub fn table<const N: usize>(
        &mut self,
        title: &str,
        columns: [Column; N],
        mut rows: impl Iterator<Item = [String; N]>,
    ) -> io::Result<()> {
        let mut shown: Vec<[String; N]> = rows.by_ref().take(self.rows).collect();
        if shown.is_empty() {
            return Ok(());
        }
        self.heading(title)?;
        if let (Some(width), Column::Name(_)) = (self.context.width, columns[N - 1]) {
            narrow_names(&columns, &mut shown, width.into());
        }
        let mut table = Table::new(columns);
        shown.into_iter().for_each(|row| table.row(row));
        table.print(self.context)?;
        match rows.count() {
            0 => Ok(()),
            more => self.text(&format!(
                "… and {} more (--top 0 shows all)",
                units::count(more as u64)
            )),
        }
    }
}

fn narrow_names<const N: usize>(columns: &[Column; N], rows: &mut [[String; N]], width: usize) {
    let mut figures = Table::new(columns[..N - 1].iter().copied());
    rows.iter().for_each(|row| figures.row(&row[..N - 1]));
    let used = figures
        .render(None)
        .lines()
        .map(|line| line.chars().count())
        .max()
        .unwrap_or(0);
    let whole: Vec<_> = rows.iter().map(|row| printable(&row[N - 1])).collect();
    let whole: Vec<&str> = whole.iter().map(|name| &**name).collect();
    let narrowed = names::narrow(&whole, width.saturating_sub(used + 2));
    rows.iter_mut()
        .zip(narrowed)
        .for_each(|(row, name)| row[N - 1] = name);
}
