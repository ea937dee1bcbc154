//! The three-way check of a multilayer perceptron.

use tapegrad_autodiff::{Float, Tensor, Var};
use tapegrad_nn::{Layer, Mlp, Module};

use crate::GradCheck;
use crate::hand::{Objective, Weights, delta_rule};

impl<T: Float> Objective<'_, T> {
    /// Records the cost of a batch, given what the last layer emits.
    #[track_caller]
    pub fn cost<'t>(self, logits: Var<'t, T>) -> Var<'t, T> {
        match self {
            Self::SquaredError(activation, targets) => {
                activation.forward(logits).squared_error_cost(targets)
            }
            Self::Logistic(targets) => logits.logistic_cost(targets),
            Self::CrossEntropy(labels) => logits.cross_entropy(labels),
        }
    }
}

impl<'a, T: Float> GradCheck<'a, T> {
    /// The three-way check of each parameter on a batch: autodiff, the delta rule by hand, and
    /// finite differences. The loss is the cost plus `λ / (2m)` times the sum of the squared weights.
    ///
    /// ```
    /// use tapegrad_autodiff::{Tensor, seeded};
    /// use tapegrad_gradcheck::{GradCheck, Objective};
    /// use tapegrad_nn::{Activation, Mlp};
    ///
    /// let rng = &mut seeded(0);
    /// let model = Mlp::<f64>::new([4, 5, 3], Activation::Tanh, rng);
    /// let inputs = Tensor::randn([2, 4], rng);
    /// let report = GradCheck::mlp(&model, &inputs, Objective::CrossEntropy(&[2, 0]), 0.1).run();
    /// println!("{report}");
    /// assert!(report.passed() && report.gap_from_hand().unwrap() < 1e-12);
    /// ```
    ///
    /// # Panics
    /// As [`delta_rule`] does.
    #[track_caller]
    pub fn mlp(
        model: &'a Mlp<T>,
        inputs: &'a Tensor<T>,
        objective: Objective<'a, T>,
        lambda: f64,
    ) -> Self {
        let mut by_hand = Vec::new();
        let gradients = delta_rule(model, inputs, objective, lambda);
        for (depth, (layer, Weights { weight, bias })) in
            model.layers.iter().zip(gradients).enumerate()
        {
            for (name, param, gradient) in [
                ("weight", Some(&layer.weight), weight.concat()),
                ("bias", layer.bias.as_ref(), bias),
            ] {
                if let Some(param) = param.filter(|param| param.is_trainable()) {
                    let gradient = Tensor::from_vec(gradient, param.shape()).cast();
                    by_hand.push((format!("layers.{depth}.{name}"), gradient));
                }
            }
        }
        let check = Self::module(model, move |model, tape| {
            let cost = objective.cost(model.forward(tape.input(inputs)));
            match lambda {
                0.0 => cost,
                _ => cost + model.l2_penalty(tape, lambda / inputs.shape()[0] as f64),
            }
        });
        check.by_hand_named(by_hand)
    }
}
