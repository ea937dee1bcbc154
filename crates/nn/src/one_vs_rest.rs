//! The linear baseline for classification.

use tapegrad_autodiff::{Float, Param, Tensor, Var};
use tapegrad_data::Dataset;

use crate::{Layer, Lbfgs, Linear, Module, TrainError};

/// A logistic regression for each class against all the others. The highest score wins.
#[derive(Clone, Debug, Module)]
pub struct OneVsRest<T: Float = f32> {
    /// Row `k` gives the logit of class `k`.
    #[module(flatten)]
    pub scores: Linear<T>,
}

impl<T: Float> OneVsRest<T> {
    /// Minimises each class's logistic cost plus `lambda / (2m)` times its squared weights, over
    /// the `m` rows of `data`.
    ///
    /// The regressions share no weight, so their summed cost has the same minimum. Solving that
    /// reads the data once an iteration instead of once a class.
    ///
    /// # Errors
    /// If the inputs are not finite.
    ///
    /// # Panics
    /// If the inputs are not a matrix with at least one row.
    #[track_caller]
    pub fn fit(data: &Dataset<T>, lambda: f64, optimizer: Lbfgs) -> Result<Self, TrainError> {
        let &[rows @ (1..), features] = data.inputs().shape() else {
            panic!("OneVsRest: the shape {:?} is not rows of features", data.inputs().shape())
        };
        assert!(lambda >= 0.0, "OneVsRest: lambda must not be negative: {lambda}");
        let classes = data.classes();
        let data = data.one_hot(classes);
        let mut scores = Linear {
            weight: Param::new(Tensor::zeros([classes, features])),
            bias: Some(Param::new(Tensor::zeros([classes]))),
        };
        optimizer.minimize(&mut scores, |scores, tape| {
            scores.forward(tape.input(data.inputs())).logistic_cost(data.targets())
                + scores.l2_penalty(tape, lambda / rows as f64)
        })?;
        Ok(Self { scores })
    }
}

impl<T: Float> Layer<T> for OneVsRest<T> {
    #[track_caller]
    fn forward<'t>(&self, x: Var<'t, T>) -> Var<'t, T> {
        self.scores.forward(x)
    }
}
