//! Losses that a plan makes in one instruction with their slopes, against plain loops.

use tapegrad_autodiff::{Float, Param, Runner, Tensor, Var, seeded};
use tapegrad_kernels::threads::with_threads;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Loss {
    Squared,
    Logistic,
    Softmax,
}

struct Case<T> {
    loss: Loss,
    logits: Param<T>,
    targets: Tensor<T>,
    labels: Vec<usize>,
}

impl<T: Float> Case<T> {
    fn new(loss: Loss, logits: Tensor<T>) -> Self {
        let cols = logits.shape()[logits.rank() - 1];
        Self {
            loss,
            targets: Tensor::from_fn(logits.shape(), |i| T::of([0.0, 0.25, 1.0][i % 3])),
            labels: (0..logits.len() / cols).map(|row| (row * 7 + cols - 1) % cols).collect(),
            logits: Param::new(logits),
        }
    }

    fn of<'t>(&self, logits: Var<'t, T>) -> Var<'t, T> {
        match self.loss {
            Loss::Squared => logits.mse(&self.targets),
            Loss::Logistic => logits.bce_with_logits(&self.targets),
            Loss::Softmax => logits.cross_entropy(&self.labels),
        }
    }

    /// Each term of the mean, and the slope of their sum.
    fn by_loops(&self) -> (Vec<f64>, Vec<f64>) {
        let [x, targets] = [self.logits.value(), &self.targets]
            .map(|it| it.to_vec().into_iter().map(T::as_f64).collect::<Vec<_>>());
        let pairs = x.iter().zip(targets);
        let logistic = |(&x, t): (&f64, f64)| {
            (x.max(0.0) - x * t + (-x.abs()).exp().ln_1p(), 1.0 / (1.0 + (-x).exp()) - t)
        };
        let softmax = |(row, &label): (&[f64], &usize)| {
            let largest = row.iter().copied().fold(f64::MIN, f64::max);
            let sum: f64 = row.iter().map(|x| (x - largest).exp()).sum();
            let slope = |i: usize| (row[i] - largest).exp() / sum - f64::from(i == label);
            (sum.ln() + (largest - row[label]), (0..row.len()).map(slope).collect::<Vec<_>>())
        };
        match self.loss {
            Loss::Squared => pairs.map(|(x, t)| ((x - t).powi(2), 2.0 * (x - t))).unzip(),
            Loss::Logistic => pairs.map(logistic).unzip(),
            Loss::Softmax => {
                let rows = x.chunks(x.len() / self.labels.len()).zip(&self.labels);
                let (terms, slopes): (Vec<_>, Vec<_>) = rows.map(softmax).unzip();
                (terms, slopes.concat())
            }
        }
    }

    /// Checks the results of one plan, and returns them with whether the loss was fused. Adding a
    /// `batch` of zeros gives the logits rows that can be cut into blocks or turned.
    fn check(&self, batch: bool) -> (T, Vec<T>, bool) {
        let (mut runner, zeros) = (Runner::new(), Tensor::zeros(self.logits.shape()));
        let results = runner.differentiate(|tape| match batch {
            true => self.of(tape.input(&zeros) + &self.logits),
            false => self.of(tape.param(&self.logits)),
        });
        let (loss, slopes) =
            (results.value().item(), results.gradient(self.logits.id()).unwrap().to_vec());
        let ((terms, expected), unit) = (self.by_loops(), T::epsilon().as_f64());
        let (count, name) = (terms.len() as f64, (self.loss, self.logits.shape(), T::NAME));
        let mean = sum_in_halves(&terms) / count;
        assert!((loss.as_f64() - mean).abs() <= 8.0 * unit * mean, "{name:?}: {loss} for {mean}");
        for (slope, expected) in slopes.iter().zip(expected) {
            let error = (slope.as_f64() * count - expected).abs();
            assert!(
                error <= 8.0 * unit * expected.abs().max(1.0),
                "{name:?}: {slope} for {expected}"
            );
        }
        (loss, slopes, runner.plan_text().unwrap().contains("loss and slope"))
    }
}

fn sum_in_halves(terms: &[f64]) -> f64 {
    match terms.split_at(terms.len() / 2) {
        ([], last) => last[0],
        (first, second) => sum_in_halves(first) + sum_in_halves(second),
    }
}

fn check_shapes<T: Float>() {
    let rng = &mut seeded(0);
    let shapes: [&[usize]; 9] = [
        &[9, 2],
        &[2, 10],
        &[301, 3],
        &[1, 67],
        &[3, 25],
        &[37, 131],
        &[2, 9001],
        &[7, 5, 29],
        &[701, 53],
    ];
    for loss in [Loss::Squared, Loss::Logistic, Loss::Softmax] {
        for shape in shapes {
            let case = Case::new(loss, Tensor::<T>::randn(shape, rng).map(|x| x * T::of(3.0)));
            for batch in [false, true] {
                let found = with_threads(1, || case.check(batch));
                assert!(found.2 || batch, "{loss:?} of {shape:?} is not fused");
                assert!(found == with_threads(3, || case.check(batch)));
            }
        }
    }
}

#[test]
fn fused_losses_equal_plain_loops_on_any_number_of_threads() {
    check_shapes::<f32>();
    check_shapes::<f64>();
}

fn check_extremes<T: Float>() {
    for size in [0.0, 1e-9, 0.5, 17.0, 90.0, 800.0, 1e30] {
        let logits = Tensor::from_fn([5, 67], |i| T::of(size * [1.0, -1.0][i % 2]));
        for loss in [Loss::Logistic, Loss::Softmax] {
            assert!(Case::new(loss, logits.clone()).check(false).2);
        }
    }
    // Every prediction is confident and right, so the loss is all tiny terms.
    let mut case =
        Case::new(Loss::Logistic, Tensor::from_fn([700], |i| T::of([30.0, -30.0][i % 2])));
    case.targets = Tensor::from_fn([700], |i| T::of([1.0, 0.0][i % 2]));
    assert!(case.check(false).2);
    // Classes that are masked off.
    let logit = |i: usize| T::of([f64::NEG_INFINITY, 1.0, 2.0][i % 3]);
    assert!(Case::new(Loss::Softmax, Tensor::from_fn([1, 99], logit)).check(false).2);
}

#[test]
fn fused_losses_are_right_at_any_logit() {
    check_extremes::<f32>();
    check_extremes::<f64>();
}

#[test]
fn a_fused_loss_does_not_hide_a_nan() {
    for loss in [Loss::Squared, Loss::Logistic, Loss::Softmax] {
        for place in [0, 40, 200] {
            let logits = Tensor::from_fn([3, 67], |i| if i == place { f32::NAN } else { 1.0 });
            let (case, mut runner) = (Case::new(loss, logits), Runner::new());
            let results = runner.differentiate(|tape| case.of(tape.param(&case.logits)));
            assert!(results.value().item().is_nan() && !results.is_finite(), "{loss:?} at {place}");
        }
    }
}

/// Narrow layers have their values turned and wide ones do not. Logits that are also an output must
/// outlive their slopes.
#[test]
fn fused_losses_after_a_layer_equal_direct_runs() {
    let rng = &mut seeded(1);
    for (loss, [rows, cols]) in [
        (Loss::Softmax, [1, 3]),
        (Loss::Softmax, [5, 2]),
        (Loss::Softmax, [1003, 2]),
        (Loss::Softmax, [64, 10]),
        (Loss::Softmax, [1003, 27]),
        (Loss::Softmax, [45, 33]),
        (Loss::Softmax, [301, 500]),
        (Loss::Logistic, [1003, 1]),
        (Loss::Logistic, [9, 2]),
        (Loss::Logistic, [1003, 3]),
        (Loss::Logistic, [9001, 3]),
        (Loss::Logistic, [301, 500]),
        (Loss::Squared, [45, 3]),
        (Loss::Squared, [9001, 2]),
        (Loss::Squared, [301, 500]),
    ] {
        let case = Case::new(loss, Tensor::<f64>::zeros([rows, cols]));
        let (x, weight) =
            (Tensor::randn([rows, 3], rng), Param::new(Tensor::randn([cols, 3], rng)));
        for keeps_logits in [false, true] {
            let [(plan, text), (direct, _)] =
                [Runner::new(), Runner::direct()].map(|mut runner| {
                    let results = runner.differentiate(|tape| {
                        let logits = tape.input(&x).tanh().linear(&weight);
                        tape.output(if keeps_logits { logits } else { tape.scalar(0.0) });
                        case.of(logits)
                    });
                    let gradient = results.gradient(weight.id()).unwrap();
                    let found =
                        [results.value(), &results.outputs()[0], gradient].map(Tensor::to_vec);
                    (found.concat(), runner.plan_text())
                });
            assert!(keeps_logits || text.unwrap().contains("loss and slope"), "{loss:?} of {cols}");
            assert!(
                plan.iter().zip(direct).all(|(a, b)| (a - b).abs() < 1e-13),
                "{loss:?} of {cols}"
            );
        }
    }
}
