//! The fitted recipe that turns rows of a table into a network's inputs and targets.

use serde::{Deserialize, Serialize};
use tapegrad_autodiff::{Float, Tensor};

use super::column::{Level, Levels};
use super::feature::{Feature, Scaling};
use super::{ColumnKind, Origin, Table, Task};
use crate::Dataset;
use crate::error::{DataError, Result, counted, listed, quoted};

const MAX_INPUT_VALUES: u64 = 1 << 32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Classes(Vec<Level>),
    Value(Scaling),
}

/// How a table's columns become a network's inputs and targets: the scaling of numbers, the
/// categories and the classes. It is fitted on the training rows, and then applied to any table by
/// column name. Printing it describes every column.
///
/// Its JSON form restores it exactly. See [`Table`] for an example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableEncoding {
    pub(super) target: String,
    pub(super) outcome: Outcome,
    pub(super) features: Vec<Feature>,
    /// Columns, and why each gives no input.
    pub(super) left_out: Vec<(String, String)>,
    pub(super) notes: Vec<String>,
    /// For a table without a header: the target's position and the number of columns.
    positions: Option<(usize, usize)>,
}

impl TableEncoding {
    /// Learns the encoding from the rows of `train`, which must have a target.
    #[track_caller]
    pub fn fit<T: Float>(train: &Table<T>) -> Result<Self> {
        let (target, task) =
            train.target.expect("TableEncoding::fit: the table has no target; call with_target");
        let (mut features, mut left_out, mut notes) = (Vec::new(), Vec::new(), Vec::new());
        let outcome = match task {
            Task::Classification => {
                train.strata()?;
                Outcome::Classes(levels_noting_merges(train, target, &mut notes)?.levels)
            }
            Task::Regression => Outcome::Value(Scaling::fit(train, target)?.0),
        };
        for (column, (name, kind)) in train.columns().enumerate().filter(|c| c.0 != target) {
            let fitted = match kind {
                ColumnKind::Number => Feature::number(train, column)?,
                ColumnKind::Category => {
                    Feature::category(name, levels_noting_merges(train, column, &mut notes)?)
                }
                _ => None,
            };
            match fitted {
                Some(feature) => features.push(feature),
                None => {
                    left_out.push((name.to_owned(), super::describe::why_left_out(kind).into()))
                }
            }
        }
        if features.is_empty() {
            let reasons =
                left_out.iter().map(|(name, why)| format!("; {} is {why}", quoted(name))).take(12);
            let reasons: String = reasons.collect();
            return Err(train.error(format!("no column is left to predict from{reasons}")));
        }
        let positions =
            (train.source.origin != Origin::FileWithHeader).then_some((target, train.kinds.len()));
        let target = train.name(target).to_owned();
        Ok(Self { target, outcome, features, left_out, notes, positions })
    }

    /// The number of inputs for each row.
    pub fn width(&self) -> usize {
        self.features.iter().map(Feature::width).sum()
    }

    /// The name of the column to predict.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// Whether the target is a class or a number.
    pub fn task(&self) -> Task {
        match self.outcome {
            Outcome::Classes(_) => Task::Classification,
            Outcome::Value(_) => Task::Regression,
        }
    }

    /// The label of each class as the training rows spell it. Empty for regression.
    pub fn classes(&self) -> Vec<&str> {
        match &self.outcome {
            Outcome::Classes(levels) => levels.iter().map(|level| &*level.label).collect(),
            Outcome::Value(_) => Vec::new(),
        }
    }

    /// The inputs for `table`, of shape `[rows, width]`. It may have its columns in any order, have
    /// others besides, and lack the target. See also [`warnings`](Self::warnings).
    pub fn inputs<T: Float>(&self, table: &Table<T>) -> Result<Tensor<T>> {
        self.inputs_as(table)
    }

    /// The same in another type. Cells are scaled first, so `f32` inputs keep the small
    /// differences between the large numbers of an `f64` table.
    pub fn inputs_as<U: Float, T: Float>(&self, table: &Table<T>) -> Result<Tensor<U>> {
        self.check_positions(table)?;
        let (rows, width) = (table.len(), self.width());
        if rows as u64 * width as u64 >= MAX_INPUT_VALUES {
            return Err(
                table.error(format!("{rows} rows of {width} inputs are past the limit of 2³²"))
            );
        }
        let mut inputs = vec![U::zero(); rows * width];
        let mut start = 0;
        for feature in &self.features {
            let end = start + feature.width();
            feature.fill(table, inputs.chunks_mut(width.max(1)).map(|row| &mut row[start..end]))?;
            start = end;
        }
        Ok(Tensor::from_vec(inputs, [rows, width]))
    }

    /// The inputs and class labels of `table`. A class that training did not see is an error.
    #[track_caller]
    pub fn classification<T: Float>(&self, table: &Table<T>) -> Result<Dataset<T>> {
        let labels = self.labels(table)?;
        Ok(Dataset::new(self.inputs(table)?, labels))
    }

    /// The class labels alone, as positions in [`classes`](Self::classes).
    #[track_caller]
    pub fn labels<T: Float>(&self, table: &Table<T>) -> Result<Vec<usize>> {
        let Outcome::Classes(classes) = &self.outcome else {
            panic!("classification: {} was encoded for regression", quoted(&self.target));
        };
        let column = table.find(&self.target)?;
        let found = table.levels_at(column)?;
        let places = found.places_in(classes);
        let label = |(level, &row): (&Option<usize>, &usize)| {
            level.and_then(|level| places[level]).ok_or_else(|| {
                let known = listed(self.classes());
                table.cell_error(column, row, |_| format!("is none of the trained classes {known}"))
            })
        };
        found.of_row.iter().zip(&table.rows).map(label).collect()
    }

    /// The inputs of `table` and its targets, of shape `[rows, 1]`. The targets are scaled like the
    /// inputs; [`unscale`](Self::unscale) brings predictions back.
    #[track_caller]
    pub fn regression<T: Float>(&self, table: &Table<T>) -> Result<Dataset<T, Tensor<T>>> {
        let targets = self.scaled_targets(table)?;
        Ok(Dataset::new(self.inputs(table)?, targets))
    }

    /// The scaled targets alone.
    #[track_caller]
    pub fn scaled_targets<U: Float, T: Float>(&self, table: &Table<T>) -> Result<Tensor<U>> {
        let (scaling, column) = (self.target_scaling(), table.find(&self.target)?);
        let targets: Vec<U> = scaling.apply(table, column)?;
        if let Some(row) = targets.iter().position(|value| value.is_nan()) {
            return Err(table.cell_error(column, table.rows[row], |_| "is not a number".into()));
        }
        Ok(Tensor::from_vec(targets, [table.len(), 1]))
    }

    /// A regression's outputs in the units of the target column.
    #[track_caller]
    pub fn unscale<T: Float>(&self, outputs: &Tensor<T>) -> Vec<T> {
        let Scaling { mean, scale } = self.target_scaling();
        outputs.values().iter().map(|output| T::of(output.as_f64() * scale + mean)).collect()
    }

    /// Sentences on what `table` has that training had not: new categories and new missing cells.
    pub fn warnings<T: Float>(&self, table: &Table<T>) -> Result<Vec<String>> {
        let mut warnings = Vec::new();
        for feature in &self.features {
            feature.warn(table, &mut warnings)?;
        }
        Ok(warnings)
    }

    /// The encoding as JSON, from which [`from_json`](Self::from_json) restores the same bits.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("an encoding holds only text and finite numbers")
    }

    /// Reads what [`to_json`](Self::to_json) wrote.
    pub fn from_json(json: &str) -> Result<Self> {
        serde_json::from_str(json)
            .map_err(|cause| DataError::new(format!("the table encoding is damaged: {cause}")))
    }

    /// Columns without names are known by their places, so one more or fewer would shift the rest.
    fn check_positions<T: Float>(&self, table: &Table<T>) -> Result<()> {
        let (Some((target, columns)), found) = (self.positions, table.kinds.len()) else {
            return Ok(());
        };
        let target_is_last = columns.checked_sub(1) == Some(target);
        let is_inputs_alone = table.source.origin == Origin::Array && table.target.is_none();
        if (found == columns && !is_inputs_alone) || (target_is_last && found == target) {
            return Ok(());
        }
        let wanted = match target_is_last {
            true if is_inputs_alone => target.to_string(),
            true => format!("{target}, or {columns} with the target"),
            false => format!("all {columns}, with the target's in its place"),
        };
        Err(table.error(format!(
            "there are {}; those in training had no names, so there must be {wanted}",
            counted(found, "column")
        )))
    }

    #[track_caller]
    fn target_scaling(&self) -> Scaling {
        match self.outcome {
            Outcome::Value(scaling) => scaling,
            Outcome::Classes(_) => panic!("{} was encoded as classes", quoted(&self.target)),
        }
    }
}

fn levels_noting_merges<T: Float>(
    train: &Table<T>,
    column: usize,
    notes: &mut Vec<String>,
) -> Result<Levels> {
    let found = train.levels_at(column)?;
    if !found.merged.is_empty() {
        let (name, merged) =
            (quoted(train.name(column)), listed(found.merged.iter().map(|s| &**s)));
        notes.push(format!("In {name}, read as another spelling of the same label: {merged}."));
    }
    Ok(found)
}
