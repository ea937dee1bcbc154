//! Deciding what a column holds.

use std::collections::HashSet;

use tapegrad_autodiff::Float;

use super::cell::{self, Cell};
use super::column::{Cells, FEW_SPELLINGS};
use super::number::DecimalMark;

/// How a column is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnKind {
    /// Quantities. A word among them is an error.
    Number,
    /// Labels that repeat.
    Category,
    /// Row numbers, names, codes or free text. Left out of a model.
    Identifier,
    /// Dates or times. Left out of a model.
    Date,
    /// No values at all. Left out of a model.
    Empty,
    /// Left out of a model on request.
    Ignored,
}

/// How many cells of some sort there are, and how many different ones.
#[derive(Clone, Copy, Default)]
struct Tally {
    cells: usize,
    distinct: usize,
}

impl Tally {
    fn add(&mut self, cells: usize, is_new: bool) {
        self.cells += cells;
        self.distinct += usize::from(is_new);
    }
}

/// A summary of a whole column.
#[derive(Clone, Copy, Default)]
pub(super) struct Census {
    numbers: Tally,
    words: Tally,
    dates: usize,
    /// Words that are a number and one and the same unit.
    measurements: usize,
    has_fractions: bool,
}

/// Up to this many different values look like a set of classes or categories.
const FEW: usize = 20;

impl Census {
    pub fn of<T: Float>(cells: &Cells<T>, rows: usize, mark: DecimalMark) -> Self {
        let mut census = Self::default();
        match cells {
            Cells::Texts(texts) => {
                // Only among a few values does it matter that two spellings are one value.
                let (mut keys, mut first_unit) = (HashSet::new(), None);
                let mut is_new =
                    |text| keys.len() > FEW_SPELLINGS || keys.insert(cell::label_key(text, mark));
                for (text, count) in texts.tally(0..rows) {
                    match Cell::read(text, mark) {
                        Cell::Missing => {}
                        Cell::Number(value) => {
                            census.numbers.add(count, is_new(text));
                            census.has_fractions |= value.fract() != 0.0;
                        }
                        Cell::Word => {
                            census.words.add(count, is_new(text));
                            census.dates += if cell::is_date(text) { count } else { 0 };
                            if let Some(unit) = cell::unit(text, mark)
                                && unit == *first_unit.get_or_insert(unit)
                            {
                                census.measurements += count;
                            }
                        }
                    }
                }
            }
            Cells::Numbers(numbers) => {
                let values = || numbers.values.iter().filter(|value| !value.is_nan());
                let words: HashSet<_> = numbers.words.iter().map(|(_, text)| text).collect();
                census.numbers = Tally { cells: values().count(), distinct: FEW_SPELLINGS };
                census.words = Tally { cells: numbers.words.len(), distinct: words.len() };
                census.has_fractions = values().any(|value| !value.fract().is_zero());
            }
        }
        census
    }

    /// The kind that the cells alone suggest.
    pub fn kind(&self) -> ColumnKind {
        let Self { numbers, words, dates, measurements, .. } = *self;
        let (filled, distinct) = (numbers.cells + words.cells, numbers.distinct + words.distinct);
        // As in "1, 2, 3, more": too frequent for a slip, among too few numbers for a measurement.
        let words_are_levels =
            numbers.distinct <= FEW / 2 && words.cells >= 3 && words.cells * 20 >= filled;
        let words_are_codes = words.distinct > FEW && words.cells * 10 >= filled;
        let mostly_numbers = numbers.cells >= words.cells || numbers.distinct > words.distinct * 5;
        let seldom_repeats =
            (distinct > FEW && distinct * 2 > filled) || (distinct > 2 && distinct == filled);
        if filled == 0 {
            ColumnKind::Empty
        } else if dates * 2 > filled {
            ColumnKind::Date
        } else if measurements * 2 > filled && (distinct > FEW || seldom_repeats) {
            // Using it is then an error that names the unit, and no input is lost unnoticed.
            ColumnKind::Number
        } else if mostly_numbers && !words_are_levels {
            if words_are_codes { ColumnKind::Identifier } else { ColumnKind::Number }
        } else if seldom_repeats {
            ColumnKind::Identifier
        } else {
            ColumnKind::Category
        }
    }

    /// The kind that the cells suggest under this heading. Only its heading tells a row number or
    /// a date's serial number from a measurement.
    pub fn kind_under(&self, heading: &str) -> ColumnKind {
        let distinct = self.numbers.distinct + self.words.distinct;
        let varied = distinct > FEW || distinct * 2 > self.numbers.cells + self.words.cells;
        match self.kind() {
            ColumnKind::Number
                if cell::is_one_of(heading, &["date", "datetime", "timestamp"]) && varied =>
            {
                ColumnKind::Date
            }
            ColumnKind::Number | ColumnKind::Category
                if names_an_identifier(heading) && varied && !self.has_fractions =>
            {
                ColumnKind::Identifier
            }
            kind => kind,
        }
    }

    /// Whether the numbers look like classes: two values, or a few whole ones that repeat.
    pub fn numbers_are_classes(&self) -> bool {
        let Tally { cells, distinct } = self.numbers;
        distinct <= 2 || (distinct <= FEW && distinct * 2 <= cells && !self.has_fractions)
    }
}

fn names_an_identifier(heading: &str) -> bool {
    const WHOLE: [&str; 12] = [
        "",
        "#",
        "index",
        "idx",
        "no",
        "no.",
        "nr",
        "obs",
        "row",
        "rownames",
        "rownumber",
        "unnamed: 0",
    ];
    let words: Vec<&str> = heading.split([' ', '_', '-', '.']).collect();
    let camel_case = heading.strip_suffix("Id").or(heading.strip_suffix("ID"));
    cell::is_one_of(heading, &WHOLE)
        || [words[0], words[words.len() - 1]].iter().any(|w| cell::is_one_of(w, &["id", "uuid"]))
        || camel_case.is_some_and(|stem| stem.ends_with(char::is_lowercase))
}
