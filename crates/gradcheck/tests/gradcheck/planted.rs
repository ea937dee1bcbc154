//! Mistakes planted in rules. Each must be caught and blamed on its op, alone and in a deep model.

use tapegrad_autodiff::{CustomOp, Elementwise, Math, Tensor, Var, seeded};
use tapegrad_gradcheck::{GradCheck, Pattern, Report, Verdict};
use tapegrad_nn::{Activation, Layer, Module};

use crate::by_hand::network;

type V<'t> = Var<'t, f64>;

/// A right op, which stands around the wrong one and must not be blamed.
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

/// Functions from a 4×4 matrix to another.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Function {
    Sine,
    Softmax,
    MatrixSquare,
    TimesColumnSums,
    RepeatedRows,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mistake {
    None,
    Sign,
    Factor(f64),
    Transposed,
    OneEntry,
    NoUpstream,
    Zero,
    OneRow,
    Overwrite,
    DetachedInput,
    ReadInput,
    DetachedUpstream,
}

struct Planted(Function, Mistake);

const PICKED: [usize; 4] = [2, 0, 2, 1];

fn picking(skip_first: bool) -> Tensor<f64> {
    Tensor::from_fn([4, 4], |i| f64::from(PICKED[i / 4] == i % 4 && !(skip_first && i < 4)))
}

impl CustomOp<f64, 1> for Planted {
    fn forward(&self, [x]: [Tensor<f64>; 1]) -> Tensor<f64> {
        let sum = |term: &dyn Fn(usize) -> f64| (0..4).map(term).sum::<f64>();
        Tensor::from_fn([4, 4], |at| {
            let (i, j) = (at / 4, at % 4);
            match self.0 {
                Function::Sine => x[[i, j]].sin(),
                Function::Softmax => x[[i, j]].exp() / sum(&|k| x[[i, k]].exp()),
                Function::MatrixSquare => sum(&|k| x[[i, k]] * x[[k, j]]),
                Function::TimesColumnSums => x[[i, j]] * sum(&|k| x[[k, j]]),
                Function::RepeatedRows => x[[PICKED[i], j]].sin(),
            }
        })
    }

    fn backward<'t>(&self, [x]: [V<'t>; 1], y: V<'t>, upstream: V<'t>) -> [V<'t>; 1] {
        let (tape, mistake) = (x.tape(), self.1);
        let [x, y, upstream] = match mistake {
            Mistake::DetachedInput => [x.detach(), y.detach(), upstream],
            Mistake::ReadInput => [tape.input(&x.value()), tape.input(&y.value()), upstream],
            Mistake::DetachedUpstream => [x, y, upstream.detach()],
            Mistake::NoUpstream => [x, y, tape.ones([4, 4])],
            _ => [x, y, upstream],
        };
        let total = |terms: V<'t>, axis: usize| match mistake {
            Mistake::OneRow => terms.narrow(axis, 0, 1),
            _ => terms.sum_keep(axis),
        };
        let gradient = match self.0 {
            Function::Sine => upstream * x.cos(),
            Function::Softmax => y * (upstream - total(upstream * y, 1)),
            Function::MatrixSquare if mistake == Mistake::Overwrite => x.t().matmul(upstream),
            Function::MatrixSquare => upstream.matmul(x.t()) + x.t().matmul(upstream),
            Function::TimesColumnSums => upstream * x.sum_keep(0) + total(upstream * x, 0),
            Function::RepeatedRows => {
                tape.input(&picking(mistake == Mistake::Overwrite)).t().matmul(upstream) * x.cos()
            }
        };
        [match mistake {
            Mistake::Sign => -gradient,
            Mistake::Factor(factor) => gradient * factor,
            Mistake::Transposed => gradient.t(),
            Mistake::Zero => gradient * 0.0,
            Mistake::OneEntry => {
                gradient * &Tensor::from_fn([4, 4], |i| if i == 6 { 2.0 } else { 1.0 })
            }
            _ => gradient,
        }]
    }
}

const FUNCTIONS: [Function; 5] = [
    Function::Sine,
    Function::Softmax,
    Function::MatrixSquare,
    Function::TimesColumnSums,
    Function::RepeatedRows,
];

/// The op checked alone, and in the middle of ten layers.
fn reports(function: Function, mistake: Mistake, order: usize) -> [Report; 2] {
    let rng = &mut seeded(3);
    let (mut model, inputs) =
        (network(&[4; 11], Activation::Tanh, rng), Tensor::randn([4, 4], rng));
    // The gradient of the first layer passes through all the others.
    model.layers[1..].iter_mut().for_each(Module::freeze);
    let alone =
        GradCheck::of(|[x]| Planted(function, mistake).apply([x]).sin()).at([inputs.clone()]);
    let deep = GradCheck::module(&model, |model, tape| {
        let mut x = tape.input(&inputs);
        for (depth, layer) in model.layers.iter().enumerate() {
            x = match (depth, layer.forward(x)) {
                (4, x) => Planted(function, mistake).apply([x]),
                (2 | 7, x) => x + Huber { delta: 1.0 }.apply([x]),
                (_, x) => x.tanh(),
            };
        }
        x.cross_entropy(&[0, 3, 1, 2])
    });
    [alone.order(order).run(), deep.order(order).run()]
}

#[test]
fn the_ops_are_right_without_their_mistakes() {
    for report in FUNCTIONS.into_iter().flat_map(|function| reports(function, Mistake::None, 2)) {
        assert!(report.passed() && report.count(Verdict::Imprecise) == 0, "{report}");
    }
}

#[test]
fn a_share_of_the_planted_mistakes_is_blamed_on_its_op() {
    blame_one_in(7);
}

#[test]
#[ignore = "slow without --release"]
fn every_planted_mistake_is_blamed_on_its_op() {
    blame_one_in(1);
}

fn blame_one_in(stride: usize) {
    use Mistake::*;
    let general = [
        Sign,
        Factor(0.5),
        Factor(1.0001),
        Transposed,
        OneEntry,
        NoUpstream,
        Zero,
        DetachedInput,
        ReadInput,
        DetachedUpstream,
    ];
    let mut faults: Vec<_> = FUNCTIONS
        .into_iter()
        .flat_map(|function| general.map(|mistake| (function, mistake)))
        .collect();
    faults
        .extend([Function::Softmax, Function::TimesColumnSums].map(|function| (function, OneRow)));
    faults.extend(
        [Function::MatrixSquare, Function::RepeatedRows].map(|function| (function, Overwrite)),
    );
    for (function, mistake) in faults.into_iter().step_by(stride) {
        let order =
            if matches!(mistake, DetachedInput | ReadInput | DetachedUpstream) { 2 } else { 1 };
        for report in reports(function, mistake, order) {
            let context = format!("{function:?} with {mistake:?}\n{report}");
            let [culprit] = &report.culprits[..] else { panic!("{context}") };
            assert!(
                !report.passed()
                    && culprit.site.op == "Planted"
                    && culprit.site.location.file() == file!(),
                "{context}"
            );
            let found = culprit.inputs[0].pattern;
            let is_named = match mistake {
                Sign => found == Some(Pattern::Sign),
                Factor(factor) => {
                    matches!(found, Some(Pattern::Factor(by)) if (by - factor).abs() < 1e-6)
                }
                Transposed => found == Some(Pattern::Transposed),
                OneEntry => found == Some(Pattern::OneEntry),
                Zero => found == Some(Pattern::Zero),
                _ => true,
            };
            assert!(is_named && culprit.inputs[0].order == order, "{context}");
        }
    }
}

#[test]
fn a_missing_sum_and_an_ignored_upstream_are_named() {
    use tapegrad_autodiff::{custom_gradient, tensor};
    let point = [tensor![[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], tensor![0.5, -1.0]];
    let bias = GradCheck::of(|inputs| {
        custom_gradient(inputs, |[x, b]| x + b, |_, _, up| [up, up.narrow(0, 2, 1).sum_over(0)])
    });
    let report = bias.at(point).run();
    assert_eq!(
        report.culprits[0].inputs[0].pattern,
        Some(Pattern::MissingSum { axis: 0, row: 2 }),
        "{report}"
    );
    let loss = GradCheck::of(|inputs| {
        custom_gradient(inputs, |[x]| x.square().sum(), |[x], _, _| [x * 2.0])
    });
    let report = loss.at([tensor![0.5, -1.0]]).run();
    assert_eq!(report.culprits[0].inputs[0].pattern, Some(Pattern::IgnoresUpstream), "{report}");
}

#[test]
fn a_rule_that_fails_only_in_forward_mode_is_blamed() {
    let check = GradCheck::of(|[x]| Planted(Function::Sine, Mistake::DetachedUpstream).apply([x]));
    let report = check.at([Tensor::randn([4, 4], &mut seeded(0))]).forward_mode().run();
    assert_eq!([0, 1].map(|i| report.inputs[i].verdict), [Verdict::Agrees, Verdict::Wrong]);
    assert_eq!(report.culprits[0].site.op, "Planted");
}
