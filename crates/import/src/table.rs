//! Finds the header in a CSV file as people save it, and reads cells by their column's name.

use crate::number;
use anyhow::{Context, Result, anyhow, bail, ensure};
use csv::{ByteRecord, ReaderBuilder};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use std::fs::File;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;

/// The header must begin and end within this many bytes.
const HEADER_SEARCH_BYTES: u64 = 64 * 1024;
const SEPARATORS: [u8; 4] = *b",;\t|";
const GZIP_MAGIC: [u8; 2] = [0x1F, 0x8B];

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
}

/// The names that each [`Column`] has had. The first [`REQUIRED`] are in every layout.
const NAMES: [&[&str]; 21] = [
    &["Kernel_Name"],
    &["Start_Timestamp"],
    &["End_Timestamp"],
    &["Agent_Id"],
    &["Queue_Id"],
    &["Guid"],
    &["Stream_Id"],
    &["Thread_Id"],
    &["Dispatch_Id"],
    &["Correlation_Id"],
    &["LDS_Block_Size", "Group_Segment_Size"],
    &["Scratch_Size", "Private_Segment_Size"],
    &["VGPR_Count"],
    &["Accum_VGPR_Count"],
    &["SGPR_Count"],
    &["Workgroup_Size_X"],
    &["Workgroup_Size_Y"],
    &["Workgroup_Size_Z"],
    &["Grid_Size_X"],
    &["Grid_Size_Y"],
    &["Grid_Size_Z"],
];
const REQUIRED: usize = 5;

/// Where the columns are.
struct Layout {
    separator: u8,
    positions: [Option<usize>; NAMES.len()],
    /// Cells up to the last named one.
    width: usize,
    /// The line of the header, from 1, and where in the file the next line starts.
    line: u64,
    end: usize,
}

impl Layout {
    fn of(header: &[u8], separator: u8, line: u64, end: usize) -> Self {
        let cells: Vec<_> = header.split(|&byte| byte == separator).map(key).collect();
        let position = |name: &&str| {
            let wanted = key(name.as_bytes());
            cells.iter().position(|cell| *cell == wanted)
        };
        let last = cells.iter().rposition(|cell| !cell.is_empty());
        Self {
            separator,
            positions: NAMES.map(|names| names.iter().find_map(position)),
            width: last.map_or(0, |last| last + 1),
            line,
            end,
        }
    }

    fn missing(&self) -> Vec<&'static str> {
        let absent = (0..REQUIRED).filter(|&column| self.positions[column].is_none());
        absent.map(|column| NAMES[column][0]).collect()
    }

    /// The first line that names every required column, under any separator.
    fn find(head: &[u8]) -> Result<Self> {
        let mut nearest: Option<Self> = None;
        let (mut line, mut end) = (1, 0);
        for text in head.split_inclusive(|byte| b"\r\n".contains(byte)) {
            end += text.len();
            for separator in SEPARATORS.into_iter().filter(|byte| text.contains(byte)) {
                let layout = Self::of(text, separator, line, end);
                let fewest = nearest.as_ref().map_or(REQUIRED, |it| it.missing().len());
                match layout.missing().len() {
                    0 => return Ok(layout),
                    missing if missing < fewest => nearest = Some(layout),
                    _ => {}
                }
            }
            line += u64::from(text.ends_with(b"\n") || head.get(end) != Some(&b'\n'));
        }
        let advice = "`rocprofv3 --kernel-trace -f csv` writes such a file as *_kernel_trace.csv";
        match nearest {
            Some(layout) => bail!(
                "the header on line {} lacks {}, so this is not a whole kernel trace; {advice}",
                layout.line,
                layout.missing().join(", ")
            ),
            None => bail!(
                "it is neither an hsatap trace nor a CSV file with the columns Kernel_Name, \
                 Start_Timestamp and End_Timestamp; {advice}"
            ),
        }
    }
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
        let mut file = BufReader::new(File::open(path)?);
        let bytes: Box<dyn Read> = if file.fill_buf()?.starts_with(&GZIP_MAGIC) {
            Box::new(MultiGzDecoder::new(file))
        } else {
            Box::new(file)
        };
        let mut text = DecodeReaderBytesBuilder::new().build(bytes);
        let mut head = Vec::new();
        (text.by_ref().take(HEADER_SEARCH_BYTES)).read_to_end(&mut head)?;
        ensure!(!head.is_empty(), "the file is empty");
        let layout = Layout::find(&head)?;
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
            if !read.context("the file is damaged or cut short")? {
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

    /// The cell without surrounding space, unless the column is absent or the cell empty.
    pub fn text(&self, column: Column) -> Option<&'a [u8]> {
        let cell = self.record.get(self.layout.positions[column as usize]?)?;
        let cell = match cell.trim_ascii() {
            // After a space, the parser takes quotes for part of the text.
            [b'"', quoted @ .., b'"'] if cell[0] == b' ' => quoted,
            trimmed => trimmed,
        };
        Some(cell).filter(|cell| !cell.is_empty())
    }

    /// Like [`Self::text`], for a cell that must be filled.
    pub fn required(&self, column: Column) -> Result<&'a [u8]> {
        let name = NAMES[column as usize][0];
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
            anyhow!("{} is {shown:?}, {problem}", NAMES[column as usize][0])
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
        let name = NAMES[Column::Start as usize][0].as_bytes();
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
