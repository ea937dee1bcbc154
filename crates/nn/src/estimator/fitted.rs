//! What both estimators are made of, and its file.

use std::path::Path;

use tapegrad_autodiff::{Float, Param, Runner, Tensor, Var};
use tapegrad_data::{Rows, Table, TableEncoding, Task};

use super::{EstimatorError, Result};
use crate::{Activation, Checkpoint, History, Layer, Linear, Mlp, Module};

const ENCODING: &str = "tapegrad.encoding";
const ACTIVATION: &str = "tapegrad.activation";

#[derive(Clone, Debug)]
pub(super) struct Fitted {
    pub network: Mlp,
    pub encoding: TableEncoding,
    pub history: History,
}

/// `rows` as a table whose target is read for `task`, and the encoding learned from it.
#[track_caller]
pub(super) fn encode<R: Rows>(rows: &R, task: Task) -> Result<(Table<R::Float>, TableEncoding)> {
    let table = rows.to_table();
    let (target, _) = table.target().expect("fit: the rows have no target; call `with_target`");
    let target = target.to_owned();
    let table = table.with_target_for(task, &target)?;
    let encoding = TableEncoding::fit(&table)?;
    Ok((table, encoding))
}

impl Fitted {
    /// The network's outputs for each row, passed through `last`.
    pub fn outputs<T: Float>(
        &self,
        table: &Table<T>,
        last: impl for<'t> FnOnce(Var<'t>) -> Var<'t>,
    ) -> Result<Tensor> {
        let inputs = self.encoding.inputs_as(table)?;
        let outputs = Runner::new().eval(|tape| last(self.network.forward(tape.input(&inputs))));
        let overflow = outputs.values().iter().position(|value| !value.is_finite());
        match overflow.and_then(|place| table.lines().nth(place / outputs.shape()[1])) {
            None => Ok(outputs),
            Some(line) => Err(EstimatorError::Model(format!(
                "line {line}: the values are so far from those in training that the network overflows"
            ))),
        }
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let checkpoint = Checkpoint::of(&self.network)
            .with_note(ENCODING, self.encoding.to_json())
            .with_note(ACTIVATION, format_args!("{:?}", self.network.activation));
        Ok(checkpoint.save(path)?)
    }

    /// Reads a file, which must be for `task` if one is given.
    pub fn load(path: &Path, task: Option<Task>) -> Result<Self> {
        let refusal = |cause: &str| EstimatorError::Model(format!("{}: {cause}", path.display()));
        let file = Checkpoint::open(path)?;
        let encoding = file.note(ENCODING).ok_or_else(|| {
            refusal("it holds weights but no table encoding, so no estimator saved it")
        })?;
        let encoding =
            TableEncoding::from_json(encoding).map_err(|error| refusal(&error.to_string()))?;
        let (outputs, kind) = match encoding.task() {
            Task::Classification => (encoding.classes().len(), "classifier"),
            Task::Regression => (1, "regressor"),
        };
        if task.is_some_and(|task| task != encoding.task()) {
            return Err(refusal(&format!("it holds a {kind}")));
        }
        let activation = (file.note(ACTIVATION).and_then(Activation::named))
            .ok_or_else(|| refusal("the activation is missing or unknown"))?;

        let (mut layers, mut width) = (Vec::new(), encoding.width());
        for depth in 0..file.shapes().count().div_ceil(2).max(1) {
            let [weight, bias] =
                ["weight", "bias"].map(|part| file.tensor(&format!("layers.{depth}.{part}")));
            let (weight, bias) = (weight?, bias?);
            if bias.is_empty() || bias.rank() != 1 || weight.shape() != [bias.len(), width] {
                return Err(refusal(&format!("layer {depth} does not fit what comes before it")));
            }
            width = bias.len();
            layers.push(Linear { weight: Param::new(weight), bias: Some(Param::new(bias)) });
        }
        let network = Mlp { layers, activation };
        if width != outputs {
            return Err(refusal(&format!("the network has {width} outputs and needs {outputs}")));
        } else if !network.params().iter().all(|param| param.value().is_finite()) {
            return Err(refusal("a weight is not finite"));
        }
        Ok(Self { network, encoding, history: History::default() })
    }
}
