//! The delta rule, for any depth.

use tapegrad_autodiff::{Float, Tensor};
use tapegrad_nn::{Activation, Mlp};

use super::{Objective, Weights, sigmoid};

/// One unit of a network, on one sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unit {
    /// `a = Σ w o + bias`, over the units that feed it.
    pub input: f64,
    /// `o = φ(a)`.
    pub output: f64,
    /// `δ = ∂E/∂a`, where `E` is the sample's error.
    pub delta: f64,
}

/// The gradient of each layer, for the cost plus `λ / (2m)` times the sum of the squared weights.
///
/// # Panics
/// If the shapes do not fit, or an activation is not sigmoid, tanh, ReLU or the identity.
#[track_caller]
pub fn delta_rule<T: Float>(
    model: &Mlp<T>,
    inputs: &Tensor<T>,
    objective: Objective<'_, T>,
    lambda: f64,
) -> Vec<Weights> {
    let (traces, m) = (trace(model, inputs, objective), inputs.shape()[0] as f64);
    let mut gradients: Vec<_> =
        Weights::of(model).iter().map(|layer| layer.penalty_gradient(lambda, m)).collect();
    for (mut feeding, layers) in super::rows(inputs).into_iter().zip(traces) {
        for (gradient, units) in gradients.iter_mut().zip(layers) {
            for (j, unit) in units.iter().enumerate() {
                for (i, o) in feeding.iter().enumerate() {
                    gradient.weight[j][i] += unit.delta * o / m;
                }
                gradient.bias[j] += unit.delta / m;
            }
            feeding = units.iter().map(|unit| unit.output).collect();
        }
    }
    gradients
}

/// Every unit, by sample and by layer.
///
/// # Panics
/// As [`delta_rule`] does.
#[track_caller]
pub fn trace<T: Float>(
    model: &Mlp<T>,
    inputs: &Tensor<T>,
    objective: Objective<'_, T>,
) -> Vec<Vec<Vec<Unit>>> {
    let (layers, mut traces) = (Weights::of(model), Vec::new());
    let (last, hidden) = (layers.len() - 1, Phi::of(model.activation));
    for (mut feeding, targets) in objective.samples(model, inputs) {
        let mut units: Vec<Vec<Unit>> = Vec::new();
        for layer in &layers[..last] {
            let unit = |&input: &f64| Unit { input, output: (hidden.value)(input), delta: 0.0 };
            let layer: Vec<Unit> = layer.sums(&feeding).iter().map(unit).collect();
            feeding = layer.iter().map(|unit| unit.output).collect();
            units.push(layer);
        }
        units.push(output_units(&layers[last].sums(&feeding), &targets, objective));
        for depth in (0..last).rev() {
            for j in 0..units[depth].len() {
                let fed = units[depth + 1].iter().zip(&layers[depth + 1].weight);
                let blame: f64 = fed.map(|(unit, weights)| unit.delta * weights[j]).sum();
                units[depth][j].delta = blame * (hidden.slope)(units[depth][j].output);
            }
        }
        traces.push(units);
    }
    traces
}

#[track_caller]
fn output_units<T: Float>(sums: &[f64], targets: &[f64], objective: Objective<'_, T>) -> Vec<Unit> {
    let largest = sums.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let total: f64 = sums.iter().map(|a| (a - largest).exp()).sum();
    let mut units = Vec::new();
    for (&input, target) in sums.iter().zip(targets) {
        // In the two likelihoods, the cost's slope cancels that of the output function.
        let (output, slope) = match objective {
            Objective::SquaredError(activation, _) => {
                let Phi { value, slope } = Phi::of(activation);
                (value(input), slope(value(input)))
            }
            Objective::Logistic(_) => (sigmoid(input), 1.0),
            Objective::CrossEntropy(_) => ((input - largest).exp() / total, 1.0),
        };
        units.push(Unit { input, output, delta: (output - target) * slope });
    }
    units
}

/// An activation `φ`, with `φ'` in terms of its output.
struct Phi {
    value: fn(f64) -> f64,
    slope: fn(f64) -> f64,
}

impl Phi {
    #[track_caller]
    fn of(activation: Activation) -> Self {
        match activation {
            Activation::Identity => Self { value: |a| a, slope: |_| 1.0 },
            Activation::Sigmoid => Self { value: sigmoid, slope: |o| o * (1.0 - o) },
            Activation::Tanh => Self { value: f64::tanh, slope: |o| 1.0 - o * o },
            Activation::Relu => Self { value: |a| a.max(0.0), slope: |o| f64::from(o > 0.0) },
            other => panic!(
                "by hand: there is no formula for {other:?}; check it with `GradCheck::module`"
            ),
        }
    }
}
