//! One column's cells, stored compactly and readable both as numbers and as labels.

use std::collections::HashMap;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use tapegrad_autodiff::Float;
use unicode_normalization::UnicodeNormalization;

use super::cell::{self, Cell};
use super::number::{self, DecimalMark};

/// Past this many different cells, a column of numbers stops remembering how each was spelled.
pub(super) const FEW_SPELLINGS: usize = 64;

/// Cells as numbers into a list of their different spellings.
#[derive(Clone, Debug, Default)]
pub(super) struct Texts {
    codes: Vec<u32>,
    spellings: IndexSet<Box<str>, RandomState>,
    /// Whether these cells only continue a column, and so cannot tell what it holds.
    is_continuation: bool,
}

impl Texts {
    fn code(&mut self, text: &str) -> u32 {
        let known = self.spellings.get_index_of(text);
        known.unwrap_or_else(|| self.spellings.insert_full(text.into()).0) as u32
    }

    fn push(&mut self, text: &str) {
        let code = self.code(text);
        self.codes.push(code);
    }

    fn get(&self, row: usize) -> &str {
        &self.spellings[self.codes[row] as usize]
    }

    /// Each spelling, and how many of `rows` have it.
    pub fn tally(&self, rows: impl Iterator<Item = usize>) -> impl Iterator<Item = (&str, usize)> {
        let mut counts = vec![0; self.spellings.len()];
        rows.for_each(|row| counts[self.codes[row] as usize] += 1);
        self.spellings.iter().map(|text| &**text).zip(counts)
    }

    fn levels(&self, rows: impl Iterator<Item = usize> + Clone, mark: DecimalMark) -> Levels {
        let mut used: Vec<_> = (self.tally(rows.clone()).enumerate())
            .filter(|(_, (text, count))| *count > 0 && !cell::is_missing(text))
            .collect();
        // The commonest spelling comes first, and so becomes the label.
        used.sort_by_key(|&(_, (_, count))| std::cmp::Reverse(count));
        let mut by_key = IndexMap::<String, (Option<f64>, &str, Vec<usize>)>::new();
        for (code, (text, _)) in used {
            let (key, number) = (cell::label_key(text, mark), number::parse(text, mark));
            by_key.entry(key).or_insert((number, text, Vec::new())).2.push(code);
        }
        by_key.sort_by(|key_a, a, key_b, b| {
            let rank = |number: Option<f64>| number.unwrap_or(f64::INFINITY);
            rank(a.0).total_cmp(&rank(b.0)).then_with(|| key_a.cmp(key_b))
        });
        let (mut levels, mut merged) = (Vec::new(), Vec::new());
        let mut level_of_code = vec![None; self.spellings.len()];
        for (key, (number, text, codes)) in by_key {
            codes.iter().for_each(|&code| level_of_code[code] = Some(levels.len()));
            if number.is_none() {
                merged.extend(codes[1..].iter().map(|&code| self.spellings[code].to_string()));
            }
            levels.push(Level { key, label: text.nfc().collect() });
        }
        let of_row = rows.map(|row| level_of_code[self.codes[row] as usize]).collect();
        Levels { levels, of_row, merged }
    }
}

/// Cells as values, with NaN where there is none. The few that are words keep their text.
#[derive(Clone, Debug, Default)]
pub(super) struct Numbers<T> {
    pub values: Vec<T>,
    pub words: Vec<(usize, Box<str>)>,
}

impl<T: Float> Numbers<T> {
    #[inline]
    fn push(&mut self, text: &str, mark: DecimalMark) {
        let value = value_of(text, mark).unwrap_or_else(|| {
            self.words.push((self.values.len(), text.into()));
            T::nan()
        });
        self.values.push(value);
    }

    fn word(&self, row: usize) -> Option<&str> {
        let index = self.words.binary_search_by_key(&row, |(row, _)| *row).ok()?;
        Some(&self.words[index].1)
    }
}

/// The cell's number, NaN if it is missing, or `None` for a word or a number too large for `T`.
#[inline]
fn value_of<T: Float>(text: &str, mark: DecimalMark) -> Option<T> {
    match Cell::read(text, mark) {
        Cell::Number(value) => Some(T::of(value)).filter(|value| value.is_finite()),
        Cell::Missing => Some(T::nan()),
        Cell::Word => None,
    }
}

/// A category or class.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Level {
    /// What all its spellings have in common.
    pub key: String,
    /// Its commonest spelling.
    pub label: String,
}

/// Some rows of a column, read as labels.
pub(super) struct Levels {
    /// Numbers in order, then words in order.
    pub levels: Vec<Level>,
    /// The level of each row, unless its cell is missing.
    pub of_row: Vec<Option<usize>>,
    /// Spellings that were read as another one.
    pub merged: Vec<String>,
}

impl Levels {
    /// Where each of these levels stands among the `known` ones.
    pub fn places_in(&self, known: &[Level]) -> Vec<Option<usize>> {
        let places: HashMap<&str, usize> = known.iter().map(|level| &*level.key).zip(0..).collect();
        self.levels.iter().map(|level| places.get(&*level.key).copied()).collect()
    }
}

#[derive(Clone, Debug)]
pub(super) enum Cells<T> {
    Texts(Texts),
    Numbers(Numbers<T>),
}

impl<T: Float> Cells<T> {
    pub fn new() -> Self {
        Self::Texts(Texts::default())
    }

    #[inline]
    pub fn push(&mut self, text: &str, mark: DecimalMark) {
        match self {
            Self::Numbers(numbers) => numbers.push(text, mark),
            Self::Texts(texts) => {
                let was_full = texts.spellings.len() == FEW_SPELLINGS && !texts.is_continuation;
                texts.push(text);
                if was_full && texts.spellings.len() > FEW_SPELLINGS {
                    self.forget_spellings_of_numbers(mark);
                }
            }
        }
    }

    /// No cells, stored as these are, to be given some `rows` and then [appended](Self::append).
    pub fn continuation(&self, rows: usize) -> Self {
        match self {
            Self::Texts(_) => Self::Texts(Texts { is_continuation: true, ..Texts::default() }),
            Self::Numbers(_) => {
                Self::Numbers(Numbers { values: Vec::with_capacity(rows), words: vec![] })
            }
        }
    }

    /// The same as pushing each cell of `more`.
    pub fn append(&mut self, more: &Self, mark: DecimalMark) {
        match (&mut *self, more) {
            (Self::Numbers(numbers), Self::Numbers(more)) => {
                let above = numbers.values.len();
                numbers
                    .words
                    .extend(more.words.iter().map(|(row, text)| (above + row, text.clone())));
                numbers.values.extend(&more.values);
            }
            (Self::Texts(texts), Self::Texts(more))
                if texts.spellings.len() > FEW_SPELLINGS
                    || more.spellings.is_subset(&texts.spellings) =>
            {
                let codes: Vec<u32> = more.spellings.iter().map(|text| texts.code(text)).collect();
                texts.codes.extend(more.codes.iter().map(|&code| codes[code as usize]));
            }
            (_, Self::Texts(more)) => {
                (0..more.codes.len()).for_each(|row| self.push(more.get(row), mark));
            }
            (Self::Texts(_), Self::Numbers(_)) => unreachable!("only numbers continue as numbers"),
        }
    }

    #[cold]
    fn forget_spellings_of_numbers(&mut self, mark: DecimalMark) {
        let Self::Texts(texts) = self else { return };
        let numeric = texts.spellings.iter().filter(|text| number::parse(text, mark).is_some());
        if numeric.count() > FEW_SPELLINGS / 2 {
            let mut numbers = Numbers::default();
            (0..texts.codes.len()).for_each(|row| numbers.push(texts.get(row), mark));
            *self = Self::Numbers(numbers);
        }
    }

    /// Frees the cells from row `len` on.
    pub fn truncate(&mut self, len: usize) {
        fn shrink<V>(cells: &mut Vec<V>, len: usize) {
            cells.truncate(len);
            cells.shrink_to_fit();
        }
        match self {
            Self::Texts(texts) => shrink(&mut texts.codes, len),
            Self::Numbers(numbers) => shrink(&mut numbers.values, len),
        }
    }

    pub fn text(&self, row: usize, mark: DecimalMark) -> String {
        match self {
            Self::Texts(texts) => texts.get(row).to_owned(),
            Self::Numbers(numbers) => match (numbers.values[row], mark) {
                (value, _) if value.is_nan() => numbers.word(row).unwrap_or_default().to_owned(),
                (value, DecimalMark::Point) => value.to_string(),
                (value, DecimalMark::Comma) => value.to_string().replace('.', ","),
            },
        }
    }

    /// The values of `rows`, with NaN for missing cells, or else the first row that holds a word.
    pub fn numbers(&self, rows: &[usize], mark: DecimalMark) -> Result<Vec<T>, usize> {
        let gather = |value_at: &dyn Fn(usize) -> Option<T>| {
            let values: Option<Vec<T>> = rows.iter().map(|&row| value_at(row)).collect();
            let faults = rows.iter().copied().filter(|&row| value_at(row).is_none());
            values.ok_or_else(|| faults.min().unwrap_or_default())
        };
        match self {
            Self::Numbers(Numbers { values, words }) if words.is_empty() => {
                Ok(rows.iter().map(|&row| values[row]).collect())
            }
            Self::Numbers(numbers) => {
                gather(&|row| numbers.word(row).is_none().then(|| numbers.values[row]))
            }
            Self::Texts(Texts { codes, spellings, .. }) => {
                let values: Vec<_> = spellings.iter().map(|text| value_of(text, mark)).collect();
                gather(&|row| values[codes[row] as usize])
            }
        }
    }

    /// The labels of `rows`, or else a row whose number was rounded and so may equal another's.
    pub fn levels(&self, rows: &[usize], mark: DecimalMark) -> Result<Levels, usize> {
        match self {
            Self::Texts(texts) => Ok(texts.levels(rows.iter().copied(), mark)),
            Self::Numbers(Numbers { values, .. }) => {
                let exact_below = T::of(2.0) / T::epsilon();
                if let Some(&row) = rows.iter().find(|&&row| values[row].abs() >= exact_below) {
                    return Err(row);
                }
                let mut texts = Texts::default();
                rows.iter().for_each(|&row| texts.push(&self.text(row, mark)));
                Ok(texts.levels(0..rows.len(), mark))
            }
        }
    }
}
