//! Ranks give what one process gives on the whole batch.

use std::ops::ControlFlow;

use tapegrad::prelude::*;
use tapegrad::{BatchNorm, Conv2d, Dropout, Flatten, Stop};

use crate::job::{self, Numbers};
use crate::support::{data, flat, loss, normed, rng, trainer};

type Outcome = Result<Vec<f64>, TrainError>;

/// Even shards, uneven ones, an empty one on three ranks, and enough rows for plans to cut blocks.
const SIZES: &[usize] = &[12, 7, 2, 31, 1201];

#[test]
fn two_and_three_ranks_equal_one_process() {
    let expected = run(None).unwrap();
    for ranks in [2, 3] {
        let actual = job::succeeds("same_result", ranks, tempfile::tempdir().unwrap().path());
        for (case, expected) in &expected {
            let tolerance = if case == "f32" { 1e-4 } else { 1e-10 };
            job::assert_close(&format!("{case} on {ranks}"), &actual[case], expected, tolerance);
        }
    }
}

pub fn run(world: Option<&World>) -> Result<Numbers, TrainError> {
    let adam = || trainer::<f64>(world, Adam::new(0.01));
    let cases = [
        ("adam", steps(adam(), normed(&mut rng(world)), SIZES)?),
        ("direct", steps(adam().direct(), normed(&mut rng(world)), SIZES)?),
        ("f32", steps(trainer::<f32>(world, Sgd::new(0.05)), normed(&mut rng(world)), &[12, 7])?),
        ("single rows", single_rows(world)?),
        ("side by side", steps(adam(), SideBySide::new(&mut rng(world)), SIZES)?),
        ("convolution", convolution(world)?),
        ("class weights", class_weights(world)?),
        ("branches", branches(world)?),
        ("lbfgs", lbfgs(world, normed(&mut rng(world)), 101)?),
        ("lbfgs with an empty shard", lbfgs(world, plain(&mut rng(world)), 2)?),
        ("early stopping", early_stopping(world)?),
        ("one rank stops", one_rank_stops(world)?),
    ];
    Ok(cases.map(|(case, numbers)| (case.to_owned(), numbers)).into())
}

/// The loss and a metric at each of 50 steps, and then the weights.
fn steps<T: Float>(mut trainer: Trainer<T>, mut model: impl Layer<T>, sizes: &[usize]) -> Outcome {
    let mut numbers = Vec::new();
    for step in 0..50 {
        let batch = data(sizes[step % sizes.len()], step);
        let loss = trainer.step(&mut model, |model, tape| {
            let (inputs, labels) = batch.shard(tape);
            let logits = model.forward(inputs);
            tape.output(logits.square().mean());
            tape.output(logits);
            logits.cross_entropy(&labels)
        })?;
        numbers.extend([loss, trainer.outputs()[0].item()].map(T::as_f64));
    }
    Ok([numbers, flat(&model)].concat())
}

fn single_rows(world: Option<&World>) -> Outcome {
    let model = (Dropout(0.25), Mlp::new([4, 40, 64, 3], Activation::Tanh, &mut rng(world)));
    steps(trainer::<f64>(world, Adam::new(0.01)).clip_norm(0.5).accumulate(2), model, &[1, 1, 5])
}

/// Two norms that a plan is free to run in either order, one of which is computed twice.
#[derive(Module)]
struct SideBySide {
    narrow: crate::support::Normed,
    wide: (Linear<f64>, Activation, BatchNorm<f64>, Linear<f64>),
}

impl SideBySide {
    fn new(rng: &mut Rng) -> Self {
        let (first, last) = (Linear::new(4, 48, rng), Linear::new(48, 3, rng));
        Self { narrow: normed(rng), wide: (first, Activation::Tanh, BatchNorm::new(48), last) }
    }
}

impl Layer<f64> for SideBySide {
    fn forward<'t>(&self, x: Var<'t, f64>) -> Var<'t, f64> {
        self.wide.forward(x) + checkpoint(x, |x| self.narrow.forward(x))
    }
}

/// One image has enough values for a batch norm.
fn convolution(world: Option<&World>) -> Outcome {
    let rng = &mut rng(world);
    let image = tapegrad::Lambda::<f64>(|x| x.reshape([x.shape()[0], 1, 2, 2]));
    let features = (Conv2d::new(1, 2, 3, rng).padding(1), Activation::Tanh, BatchNorm::new(2));
    let model = (image, features, Dropout(0.25), Flatten, Linear::new(8, 3, rng));
    steps(trainer::<f64>(world, Adam::new(0.01)), model, &[1, 5, 8])
}

/// The mean is over the weights of the labels, not over rows.
fn class_weights(world: Option<&World>) -> Outcome {
    let (mut model, mut trainer) = (normed(&mut rng(world)), trainer(world, Adam::new(0.01)));
    for step in 0..50 {
        trainer.step(&mut model, |model, tape| {
            let (inputs, labels) = data::<f64>(SIZES[step % 4], step).shard(tape);
            let settings = CrossEntropy::new().weights(tape.input(&tensor![1.0, 5.0, 0.5]));
            model.forward(inputs).cross_entropy_with(&labels, settings.ignore(2))
        })?;
    }
    Ok(flat(&model))
}

/// Each row takes a layer by its label, so some ranks have no gradient for some layers.
fn branches(world: Option<&World>) -> Outcome {
    let rng = &mut rng(world);
    let mut model = [(); 3].map(|()| Linear::<f64>::new(4, 1, rng));
    let mut trainer = trainer(world, Adam::new(0.01)).allow_unused();
    for step in 0..50 {
        trainer.step(&mut model, |model, tape| {
            let (inputs, labels) = data::<f64>(1 + step % 4, step).shard(tape);
            let row =
                |(row, &label): (usize, &usize)| model[label].forward(inputs.narrow(0, row, 1));
            (Var::stack(&Vec::from_iter(labels.iter().enumerate().map(row)), 0) - 1.0)
                .square()
                .mean()
        })?;
    }
    Ok(flat(&model))
}

/// A batch norm of two rows is nearly a step function, on which L-BFGS magnifies any rounding.
fn plain(rng: &mut Rng) -> impl Layer<f64> + use<> {
    (Linear::new(4, 6, rng), Activation::Tanh, Dropout(0.25), Linear::new(6, 3, rng))
}

fn lbfgs(world: Option<&World>, mut model: impl Layer<f64>, rows: usize) -> Outcome {
    let data = data(rows, 0);
    let lbfgs = Lbfgs::new(50).until_gradient(0.0);
    let history = world
        .map_or(lbfgs, |world| lbfgs.distributed(world))
        .minimize(&mut model, |model, tape| {
            loss(model, tape, &data) + model.l2_penalty(tape, 0.01)
        })?;
    assert_eq!(history.losses.len(), 50);
    Ok([history.losses, flat(&model)].concat())
}

fn early_stopping(world: Option<&World>) -> Outcome {
    let (mut model, seen, held_out) = (normed::<f64>(&mut rng(world)), data(34, 0), data(70, 1));
    let history = trainer(world, Adam::new(0.05))
        .fit(&mut model, &seen)
        .batch_size(16)
        .epochs(200)
        .validate(&held_out)
        .early_stopping(4)
        .run(|model, inputs, labels| model.forward(inputs).cross_entropy(labels))?;
    assert_eq!(history.stop, Stop::Stalled);
    Ok([history.losses, history.validation_losses, flat(&model)].concat())
}

fn one_rank_stops(world: Option<&World>) -> Outcome {
    let (mut model, data) = (normed::<f64>(&mut rng(world)), data(34, 0));
    let is_last = world.is_none_or(|world| world.rank() + 1 == world.size());
    let history = trainer(world, Adam::new(0.01))
        .fit(&mut model, &data)
        .batch_size(16)
        .epochs(9)
        .on_step(|status| match is_last && status.trainer.steps() == 7 {
            true => ControlFlow::Break(()),
            false => ControlFlow::Continue(()),
        })
        .run(|model, inputs, labels| model.forward(inputs).cross_entropy(labels))?;
    assert_eq!((history.stop, history.evaluations), (Stop::Callback, 7));
    Ok(flat(&model))
}
