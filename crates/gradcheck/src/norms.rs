//! The size of each layer's gradient, which shows where gradients vanish or explode.

use std::fmt;

use tapegrad_autodiff::{Float, Results, Tensor};
use tapegrad_nn::Module;

use crate::subject::norm;

/// The Euclidean norm of the gradient of each layer. It prints as a table.
#[derive(Clone, Debug, PartialEq)]
pub struct GradientNorms {
    /// Each layer's path, in the model's order, with its norm.
    pub layers: Vec<(String, f64)>,
}

impl GradientNorms {
    /// The norms of the gradients that `results` has for `model`. A layer is whatever directly
    /// owns parameters. One whose gradient is not finite has a norm of NaN.
    pub fn new<T: Float>(model: &impl Module<T>, results: &Results<T>) -> Self {
        let mut layers: Vec<(String, f64)> = Vec::new();
        for (name, param) in model.named_params() {
            let Some(gradient) = results.gradient(param.id()).map(Tensor::cast::<f64>) else {
                continue;
            };
            let size = if gradient.is_finite() { norm(&gradient.values()) } else { f64::NAN };
            let layer = name.rsplit_once('.').map_or(&*name, |(layer, _)| layer);
            match layers.iter_mut().find(|known| known.0 == layer) {
                Some((_, total)) => *total = total.hypot(size),
                None => layers.push((layer.to_owned(), size)),
            }
        }
        Self { layers }
    }
}

impl fmt::Display for GradientNorms {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.layers.iter().map(|layer| layer.0.chars().count()).max().unwrap_or(0);
        self.layers.iter().try_for_each(|(layer, norm)| writeln!(f, "{layer:width$}  {norm:.2e}"))
    }
}
