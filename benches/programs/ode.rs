//! A neural ODE that learns a spiral, differentiated through every step of its solver.

use tapegrad::prelude::*;

use crate::program::{Batch, Program, Training};

const SOLVER_STEPS: usize = 200;
const DT: f64 = 0.025;

struct Paths {
    /// Of shape `[paths, 2]`.
    starts: Tensor,
    /// Of shape `[paths, steps, 2]`.
    observed: Tensor,
}

/// The state after each step of the classical Runge-Kutta method.
fn solve<'t>(field: impl Fn(Var<'t>) -> Var<'t>, mut y: Var<'t>) -> Var<'t> {
    let mut states = Vec::new();
    for _ in 0..SOLVER_STEPS {
        let k1 = field(y);
        let k2 = field(y + DT / 2.0 * k1);
        let k3 = field(y + DT / 2.0 * k2);
        let k4 = field(y + DT * k3);
        y += DT / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4);
        states.push(y);
    }
    Var::stack(&states, 1)
}

fn loss<'t>(field: &Mlp, paths: &Paths, tape: &'t Tape) -> Var<'t> {
    solve(|y| field.forward(y), tape.input(&paths.starts)).mse(&paths.observed)
}

pub fn start() -> impl Program {
    let (rng, tape) = (&mut seeded(0), Tape::new());
    let (starts, spiral) = (Tensor::randn([32, 2], rng), tensor![[-0.2, 1.0], [-1.0, -0.2]]);
    let observed = solve(|y| y.matmul(&spiral), tape.input(&starts)).value();
    let model = Mlp::new([2, 64, 64, 2], Activation::Tanh, rng);
    let trainer = Trainer::new(Adam::new(3e-3));
    Training { model, loss, batches: vec![Paths { starts, observed }], trainer, steps: 100 }
}

impl Batch for Paths {
    fn arrays(&self) -> Vec<(&'static str, Tensor)> {
        vec![("starts", self.starts.clone()), ("observed", self.observed.clone())]
    }
}
