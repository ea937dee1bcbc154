//! The rows of a delimited text, with their line numbers.

use std::io::{self, Read};

use csv::StringRecord;
use memchr::memchr;

use super::number::{self, DecimalMark};
use crate::error::{DataError, Result};

/// Ends every line with one `\n`, the last line too, because `csv` counts lines by that alone.
pub(super) struct LineFeeds<R> {
    source: R,
    previous: u8,
    exhausted: bool,
}

impl<R> LineFeeds<R> {
    pub fn new(source: R) -> Self {
        Self { source, previous: b'\n', exhausted: false }
    }
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            let mut len = self.source.read(buffer)?;
            if len == 0 {
                self.exhausted = matches!(self.previous, b'\n' | b'\r');
                if self.exhausted {
                    break;
                }
                (buffer[0], len) = (b'\n', 1);
            }
            if self.previous != b'\r' && memchr(b'\r', &buffer[..len]).is_none() {
                self.previous = buffer[len - 1];
                return Ok(len);
            }
            let mut kept = 0;
            for index in 0..len {
                let byte = buffer[index];
                buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                kept += usize::from((self.previous, byte) != (b'\r', b'\n'));
                self.previous = byte;
            }
            if kept > 0 {
                return Ok(kept);
            }
        }
        Ok(0)
    }
}

/// A row is searched this many bytes at a time.
const BLOCK: usize = 64;
/// Lets a search or a parser read whole blocks at the end of a row.
const PADDING: &str = match str::from_utf8(&[b'\n'; BLOCK]) {
    Ok(text) => text,
    Err(_) => unreachable!(),
};

#[derive(Clone, Default)]
pub(super) struct Row {
    /// The cells, with one byte between neighbours, and then `PADDING`.
    text: String,
    /// Where each cell starts, and where a further one would.
    starts: Vec<usize>,
    pub line: usize,
}

impl Row {
    fn set_cells(&mut self, record: &StringRecord) {
        self.text.clear();
        self.starts.clear();
        for cell in record {
            self.starts.push(self.text.len());
            self.text.extend([cell, " "]);
        }
        self.starts.push(self.text.len());
        self.text.push_str(PADDING);
    }

    /// Cuts a line that has no quotes, several times as fast as `csv` or `memchr`.
    pub fn set_unquoted(&mut self, text: &str, delimiter: u8) {
        text.clone_into(&mut self.text);
        self.text.push_str(PADDING);
        self.starts.clear();
        self.starts.push(0);
        for (index, block) in self.text.as_bytes().as_chunks().0.iter().enumerate() {
            let mut ends = places_of(delimiter, block);
            while ends != 0 {
                self.starts.push(index * BLOCK + ends.trailing_zeros() as usize + 1);
                ends &= ends - 1;
            }
        }
        self.starts.push(text.len() + 1);
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn is_blank(&self) -> bool {
        self.filled().next().is_none()
    }

    /// The cell without surrounding spaces. Past the row's end, cells are empty.
    #[inline]
    pub fn cell(&self, column: usize) -> &str {
        let Some(&[start, next]) = self.starts.get(column..column + 2) else { return "" };
        let text = &self.text[start..next - 1];
        match text.as_bytes() {
            [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => text,
            _ => text.trim(),
        }
    }

    /// The cell's number, if it is a [short decimal](number::short_decimal).
    #[inline(always)]
    pub fn short_decimal(&self, column: usize, mark: DecimalMark) -> Option<f64> {
        let &[start, next] = self.starts.get(column..)?.first_chunk()?;
        number::short_decimal(&self.text.as_bytes()[start..], next - 1 - start, mark)
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|column| self.cell(column))
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells().filter(|cell| !cell.is_empty())
    }
}

/// A bit for each byte of `block` that is `wanted`.
fn places_of(wanted: u8, block: &[u8; BLOCK]) -> u64 {
    // Multiplying by this gathers the lowest bits of eight bytes in the highest byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let flags = block.map(|byte| u8::from(byte == wanted));
    let bits = |&eight: &[u8; 8]| u64::from_le_bytes(eight).wrapping_mul(GATHER) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |places, eight| places << 8 | bits(eight))
}

/// Reads rows by the rules of CSV, quotes included.
pub(super) struct Records<R> {
    csv: csv::Reader<LineFeeds<R>>,
    record: StringRecord,
    delimiter: char,
    lines_above: usize,
}

impl<R: Read> Records<R> {
    pub fn new(text: R, delimiter: u8, lines_above: usize) -> Self {
        let csv = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .buffer_capacity(1 << 16)
            .from_reader(LineFeeds::new(text));
        Self { csv, record: StringRecord::new(), delimiter: delimiter.into(), lines_above }
    }

    /// The number of line ends passed, those above the text included.
    pub fn lines_read(&self) -> usize {
        self.lines_above + self.csv.position().line() as usize - 1
    }

    pub fn bytes_read(&self) -> usize {
        self.csv.position().byte() as usize
    }

    /// Reads the next row that is not blank into `row`. Returns false at the end.
    pub fn next_into(&mut self, row: &mut Row) -> Result<bool> {
        loop {
            match self.csv.read_record(&mut self.record) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(error) => return Err(self.explain(error)),
            }
            let text = self.record.as_slice();
            let breaks = if text.contains('\n') { text.matches('\n').count() } else { 0 };
            // Every line has an end, so only an open quote carries a row to the end of the text.
            let unclosed = self.csv.get_ref().exhausted;
            row.line = self.lines_read() + usize::from(unclosed) - breaks;
            if unclosed || (breaks > 0 && self.swallowed_rows()) {
                let cause = "a quote opens in this row and is not closed; close it or remove it";
                return Err(DataError::new(cause).at_line(row.line));
            }
            if text.contains(" \"") {
                self.record = self.with_padded_quotes_joined();
            }
            row.set_cells(&self.record);
            if !row.is_blank() {
                return Ok(true);
            }
        }
    }

    /// Whether an open quote ran on to the opening quote of a later row, leaving its closing one.
    fn swallowed_rows(&self) -> bool {
        self.record.iter().any(|cell| {
            cell.contains('\n')
                && cell.ends_with('"')
                && cell.matches('"').count() % 2 == 1
                && cell.matches(self.delimiter).count() + 1 >= self.record.len()
        })
    }

    /// `csv` takes a quote after a space as text, and so cuts `1, "Paris, FR"` into three cells.
    fn with_padded_quotes_joined(&self) -> StringRecord {
        let mut joined = StringRecord::new();
        let mut pieces = self.record.iter();
        while let Some(piece) = pieces.next() {
            let mut cell = piece.to_owned();
            if piece.starts_with(' ') && piece.trim_start().starts_with('"') {
                let mut quotes = piece.matches('"').count();
                while quotes % 2 == 1
                    && let Some(piece) = pieces.next()
                {
                    cell.push(self.delimiter);
                    cell.push_str(piece);
                    quotes += piece.matches('"').count();
                }
                if let Some(inner) = cell.trim()[1..].strip_suffix('"') {
                    cell = inner.replace("\"\"", "\"");
                }
            }
            joined.push_field(&cell);
        }
        joined
    }

    fn explain(&self, error: csv::Error) -> DataError {
        match error.kind() {
            csv::ErrorKind::Utf8 { err, .. } => DataError::new(format!(
                "cell {} is not UTF-8 text; save the file as \"CSV UTF-8\", or name its encoding \
                 (such as windows-1252)",
                err.field() + 1
            ))
            .at_line(self.lines_read()),
            csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), cause.to_string()).into(),
            _ => DataError::new(error.to_string()),
        }
    }
}
