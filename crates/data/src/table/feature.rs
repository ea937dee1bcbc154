//! How one column of a table becomes inputs.

use serde::{Deserialize, Serialize};
use tapegrad_autodiff::Float;

use super::Table;
use super::column::{Level, Levels};
use crate::error::{Result, counted, listed, quoted};
use crate::scaler::Moments;

/// A column with more categories keeps the commonest ones.
const MAX_CATEGORIES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Scaling {
    pub mean: f64,
    pub scale: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Rule {
    /// One scaled input, which is 0 for a missing cell.
    Number(Scaling),
    /// An input for each category, which is 1 in its rows. `dropped` rarer ones have none.
    Category { levels: Vec<Level>, dropped: usize },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Feature {
    pub column: String,
    pub rule: Rule,
    /// The number of missing cells in training. If there were any, one more input flags them.
    pub missing: usize,
}

impl Feature {
    /// `None` for a column that tells no two rows apart.
    pub fn number<T: Float>(train: &Table<T>, column: usize) -> Result<Option<Self>> {
        let (scaling, moments) = Scaling::fit(train, column)?;
        let missing = train.len() - moments.count;
        let varies = !moments.is_constant() || (missing > 0 && moments.count > 0);
        let column = train.name(column).to_owned();
        Ok(varies.then_some(Self { column, rule: Rule::Number(scaling), missing }))
    }

    /// `None` for a column that tells no two rows apart.
    pub fn category(name: &str, found: Levels) -> Option<Self> {
        let present: Vec<usize> = found.of_row.iter().flatten().copied().collect();
        let (missing, counts) =
            (found.of_row.len() - present.len(), crate::split::class_counts(&present));
        let mut kept: Vec<usize> = (0..counts.len()).collect();
        kept.sort_by_key(|&level| std::cmp::Reverse(counts[level]));
        kept.truncate(MAX_CATEGORIES);
        kept.sort_unstable();
        let levels = kept.iter().map(|&level| found.levels[level].clone()).collect();
        let rule = Rule::Category { levels, dropped: counts.len() - kept.len() };
        let varies = counts.len() + usize::from(missing > 0) > 1;
        varies.then(|| Self { column: name.to_owned(), rule, missing })
    }

    pub fn width(&self) -> usize {
        let values = match &self.rule {
            Rule::Number(_) => 1,
            Rule::Category { levels, .. } => levels.len(),
        };
        values + usize::from(self.missing > 0)
    }

    /// Writes this column's inputs into `rows`, which are zero.
    pub fn fill<'a, U: Float, T: Float>(
        &self,
        table: &Table<T>,
        rows: impl Iterator<Item = &'a mut [U]>,
    ) -> Result<()> {
        let column = table.find(&self.column)?;
        let flag_missing = |row: &mut [U]| {
            if self.missing > 0 {
                row[row.len() - 1] = U::one();
            }
        };
        match &self.rule {
            Rule::Number(scaling) => {
                for (row, value) in rows.zip(scaling.apply::<U, T>(table, column)?) {
                    if value.is_nan() { flag_missing(row) } else { row[0] = value }
                }
            }
            Rule::Category { levels, .. } => {
                let found = table.levels_at(column)?;
                let places = found.places_in(levels);
                for (row, level) in rows.zip(found.of_row) {
                    match level.map(|level| places[level]) {
                        Some(Some(place)) => row[place] = U::one(),
                        Some(None) => {}
                        None => flag_missing(row),
                    }
                }
            }
        }
        Ok(())
    }

    pub fn warn<T: Float>(&self, table: &Table<T>, warnings: &mut Vec<String>) -> Result<()> {
        let column = table.find(&self.column)?;
        let mut warn = |affected: Vec<bool>, what: &str| {
            let lines = table.lines().zip(affected).filter(|row| row.1).map(|row| row.0);
            let lines: Vec<usize> = lines.collect();
            if let Some(first) = lines.iter().min() {
                let (name, rows) = (quoted(&self.column), counted(lines.len(), "row"));
                warnings.push(format!("Column {name}, {rows} from line {first} on: {what}."));
            }
        };
        let (is_missing, stand_in) = match &self.rule {
            Rule::Number(_) => {
                (table.numbers_at(column)?.iter().map(|v| v.is_nan()).collect(), "the mean")
            }
            Rule::Category { levels, .. } => {
                let found = table.levels_at(column)?;
                let places = found.places_in(levels);
                let unknown = found.levels.iter().zip(&places).filter(|level| level.1.is_none());
                let unknown = listed(unknown.map(|(level, _)| &*level.label));
                warn(
                    found.of_row.iter().map(|l| l.is_some_and(|l| places[l].is_none())).collect(),
                    &format!("{unknown} not among the trained categories, so read as none of them"),
                );
                (found.of_row.iter().map(Option::is_none).collect(), "none of the categories")
            }
        };
        if self.missing == 0 {
            warn(is_missing, &format!("no value, which training never saw, so read as {stand_in}"));
        }
        Ok(())
    }
}

impl Scaling {
    pub fn fit<T: Float>(train: &Table<T>, column: usize) -> Result<(Self, Moments)> {
        let values = train.numbers_at(column)?;
        let moments = Moments::of(values.iter().filter(|v| !v.is_nan()).map(|v| v.as_f64()));
        if !moments.scale().is_normal() {
            let error = train.error("the numbers are too large or too small to be scaled");
            return Err(error.in_column(train.name(column)));
        }
        Ok((Self { mean: moments.mean, scale: moments.scale() }, moments))
    }

    /// A column's scaled values, with NaN for missing cells.
    pub fn apply<U: Float, T: Float>(self, table: &Table<T>, column: usize) -> Result<Vec<U>> {
        let scaled = |value: T| U::of((value.as_f64() - self.mean) / self.scale);
        let values: Vec<U> = table.numbers_at(column)?.into_iter().map(scaled).collect();
        match values.iter().position(|value| value.is_infinite()) {
            Some(row) => Err(table.cell_error(column, table.rows[row], |_| {
                "is too far from the training values to be scaled".into()
            })),
            None => Ok(values),
        }
    }
}
