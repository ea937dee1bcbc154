//! The small problem that `fixtures/training/make.py` also solves, and a model with noise and state.

use std::path::{Path, PathBuf};

use tapegrad_autodiff::{Float, Param, Tape, Tensor, Var, seeded};
use tapegrad_data::Dataset;
use tapegrad_nn::{Activation, Layer, Mlp, Module, Trainer};

pub fn wave<T: Float>(shape: &[usize], phase: usize) -> Tensor<T> {
    Tensor::from_fn(shape, |i| T::of((phase as f64 + 1.7 * i as f64).sin()))
}

pub fn network<T: Float>() -> Mlp<T> {
    let mut model = Mlp::new([2, 3, 1], Activation::Tanh, &mut seeded(0));
    for (phase, param) in model.params_mut().into_iter().enumerate() {
        param.set(&wave(param.shape(), phase));
    }
    model
}

pub fn loss<'t, T: Float>(model: &impl Layer<T>, tape: &'t Tape<T>, batch: usize) -> Var<'t, T> {
    model.forward(tape.input(&wave(&[5, 2], 10 + batch))).mse(&wave(&[5, 1], 40 + batch))
}

pub fn step<T: Float>(trainer: &mut Trainer<T>, model: &mut impl Layer<T>, batch: usize) -> T {
    trainer.step(model, |model, tape| loss(model, tape, batch)).unwrap()
}

pub fn flat<T: Float>(model: &impl Module<T>) -> Vec<f64> {
    model.params().iter().flat_map(|param| param.value().to_vec()).map(T::as_f64).collect()
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/training").join(name)
}

pub fn pytorch(case: &str) -> serde_json::Value {
    let all = std::fs::read(fixture("pytorch.json")).unwrap();
    serde_json::from_slice::<serde_json::Value>(&all).unwrap()[case].take()
}

pub fn pytorch_weights(case: &str) -> Vec<f64> {
    serde_json::from_value(pytorch(case)).unwrap()
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], case: &str) {
    let close = actual.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-12);
    assert!(close && actual.len() == expected.len(), "{case}:\n{actual:?}\n{expected:?}");
}

/// In training, drops inputs at random and tracks their mean. In evaluation, subtracts that mean.
#[derive(Clone, Module)]
pub struct Noisy {
    pub network: Mlp<f64>,
    pub mean: Param<f64>,
}

pub fn noisy() -> Noisy {
    Noisy { network: network(), mean: Param::buffer(Tensor::zeros([2])) }
}

impl Layer<f64> for Noisy {
    fn forward<'t>(&self, x: Var<'t, f64>) -> Var<'t, f64> {
        let tape = x.tape();
        if !tape.is_training() {
            return self.network.forward(x - &self.mean);
        }
        tape.assign(&self.mean, 0.9 * tape.param(&self.mean) + 0.1 * x.mean_over(0));
        self.network.forward(x * tape.rand(x.shape()).gt(0.3))
    }
}

pub fn rows(count: usize, phase: usize) -> Dataset<f64, Tensor<f64>> {
    Dataset::new(wave(&[count, 2], phase), wave(&[count, 1], phase + 1))
}

pub fn mse<'t>(model: &impl Layer<f64>, x: Var<'t, f64>, y: &Tensor<f64>) -> Var<'t, f64> {
    model.forward(x).mse(y)
}
