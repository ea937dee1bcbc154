//! Finding the delimiter, the header and the decimal mark from the first rows of a file.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use super::cell::{self, Cell};
use super::number::{self, Clue, DecimalMark};
use super::records::{Records, Row};

/// The rows of a sample, up to any fault: reading the whole file will report that.
pub(super) fn rows_of(sample: &str, delimiter: u8) -> Vec<Row> {
    let (mut source, mut row) = (Records::new(sample.as_bytes(), delimiter, 0), Row::default());
    std::iter::from_fn(|| source.next_into(&mut row).ok()?.then(|| row.clone())).collect()
}

/// How many rows have the commonest width above 1, and that width.
fn usual_width(rows: &[Row]) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    for row in rows.iter().filter(|row| row.len() > 1) {
        *counts.entry(row.len()).or_insert(0) += 1;
    }
    counts.into_iter().map(|(width, count)| (count, width)).max().unwrap_or((0, 1))
}

/// The delimiter that cuts most rows alike.
pub(super) fn delimiter(sample: &str) -> u8 {
    let mut lines = sample.lines().map(str::trim).filter(|line| !line.is_empty());
    let one_column_with_decimal_commas = lines.next().is_some_and(|name| !name.contains(','))
        && lines.clone().any(|line| line.contains(','))
        && lines.all(|line| Cell::read(line, DecimalMark::Comma) != Cell::Word);
    if one_column_with_decimal_commas {
        return b';';
    }
    // A tie goes to the later one: cells often hold commas, and seldom tabs.
    let scores = b",|;\t".map(|d| (usual_width(&rows_of(sample, d)).0, d));
    let best = scores.into_iter().filter(|&(rows, _)| rows > 0).max_by_key(|&(rows, _)| rows);
    best.map_or(b',', |(_, delimiter)| delimiter)
}

/// The decimal mark that most cells of `rows` show, if any does.
pub(super) fn decimal_mark(rows: &[Row]) -> Option<DecimalMark> {
    let (mut points, mut commas) = (0, 0);
    for clue in rows.iter().flat_map(Row::cells).filter_map(number::decimal_clue).take(10_000) {
        points += usize::from(clue == Clue::Shows(DecimalMark::Point));
        commas += usize::from(clue == Clue::Shows(DecimalMark::Comma));
    }
    let winner = if commas > points { DecimalMark::Comma } else { DecimalMark::Point };
    (points + commas > 0).then_some(winner)
}

/// Where the table starts, in rows that are not blank.
pub(super) struct Layout {
    /// The rows of titles and remarks above the table.
    pub titles: usize,
    pub has_header: bool,
    /// Whether a row of units lies between the header and the data.
    pub has_units: bool,
}

impl Layout {
    /// `header` overrides the guess whether the first row of the table holds names.
    pub fn of(rows: &[Row], header: Option<bool>) -> Self {
        let body = Body::of(rows);
        let (titles, looks_like_header) = body.first_row(rows);
        let has_header = header.unwrap_or(looks_like_header);
        let has_units = has_header && rows.get(titles + 1).is_some_and(|row| body.is_units(row));
        Self { titles, has_header, has_units }
    }
}

/// A cell under either decimal mark, for the mark is not known yet.
fn read(text: &str) -> Cell {
    match Cell::read(text, DecimalMark::Point) {
        Cell::Word => Cell::read(text, DecimalMark::Comma),
        cell => cell,
    }
}

/// What rows of data look like, judged by the later half of the sample.
struct Body {
    is_numeric: Vec<bool>,
    /// The number of columns that hold anything.
    used: usize,
}

impl Body {
    fn of(rows: &[Row]) -> Self {
        let (count, width) = usual_width(rows);
        let (mut lead_of_numbers, mut is_used) = (vec![0; width], vec![false; width]);
        for row in rows.iter().filter(|row| row.len() == width).skip(count / 2) {
            for (column, text) in row.cells().enumerate() {
                is_used[column] |= !text.is_empty();
                lead_of_numbers[column] += match read(text) {
                    Cell::Number(_) => 1,
                    Cell::Missing => 0,
                    Cell::Word => -1,
                };
            }
        }
        Self {
            is_numeric: lead_of_numbers.iter().map(|&lead| lead > 0).collect(),
            used: is_used.iter().filter(|&&used| used).count(),
        }
    }

    /// The row's values in the numeric columns, or `None` if it has a word in one.
    fn numbers(&self, row: &Row) -> Option<Vec<f64>> {
        let cells = row.cells().zip(&self.is_numeric).filter(|(_, numeric)| **numeric);
        let value = |(text, _)| match read(text) {
            Cell::Number(value) => Some(Some(value)),
            Cell::Missing => None,
            Cell::Word => Some(None),
        };
        cells.filter_map(value).collect()
    }

    fn is_data(&self, row: &Row) -> bool {
        self.numbers(row).is_some_and(|numbers| !numbers.is_empty())
    }

    /// The first row of the table, and whether it looks like a header.
    fn first_row(&self, rows: &[Row]) -> (usize, bool) {
        let width = self.is_numeric.len();
        let filled = |row: &Row| row.filled().count();
        let is_full_data =
            |row: &Row| row.len() == width && filled(row) * 2 > self.used && self.is_data(row);
        let Some(first_data) = rows.iter().position(is_full_data) else {
            // Without numbers to go by, the header is the first row that names most columns.
            let names_most = |row: &Row| {
                let unnamed_index = usize::from(row.cells().next() == Some(""));
                (filled(row) + unnamed_index) * 3 > self.used * 2
            };
            return (rows.iter().position(names_most).unwrap_or(0), true);
        };
        // Titles, group names and units have fewer different cells than the header has.
        let header = (rows[..first_data].iter().enumerate())
            .filter(|(_, row)| filled(row) * 2 >= self.used && !self.is_data(row))
            .max_by_key(|&(index, row)| {
                let names = row.filled().collect::<HashSet<_>>().len();
                (names.min(width), row.len() == width, Reverse(index))
            });
        match header {
            Some((index, _)) => (index, true),
            None if self.numbers_its_columns(&rows[first_data]) => (first_data, true),
            None => (rows.iter().position(|row| self.is_data(row)).unwrap_or(first_data), false),
        }
    }

    /// Whether the row is a header such as `0,1,2,label` or `country,2019,2020`.
    fn numbers_its_columns(&self, row: &Row) -> bool {
        let numbers = self.numbers(row).unwrap_or_default();
        let steps: Vec<f64> = numbers.array_windows().map(|[last, next]| next - last).collect();
        match steps[..] {
            [] => false,
            [step] => step == 1.0 && row.filled().count() > 2,
            [first, ..] => first >= 1.0 && steps.iter().all(|&step| step == first),
        }
    }

    /// Whether the row has no number, and text only where numbers belong or in brackets.
    fn is_units(&self, row: &Row) -> bool {
        let fits = |(text, &numeric): (&str, &bool)| match read(text) {
            Cell::Number(_) => false,
            Cell::Missing => true,
            Cell::Word => numeric || text.starts_with(['(', '[']),
        };
        let is_unit = |text: &str| !cell::is_missing(text);
        self.used > 1
            && self.is_numeric.contains(&true)
            && row.cells().any(is_unit)
            && row.cells().zip(&self.is_numeric).all(fits)
    }
}
