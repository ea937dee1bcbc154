//! The four closed forms of a three-layer sigmoid network.

use tapegrad_autodiff::{Float, Tensor};
use tapegrad_nn::{Activation, Mlp};

use super::{Objective, Weights, sigmoid};

/// The gradients of the hidden layer (`v`, `γ`) and the output layer (`w`, `θ`), each from its own
/// formula, for the cost plus `λ / (2m)` times the sum of the squared weights.
///
/// # Panics
/// Unless there is one hidden layer, every unit is a sigmoid, and the shapes fit.
#[track_caller]
pub fn closed_forms<T: Float>(
    model: &Mlp<T>,
    inputs: &Tensor<T>,
    objective: Objective<'_, T>,
    lambda: f64,
) -> [Weights; 2] {
    let layers = Weights::of(model);
    let ([hidden, output], Activation::Sigmoid) = (&layers[..], model.activation) else {
        panic!("closed_forms: they are for one hidden layer of sigmoids; `delta_rule` takes any");
    };
    let error: fn(f64, f64) -> f64 = match objective {
        Objective::SquaredError(Activation::Sigmoid, _) => {
            |y_hat, y| y_hat * (1.0 - y_hat) * (y_hat - y)
        }
        Objective::Logistic(_) => |y_hat, y| y_hat - y,
        _ => panic!("closed_forms: they are for sigmoid outputs; `delta_rule` takes any"),
    };
    let samples = objective.samples(model, inputs);
    let m = samples.len() as f64;
    let [mut dv, mut dw] = [hidden, output].map(|layer| layer.penalty_gradient(lambda, m));
    for (x, y) in samples {
        let b: Vec<f64> = hidden.sums(&x).into_iter().map(sigmoid).collect();
        let e: Vec<f64> =
            output.sums(&b).into_iter().zip(y).map(|(a, y)| error(sigmoid(a), y)).collect();
        for (j, e_j) in e.iter().enumerate() {
            for (h, b_h) in b.iter().enumerate() {
                dw.weight[j][h] += e_j * b_h / m;
            }
            dw.bias[j] += e_j / m;
        }
        for (h, b_h) in b.iter().enumerate() {
            let fed_back: f64 = e.iter().zip(&output.weight).map(|(e_j, w_j)| e_j * w_j[h]).sum();
            for (i, x_i) in x.iter().enumerate() {
                dv.weight[h][i] += x_i * b_h * (1.0 - b_h) * fed_back / m;
            }
            dv.bias[h] += b_h * (1.0 - b_h) * fed_back / m;
        }
    }
    [dv, dw]
}
