//! The three kinds of custom op, at higher order and in plans.

use tapegrad_autodiff::{
    CustomOp, Elementwise, Math, Param, Runner, Tape, Tensor, custom_gradient, grad, hessian,
    jacobian, surrogate_gradient, tensor,
};

use crate::support::{V, assert_close, assert_within, differences, evaluated, random, refusal};

pub struct Huber {
    pub delta: f64,
}

impl Elementwise for Huber {
    fn value<M: Math>(&self, x: M) -> M {
        let (delta, half) = (x.constant(self.delta), x.constant(0.5));
        x.abs().less(delta).choose(half * x * x, delta * (x.abs() - half * delta))
    }

    fn slope<M: Math>(&self, x: M, _: M) -> M {
        let delta = x.constant(self.delta);
        x.abs().less(delta).choose(x, delta * x.sign())
    }
}

pub struct Hypot;

impl CustomOp<f64, 2> for Hypot {
    fn forward(&self, [a, b]: [Tensor<f64>; 2]) -> Tensor<f64> {
        a.zip_map(&b, f64::hypot)
    }

    fn backward<'t>(&self, inputs: [V<'t>; 2], y: V<'t>, upstream: V<'t>) -> [V<'t>; 2] {
        inputs.map(|side| upstream * side / y)
    }
}

/// `factor · Σ x³`.
struct Cubes {
    factor: f64,
}

impl CustomOp<f64, 1> for Cubes {
    fn shape(&self, _: [&[usize]; 1]) -> Vec<usize> {
        Vec::new()
    }

    fn forward(&self, [x]: [Tensor<f64>; 1]) -> Tensor<f64> {
        Tensor::scalar(self.factor * x.values().iter().map(|x| x.powi(3)).sum::<f64>())
    }

    fn backward<'t>(&self, [x]: [V<'t>; 1], _: V<'t>, upstream: V<'t>) -> [V<'t>; 1] {
        [upstream * x.square() * (3.0 * self.factor)]
    }
}

/// The sine, with a rule that takes its numbers off the tape and differentiates on another.
struct SineOnInnerTape;

impl CustomOp<f64, 1> for SineOnInnerTape {
    fn forward(&self, [x]: [Tensor<f64>; 1]) -> Tensor<f64> {
        x.map(f64::sin)
    }

    fn backward<'t>(&self, [x]: [V<'t>; 1], _: V<'t>, upstream: V<'t>) -> [V<'t>; 1] {
        let inner = Tape::new();
        let copy = inner.input(&x.value());
        [x.tape().input(&copy.sin().vjp(&upstream.value(), &[copy])[0].value())]
    }
}

#[test]
fn each_kind_has_first_and_second_derivatives() {
    let kinds: [for<'t> fn(V<'t>) -> V<'t>; 4] = [
        |x| Huber { delta: 1.0 }.apply([x]).sin().sum(),
        |x| Hypot.apply([x, x.cos()]).sin().sum(),
        |x| Cubes { factor: 0.1 }.apply([x]).sin(),
        |x| custom_gradient([x], |[x]| x.exp(), |_, y, upstream| [upstream * y]).sin().sum(),
    ];
    let x = tensor![-2.5, -0.3, 0.4, 1.7];
    for f in kinds {
        assert_within(1e-7, &evaluated(|tape| grad(f)(tape.input(&x))), &differences(f, &x));
        let second = evaluated(|tape| hessian(f)(tape.input(&x)));
        assert_within(1e-6, &second, &differences(|x| grad(f)(x), &x));
        let forward = evaluated(|tape| {
            let x = tape.input(&x);
            f(x).jvp(&[(x, x)]) - (f(x).grad(x) * x).sum()
        });
        assert_close(&forward, &Tensor::scalar(0.0));
    }
}

#[test]
fn a_field_that_changes_is_seen_by_one_plan() {
    let (w, mut runner) = (Param::new(tensor![-5.0, 0.25]), Runner::new());
    for delta in [1.0, 2.0, 0.5] {
        let results = runner.differentiate(|tape| Huber { delta }.apply([tape.param(&w)]).sum());
        assert_eq!(results.value().item(), delta * (5.0 - delta / 2.0) + 1.0 / 32.0);
        assert_eq!(results.gradient(w.id()), Some(&tensor![-delta, 0.25]));
    }
    for factor in [1.0, -2.0, 4.0] {
        let results = runner.differentiate(|tape| Cubes { factor }.apply([tape.param(&w)]));
        assert_eq!(results.value().item(), factor * (1.0 / 64.0 - 125.0));
        assert_eq!(results.gradient(w.id()), Some(&(&tensor![75.0, 0.1875] * factor)));
    }
    assert_eq!(runner.plans_compiled(), 2);
}

#[test]
fn a_rule_that_branches_on_a_field_is_followed() {
    let (w, mut runner) = (Param::<f64>::new(tensor![3.0]), Runner::new());
    for flip in [false, true, false] {
        let results = runner.differentiate(|tape| {
            let x = tape.param(&w);
            surrogate_gradient([x], |[x]| x, move |_, _, up| [if flip { -up } else { up }])
        });
        assert_eq!(results.gradient(w.id()).unwrap().item(), if flip { -1.0 } else { 1.0 });
    }
}

#[test]
fn a_rule_may_differentiate_on_an_inner_tape() {
    let mut runner = Runner::new();
    for seed in 0..2 {
        let w = Param::new(random(&[3], seed));
        let results = runner.differentiate(|tape| SineOnInnerTape.apply([tape.param(&w)]).sum());
        assert_close(results.gradient(w.id()).unwrap(), &w.value().map(f64::cos));
    }
}

#[test]
fn a_rule_that_reads_its_upstream_gradient_has_a_jacobian_but_no_forward_mode() {
    fn tall(x: V<'_>) -> V<'_> {
        SineOnInnerTape.apply([x]).repeat([3])
    }
    let (tape, x) = (Tape::new(), random(&[2], 1));
    assert_within(1e-8, &evaluated(|tape| jacobian(tall)(tape.input(&x))), &differences(tall, &x));
    let x = tape.input(&x);
    assert!(refusal(|| tall(x).jvp(&[(x, x)])).0.contains("reads the value of its upstream"));
}

#[test]
fn only_declared_surrogates_are_listed() {
    let tape = Tape::<f64>::new();
    let (x, line) = (tape.scalar(1.3), line!() + 1);
    let rounded = surrogate_gradient([x], |[x]| x.round(), |_, _, upstream| [upstream]);
    let y = Huber { delta: 9.0 }.apply([rounded]);
    assert_eq!((y.item(), y.grad(x).item()), (0.5, 1.0));
    let listed: Vec<_> = y.surrogates().into_iter().map(|(name, at)| (name, at.line())).collect();
    assert_eq!(listed, [("surrogate_gradient".to_owned(), line)]);
    assert!((rounded.detach() * x).surrogates().is_empty());
}

#[test]
fn wrong_shapes_are_refused_with_the_line_of_the_op() {
    let tape = Tape::<f64>::new();
    let (x, line) = (tape.ones([2, 3]), line!() + 1);
    let y = custom_gradient([x], |[x]| x, |_, _, upstream| [upstream.sum_over(0)]);
    let message = refusal(|| y.sum().grad(x)).0;
    assert!(message.contains(&format!("{}:{line}:", file!())), "{message}");
    assert!(message.contains("shape [3] for input 0, of shape [2, 3]"), "{message}");

    let message = refusal(|| Hypot.apply([tape.ones([3]), x]).value()).0;
    assert!(message.starts_with("Hypot at") && message.contains("[2, 3], but `shape` says [3]"));
}
