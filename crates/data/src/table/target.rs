//! Choosing the column to predict, and splitting a table to suit it.

use tapegrad_autodiff::Float;

use super::kind::Census;
use super::{ColumnKind, Table};
use crate::Split;
use crate::error::{Result, counted, quoted};

const MAX_CLASSES: usize = 1000;

/// What predicting a column means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Choosing among its labels.
    Classification,
    /// Estimating its number.
    Regression,
}

impl<T: Float> Table<T> {
    /// Names the column to predict, and drops the rows in which it is missing.
    ///
    /// Text, two different numbers, or up to 20 whole numbers that repeat mean classification.
    /// Other numbers mean regression.
    pub fn with_target(self, column: &str) -> Result<Self> {
        let census = self.census(self.find(column)?);
        let is_numeric = census.kind() == ColumnKind::Number;
        if is_numeric {
            // A stray word must not become a class.
            self.numbers(column)?;
        }
        let is_quantity = is_numeric && !census.numbers_are_classes();
        let task = if is_quantity { Task::Regression } else { Task::Classification };
        self.with_target_for(task, column)
    }

    /// Like [`with_target`](Self::with_target), with the task given.
    pub fn with_target_for(mut self, task: Task, column: &str) -> Result<Self> {
        let index = self.find(column)?;
        let is_empty = self.census(index).kind() == ColumnKind::Empty;
        // Among numbers, a dash is a missing value and not a class.
        let present: Vec<bool> = match self.numbers_at(index) {
            Ok(values) if !is_empty || task == Task::Regression => {
                values.iter().map(|value| !value.is_nan()).collect()
            }
            Err(error) if task == Task::Regression => return Err(error),
            _ => self.levels_at(index)?.of_row.iter().map(Option::is_some).collect(),
        };
        if let Some(first) = present.iter().position(|present| !present) {
            self.notes.push(format!(
                "Dropped {} without a value for {}, the first on line {}.",
                counted(present.iter().filter(|&present| !present).count(), "row"),
                quoted(self.name(index)),
                self.source.lines[self.rows[first]]
            ));
            self.rows = self.rows.iter().zip(present).filter(|r| r.1).map(|r| *r.0).collect();
        }
        if self.is_empty() {
            return Err(self.error("the target has no values").in_column(self.name(index)));
        }
        self.target = Some((index, task));
        self.strata()?;
        Ok(self)
    }

    /// The name of the column to predict and the task, once they are chosen.
    pub fn target(&self) -> Option<(&str, Task)> {
        self.target.map(|(column, task)| (self.name(column), task))
    }

    /// The rows to train on and the rows to hold out, shuffled. For classification the split is
    /// stratified, and every class is in the training part.
    #[track_caller]
    pub fn split(&self, test_fraction: f64, seed: u64) -> Result<(Self, Self)> {
        let strata = self.strata()?;
        let split = if self.len() < 2 {
            None
        } else {
            Some(Split::stratified(&strata, test_fraction, seed))
        };
        match split {
            Some(split) if !split.test.is_empty() => Ok(self.parts(&split)),
            _ => Err(self.error(format!("too few rows ({}) to hold any out", self.len()))),
        }
    }

    /// The earlier rows and the last `test_rows`, unshuffled: the fair split of a time series.
    pub fn split_in_order(&self, test_rows: usize) -> Result<(Self, Self)> {
        if test_rows >= self.len() {
            return Err(
                self.error(format!("too few rows ({}) to hold out {test_rows}", self.len()))
            );
        }
        let (train, test) = (0..self.len()).partition(|&row| row < self.len() - test_rows);
        Ok(self.parts(&Split { train, test }))
    }

    /// The training and test parts of each of `k` folds, stratified for classification.
    #[track_caller]
    pub fn folds(&self, k: usize, seed: u64) -> Result<Vec<(Self, Self)>> {
        if k > self.len() {
            return Err(self.error(format!("too few rows ({}) for {k} folds", self.len())));
        }
        let folds = Split::stratified_folds(&self.strata()?, k, seed);
        Ok(folds.iter().map(|split| self.parts(split)).collect())
    }

    fn census(&self, column: usize) -> Census {
        Census::of(&self.source.columns[column].cells, self.source.lines.len(), self.source.mark)
    }

    fn parts(&self, split: &Split) -> (Self, Self) {
        (self.select_rows(&split.train), self.select_rows(&split.test))
    }

    /// The class of each row, or zeros if there are no classes. Refuses too few or too many.
    pub(super) fn strata(&self) -> Result<Vec<usize>> {
        let Some((column, Task::Classification)) = self.target else {
            return Ok(vec![0; self.len()]);
        };
        let classes = self.levels_at(column)?;
        let cause = match &classes.levels[..] {
            [only] => format!("every row has the class {}; a model needs two", quoted(&only.label)),
            many if many.len() > MAX_CLASSES => {
                format!("{} different labels are past the limit of {MAX_CLASSES}", many.len())
            }
            _ => return Ok(classes.of_row.into_iter().flatten().collect()),
        };
        Err(self.error(cause).in_column(self.name(column)))
    }
}
