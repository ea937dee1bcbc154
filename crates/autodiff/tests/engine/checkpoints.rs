//! `checkpoint` saves memory and changes no derivative.

use tapegrad_autodiff::{
    CustomOp, Elementwise, Param, Runner, Tape, Tensor, Var, checkpoint, hessian, jvp,
};

use crate::custom_ops::{Huber, Hypot};
use crate::support::{V, assert_close, evaluated, heap_use, random};

const WIDTH: usize = 16;

/// 64 layers.
struct Deep {
    weights: Vec<Param<f64>>,
    /// Whether each layer centres its batch, so that a plan cannot take a block of rows at a time.
    centred: bool,
    dropout: f64,
}

impl Deep {
    fn new(centred: bool) -> Self {
        let weights = (0..64).map(|seed| Param::new(&random(&[WIDTH; 2], seed) * 0.3)).collect();
        Self { weights, centred, dropout: 0.1 }
    }

    fn layer<'t>(&self, x: V<'t>, weight: &Param<f64>) -> V<'t> {
        let x = if self.centred { x - x.mean_keep(0) } else { x };
        x.linear(weight).tanh().dropout(self.dropout)
    }

    /// The gradients and the most bytes that were in use.
    fn step(&self, new: fn() -> Runner<f64>, saving: bool) -> (Vec<Tensor<f64>>, u64) {
        let (x, mut gradients) = (random(&[1024, WIDTH], 99), Vec::new());
        let used = heap_use(|| {
            let mut runner = new();
            let results = runner.differentiate(|tape| {
                tape.set_training(true);
                let y = self.weights.chunks(8).fold(tape.input(&x), |x, weights| {
                    let block = |x| weights.iter().fold(x, |x, weight| self.layer(x, weight));
                    if saving { checkpoint(x, block) } else { block(x) }
                });
                y.square().mean()
            });
            gradients.extend(results.gradients().map(|(_, gradient)| gradient.clone()));
        });
        assert_eq!(gradients.len(), 64);
        (gradients, used.bytes_max)
    }
}

#[test]
fn direct_runs_take_half_the_memory_and_give_the_same_bits() {
    for model in [false, true].map(Deep::new) {
        let [plain, saving] = [false, true].map(|saving| model.step(Runner::direct, saving));
        println!("direct, centred {}: {} bytes, then {}", model.centred, plain.1, saving.1);
        assert!(saving.0 == plain.0);
        assert!(2 * saving.1 <= plain.1);
    }
}

#[test]
fn plans_take_half_the_memory_and_give_the_same_gradients() {
    for model in [false, true].map(Deep::new) {
        let [plain, saving] = [false, true].map(|saving| model.step(Runner::new, saving));
        println!("plan, centred {}: {} bytes, then {}", model.centred, plain.1, saving.1);
        saving.0.iter().zip(&plain.0).for_each(|(saving, plain)| assert_close(saving, plain));
        assert!(2 * saving.1 <= plain.1);
    }
}

#[test]
fn a_plan_that_runs_in_blocks_throughout_gives_the_same_gradients() {
    let model = Deep { dropout: 0.0, ..Deep::new(false) };
    let [plain, saving] = [false, true].map(|saving| model.step(Runner::new, saving));
    println!("plan, no dropout: {} bytes, then {}", plain.1, saving.1);
    saving.0.iter().zip(&plain.0).for_each(|(saving, plain)| assert_close(saving, plain));
}

/// Nested stretches that hold views, random numbers, custom ops and a gradient.
fn tangled(x: V<'_>, saving: bool) -> V<'_> {
    fn maybe<'t>(saving: bool, x: V<'t>, f: impl FnOnce(V<'t>) -> V<'t>) -> V<'t> {
        if saving { checkpoint(x, f) } else { f(x) }
    }
    let captured = x.cos();
    let y = maybe(saving, x, |x| {
        let noisy = maybe(saving, x.sin(), |x| (x * x.tape().rand([2, 3])).exp().t().t());
        let inner = maybe(saving, noisy, |x| Hypot.apply([x, captured]).softmax(1));
        let slope = inner.square().sum().grad(noisy);
        let same = maybe(saving, slope, |x| x);
        Huber { delta: 0.5 }.apply([Var::concat(&[same, inner.flip(1)], 0)]).tanh()
    });
    y.max_over(0).sin().sum()
}

#[test]
fn nested_stretches_change_no_higher_derivative() {
    let x = random(&[2, 3], 1);
    let [plain, saving] = [false, true].map(|saving| {
        let second = evaluated(|tape| hessian(|x| tangled(x, saving))(tape.input(&x)));
        [second, evaluated(|tape| jvp(|x| tangled(x, saving), tape.input(&x), &x).1)]
    });
    saving.iter().zip(&plain).for_each(|(saving, plain)| assert_close(saving, plain));
}

#[test]
fn a_value_inside_can_still_be_read_and_differentiated_by() {
    let (tape, mut inside) = (Tape::new(), None);
    let x = tape.input(&random(&[3], 1));
    let y = checkpoint(x, |x| inside.insert(x.sin()).exp().square().sum());
    let (hidden, plain) = (inside.unwrap(), x.sin());
    let expected = plain.exp().square().sum();
    assert_eq!(y.grad(x).value(), expected.grad(x).value());
    assert_eq!(hidden.value(), plain.value());
    assert_close(&y.hessian(hidden).value(), &expected.hessian(plain).value());
}
