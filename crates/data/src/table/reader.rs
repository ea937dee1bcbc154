//! Reading a delimited file into a [`Table`], in one pass.

use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;

use tapegrad_autodiff::Float;

use super::Table;
use super::builder::Builder;
use super::layout::{self, Layout};
use super::number::DecimalMark;
use super::records::LineFeeds;
use crate::error::{DataError, Result, quoted};
use crate::file;

const MAX_SAMPLE_BYTES: u64 = 64 << 20;

/// Options for reading a [`Table`]. Whatever is left at `None` is found from the file.
///
/// ```
/// use tapegrad_data::{DecimalMark, Table, TableReader};
///
/// let reader = TableReader { decimal_mark: Some(DecimalMark::Comma), ..Default::default() };
/// let table: Table = reader.read_from("price;sold\n1,250;3".as_bytes())?;
/// assert_eq!(table.numbers("price")?, [1.25]);
/// # Ok::<(), tapegrad_data::DataError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct TableReader {
    /// The character between cells.
    pub delimiter: Option<u8>,
    /// The character before a number's fraction.
    pub decimal_mark: Option<DecimalMark>,
    /// Whether the table's first row names its columns.
    pub header: Option<bool>,
    /// The text encoding, such as `windows-1252`, of a file that is not UTF-8 and has no
    /// byte-order mark.
    pub encoding: Option<String>,
}

impl TableReader {
    /// Reads a file, plain or gzip.
    pub fn read<T: Float>(&self, path: impl AsRef<Path>) -> Result<Table<T>> {
        let mut table = file::read(path.as_ref(), |file| self.read_from(file))?;
        table.path = Some(path.as_ref().to_owned());
        Ok(table)
    }

    /// Reads any source of bytes, such as standard input.
    pub fn read_from<T: Float>(&self, source: impl Read) -> Result<Table<T>> {
        let mut text = BufReader::with_capacity(1 << 16, LineFeeds::new(self.decoded(source)?));
        let sample_bytes = sample(&mut text)?;
        let sample = String::from_utf8_lossy(&sample_bytes);
        let delimiter = self.delimiter.unwrap_or_else(|| layout::delimiter(&sample));
        if !delimiter.is_ascii() || matches!(delimiter, b'"' | b'\n' | b'\r') {
            return Err(DataError::new("the delimiter must be ASCII, and no quote or line end"));
        }
        let sample = layout::rows_of(&sample, delimiter);
        let layout = Layout::of(&sample, self.header);
        let data = sample.get(layout.titles + usize::from(layout.has_header)..).unwrap_or_default();
        let mark = self.decimal_mark.or_else(|| layout::decimal_mark(data));

        let mut builder = Builder::new(delimiter, mark);
        let head_bytes = builder.read_head(&sample_bytes, &layout)?;
        let mut text = sample_bytes[head_bytes..].chain(text);
        let unread = read_in_parallel(&mut builder, &mut text)?;
        builder.read_rest(Cursor::new(unread).chain(text))?;
        builder.finish()
    }

    fn decoded<'a>(&self, source: impl Read + 'a) -> Result<impl Read + 'a> {
        let encoding = self.encoding.as_ref().map(|name| {
            encoding_rs::Encoding::for_label(name.as_bytes())
                .ok_or_else(|| DataError::new(format!("{} is not a text encoding", quoted(name))))
        });
        Ok(encoding_rs_io::DecodeReaderBytesBuilder::new()
            .encoding(encoding.transpose()?.filter(|&encoding| encoding != encoding_rs::UTF_8))
            .bom_override(true)
            .strip_bom(true)
            .utf8_passthru(true)
            .build(file::gunzipped(source)?))
    }
}

/// Feeds `builder` rounds of chunks, and returns the text that it took from `text` but left unread.
/// That is the file's end, or all from a chunk that has a fault or ends inside quotes.
fn read_in_parallel<T: Float>(
    builder: &mut Builder<T>,
    text: &mut impl BufRead,
) -> Result<Vec<u8>> {
    const CHUNKS: usize = 16;
    // A chunk should fit in cache, yet hold enough rows to pay for its own set of columns.
    let chunk_bytes = (builder.width() as u64 * 1024).clamp(1 << 18, 1 << 23);
    let (mut round, mut next) = (Vec::new(), Vec::new());
    // The first round is short: it finds the columns of numbers, which later rounds read faster.
    fill(&mut round, 1, chunk_bytes, text)?;
    loop {
        // The end of the file may hold a row of totals, which chunks cannot tell.
        let held_back = if text.fill_buf()?.is_empty() { 2 } else { 0 };
        let (ready, mut taken) = (&round[..round.len().saturating_sub(held_back)], Ok(0));
        if ready.is_empty() {
            return Ok(round.concat());
        }
        rayon::in_place_scope(|scope| {
            scope.spawn(|_| taken = builder.read_chunks(ready));
            fill(&mut next, CHUNKS, chunk_bytes, text)
        })?;
        let unread = &round[taken?..];
        if !unread.is_empty() {
            return Ok([unread.concat(), next.concat()].concat());
        }
        std::mem::swap(&mut round, &mut next);
    }
}

/// Refills up to `count` chunks, each with `bytes` and the rest of its last line.
fn fill(
    chunks: &mut Vec<Vec<u8>>,
    count: usize,
    bytes: u64,
    text: &mut impl BufRead,
) -> Result<()> {
    chunks.resize(count, Vec::new());
    for chunk in &mut *chunks {
        chunk.clear();
        text.take(bytes).read_to_end(chunk)?;
        text.read_until(b'\n', chunk)?;
    }
    chunks.retain(|chunk| !chunk.is_empty());
    Ok(())
}

/// The first lines: a thousand short ones, or at least fifty long ones.
fn sample(text: &mut impl BufRead) -> Result<Vec<u8>> {
    let (mut bytes, mut text) = (Vec::new(), text.take(MAX_SAMPLE_BYTES));
    let mut lines = 0;
    while lines < 50 || (lines < 1000 && bytes.len() < 1 << 17) {
        match text.read_until(b'\n', &mut bytes)? {
            0 => break,
            len => lines += usize::from(len > 1),
        }
    }
    if bytes.starts_with(b"PK\x03\x04") {
        Err(DataError::new("this is a spreadsheet or a zip archive; save the table as CSV"))
    } else if text.limit() == 0 && !bytes.contains(&b'\n') {
        Err(DataError::new("the first line is longer than the limit of 64 MiB"))
    } else {
        Ok(bytes)
    }
}
