//! A file's content, whether or not it is gzipped.

use anyhow::Result;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

/// A file must show what it is within this many bytes.
pub const HEAD_BYTES: u64 = 64 * 1024;
pub const GZIP_MAGIC: &[u8] = b"\x1F\x8B";

pub fn bytes(path: &Path) -> Result<Box<dyn Read>> {
    let mut file = BufReader::new(File::open(path)?);
    Ok(match file.fill_buf()?.starts_with(GZIP_MAGIC) {
        true => Box::new(Unpacked(MultiGzDecoder::new(file))),
        false => Box::new(file),
    })
}

/// As UTF-8 without a byte order mark, if it has one of those.
pub fn text(path: &Path) -> Result<impl Read + use<>> {
    Ok(DecodeReaderBytesBuilder::new().build(bytes(path)?))
}

pub fn head(content: impl Read) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    content.take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

/// Words a decoder's errors for the user.
struct Unpacked<R>(R);

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            let state = match error.kind() {
                ErrorKind::UnexpectedEof => "cut short",
                ErrorKind::InvalidInput | ErrorKind::InvalidData => "damaged",
                _ => return error,
            };
            io::Error::other(format!(
                "it is a gzip file that is {state}; copy it again, as a binary file, once its \
                 writer has finished"
            ))
        })
    }
}
