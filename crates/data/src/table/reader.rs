//! Reading a delimited file into a [`Table`], in one pass.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Cursor, Read};
use std::path::Path;

use rayon::prelude::*;
use tapegrad_autodiff::Float;

use super::cell::{self, Clue, DecimalMark};
use super::column::Cells;
use super::kind::Census;
use super::layout::{self, Layout};
use super::records::{LineFeeds, Row, Rows};
use super::{Column, ColumnKind, Source, Table};
use crate::error::{DataError, Result, counted, quoted};
use crate::file;

const MAX_COLUMNS: usize = 100_000;
const MAX_CELLS: u64 = 1 << 32;
const MAX_SAMPLE_BYTES: u64 = 64 << 20;
/// Two batches of this many cells stay in cache.
const BATCH_CELLS: usize = 1 << 15;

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
        let mut text = BufReader::new(LineFeeds::new(self.decoded(source)?));
        let sample_bytes = sample(&mut text)?;
        let sample = String::from_utf8_lossy(&sample_bytes);
        let delimiter = self.delimiter.unwrap_or_else(|| layout::delimiter(&sample));
        let sample = layout::rows_of(&sample, delimiter);
        let layout = Layout::of(&sample, self.header);
        let data = sample.get(layout.titles + usize::from(layout.has_header)..).unwrap_or_default();
        let mark = self.decimal_mark.or_else(|| layout::decimal_mark(data));

        let mut rows = Rows::new(Cursor::new(sample_bytes).chain(text), delimiter);
        let mut builder = Builder::new(delimiter, mark);
        let (mut batch, mut next) = (vec![builder.read_head(&mut rows, &layout)?], Vec::new());
        let batch_rows = BATCH_CELLS.div_ceil(builder.columns.len());
        rows.next_batch(&mut next, batch_rows)?;
        let mut ahead = Vec::new();
        // This thread cuts rows into cells while others parse an earlier batch.
        while !next.is_empty() {
            let mut pushed = Ok(());
            let read = rayon::in_place_scope(|scope| {
                scope.spawn(|_| pushed = builder.push(&batch));
                rows.next_batch(&mut ahead, batch_rows)
            });
            pushed.and(read)?;
            (batch, next, ahead) = (next, ahead, batch);
        }
        builder.push_last(&batch)?;
        Ok(builder.finish())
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

/// The first lines: a thousand short ones, or at least fifty long ones.
fn sample(text: &mut impl BufRead) -> Result<Vec<u8>> {
    let (mut bytes, mut text) = (Vec::new(), text.take(MAX_SAMPLE_BYTES));
    for line in 1..=1000 {
        if text.read_until(b'\n', &mut bytes)? == 0 || (line >= 50 && bytes.len() > 1 << 17) {
            break;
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

struct Builder<T> {
    delimiter: u8,
    /// `None` while every number so far reads the same under both marks.
    mark: Option<DecimalMark>,
    /// Empty for a column that the header leaves unnamed, and `None` without a header.
    headings: Option<Vec<String>>,
    columns: Vec<Cells<T>>,
    lines: Vec<usize>,
    notes: Vec<String>,
}

impl<T: Float> Builder<T> {
    fn new(delimiter: u8, mark: Option<DecimalMark>) -> Self {
        Self { delimiter, mark, headings: None, columns: vec![], lines: vec![], notes: vec![] }
    }

    /// Reads everything above the data, and returns the first row of data.
    fn read_head(&mut self, rows: &mut Rows<impl Read>, layout: &Layout) -> Result<Row> {
        let mut next = |if_none: &str| {
            let mut row = Row::default();
            if rows.next_into(&mut row)? { Ok(row) } else { Err(DataError::new(if_none)) }
        };
        const EMPTY: &str = "the file is empty";
        const NO_DATA: &str = "the file has a header but no rows of data";
        for _ in 0..layout.titles {
            self.skip(&next(EMPTY)?, "text above the table");
        }
        let first = next(EMPTY)?;
        if first.len() > MAX_COLUMNS {
            let cause = format!("{} columns are past the limit of {MAX_COLUMNS}", first.len());
            return Err(DataError::new(cause).at_line(first.line));
        }
        self.columns = vec![Cells::new(); first.len()];
        if !layout.has_header {
            let line = first.line;
            self.notes.push(format!("Line {line} is data, not names, so columns are numbered."));
            return Ok(first);
        }
        self.headings = Some(first.cells().map(str::to_owned).collect());
        if layout.has_units {
            self.skip(&next(NO_DATA)?, "a row of units");
        }
        next(NO_DATA)
    }

    fn skip(&mut self, row: &Row, reason: &str) {
        let start = quoted(row.filled().next().unwrap_or_default());
        self.notes.push(format!("Skipped line {} ({start}): {reason}.", row.line));
    }

    fn heading(&self, column: usize) -> Option<&str> {
        Some(&self.headings.as_ref()?[column])
    }

    fn name(&self, column: usize) -> String {
        let heading = self.heading(column).filter(|heading| !heading.is_empty());
        heading.map_or_else(|| format!("column {}", column + 1), str::to_owned)
    }

    fn push(&mut self, rows: &[Row]) -> Result<()> {
        for row in rows {
            if row.len() != self.columns.len() {
                self.check_ragged(row)?;
            }
            if self.mark.is_none() {
                self.look_for_decimal_mark(row)?;
            }
            self.lines.push(row.line);
        }
        if self.lines.len() as u64 * self.columns.len() as u64 >= MAX_CELLS {
            return Err(DataError::new("the table is past the limit of 2³² cells"));
        }
        let mark = self.mark.unwrap_or(DecimalMark::Point);
        let share = self.columns.len().div_ceil(rayon::current_num_threads());
        self.columns.par_chunks_mut(share).enumerate().for_each(|(part, columns)| {
            for row in rows {
                for (index, column) in columns.iter_mut().enumerate() {
                    column.push(row.cell(part * share + index), mark);
                }
            }
        });
        Ok(())
    }

    /// Pushes the final rows, unless the very last holds totals.
    fn push_last(&mut self, rows: &[Row]) -> Result<()> {
        let (above, last) = rows.split_at(rows.len() - 1);
        self.push(above)?;
        if !self.is_totals(&last[0]) {
            return self.push(last);
        }
        self.skip(&last[0], "a row of totals");
        Ok(())
    }

    /// Rows may differ in empty, unnamed cells at their end, and in nothing else.
    fn check_ragged(&self, row: &Row) -> Result<()> {
        let (cells, width) = (row.len(), self.columns.len());
        let absent = (cells..width).find(|&column| self.heading(column) != Some(""));
        let extra = row.cells().skip(width).find(|cell| !cell.is_empty());
        let detail = match (absent, extra) {
            (Some(column), _) => format!(
                "it starts with {} and ends before column {}",
                quoted(row.cell(0)),
                quoted(&self.name(column))
            ),
            (_, Some(cell)) => format!(
                "{} is left over; a cell that contains {:?} needs quotes",
                quoted(cell),
                char::from(self.delimiter)
            ),
            (None, None) => return Ok(()),
        };
        let (cells, columns) = (counted(cells, "cell"), counted(width, "column"));
        let cause = format!("the row has {cells} but the table has {columns}: {detail}");
        Err(DataError::new(cause).at_line(row.line))
    }

    fn look_for_decimal_mark(&mut self, row: &Row) -> Result<()> {
        let mut cells = row.cells().take(self.columns.len()).enumerate();
        let Some((column, text)) = cells.find(|(_, text)| cell::decimal_clue(text).is_some())
        else {
            return Ok(());
        };
        // Commas between cells go with decimal points. Semicolons and tabs are used with both.
        let by_custom = self.delimiter == b',' || (self.delimiter != b';' && text.contains('.'));
        self.mark = layout::decimal_mark(std::slice::from_ref(row))
            .or(by_custom.then_some(DecimalMark::Point));
        if self.mark.is_none() && cell::decimal_clue(text) == Some(Clue::Ambiguous) {
            let cause = format!(
                "{} may have three decimals or a thousands separator, and no number near the top \
                 shows which; name the decimal mark",
                quoted(text)
            );
            return Err(DataError::new(cause).at_line(row.line).in_column(&self.name(column)));
        }
        Ok(())
    }

    /// Whether the last row starts with a word for a total that no row above has in that place.
    fn is_totals(&self, row: &Row) -> bool {
        const TOTALS: [&str; 6] = ["total", "totals", "grand total", "sum", "summe", "gesamt"];
        let first = row.cells().zip(&self.columns).find(|(text, _)| !text.is_empty());
        first.is_some_and(|(text, column)| {
            let is_new = match column {
                Cells::Texts(texts) => texts.tally(0..0).all(|(above, _)| above != text),
                Cells::Numbers(_) => true,
            };
            self.lines.len() > 1 && is_new && cell::is_one_of(text.trim_end_matches(':'), &TOTALS)
        })
    }

    fn finish(mut self) -> Table<T> {
        let mark = self.mark.unwrap_or(DecimalMark::Point);
        let (mut columns, mut uses) = (Vec::new(), HashMap::new());
        for (index, cells) in std::mem::take(&mut self.columns).into_iter().enumerate() {
            let census = Census::of(&cells, self.lines.len(), mark);
            let kind = match self.heading(index) {
                Some("") if census.kind() == ColumnKind::Empty => continue,
                // Only in first place does a missing name mean a row number.
                Some(heading) if index == 0 || !heading.is_empty() => census.kind_under(heading),
                _ => census.kind(),
            };
            let mut name = self.name(index);
            let uses = uses.entry(name.clone()).and_modify(|uses| *uses += 1).or_insert(1);
            if *uses > 1 {
                name = format!("{name} ({uses})");
                self.notes.push(format!("A repeated column name became {}.", quoted(&name)));
            }
            columns.push((Column { name, cells }, kind));
        }
        let (columns, kinds) = columns.into_iter().unzip();
        let source = Source { columns, lines: self.lines, delimiter: self.delimiter, mark };
        Table::new(source, kinds, self.notes)
    }
}
