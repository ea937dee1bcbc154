//! What the timing needs from a program, and the commonest kind of program.

use std::path::Path;

use tapegrad::data::arrays::write_npz;
use tapegrad::gradcheck::Report;
use tapegrad::prelude::*;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

pub trait Program {
    /// How many steps a run takes.
    fn steps(&self) -> usize;

    /// Takes step number `step`, and returns its loss.
    fn step(&mut self, step: usize) -> Result<f64, TrainError>;

    /// Checks the gradient of each of its losses.
    fn check(&self) -> Vec<Report>;

    /// Writes its weights to `stem.safetensors` and its data to `stem.npz`, for its twin.
    fn export(&self, stem: &Path) -> Outcome;

    /// What it has found besides the loss, which its twin must find too.
    fn answer(&self) -> Vec<f64> {
        Vec::new()
    }

    /// The runners to profile.
    fn runners(&mut self) -> Vec<&mut Runner> {
        Vec::new()
    }
}

/// What a loss is computed on.
pub trait Batch {
    /// Its arrays, by name.
    fn arrays(&self) -> Vec<(&'static str, Tensor)>;
}

/// Images and their labels.
pub type Digits = (Tensor, Vec<usize>);

impl Batch for Digits {
    fn arrays(&self) -> Vec<(&'static str, Tensor)> {
        vec![("images", self.0.clone()), ("labels", as_tensor(&self.1))]
    }
}

/// The bundled digits, shuffled once.
pub fn digits(batch_size: usize) -> Vec<Digits> {
    datasets::digits().shuffled(0, 0).batches(batch_size).collect()
}

pub fn as_tensor(indices: &[usize]) -> Tensor {
    Tensor::from_fn([indices.len()], |i| indices[i] as f32)
}

/// Names each array `BATCH/NAME`.
pub fn export_batches(batches: &[impl Batch], stem: &Path) -> Outcome {
    let mut named = Vec::new();
    for (number, batch) in batches.iter().enumerate() {
        named.extend(batch.arrays().into_iter().map(|(name, it)| (format!("{number}/{name}"), it)));
    }
    Ok(write_npz(stem.with_extension("npz"), named.iter().map(|(name, it)| (name, it)))?)
}

/// One model and one trainer, going round the batches.
pub struct Training<M, B> {
    pub model: M,
    pub loss: for<'t> fn(&M, &B, &'t Tape) -> Var<'t>,
    pub batches: Vec<B>,
    pub trainer: Trainer,
    pub steps: usize,
}

impl<M: Module, B: Batch> Program for Training<M, B> {
    fn steps(&self) -> usize {
        self.steps
    }

    fn step(&mut self, step: usize) -> Result<f64, TrainError> {
        let batch = &self.batches[step % self.batches.len()];
        let loss =
            self.trainer.step(&mut self.model, |model, tape| (self.loss)(model, batch, tape));
        loss.map(f64::from)
    }

    fn check(&self) -> Vec<Report> {
        let batch = &self.batches[0];
        let check = GradCheck::module(&self.model, |model, tape| (self.loss)(model, batch, tape));
        vec![check.quick().run()]
    }

    fn export(&self, stem: &Path) -> Outcome {
        self.model.save(stem.with_extension("safetensors"))?;
        export_batches(&self.batches, stem)
    }

    fn runners(&mut self) -> Vec<&mut Runner> {
        vec![self.trainer.runner_mut()]
    }
}
