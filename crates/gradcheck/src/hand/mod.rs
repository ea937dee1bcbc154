//! Backpropagation derived by hand, as plain loops over `f64` that share no kernel with the engine.

mod closed_forms;
mod delta_rule;

pub use closed_forms::closed_forms;
pub use delta_rule::{Unit, delta_rule, trace};
use tapegrad_autodiff::{Float, Tensor};
use tapegrad_nn::{Activation, Mlp};

/// A cost with its targets, a row for each sample. Each cost is summed over the outputs and
/// averaged over the samples.
#[derive(Clone, Copy, Debug)]
pub enum Objective<'a, T: Float = f64> {
    /// `½ Σ (ŷ - y)²`, where `ŷ` is this activation of the last layer.
    SquaredError(Activation, &'a Tensor<T>),
    /// `-Σ y ln ŷ + (1 - y) ln(1 - ŷ)`, where `ŷ` is the sigmoid of the last layer.
    Logistic(&'a Tensor<T>),
    /// `-ln ŷ` at the label, where `ŷ` is the softmax of the last layer.
    CrossEntropy(&'a [usize]),
}

/// The weights and biases of a layer, or their gradients.
#[derive(Clone, Debug, PartialEq)]
pub struct Weights {
    /// `weight[j][i]` leads from input `i` to unit `j`.
    pub weight: Vec<Vec<f64>>,
    /// One for each unit.
    pub bias: Vec<f64>,
}

impl Weights {
    /// The numbers of each layer. A layer with no bias gets zeros.
    fn of<T: Float>(model: &Mlp<T>) -> Vec<Self> {
        let layers = model.layers.iter().map(|layer| {
            let weight = rows(layer.weight.value());
            let bias = layer.bias.as_ref().map(|bias| bias.value().cast().into_vec());
            Self { bias: bias.unwrap_or_else(|| vec![0.0; weight.len()]), weight }
        });
        layers.collect()
    }

    /// The gradient of the penalty `λ / (2m) Σ w²`, to which each sample's share is then added.
    fn penalty_gradient(&self, lambda: f64, samples: f64) -> Self {
        let row = |row: &Vec<f64>| row.iter().map(|w| lambda / samples * w).collect();
        Self { weight: self.weight.iter().map(row).collect(), bias: vec![0.0; self.bias.len()] }
    }

    /// `a_j = Σ_i w_ji o_i + bias_j` for each unit `j`.
    fn sums(&self, inputs: &[f64]) -> Vec<f64> {
        let sum = |row: &[f64]| row.iter().zip(inputs).map(|(w, o)| w * o).sum::<f64>();
        self.weight.iter().zip(&self.bias).map(|(row, bias)| sum(row) + bias).collect()
    }
}

impl<T: Float> Objective<'_, T> {
    /// The samples and their targets, once they are seen to fit the model.
    #[track_caller]
    fn samples(self, model: &Mlp<T>, inputs: &Tensor<T>) -> Vec<(Vec<f64>, Vec<f64>)> {
        let (first, last) = (&model.layers[0], &model.layers[model.layers.len() - 1]);
        let (width, outputs) = (first.weight.shape()[1], last.weight.shape()[0]);
        let samples = match *inputs.shape() {
            [samples, columns] if samples > 0 && columns == width => samples,
            ref shape => {
                panic!("by hand: inputs of shape {shape:?} are not rows of {width} numbers")
            }
        };
        let targets = match self {
            Self::SquaredError(_, targets) | Self::Logistic(targets) => {
                let shape = targets.shape();
                assert!(
                    shape == [samples, outputs],
                    "by hand: the prediction has shape {:?} but the target has shape {shape:?}",
                    [samples, outputs]
                );
                rows(targets)
            }
            Self::CrossEntropy(labels) => {
                assert!(
                    labels.len() == samples,
                    "by hand: {samples} rows do not fit {} labels",
                    labels.len()
                );
                if let Some(label) = labels.iter().find(|&&label| label >= outputs) {
                    panic!("by hand: label {label} is not below the bound {outputs}");
                }
                labels
                    .iter()
                    .map(|&label| (0..outputs).map(|j| f64::from(j == label)).collect())
                    .collect()
            }
        };
        rows(inputs).into_iter().zip(targets).collect()
    }
}

fn rows<T: Float>(matrix: &Tensor<T>) -> Vec<Vec<f64>> {
    let row = |i: usize| (0..matrix.shape()[1]).map(|j| matrix[[i, j]].as_f64()).collect();
    (0..matrix.shape()[0]).map(row).collect()
}

fn sigmoid(a: f64) -> f64 {
    1.0 / (1.0 + (-a).exp())
}
