//! Collecting rows into columns.

use std::collections::HashMap;
use std::io::Read;

use rayon::prelude::*;
use tapegrad_autodiff::Float;

use super::cell;
use super::column::Cells;
use super::kind::Census;
use super::layout::{self, Layout};
use super::number::{self, Clue, DecimalMark};
use super::records::{Records, Row};
use super::{Column, ColumnKind, Origin, Source, Table};
use crate::error::{DataError, Result, counted, quoted};

const MAX_COLUMNS: usize = 100_000;
const MAX_CELLS: u64 = 1 << 32;

pub(super) struct Builder<T> {
    delimiter: u8,
    /// `None` while every number so far reads the same under both marks.
    mark: Option<DecimalMark>,
    /// Empty for a column that the header leaves unnamed, and `None` without a header.
    headings: Option<Vec<String>>,
    columns: Vec<Cells<T>>,
    lines: Vec<usize>,
    lines_read: usize,
    notes: Vec<String>,
}

impl<T: Float> Builder<T> {
    pub fn new(delimiter: u8, mark: Option<DecimalMark>) -> Self {
        let (columns, lines, notes) = Default::default();
        Self { delimiter, mark, headings: None, columns, lines, lines_read: 0, notes }
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    fn mark(&self) -> DecimalMark {
        self.mark.unwrap_or(DecimalMark::Point)
    }

    /// Reads everything above the data from the file's `start`, and returns its length in bytes.
    pub fn read_head(&mut self, start: &[u8], layout: &Layout) -> Result<usize> {
        let mut rows = Records::new(start, self.delimiter, 0);
        let mut next = || {
            let mut row = Row::default();
            let found = rows.next_into(&mut row)?;
            if found { Ok(row) } else { Err(DataError::new("the file is empty")) }
        };
        for _ in 0..layout.titles {
            self.skip(&next()?, "text above the table");
        }
        let first = next()?;
        if first.len() > MAX_COLUMNS {
            let cause = format!("{} columns are past the limit of {MAX_COLUMNS}", first.len());
            return Err(DataError::new(cause).at_line(first.line));
        }
        self.columns = vec![Cells::new(); first.len()];
        if !layout.has_header {
            let line = first.line;
            self.notes.push(format!("Line {line} is data, not names, so columns are numbered."));
            self.lines_read = line - 1;
            let lines_above = start.split_inclusive(|&byte| byte == b'\n').take(line - 1);
            return Ok(lines_above.map(<[u8]>::len).sum());
        }
        self.headings = Some(first.cells().map(str::to_owned).collect());
        if layout.has_units {
            self.skip(&next()?, "a row of units");
        }
        self.lines_read = rows.lines_read();
        // The last line may have been given an end that `start` lacks.
        Ok(rows.bytes_read().min(start.len()))
    }

    /// Reads chunks of whole lines on all threads, and returns how many it took. It stops before
    /// one that cannot be read apart from the others.
    pub fn read_chunks(&mut self, chunks: &[Vec<u8>]) -> Result<usize> {
        let parts: Vec<_> = chunks.par_iter().map(|chunk| self.part(chunk)).collect();
        let mut taken = Vec::new();
        for part in parts.into_iter().map_while(Result::ok) {
            if self.mark.zip(part.mark).is_some_and(|(ours, theirs)| ours != theirs) {
                break;
            }
            self.mark = self.mark.or(part.mark);
            self.lines.extend(part.lines.iter().map(|line| self.lines_read + line));
            self.lines_read += part.lines_read;
            taken.push(part.columns);
        }
        self.check_size()?;
        let mark = self.mark();
        self.columns.par_iter_mut().enumerate().for_each(|(index, column)| {
            taken.iter().for_each(|part| column.append(&part[index], mark));
        });
        Ok(taken.len())
    }

    fn part(&self, chunk: &[u8]) -> Result<Self> {
        let mut part = Self::new(self.delimiter, self.mark);
        part.headings.clone_from(&self.headings);
        let line_ends = memchr::memchr_iter(b'\n', chunk);
        let rows = line_ends.clone().count().min(chunk.len() / self.width());
        part.columns = self.columns.iter().map(|column| column.continuation(rows)).collect();
        let mut row = Row::default();
        if let Ok(text) = str::from_utf8(chunk)
            && memchr::memchr(b'"', chunk).is_none()
        {
            let mut start = 0;
            for end in line_ends {
                part.lines_read += 1;
                row.line = part.lines_read;
                row.set_unquoted(&text[start..end], self.delimiter);
                start = end + 1;
                if !row.is_blank() {
                    part.push(&row)?;
                }
            }
        } else {
            let mut rows = Records::new(chunk, self.delimiter, 0);
            while rows.next_into(&mut row)? {
                part.push(&row)?;
            }
            part.lines_read = rows.lines_read();
        }
        Ok(part)
    }

    /// Reads to the end of the file, leaving out a last row of totals.
    pub fn read_rest(&mut self, text: impl Read) -> Result<()> {
        let mut rows = Records::new(text, self.delimiter, self.lines_read);
        let (mut row, mut next) = (Row::default(), Row::default());
        let mut has_row = rows.next_into(&mut row)?;
        while has_row {
            has_row = rows.next_into(&mut next)?;
            if !has_row && self.is_totals(&row) {
                self.skip(&row, "a row of totals");
            } else {
                self.push(&row)?;
            }
            std::mem::swap(&mut row, &mut next);
        }
        Ok(())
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

    fn push(&mut self, row: &Row) -> Result<()> {
        if row.len() != self.columns.len() {
            self.check_ragged(row)?;
        }
        if self.mark.is_none() {
            self.look_for_decimal_mark(row)?;
        }
        let mark = self.mark();
        for (index, column) in self.columns.iter_mut().enumerate() {
            if let Cells::Numbers(numbers) = column
                && let Some(value) = row.short_decimal(index, mark)
            {
                numbers.values.push(T::of(value));
            } else {
                column.push(row.cell(index), mark);
            }
        }
        self.lines.push(row.line);
        self.check_size()
    }

    fn check_size(&self) -> Result<()> {
        if self.lines.len() as u64 * self.columns.len() as u64 >= MAX_CELLS {
            return Err(DataError::new("the table is past the limit of 2³² cells"));
        }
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
        let Some((column, text)) = cells.find(|(_, text)| number::decimal_clue(text).is_some())
        else {
            return Ok(());
        };
        // Commas between cells go with decimal points. Semicolons and tabs are used with both.
        let by_custom = self.delimiter == b',' || (self.delimiter != b';' && text.contains('.'));
        self.mark = layout::decimal_mark(std::slice::from_ref(row))
            .or(by_custom.then_some(DecimalMark::Point));
        if self.mark.is_none() && number::decimal_clue(text) == Some(Clue::Ambiguous) {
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

    pub fn finish(mut self) -> Result<Table<T>> {
        if self.lines.is_empty() {
            return Err(DataError::new("the file has a header but no rows of data"));
        }
        let mark = self.mark();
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
        let origin = self.heading(0).map_or(Origin::FileWithoutHeader, |_| Origin::FileWithHeader);
        let source = Source { columns, lines: self.lines, delimiter: self.delimiter, mark, origin };
        Ok(Table::new(source, kinds, self.notes))
    }
}
