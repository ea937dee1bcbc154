//! The rows of a delimited text, with their line numbers.

use std::io::{self, Read};

use csv::StringRecord;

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
            if self.previous != b'\r' && !buffer[..len].contains(&b'\r') {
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

#[derive(Clone, Default)]
pub(super) struct Row {
    record: StringRecord,
    pub line: usize,
}

impl Row {
    pub fn len(&self) -> usize {
        self.record.len()
    }

    /// The cell without surrounding spaces. Past the row's end, cells are empty.
    #[inline]
    pub fn cell(&self, column: usize) -> &str {
        let text = self.record.get(column).unwrap_or_default();
        match text.as_bytes() {
            [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => text,
            _ => text.trim(),
        }
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|column| self.cell(column))
    }

    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.cells().filter(|cell| !cell.is_empty())
    }
}

pub(super) struct Rows<R> {
    csv: csv::Reader<LineFeeds<R>>,
    delimiter: char,
}

impl<R: Read> Rows<R> {
    pub fn new(text: R, delimiter: u8) -> Self {
        let csv = csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .buffer_capacity(1 << 16)
            .from_reader(LineFeeds::new(text));
        Self { csv, delimiter: delimiter.into() }
    }

    /// Reads the next row that is not blank into `row`. Returns false at the end.
    pub fn next_into(&mut self, row: &mut Row) -> Result<bool> {
        loop {
            match self.csv.read_record(&mut row.record) {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(error) => return Err(self.explain(error)),
            }
            let text = row.record.as_slice();
            let breaks = if text.contains('\n') { text.matches('\n').count() } else { 0 };
            // Every line has an end, so only an open quote carries a row to the end of the text.
            let unclosed = self.csv.get_ref().exhausted;
            row.line = self.csv.position().line() as usize - breaks - usize::from(!unclosed);
            if unclosed || (breaks > 0 && self.swallows_rows(row)) {
                let cause = "a quote opens in this row and is not closed; close it or remove it";
                return Err(DataError::new(cause).at_line(row.line));
            }
            if text.contains('"') && text.contains(" \"") {
                row.record = self.with_padded_quotes_joined(&row.record);
            }
            if row.filled().next().is_some() {
                return Ok(true);
            }
        }
    }

    /// Fills `batch` with the next rows. At the end it becomes shorter, and then empty.
    pub fn next_batch(&mut self, batch: &mut Vec<Row>, rows: usize) -> Result<()> {
        batch.resize_with(rows, Row::default);
        for index in 0..rows {
            if !self.next_into(&mut batch[index])? {
                batch.truncate(index);
                break;
            }
        }
        Ok(())
    }

    /// Whether an open quote ran on to the opening quote of a later row, leaving its closing one.
    fn swallows_rows(&self, row: &Row) -> bool {
        row.cells().any(|cell| {
            cell.contains('\n')
                && cell.ends_with('"')
                && cell.matches('"').count() % 2 == 1
                && cell.matches(self.delimiter).count() + 1 >= row.len()
        })
    }

    /// `csv` takes a quote after a space as text, and so cuts `1, "Paris, FR"` into three cells.
    fn with_padded_quotes_joined(&self, record: &StringRecord) -> StringRecord {
        let mut joined = StringRecord::new();
        let mut pieces = record.iter();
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
            .at_line(self.csv.position().line() as usize - 1),
            csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), cause.to_string()).into(),
            _ => DataError::new(error.to_string()),
        }
    }
}
