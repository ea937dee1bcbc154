//! Tensors and data sets, seen as tables.

use std::str::FromStr;

use tapegrad_autodiff::{Float, Tensor};

use super::column::{Cells, Numbers};
use super::{Column, ColumnKind, DecimalMark, Origin, Source, Table, Task};
use crate::Dataset;

/// Rows that an estimator can learn from or predict for: a [`Table`], a [`Dataset`] or, to
/// predict, a [`Tensor`] of shape `[rows, columns]`.
pub trait Rows {
    /// The type of the numbers.
    type Float: Float;
    /// How a class is named: by its text in a table, and by its number otherwise.
    type Label: FromStr + Clone;

    /// The rows as a table. An array's columns are `column 1` and so on, with any target last, its
    /// lines count its rows from one, and NaN is a missing value.
    fn to_table(&self) -> Table<Self::Float>;
}

impl<T: Float> Rows for Table<T> {
    type Float = T;
    type Label = String;

    fn to_table(&self) -> Self {
        self.clone()
    }
}

impl<T: Float> Rows for Tensor<T> {
    type Float = T;
    type Label = usize;

    #[track_caller]
    fn to_table(&self) -> Table<T> {
        table_of(self, None)
    }
}

impl<T: Float> Rows for Dataset<T> {
    type Float = T;
    type Label = usize;

    #[track_caller]
    fn to_table(&self) -> Table<T> {
        let labels = self.labels().iter().map(|&label| T::of(label as f64)).collect();
        table_of(self.inputs(), Some((labels, Task::Classification)))
    }
}

impl<T: Float> Rows for Dataset<T, Tensor<T>> {
    type Float = T;
    type Label = usize;

    #[track_caller]
    fn to_table(&self) -> Table<T> {
        assert!(
            self.targets().len() == self.len(),
            "a table has one target a row, but the targets have shape {:?}",
            self.targets().shape()
        );
        table_of(self.inputs(), Some((self.targets().to_vec(), Task::Regression)))
    }
}

#[track_caller]
fn table_of<T: Float>(inputs: &Tensor<T>, target: Option<(Vec<T>, Task)>) -> Table<T> {
    let &[rows, width] = inputs.shape() else {
        panic!("a table needs inputs of shape [rows, columns], not {:?}", inputs.shape());
    };
    let (values, (targets, task)) = (inputs.values(), target.unzip());
    let column_at = |index| values.iter().skip(index).step_by(width).copied().collect();
    let column = |(values, number): (Vec<T>, usize)| Column {
        name: format!("column {number}"),
        cells: Cells::Numbers(Numbers { values, words: Vec::new() }),
    };
    let columns: Vec<_> = (0..width).map(column_at).chain(targets).zip(1..).map(column).collect();
    let (kinds, lines) = (vec![ColumnKind::Number; columns.len()], (1..=rows).collect());
    let source =
        Source { columns, lines, delimiter: b',', mark: DecimalMark::Point, origin: Origin::Array };
    Table { target: task.map(|task| (width, task)), ..Table::new(source, kinds, Vec::new()) }
}
