//! Solves the heat equation `u_t = u_xx / π²` on the unit square, with `u(x, 0) = sin πx` and zero
//! at both ends, by a physics-informed network. The exact solution is `e⁻ᵗ sin πx`.

use std::f64::consts::PI;
use std::time::Instant;

use tapegrad::prelude::*;

/// How far the network is from the equation at the points `(x, t)` of `inside`, and from the
/// conditions at the positions `edge` along three sides.
fn loss<'t>(model: &Mlp<f64>, inside: Var<'t, f64>, edge: Var<'t, f64>) -> Var<'t, f64> {
    // Points do not affect each other, so the gradient of the sum holds each one's derivatives.
    let slopes = model.forward(inside).sum().grad(inside);
    let (u_x, u_t) = (slopes.at(1, 0), slopes.at(1, 1));
    let u_xx = u_x.sum().grad(inside).at(1, 0);

    let (zero, one) = (edge.tape().zeros(edge.shape()), edge.tape().ones(edge.shape()));
    let u = |x, t| model.forward(Var::stack(&[x, t], 1)).squeeze(1);
    let conditions = u(edge, zero).mse((PI * edge).sin()) + u(zero, edge).mse(zero);
    u_t.mse(u_xx / (PI * PI)) + conditions + u(one, edge).mse(zero)
}

/// The relative L2 error on a grid of 101 × 101 points.
fn error(model: &Mlp<f64>) -> f64 {
    let grid = Tensor::from_fn([101 * 101, 2], |i| [i / 2 % 101, i / 202][i % 2] as f64 / 100.0);
    let tape = Tape::new();
    let points = tape.input(&grid);
    let exact = (-points.at(1, 1)).exp() * (PI * points.at(1, 0)).sin();
    ((model.forward(points).squeeze(1) - exact).norm() / exact.norm()).item()
}

fn main() -> Result<(), TrainError> {
    let (rng, start) = (&mut seeded(0), Instant::now());
    let mut model = Mlp::new([2, 32, 32, 32, 1], Activation::Tanh, rng);
    let (inside, edge) =
        (Tensor::uniform([1024, 2], 0.0, 1.0, rng), Tensor::linspace(0.0, 1.0, 64));

    let mut trainer = Trainer::new(Adam::new(3e-3));
    for _ in 0..1000 {
        trainer
            .step(&mut model, |model, tape| loss(model, tape.input(&inside), tape.input(&edge)))?;
    }
    println!("after Adam    relative L2 error {:.2e}  ({:.1?})", error(&model), start.elapsed());

    Lbfgs::new(2000)
        .memory(50)
        .minimize(&mut model, |model, tape| loss(model, tape.input(&inside), tape.input(&edge)))?;
    println!("after L-BFGS  relative L2 error {:.2e}  ({:.1?})", error(&model), start.elapsed());
    Ok(())
}
