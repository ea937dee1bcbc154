//! Models, data and trainers that serve one process and ranks alike.

use tapegrad::prelude::*;
use tapegrad::{BatchNorm, Dropout, Optimizer};

pub type Normed<T = f64> = (Linear<T>, Activation, BatchNorm<T>, Dropout, Linear<T>);

/// Each rank starts from weights of its own, so only a broadcast can make them agree.
pub fn rng(world: Option<&World>) -> Rng {
    seeded(world.map_or(0, World::rank) as u64)
}

pub fn normed<T: Float>(rng: &mut Rng) -> Normed<T> {
    let (first, last) = (Linear::new(4, 6, rng), Linear::new(6, 3, rng));
    (first, Activation::Tanh, BatchNorm::new(6), Dropout(0.25), last)
}

pub fn trainer<T: Float>(world: Option<&World>, optimizer: impl Into<Optimizer>) -> Trainer<T> {
    let trainer = Trainer::new(optimizer).seed(3);
    match world {
        Some(world) => trainer.distributed(world),
        None => trainer,
    }
}

/// Rows of four inputs and one of three labels.
pub fn data<T: Float>(rows: usize, seed: usize) -> Dataset<T> {
    let inputs = Tensor::<T>::randn([rows, 4], &mut seeded(seed as u64));
    Dataset::new(inputs.clone(), inputs.narrow(1, 0, 3).argmax_rows())
}

pub fn loss<'t, T: Float>(
    model: &impl Layer<T>,
    tape: &'t Tape<T>,
    data: &Dataset<T>,
) -> Var<'t, T> {
    let (inputs, labels) = data.shard(tape);
    model.forward(inputs).cross_entropy(&labels)
}

/// Every parameter and buffer.
pub fn flat<T: Float>(model: &impl Module<T>) -> Vec<f64> {
    model.params().iter().flat_map(|param| param.value().to_vec()).map(T::as_f64).collect()
}
