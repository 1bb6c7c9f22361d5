//! Tables that fit the terminal by shortening names, and never by dropping a figure.

use std::io;

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Row, Width, presets};
use hsatap_trace::text::printable;

use crate::Context;

/// Names are not shortened below this; the table overflows instead.
const SHORTEST_NAME: u16 = 16;
const GAP: u16 = 2;

/// A column's heading, and how its cells are set.
#[derive(Clone, Copy)]
pub enum Column<'a> {
    /// Aligned right and never shortened.
    Number(&'a str),
    /// Aligned left and never shortened.
    Label(&'a str),
    /// Aligned left and shortened to fit. It reads best as the last column.
    Name(&'a str),
}

/// A table without borders. Its cells are made safe for a terminal.
pub struct Table<'a> {
    columns: Vec<Column<'a>>,
    cells: comfy_table::Table,
}

impl<'a> Table<'a> {
    /// An empty table.
    pub fn new(columns: impl IntoIterator<Item = Column<'a>>) -> Self {
        let columns: Vec<_> = columns.into_iter().collect();
        let headings = columns.iter().map(|column| match column {
            Column::Number(heading) | Column::Label(heading) | Column::Name(heading) => heading,
        });
        let mut cells = comfy_table::Table::new();
        cells
            .load_style(presets::NOTHING)
            .set_header(one_line(headings));
        // No printable text holds this delimiter, so names are cut at the edge, not at a space.
        cells.set_delimiter('\0').set_truncation_indicator("…");
        Self { columns, cells }
    }

    /// Adds a row, with one cell for each column.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        self.cells.add_row(one_line(cells));
    }

    /// Writes the table to the command's output.
    pub fn print(self, context: &mut Context) -> io::Result<()> {
        writeln!(context.out, "{}", self.render(context.width))
    }

    /// The table as lines of at most `width` columns, if its figures allow, with no final newline.
    pub fn render(mut self, width: Option<u16>) -> String {
        if let Some(width) = width {
            self.cells
                .set_content_arrangement(ContentArrangement::Dynamic)
                .set_width(width);
        }
        let widths = self.cells.column_max_content_widths();
        let columns = self.cells.column_iter_mut().zip(self.columns).zip(widths);
        for (index, ((column, kind), content_width)) in columns.enumerate() {
            let gap = if index == 0 { 0 } else { GAP };
            column.set_padding((gap, 0)).set_constraint(match kind {
                Column::Name(_) if content_width > SHORTEST_NAME => {
                    ColumnConstraint::LowerBoundary(Width::Fixed(SHORTEST_NAME + gap))
                }
                _ => ColumnConstraint::ContentWidth,
            });
            if let Column::Number(_) = kind {
                column.set_cell_alignment(CellAlignment::Right);
            }
        }
        self.cells.trim_fmt()
    }
}

fn one_line(cells: impl IntoIterator<Item = impl AsRef<str>>) -> Row {
    let mut row = Row::from(
        cells
            .into_iter()
            .map(|cell| printable(cell.as_ref()).into_owned()),
    );
    row.max_height(1);
    row
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(width: Option<u16>) -> Vec<String> {
        let mut table = Table::new([
            Column::Number("Calls"),
            Column::Label("GPU"),
            Column::Name("Kernel"),
        ]);
        table.row([
            "1,234,567",
            "gfx 906",
            "void gemm<float>(float*, float*, int)",
        ]);
        table.row(["8", "-", "a\n\x1b[2J"]);
        table.render(width).lines().map(String::from).collect()
    }

    #[test]
    fn names_are_whole_in_a_file_and_cannot_steer_a_terminal() {
        let expected = [
            "    Calls  GPU      Kernel",
            "1,234,567  gfx 906  void gemm<float>(float*, float*, int)",
            "        8  -        a\\n\\u{1b}[2J",
        ];
        assert_eq!(lines(None), expected);
        assert_eq!(lines(Some(200)), expected);
    }

    #[test]
    fn only_names_give_way_to_a_narrow_terminal() {
        assert_eq!(
            lines(Some(40))[1],
            "1,234,567  gfx 906  void gemm<float>(fl…"
        );
        assert_eq!(lines(Some(10))[1], "1,234,567  gfx 906  void gemm<float…");
    }
}
