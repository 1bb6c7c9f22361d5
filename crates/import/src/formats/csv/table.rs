//! Finds the header in a CSV file as people save it, and reads cells by their column's name.

use super::number;
use crate::content;
use anyhow::{Context, Result, anyhow, ensure};
use csv::{ByteRecord, ReaderBuilder};
use std::io::{Cursor, Read};
use std::path::Path;

const SEPARATORS: [u8; 4] = *b",;\t|";
const FIX: &str = "give the *_kernel_trace.csv that `rocprofv3 --kernel-trace -f csv` writes";

/// Columns that together tell one of the profilers' other tables, and what that is.
const OTHER_TABLES: &[(&[&str], &str)] = &[
    (
        &["Calls", "TotalDurationNs"],
        "a table of statistics, without the kernels' times",
    ),
    (
        &["Domain", "Function"],
        "a trace of API calls or markers, without kernels",
    ),
    (
        &["Direction", "Source_Agent_Id"],
        "a trace of memory copies, without kernels",
    ),
    (
        &["Node_Id", "Agent_Type"],
        "a list of agents, without kernels",
    ),
    (
        &["Start (ns)", "GrdX"],
        "a table of NVIDIA's Nsight Systems",
    ),
];

#[derive(Clone, Copy)]
pub enum Column {
    Name,
    Start,
    End,
    Agent,
    Queue,
    Guid,
    Stream,
    Thread,
    Dispatch,
    Correlation,
    GroupBytes,
    PrivateBytes,
    Vgprs,
    AccumVgprs,
    Sgprs,
    WorkgroupX,
    WorkgroupY,
    WorkgroupZ,
    GridX,
    GridY,
    GridZ,
    Grid,
    Workgroup,
    Pid,
    Submitted,
    Counter,
}

/// The names that each [`Column`] has had. The first [`REQUIRED`] are in every layout.
const NAMES: [&[&str]; 26] = [
    &["Kernel_Name"],
    &["Start_Timestamp", "BeginNs"],
    &["End_Timestamp", "EndNs"],
    &["Agent_Id", "GPU_ID"],
    &["Queue_Id"],
    &["Guid"],
    &["Stream_Id"],
    &["Thread_Id", "tid"],
    &["Dispatch_Id", "Index"],
    &["Correlation_Id"],
    &[
        "LDS_Block_Size",
        "Group_Segment_Size",
        "LDS_Per_Workgroup",
        "lds",
    ],
    &[
        "Scratch_Size",
        "Private_Segment_Size",
        "Scratch_Per_Workitem",
        "scr",
    ],
    &["VGPR_Count", "arch_vgpr", "vgpr"],
    &["Accum_VGPR_Count", "accum_vgpr"],
    &["SGPR_Count", "sgpr"],
    &["Workgroup_Size_X"],
    &["Workgroup_Size_Y"],
    &["Workgroup_Size_Z"],
    &["Grid_Size_X"],
    &["Grid_Size_Y"],
    &["Grid_Size_Z"],
    &["Grid_Size", "grd"],
    &["Workgroup_Size", "wgr"],
    &["Process_Id", "pid"],
    &["DispatchNs"],
    &["Counter_Name"],
];
const REQUIRED: usize = 5;

/// Where the columns are.
struct Layout {
    separator: u8,
    /// Each column's place, and which of its names it has.
    positions: [Option<(usize, &'static str)>; NAMES.len()],
    /// What the table is, if it is one of [`OTHER_TABLES`].
    other_kind: Option<&'static str>,
    /// Cells up to the last named one.
    width: usize,
    /// The line of the header, from 1, and where in the file the next line starts.
    line: u64,
    end: usize,
}

impl Layout {
    fn of(header: &[u8], separator: u8, line: u64, end: usize) -> Self {
        let cells: Vec<_> = header.split(|&byte| byte == separator).map(key).collect();
        let position = |name: &&'static str| {
            let wanted = key(name.as_bytes());
            Some((cells.iter().position(|cell| *cell == wanted)?, *name))
        };
        let is_this = |it: &&(&[&'static str], &str)| it.0.iter().all(|it| position(it).is_some());
        let last = cells.iter().rposition(|cell| !cell.is_empty());
        Self {
            separator,
            positions: NAMES.map(|names| names.iter().find_map(position)),
            other_kind: OTHER_TABLES.iter().find(is_this).map(|it| it.1),
            width: last.map_or(0, |last| last + 1),
            line,
            end,
        }
    }

    fn missing(&self) -> Vec<&'static str> {
        let absent = (0..REQUIRED).filter(|&column| self.positions[column].is_none());
        absent.map(|column| NAMES[column][0]).collect()
    }

    /// The first line that names every required column, under any separator. The error says what
    /// the table is or lacks, if any line looks like a header.
    fn find(head: &[u8]) -> Result<Self, Option<String>> {
        let mut nearest: Option<Self> = None;
        let (mut line, mut end) = (1, 0);
        for text in head.split_inclusive(|byte| b"\r\n".contains(byte)) {
            end += text.len();
            for separator in SEPARATORS.into_iter().filter(|byte| text.contains(byte)) {
                let layout = Self::of(text, separator, line, end);
                let fewest = nearest.as_ref().map_or(REQUIRED, |it| it.missing().len());
                match (layout.missing().len(), layout.other_kind) {
                    (0, _) => return Ok(layout),
                    (_, Some(kind)) => return Err(Some(format!("it is {kind}; {FIX}"))),
                    (missing, _) if missing < fewest => nearest = Some(layout),
                    _ => {}
                }
            }
            line += u64::from(text.ends_with(b"\n") || head.get(end) != Some(&b'\n'));
        }
        Err(nearest.map(|layout| {
            let (line, missing) = (layout.line, layout.missing().join(", "));
            format!("the header on line {line} lacks {missing}, so this is not a whole kernel trace; {FIX}")
        }))
    }
}

/// Whether the table that begins with `head` has a row for each counter. The error is that of
/// [`Layout::find`].
pub fn has_counters(head: &[u8]) -> Result<bool, Option<String>> {
    Ok(Layout::find(head)?.positions[Column::Counter as usize].is_some())
}

/// A column's name without case, spacing and punctuation.
fn key(name: &[u8]) -> Vec<u8> {
    let letters = name.iter().filter(|byte| byte.is_ascii_alphanumeric());
    letters.map(u8::to_ascii_lowercase).collect()
}

/// The rows below the header.
pub struct Table {
    layout: Layout,
    reader: csv::Reader<Box<dyn Read>>,
    record: ByteRecord,
}

impl Table {
    pub fn open(path: &Path) -> Result<Self> {
        let mut text = content::text(path)?;
        let mut head = content::head(&mut text)?;
        let layout = Layout::find(&head).ok().context("it has lost its header")?;
        let rest: Box<dyn Read> = Box::new(Cursor::new(head.split_off(layout.end)).chain(text));
        let reader = ReaderBuilder::new()
            .delimiter(layout.separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(rest);
        Ok(Self {
            layout,
            reader,
            record: ByteRecord::new(),
        })
    }

    /// The next row that is neither empty nor the header again.
    pub fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        loop {
            let read = self.reader.read_byte_record(&mut self.record);
            if !read? {
                return Ok(None);
            }
            let row = self.row();
            if row.cells() > 0 && !row.is_header() {
                row.check_width()?;
                return Ok(Some(self.row()));
            }
        }
    }

    fn row(&self) -> Row<'_> {
        Row {
            layout: &self.layout,
            record: &self.record,
        }
    }
}

/// One kernel's cells.
pub struct Row<'a> {
    layout: &'a Layout,
    record: &'a ByteRecord,
}

impl<'a> Row<'a> {
    /// The line of the file on which the row starts.
    pub fn line(&self) -> u64 {
        self.layout.line + self.record.position().map_or(0, csv::Position::line)
    }

    pub fn has(&self, column: Column) -> bool {
        self.layout.positions[column as usize].is_some()
    }

    /// The column's name in this layout.
    pub fn name(&self, column: Column) -> &'static str {
        self.layout.positions[column as usize].map_or(NAMES[column as usize][0], |it| it.1)
    }

    /// The cell without surrounding space, unless the column is absent or the cell empty.
    pub fn text(&self, column: Column) -> Option<&'a [u8]> {
        let cell = self.record.get(self.layout.positions[column as usize]?.0)?;
        let cell = match cell.trim_ascii() {
            // After a space, the parser takes quotes for part of the text.
            [b'"', quoted @ .., b'"'] if cell[0] == b' ' => quoted,
            trimmed => trimmed,
        };
        Some(cell).filter(|cell| !cell.is_empty())
    }

    /// Like [`Self::text`], for a cell that must be filled.
    pub fn required(&self, column: Column) -> Result<&'a [u8]> {
        let name = self.name(column);
        self.text(column)
            .with_context(|| format!("{name} is empty; fill it in or remove the row"))
    }

    /// The whole number in a cell, after a word such as `Agent` if the cell is an id.
    pub fn number(&self, column: Column) -> Result<u64> {
        let cell = self.required(column)?;
        let is_id = matches!(column, Column::Agent | Column::Queue);
        let word = |byte: &&u8| is_id && (byte.is_ascii_alphabetic() || b" _".contains(byte));
        number::parse(&cell[cell.iter().take_while(word).count()..]).map_err(|problem| {
            let shown: String = String::from_utf8_lossy(cell).chars().take(40).collect();
            anyhow!("{} is {shown:?}, {problem}", self.name(column))
        })
    }

    /// Like [`Self::number`], for a cell that may be empty or absent.
    pub fn optional(&self, column: Column) -> Result<Option<u64>> {
        self.text(column).map(|_| self.number(column)).transpose()
    }

    /// Cells up to the last filled one.
    fn cells(&self) -> usize {
        let empty = |cell: &&[u8]| cell.trim_ascii().is_empty();
        self.record.len() - self.record.iter().rev().take_while(empty).count()
    }

    fn is_header(&self) -> bool {
        let name = self.name(Column::Start).as_bytes();
        self.text(Column::Start)
            .is_some_and(|cell| !cell[0].is_ascii_digit() && key(cell) == key(name))
    }

    fn check_width(&self) -> Result<()> {
        let (line, cells, width) = (self.line(), self.cells(), self.layout.width);
        ensure!(
            cells <= width,
            "line {line} has {cells} cells but the header has {width}; put names that hold \
             the separator in quotes, and double the quotes inside them"
        );
        ensure!(
            self.record.len() >= width,
            "line {line} has {cells} of the header's {width} cells; if it is a note, or the file \
             was cut short there, remove that line"
        );
        Ok(())
    }
}
