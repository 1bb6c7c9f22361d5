//! Writes rows of integers and texts as a Parquet file, one row group at a time.

use parquet::basic::{Compression, Encoding};
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::errors::Result;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;
use rustc_hash::FxHashMap;
use std::io::Write;
use std::sync::Arc;

const ROWS_PER_GROUP: usize = 64 * 1024;

/// A column's name and type. Any cell may be null.
#[derive(Clone, Copy)]
pub enum Column {
    /// Integers with few different values.
    Integer(&'static str),
    /// Integers that lie near their neighbours, such as times.
    Sequence(&'static str),
    Text(&'static str),
}

pub enum Cell<'a> {
    Null,
    Integer(i64),
    Text(&'a str),
}

impl From<u64> for Cell<'_> {
    fn from(value: u64) -> Self {
        Self::Integer(value as i64)
    }
}

impl From<u32> for Cell<'_> {
    fn from(value: u32) -> Self {
        Self::Integer(value.into())
    }
}

impl<'a> From<&'a str> for Cell<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text)
    }
}

impl<'a, T: Into<Cell<'a>>> From<Option<T>> for Cell<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// An array of cells from values of mixed types.
macro_rules! row {
    ($($value:expr),* $(,)?) => { [$($crate::parquet::table::Cell::from($value)),*] };
}
pub(super) use row;

#[derive(Default)]
struct Buffer {
    /// 1 for each filled cell, and 0 for each null.
    levels: Vec<i16>,
    integers: Vec<i64>,
    texts: Vec<ByteArray>,
}

pub struct Table<W: Write + Send, const N: usize> {
    file: SerializedFileWriter<W>,
    columns: [Column; N],
    buffers: [Buffer; N],
    /// Lets the group's cells share their texts.
    texts: FxHashMap<String, ByteArray>,
}

impl<W: Write + Send, const N: usize> Table<W, N> {
    pub fn new(out: W, columns: [Column; N]) -> Result<Self> {
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk);
        let mut fields = String::new();
        for column in columns {
            fields += &match column {
                Column::Text(name) => format!("OPTIONAL BYTE_ARRAY {name} (UTF8);"),
                Column::Integer(name) | Column::Sequence(name) => format!("OPTIONAL INT64 {name};"),
            };
            if let Column::Sequence(name) = column {
                properties = properties
                    .set_column_dictionary_enabled(name.into(), false)
                    .set_column_encoding(name.into(), Encoding::DELTA_BINARY_PACKED);
            }
        }
        let schema = parse_message_type(&format!("message hsatap {{ {fields} }}"))?;
        Ok(Self {
            file: SerializedFileWriter::new(out, Arc::new(schema), Arc::new(properties.build()))?,
            columns,
            buffers: std::array::from_fn(|_| Buffer::default()),
            texts: FxHashMap::default(),
        })
    }

    pub fn add(&mut self, row: [Cell; N]) -> Result<()> {
        for (buffer, cell) in self.buffers.iter_mut().zip(row) {
            buffer.levels.push((!matches!(cell, Cell::Null)).into());
            match cell {
                Cell::Null => {}
                Cell::Integer(value) => buffer.integers.push(value),
                Cell::Text(text) => buffer.texts.push(match self.texts.get(text) {
                    Some(shared) => shared.clone(),
                    None => self.texts.entry(text.into()).or_insert(text.into()).clone(),
                }),
            }
        }
        if self.buffers[0].levels.len() == ROWS_PER_GROUP {
            self.write_group()?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        if !self.buffers[0].levels.is_empty() {
            self.write_group()?;
        }
        Ok(self.file.into_inner()?.flush()?)
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        for (column, buffer) in self.columns.iter().zip(&mut self.buffers) {
            let mut writer = group.next_column()?.expect("the schema has this column");
            let buffer = std::mem::take(buffer);
            let levels = Some(buffer.levels.as_slice());
            match column {
                Column::Text(_) => {
                    writer
                        .typed::<ByteArrayType>()
                        .write_batch(&buffer.texts, levels, None)
                }
                _ => writer
                    .typed::<Int64Type>()
                    .write_batch(&buffer.integers, levels, None),
            }?;
            writer.close()?;
        }
        self.texts.clear();
        group.close().map(drop)
    }
}
